import type { Sink } from '../core/sink.ts';
import { printable } from '../core/text.ts';
import { type MetricsOptions, MetricsSink } from '../telemetry/metrics/metrics.ts';
import { unmatchedGlobs } from '../telemetry/metrics/store.ts';
import { otlpTarget } from '../telemetry/otlp/target.ts';

interface StartedMetrics {
  metrics: MetricsSink;
  /** Null unless the metrics are also pushed over OTLP, as is the collector's origin. */
  pusher: Sink | null;
  metricsTo: string | null;
}

export async function startMetrics(
  options: Omit<MetricsOptions, 'pushed'>,
  warn: (message: string) => void,
): Promise<StartedMetrics> {
  for (const glob of unmatchedGlobs(options.settings().metrics.omit)) {
    warn(`"${printable(glob)}" in metrics.omit matches no metric. Write a histogram's name without _bucket.`);
  }
  const target = otlpTarget(process.env, 'METRICS', warn);
  const metrics = new MetricsSink({ ...options, pushed: target !== null });
  if (target === null) return { metrics, pusher: null, metricsTo: null };
  const { pushMetrics } = await import('../telemetry/metrics/otlp-push.ts');
  try {
    return { metrics, pusher: pushMetrics(metrics, target, options, warn), metricsTo: target.origin };
  } catch {
    // The exporter's own message can quote a header's value.
    warn(
      'The OTLP exporter refuses its settings: check the headers in OTEL_EXPORTER_OTLP_*. No metrics are pushed.',
    );
    return { metrics, pusher: null, metricsTo: null };
  }
}
