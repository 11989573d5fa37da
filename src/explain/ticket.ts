// What a provider's support needs to find one request. `show` prints it, and the page copies it.
import { formatDuration, formatShare } from '../core/format.ts';
import type { Budget } from '../core/settings.ts';
import { type Explained, type ExplainedAttempt, heldUntilMs } from './explained.ts';
import { longestGapOf } from './longest-gap.ts';
import { engineText } from './server.ts';
import { whyOf } from './why.ts';

/** Plain text. It leaves out the names of the app and the task, which are the user's own business. */
export function ticketText(record: Explained, budget?: Budget | null): string {
  const facts = ticketFacts(record);
  const width = Math.max(0, ...facts.map(([label]) => label.length)) + 1;
  const lines = facts.map(([label, value]) => `${`${label}:`.padEnd(width)} ${value}`);
  return [whyOf(record, budget).text, '', ...lines].join('\n');
}

/** Labels and values, without those that are unknown. */
export function ticketFacts(record: Explained): [label: string, value: string][] {
  const { model, responseModel, status, outcome, error, providerMs, retry } = record;
  const answeredAs = responseModel && responseModel !== model ? `answered as ${responseModel}` : null;
  const ending = outcome === null ? 'still open' : `${outcome ?? ''}${error ? ` (${error})` : ''}`;
  const facts: [string, string | null | undefined][] = [
    ['Provider request id', record.providerRequestId],
    ['Response id', record.responseId],
    ['Received (UTC)', record.at],
    ['Model', joined(model, answeredAs)],
    ['Call', joined(`${record.method ?? ''} ${record.path ?? ''}`.trim(), record.stream && 'streamed')],
    ['Upstream', joined(record.upstream, record.replica && `replica ${record.replica}`)],
    ['Result', joined(status != null && `status ${status}`, ending, record.finishReason)],
    ['Times', timesOf(record)],
    ["Provider's own time", providerMs == null ? null : formatDuration(providerMs)],
    ["Server's own times", joined(timed('queue', record.serverQueueMs), timed('prefill', record.prefillMs))],
    ["Server's peak load", engineText(record)],
    ['Service tier', record.serviceTier],
    ['Tokens', tokensOf(record)],
    ['Retry', retry ? `the app's SDK had tried ${retry === 1 ? 'once' : `${retry} times`} before` : null],
    ...Object.entries(record.headers ?? {}),
    ...(record.attempts ?? []).map((attempt, index): [string, string] => [
      `Attempt ${index + 1}`,
      attemptText(attempt),
    ]),
    ['tailspan id', record.id],
    ['Trace id', record.traceId],
  ];
  return facts.flatMap(([label, value]) => (value ? [[label, value]] : []));
}

function timesOf(record: Explained): string {
  return joined(
    timed("in tailspan's queue", record.queueMs || null),
    timed('connecting', record.connectMs),
    timed(record.transport === 'websocket' ? 'first event at' : 'headers at', record.headersMs),
    timed('first token at', record.firstTokenMs),
    timed('held until', heldUntilMs(record)),
    timed('longest gap', longestGapOf(record)?.ms ?? record.maxGapMs),
    timed('total', record.totalMs),
    timed('open for', record.ageMs),
  );
}

function tokensOf(record: Explained): string {
  const { inputTokens, cachedTokens, cacheWriteTokens, outputTokens, tokenSource } = record;
  const cache = joined(
    cachedTokens != null &&
      !!inputTokens &&
      `${cachedTokens} or ${formatShare(cachedTokens / inputTokens)} cached`,
    !!cacheWriteTokens && `${cacheWriteTokens} written to the cache`,
  );
  const counts = joined(
    inputTokens != null && `${inputTokens} in${cache && ` (${cache})`}`,
    outputTokens != null && `${outputTokens} out`,
  );
  return counts && tokenSource === 'estimated' ? `${counts} (estimated)` : counts;
}

function attemptText(attempt: ExplainedAttempt): string {
  const { replica, providerRequestId, outcome, error, stalls } = attempt;
  return joined(
    replica,
    providerRequestId && `provider request id ${providerRequestId}`,
    timed('began at', attempt.startMs),
    timed('first token at', attempt.firstTokenMs),
    stalls?.length ? `stalled (${stalls.map(({ kind }) => kind).join(', ')})` : null,
    outcome && `${outcome}${error ? ` (${error})` : ''}`,
    timed('ended at', attempt.totalMs),
    attempt.won && 'won',
  );
}

function timed(label: string, ms: number | null | undefined): string | null {
  return ms == null ? null : `${label} ${formatDuration(ms)}`;
}

function joined(...parts: (string | false | null | undefined)[]): string {
  return parts.filter(Boolean).join(', ');
}
