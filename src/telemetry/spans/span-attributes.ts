// docs/metrics.md lists these attributes. Their names are promises.
import type { AttributeValue, Span } from '@opentelemetry/api';
import { portOf } from '../../core/base-url.ts';
import { bareHost } from '../../core/hosts.ts';
import {
  type AttemptRecord,
  FALLBACK,
  type OpenRecord,
  type RequestRecord,
  type Stall,
  type StallRecord,
} from '../../core/record.ts';
import type { Why } from '../../explain/explained.ts';
import { operationOf, providerOf } from '../conventions.ts';

type SpanAttributeValues = Record<string, AttributeValue | null | undefined>;

type SpanServer = {
  'server.address'?: string;
  'server.port'?: number;
};

export function spanName({ api, model, method }: RequestRecord): string {
  if (api === 'other') return method;
  return model === null ? operationOf(api) : `${operationOf(api)} ${model}`;
}

export function tagRequest(span: Span, record: RequestRecord, origin: string | null): void {
  const { api, finishReason, firstTokenMs, outcome } = record;
  const server = serverOf(record.replica, origin);
  tag(span, server);
  tag(span, {
    'gen_ai.operation.name': api === 'other' ? null : operationOf(api),
    'gen_ai.provider.name': api === 'other' ? null : providerOf(server['server.address'] ?? '', api),
    'http.request.method': record.method,
    'http.response.status_code': record.status,
    'url.path': record.path,
    'error.type': outcome === 'ok' ? null : (record.error ?? outcome),
    // The conventions want an id that the app itself uses, never one that was made up for it.
    'gen_ai.conversation.id': record.taskSource === 'header' ? record.task : null,
    'gen_ai.request.model': record.model,
    'gen_ai.request.stream': record.stream || null,
    'gen_ai.response.id': record.responseId,
    'gen_ai.response.model': record.responseModel,
    'gen_ai.response.finish_reasons': finishReason === null ? null : [finishReason],
    // By a chunk the conventions mean an event of a stream that carries output, and not just any event.
    'gen_ai.response.time_to_first_chunk': firstTokenMs === null ? null : firstTokenMs / 1000,
    'gen_ai.usage.input_tokens': record.inputTokens,
    'gen_ai.usage.output_tokens': record.outputTokens,
    'gen_ai.usage.cache_read.input_tokens': record.cachedTokens || null,
    'gen_ai.usage.cache_write.input_tokens': record.cacheWriteTokens || null,
    'gen_ai.usage.reasoning.output_tokens': record.reasoningTokens || null,
    'tailspan.id': record.id,
    'tailspan.api': record.api,
    'tailspan.upstream': record.upstream,
    'tailspan.replica': record.replica,
    'tailspan.provider_request_id': record.providerRequestId,
    'tailspan.app': record.app,
    'tailspan.task': record.task,
    'tailspan.budget': record.budget,
    'tailspan.outcome': outcome,
    'tailspan.in_flight': record.inFlight,
    'tailspan.queue_ms': record.queueMs || null,
    'tailspan.connect_ms': record.connectMs,
    'tailspan.headers_ms': record.headersMs,
    'tailspan.first_content_ms': record.firstContentMs,
    'tailspan.max_gap_ms': record.maxGapMs,
    'tailspan.client_blocked_ms': record.clientBlockedMs || null,
    'tailspan.loop_lag_ms': record.loopLagMs || null,
    'tailspan.committed_ms': record.committedMs,
    'tailspan.provider_ms': record.providerMs,
    'tailspan.service_tier': record.serviceTier,
    'tailspan.prompt_change': record.promptChange,
    'tailspan.retry': record.retry || null,
    'tailspan.attempts': record.attempts?.length,
    'tailspan.transport': record.transport === 'websocket' ? record.transport : null,
    'tailspan.token_source': record.tokenSource,
    'tailspan.tokens_per_second': record.tokensPerSecond,
    'tailspan.stalls': kindsOf(record.stalls),
  });
}

/** An attempt names no model and counts no usage, or a backend would take it for one more generation. */
export function tagAttempt(
  span: Span,
  record: RequestRecord,
  attempt: AttemptRecord,
  origin: string | null,
  failure: string | null,
): void {
  // `origin` is that of the attempt which speaks for the request.
  tag(span, serverOf(attempt.replica, attempt.replica === record.replica ? origin : null));
  tag(span, {
    'error.type': failure && (attempt.error ?? failure),
    'tailspan.id': record.id,
    'tailspan.upstream': record.upstream,
    'tailspan.replica': attempt.replica,
    'tailspan.provider_request_id': attempt.providerRequestId,
    'tailspan.attempt.reason': attempt.reason,
    'tailspan.attempt.outcome': attempt.outcome,
    'tailspan.attempt.won': attempt.won,
    'tailspan.attempt.sent': attempt.sent,
    'tailspan.stalls': kindsOf(attempt.stalls),
  });
}

/**
 * Grafana's table of spans fails on a column that some of them lack, or that is an integer in some and a double in
 * others. So its columns are always there, and each number is whole, since the exporter types a number by its value.
 */
export function tagStall(
  span: Span,
  stall: StallRecord,
  soFar: OpenRecord,
  why: Why,
  origin: string | null,
): void {
  const whole = (value: number | null): number | null => (value === null ? null : Math.round(value));
  tag(span, {
    'tailspan.stall.kind': stall.kind,
    'tailspan.stall.cause': why.cause ?? '',
    'tailspan.stall.text': why.text,
    'tailspan.stall.at_ms': whole(stall.atMs),
    'tailspan.stall.limit_ms': whole(stall.limitMs),
    'gen_ai.request.model': stall.model ?? '',
    'tailspan.id': stall.id,
    'tailspan.upstream': soFar.upstream ?? '',
    'tailspan.app': soFar.app ?? '',
    'tailspan.budget': stall.budget,
  });
  tag(span, serverOf(stall.replica, origin));
  tag(span, {
    'error.type': 'stall',
    'http.response.status_code': soFar.status,
    'gen_ai.response.id': soFar.responseId,
    'tailspan.replica': stall.replica,
    'tailspan.provider_request_id': stall.providerRequestId ?? soFar.providerRequestId,
    'tailspan.task': soFar.task,
    'tailspan.in_flight': soFar.inFlight,
    'tailspan.tokens_so_far': whole(soFar.tokensSoFar),
    'tailspan.upload_ms': whole(soFar.uploadMs),
    'tailspan.queue_ms': whole(soFar.queueMs || null),
    'tailspan.connect_ms': whole(soFar.connectMs),
    'tailspan.headers_ms': whole(soFar.headersMs),
    'tailspan.first_token_ms': whole(soFar.firstTokenMs),
    'tailspan.last_token_ms': whole(soFar.lastTokenMs),
    'tailspan.client_blocked_ms': whole(soFar.clientBlockedMs || null),
    'tailspan.loop_lag_ms': whole(soFar.loopLagMs || null),
  });
}

function kindsOf(stalls: readonly Stall[]): string[] | null {
  return stalls.length === 0 ? null : stalls.map(({ kind }) => kind);
}

function serverOf(replica: string | null, origin: string | null): SpanServer {
  const named = replica !== null && replica !== FALLBACK;
  const address = named ? replica : origin;
  if (address === null) return {};
  // A replica's name is its host and port. The `#2` of a repeat reads as a fragment.
  const url = new URL(named ? `http://${address}` : address);
  return { 'server.address': bareHost(url.hostname), 'server.port': Number(portOf(url)) };
}

function tag(span: Span, values: SpanAttributeValues): void {
  for (const name in values) {
    const value = values[name];
    if (value !== null && value !== undefined) span.setAttribute(name, value);
  }
}
