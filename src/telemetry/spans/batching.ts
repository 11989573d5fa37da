import { type Attributes, createNoopMeter, type Meter, type MeterProvider } from '@opentelemetry/api';
import { core } from '@opentelemetry/sdk-node';
import { BatchSpanProcessor, type SpanExporter, type SpanProcessor } from '@opentelemetry/sdk-trace';
import type { Losses } from '../../core/sink.ts';

/** The SDK's batcher would loop for ever on a batch size of 0. */
const setting = (name: string, fallback: number): number =>
  Math.max(1, Math.floor(core.getNumberFromEnv(`OTEL_BSP_${name}`) ?? fallback));

/** The SDK's batcher, under the OTEL_BSP_* variables. */
export function batcher(
  exporter: SpanExporter,
  losses: Losses,
  scheduledDelayMillis = setting('SCHEDULE_DELAY', 1000),
): SpanProcessor {
  return new BatchSpanProcessor({
    exporter,
    scheduledDelayMillis,
    maxQueueSize: setting('MAX_QUEUE_SIZE', 4096),
    // Smaller than the SDK's 512, because streams wait while a batch is encoded.
    maxExportBatchSize: setting('MAX_EXPORT_BATCH_SIZE', 64),
    exportTimeoutMillis: setting('EXPORT_TIMEOUT', 30_000),
    selfObsMeterProvider: overflowMeter(losses),
  });
}

/** The batcher tells of a span that finds its queue full only to a meter, in `otel.sdk.processor.span.processed`. */
function overflowMeter(losses: Losses): MeterProvider {
  const add = (count: number, attributes?: Attributes): void => {
    if (attributes?.['error.type'] !== 'queue_full') return;
    losses.dropped('spans', count, 'the collector is not keeping up');
  };
  const meter: Meter = Object.create(createNoopMeter());
  meter.createCounter = () => ({ add });
  return { getMeter: () => meter };
}
