import type { Sink } from '../core/sink.ts';
import { printable } from '../core/text.ts';
import { type MetricsOptions, MetricsSink } from '../telemetry/metrics/metrics.ts';
import { unmatchedGlobs } from '../telemetry/metrics/store.ts';
import { type OtlpTarget, otlpTarget } from '../telemetry/otlp/target.ts';

/** Starts the metrics, and what the OTEL_* variables ask for. If that is `optional`, no setting is an error. */
export async function startExports(
  options: Omit<MetricsOptions, 'pushed'>,
  warn: (message: string) => void,
  optional = false,
): Promise<{ metrics: MetricsSink; pushers: Sink[]; spansTo: string | null; metricsTo: string | null }> {
  for (const glob of unmatchedGlobs(options.settings().metrics.omit)) {
    warn(`"${printable(glob)}" in metrics.omit matches no metric. Write a histogram's name without _bucket.`);
  }
  const pushers: Sink[] = [];
  const start = async (
    target: OtlpTarget | null,
    load: (target: OtlpTarget) => Promise<Sink>,
  ): Promise<string | null> => {
    try {
      if (target !== null) pushers.push(await load(target));
      return target?.origin ?? null;
    } catch {
      // The exporter's own message can quote a header's value.
      warn(
        `The exporter refused its settings; check OTEL_EXPORTER_OTLP_HEADERS. No ${target?.noun} are pushed.`,
      );
      return null;
    }
  };
  const spansTo = await start(otlpTarget(process.env, 'TRACES', warn, optional), async (target) => {
    const { SpanSink } = await import('../telemetry/spans/spans.ts');
    return new SpanSink(target, options.losses, warn);
  });
  const metricsTarget = otlpTarget(process.env, 'METRICS', warn);
  const metrics = new MetricsSink({ ...options, pushed: metricsTarget !== null });
  const metricsTo = await start(metricsTarget, async (target) => {
    const { pushMetrics } = await import('../telemetry/metrics/otlp-push.ts');
    return pushMetrics(metrics, target, options, warn);
  });
  return { metrics, pushers, spansTo, metricsTo };
}
