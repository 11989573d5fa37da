// What the sweep takes from a reply beyond its record: why it failed, and what it said.
import { formatDuration } from '../core/format.ts';
import type { RequestRecord } from '../core/record.ts';
import { NOT_A_REPLY } from '../core/signals.ts';
import type { Losses } from '../core/sink.ts';
import { codeOf, printable } from '../core/text.ts';
import type { Dialect } from '../protocols/dialects/dialect.ts';
import { ReplyTracker } from '../protocols/dialects/reply-tracker.ts';
import { ReplyReader } from '../protocols/reply-reader.ts';
import { hideKey, reasonOf } from './reason.ts';
import type { Endpoint } from './requests.ts';

/** The error of an answer with nothing in it. An app may be content with one, but it is no load that was served. */
const NO_OUTPUT = 'no_output';

export interface Received {
  status: number | null;
  contentType: string;
  /** The start of the body. */
  head: Buffer[];
}

export interface SweepReply {
  record: RequestRecord;
  /** Why it failed, fit to print. It may quote the prompt, so it is never stored. */
  reason: string | null;
  answer: string;
}

export function sweepReplyOf(
  measured: RequestRecord,
  sawText: boolean,
  received: Received,
  endpoint: Endpoint,
): Omit<SweepReply, 'answer'> {
  const { outcome, finishReason, error } = measured;
  const record = { ...measured };
  // An error's code comes from the provider too.
  if (error !== null && outcome === 'upstream_error' && error !== String(record.status)) {
    record.error = codeOf(hideKey(error, endpoint.key)) ?? 'error';
  }
  if (outcome === 'ok') {
    if (hasOutput(record, sawText)) return { record, reason: null };
    record.outcome = 'upstream_error';
    record.error = finishReason === null ? NOT_A_REPLY : NO_OUTPUT;
  }
  return { record, reason: explain(record, received, endpoint) };
}

/** Hidden reasoning can use up a whole reply. Some servers count the token that ends an empty one. */
function hasOutput(
  { firstTokenMs, outputTokens, reasoningTokens, finishReason }: RequestRecord,
  sawText: boolean,
): boolean {
  if (firstTokenMs !== null || sawText || reasoningTokens) return true;
  return (outputTokens ?? 0) > 0 && /length|max_/i.test(finishReason ?? '');
}

function explain(record: RequestRecord, { contentType, head }: Received, { url, key }: Endpoint): string {
  const { outcome, status, error } = record;
  if (outcome === 'aborted') return `timed out after ${formatDuration(record.totalMs)}`;
  if (outcome === 'truncated') return `the reply broke off (${error ?? 'no finish reason'})`;
  if (status === null) return `no reply from ${url.host} (${error})`;
  if (error === NO_OUTPUT)
    return `the reply held no output (finish reason ${hideKey(record.finishReason ?? '', key)})`;
  if (error === NOT_A_REPLY) {
    const type = printable(hideKey(contentType, key)) || 'no content type';
    return `HTTP ${status} from ${url.pathname} is not a model's reply (${type}); check --url and --api`;
  }
  const body = Buffer.concat(head).toString();
  const words = status >= 400 || body.includes('"error"') ? reasonOf(body, key) : '';
  const what = status >= 400 ? `HTTP ${status}` : `an error in the reply (${error})`;
  return words === '' ? what : `${what}: ${words}`;
}

/** The answer's text. It is read after the call has ended, so it costs the measurement nothing. */
export function answerOf(received: Received, dialect: Dialect, losses: Losses): string {
  let answer = '';
  const reply = new ReplyTracker({
    onOutput(kind, text) {
      if (kind === 'answer' || kind === 'preamble') answer += text;
    },
  });
  const header = (name: string): string | undefined =>
    name === 'content-type' ? received.contentType : undefined;
  const status = received.status ?? 0;
  const reader = new ReplyReader({ dialect, status, header, facts: { stream: true }, reply, losses });
  reader.push(Buffer.concat(received.head), 0);
  reader.end(true);
  return answer;
}
