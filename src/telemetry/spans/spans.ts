// Loading the OpenTelemetry SDK takes half a second, so this file is imported only when spans are exported.
import { SpanKind } from '@opentelemetry/api';
import { OTLPTraceExporter as GrpcExporter } from '@opentelemetry/exporter-trace-otlp-grpc';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import {
  type Sampler,
  SamplingDecision,
  type SpanExporter,
  type SpanProcessor,
} from '@opentelemetry/sdk-trace';
import { newSpanId } from '../../core/ids.ts';
import type { OpenRecord, RequestRecord, StallRecord } from '../../core/record.ts';
import type { Losses, Sink, WatchedRequest } from '../../core/sink.ts';
import { countLosses } from '../otlp/losses.ts';
import type { OtlpTarget } from '../otlp/target.ts';
import { batcher } from './batching.ts';
import { samplerFromEnv } from './sampling.ts';
import { contextOf, SpanMaker } from './span-maker.ts';

const EXPORTERS = { 'http/protobuf': ProtobufExporter, 'http/json': JsonExporter, grpc: GrpcExporter };
/** A stop sends the whole queue at once, which by default is up to 64 batches. */
const MAX_EXPORTS_AT_ONCE = 100;

/** One span for each request, with a child for each stall and each of several attempts. */
export class SpanSink implements Sink {
  readonly name = 'spans';
  readonly #lanes: { exporter: SpanExporter; processor: SpanProcessor }[] = [];
  readonly #requests: SpanMaker;
  /** Has its own queue and exporter, so that a stall neither waits behind requests nor is crowded out by them. */
  readonly #stalls: SpanMaker;
  readonly #sampler: Sampler | null;

  constructor({ protocol }: OtlpTarget, losses: Losses, warn: (message: string) => void) {
    const openLane = (delayMs?: number): SpanMaker => {
      const exporter: SpanExporter = new EXPORTERS[protocol]({ concurrencyLimit: MAX_EXPORTS_AT_ONCE });
      countLosses(exporter, 'spans', (spans) => spans.length, losses);
      const processor = batcher(exporter, losses, delayMs);
      this.#lanes.push({ exporter, processor });
      return new SpanMaker(processor);
    };
    this.#stalls = openLane(0);
    this.#requests = openLane();
    this.#sampler = samplerFromEnv(warn);
  }

  onOpen(request: WatchedRequest): void {
    if (this.#sampler === null) return;
    const { parent, traceId } = request;
    const { decision } = this.#sampler.shouldSample(contextOf(parent), traceId, '', SpanKind.CLIENT, {}, []);
    request.span = { id: newSpanId(), sampled: decision === SamplingDecision.RECORD_AND_SAMPLED };
  }

  onStall(stall: StallRecord, request: WatchedRequest, soFar: OpenRecord): void {
    if (request.span === undefined) return;
    // Stalls are too rare to sample, and the request's span has to follow, or the stall would have no parent.
    request.span.sampled = true;
    this.#stalls.stall(request, stall, soFar, request.budget.stall);
  }

  onRecord(record: RequestRecord, request: WatchedRequest): void {
    if (!request.span?.sampled) return;
    this.#requests.request(request, record);
    for (const attempt of record.attempts ?? []) this.#requests.attempt(request, record, attempt);
  }

  async close(): Promise<void> {
    // A flush sends all that is queued, but waits neither for earlier batches nor beyond a failure. The exporter does.
    const closing = this.#lanes.flatMap(({ exporter, processor }) => [
      processor.forceFlush(),
      exporter.shutdown(),
    ]);
    await Promise.allSettled(closing);
  }
}
