// Turns records into the SDK's spans, after the fact and with their true times.
import {
  type Context,
  createTraceState,
  type HrTime,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import { node } from '@opentelemetry/sdk-node';
import { AlwaysOnSampler, type SpanProcessor } from '@opentelemetry/sdk-trace';
import { newSpanId } from '../../core/ids.ts';
import type { AttemptRecord, OpenRecord, RequestRecord, Stall, StallRecord } from '../../core/record.ts';
import type { StallRules } from '../../core/settings.ts';
import type { TraceParent, WatchedRequest } from '../../core/sink.ts';
import { whyStalled } from '../../explain/why.ts';
import { windowOf } from '../../measure/stalls/stalls.ts';
import { otlpResource } from '../otlp/resource.ts';
import { spanName, tagAttempt, tagRequest, tagStall } from './span-attributes.ts';

/** What a request's spans need beside its record. */
type SpanPlace = Pick<WatchedRequest, 'traceId' | 'span' | 'parent' | 'startedAtEpochMs' | 'origin'>;

export class SpanMaker {
  readonly #tracer: Tracer;
  #nextTraceId = '';
  #nextSpanId = '';

  constructor(processor: SpanProcessor) {
    // Not NodeSDK, which would turn on exporters that nobody asked for, and print its own log among a command's output.
    this.#tracer = new node.NodeTracerProvider({
      // Only spans that are to be exported are made at all.
      sampler: new AlwaysOnSampler(),
      spanProcessors: [processor],
      // A request has its ids from the start.
      idGenerator: { generateTraceId: () => this.#nextTraceId, generateSpanId: () => this.#nextSpanId },
      resource: otlpResource(),
    }).getTracer('tailspan');
  }

  request(place: SpanPlace, record: RequestRecord): void {
    this.#nextTraceId = place.traceId;
    this.#nextSpanId = place.span?.id ?? '';
    const options = { kind: SpanKind.CLIENT, startTime: timeOf(place, 0) };
    const span = this.#tracer.startSpan(spanName(record), options, contextOf(place.parent));
    tagRequest(span, record, place.origin);
    if (record.firstTokenMs !== null) span.addEvent('first_token', timeOf(place, record.firstTokenMs));
    if (record.lastTokenMs !== null) span.addEvent('last_token', timeOf(place, record.lastTokenMs));
    if (record.flushMs !== null) span.addEvent('flush', timeOf(place, record.flushMs));
    end(span, timeOf(place, record.totalMs), record.outcome === 'ok' ? null : record.outcome);
  }

  attempt(place: SpanPlace, record: RequestRecord, attempt: AttemptRecord): void {
    const { startMs, firstTokenMs, totalMs, outcome } = attempt;
    const span = this.#child(place, 'attempt', SpanKind.CLIENT, startMs);
    // Cancelling the loser is our own doing, and no fault of its replica.
    const failure = outcome === 'ok' || outcome === 'cancelled' ? null : outcome;
    tagAttempt(span, record, attempt, place.origin, failure);
    if (firstTokenMs !== null) span.addEvent('first_token', timeOf(place, firstTokenMs));
    end(span, timeOf(place, totalMs ?? record.totalMs), failure);
  }

  stall(place: SpanPlace, stall: StallRecord, soFar: OpenRecord, rules: StallRules): void {
    const why = whyStalled(stall, soFar);
    const startMs = Math.max(0, waitStartMs(stall, soFar, rules));
    const span = this.#child(place, 'stall', SpanKind.INTERNAL, startMs);
    tagStall(span, stall, soFar, why, place.origin);
    end(span, timeOf(place, stall.atMs), why.text);
  }

  #child(place: SpanPlace, name: string, kind: SpanKind, startMs: number): Span {
    const { traceId, span, parent } = place;
    this.#nextSpanId = newSpanId();
    const ownSpan = contextOf(
      { traceId, spanId: span?.id ?? '', flags: 1, state: parent?.state ?? null },
      false,
    );
    return this.#tracer.startSpan(name, { kind, startTime: timeOf(place, startMs) }, ownSpan);
  }
}

export function contextOf(parent: TraceParent | null, isRemote = true): Context {
  if (parent === null) return ROOT_CONTEXT;
  const { traceId, spanId, flags, state } = parent;
  const traceState = state === null ? undefined : createTraceState(state);
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: flags, traceState, isRemote });
}

/** When the wait began that became this stall. */
function waitStartMs({ kind, atMs, limitMs }: Stall, soFar: OpenRecord, rules: StallRules): number {
  if (kind === 'total') return 0;
  if (kind === 'trickle') return Math.max(soFar.firstTokenMs ?? 0, atMs - windowOf(rules));
  if (kind === 'first_token') {
    const isThis = (stall: Stall): boolean => stall.kind === kind && stall.atMs === atMs;
    const attempt = soFar.attempts?.find(({ stalls }) => stalls.some(isThis));
    return attempt === undefined || attempt.reason === 'first' ? 0 : attempt.startMs;
  }
  return atMs - ((kind === 'gap' ? soFar.silentMs : null) ?? limitMs ?? 0);
}

function end(span: Span, endTime: HrTime, failure: string | null): void {
  if (failure !== null) span.setStatus({ code: SpanStatusCode.ERROR, message: failure });
  span.end(endTime);
}

function timeOf({ startedAtEpochMs }: SpanPlace, offsetMs: number): HrTime {
  const nanoseconds = Math.round(((startedAtEpochMs % 1000) + offsetMs) * 1e6);
  return [Math.floor(startedAtEpochMs / 1000) + Math.floor(nanoseconds / 1e9), nanoseconds % 1e9];
}
