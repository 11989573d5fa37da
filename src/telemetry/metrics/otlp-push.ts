// Has the OpenTelemetry SDK push the metrics. It loads the SDK, so it is imported only when they are pushed.
import { OTLPMetricExporter as GrpcExporter } from '@opentelemetry/exporter-metrics-otlp-grpc';
import { OTLPMetricExporter as JsonExporter } from '@opentelemetry/exporter-metrics-otlp-http';
import { OTLPMetricExporter as ProtobufExporter } from '@opentelemetry/exporter-metrics-otlp-proto';
import { core, metrics } from '@opentelemetry/sdk-node';
import type { Clock } from '../../core/clock.ts';
import type { Losses, Sink } from '../../core/sink.ts';
import { printable } from '../../core/text.ts';
import { countLosses } from '../otlp/losses.ts';
import { otlpResource } from '../otlp/resource.ts';
import type { OtlpTarget } from '../otlp/target.ts';
import type { MetricsSink } from './metrics.ts';
import { OtlpProducer } from './otlp-producer.ts';

const EXPORTERS = { 'http/protobuf': ProtobufExporter, 'http/json': JsonExporter, grpc: GrpcExporter };
/** A request is encoded in one block of the event loop, so it is kept to a few milliseconds of work. */
const BATCH_POINTS = 100;

const pointsIn = ({ scopeMetrics }: metrics.ResourceMetrics): object[] =>
  scopeMetrics.flatMap((scope) => scope.metrics).flatMap<object>(({ dataPoints }) => dataPoints);

export function pushMetrics(
  source: MetricsSink,
  { protocol }: OtlpTarget,
  { clock, losses }: { clock: Clock; losses: Losses },
  warn: (message: string) => void,
): Sink {
  const { exportIntervalMillis, exportTimeoutMillis, delta, classic } = pushSettings(process.env, warn);
  const exporter: metrics.PushMetricExporter = new EXPORTERS[protocol]();
  countLosses(exporter, 'metrics', (batch) => pointsIn(batch).length, losses);
  const producer = new OtlpProducer({ source, clock, losses, delta, classic });
  const reader = new metrics.PeriodicExportingMetricReader({
    exportIntervalMillis,
    exportTimeoutMillis,
    maxExportBatchSize: BATCH_POINTS,
    // An export that outlasts the reader's timeout may still succeed, and the next delta must know.
    metricProducers: [{ collect: () => exporter.forceFlush().then(() => producer.collect()) }],
    exporter: {
      export: (batch, done) =>
        exporter.export(batch, (result) => {
          producer.onExported(pointsIn(batch), result.code === core.ExportResultCode.SUCCESS);
          done(result);
        }),
      forceFlush: () => exporter.forceFlush(),
      shutdown: () => exporter.shutdown(),
    },
  });
  const provider = new metrics.MeterProvider({ resource: otlpResource(), readers: [reader] });
  return {
    name: 'metrics',
    close: () => {
      producer.stopping = true;
      return provider.shutdown();
    },
  };
}

interface PushSettings {
  exportIntervalMillis: number;
  exportTimeoutMillis: number;
  delta: boolean;
  classic: boolean;
}

/** The standard variables that the exporter does not apply to a producer. A senseless value is named, and ignored. */
export function pushSettings(env: NodeJS.ProcessEnv, warn: (message: string) => void): PushSettings {
  function read(name: string, form: RegExp, expected: string): string {
    const value = env[name]?.trim().toLowerCase() ?? '';
    if (value === '' || form.test(value)) return value;
    warn(`${name} is "${printable(env[name] ?? '')}" and is ignored; it must be ${expected}.`);
    return '';
  }
  const millis = (name: string): number =>
    Number(read(name, /^0*[1-9]\d{0,8}$/, 'a whole number of milliseconds, from 1 to 999999999'));
  const choice = (name: string, ...values: string[]): string =>
    read(`OTEL_EXPORTER_OTLP_METRICS_${name}`, new RegExp(`^(${values.join('|')})$`), values.join(' or '));
  const exportIntervalMillis = millis('OTEL_METRIC_EXPORT_INTERVAL') || 60_000;
  const temporality = choice('TEMPORALITY_PREFERENCE', 'cumulative', 'delta', 'lowmemory');
  const aggregation = choice(
    'DEFAULT_HISTOGRAM_AGGREGATION',
    'base2_exponential_bucket_histogram',
    'explicit_bucket_histogram',
  );
  return {
    exportIntervalMillis,
    exportTimeoutMillis: Math.min(millis('OTEL_METRIC_EXPORT_TIMEOUT') || 30_000, exportIntervalMillis),
    delta: temporality === 'delta' || temporality === 'lowmemory',
    classic: aggregation === 'explicit_bucket_histogram',
  };
}
