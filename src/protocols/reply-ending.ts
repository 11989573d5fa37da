// Whether a reply that is over held an answer, for each form that it may have had.
import type { Asked } from '../core/conversation.ts';
import { NOT_A_REPLY } from '../core/signals.ts';
import type { Losses } from '../core/sink.ts';
import { codeOf } from '../core/text.ts';
import type { Dialect } from './dialects/dialect.ts';
import type { ReplyTracker } from './dialects/reply-tracker.ts';
import { fields, oneOrMany } from './dialects/values.ts';
import { errorCodeOf, isError } from './events.ts';
import type { JsonDocument } from './wire/json-reader.ts';

const ACCEPTED = 202;
/** These tell the client to fetch its answer later, or to send the same call elsewhere. */
const DEFERRING_STATUSES = new Set([ACCEPTED, 307, 308]);

/** What the reading of one reply has to go by, and where it reports. */
export interface Exchange {
  dialect: Dialect;
  status: number;
  /** Takes a name in lower case. */
  header(name: string): string | undefined;
  /** It may still change, since a reply can begin before its request is whole. */
  facts: Readonly<Partial<Asked>>;
  reply: ReplyTracker;
  losses: Losses;
}

/** A status of 300 or above. */
export function endRefusal(exchange: Exchange, value: unknown): void {
  const { status, header, reply } = exchange;
  // Gemini wraps an error in an array when a stream was asked for.
  const body = fields(oneOrMany(value)[0]);
  const awsType = header('x-amzn-errortype')?.split(':')[0];
  if (status < 400) endEmpty(exchange);
  else reply.error(errorCodeOf(body) ?? codeOf(awsType) ?? String(status));
}

export function endStream(exchange: Exchange, clean: boolean, partlyUnread: boolean): void {
  const { reply } = exchange;
  if (clean) reply.settle();
  if (reply.ended && !reply.answered && !partlyUnread) endEmpty(exchange);
  else if (clean && !reply.finished) reply.lack = 'unfinished';
}

export function endWhole(exchange: Exchange, { value, trimmed }: JsonDocument, clean: boolean): void {
  const { dialect, status, header, facts, reply, losses } = exchange;
  // Some rerankers answer with a bare list.
  const body = Array.isArray(value) ? { results: value } : fields(value);
  if (isError(body)) reply.error(errorCodeOf(body));
  if (trimmed && dialect.body !== 'vectors') losses.unmeasured('oversized');
  const known = dialect.whole(body, reply, header);
  reply.settle();
  if (!clean || reply.errorCode !== null) return;
  if (reply.pending || (known && !reply.answered && facts.answerOptional)) {
    const deferred = facts.answerOptional || body.background === true || status === ACCEPTED;
    reply.lack = deferred ? 'acknowledged' : 'unfinished';
  } else if (!reply.answered) {
    const blank = value !== undefined && Object.keys(body).length === 0;
    if (known || blank || status === ACCEPTED) endEmpty(exchange);
    else losses.unmeasured('malformed');
  }
}

export function endEmpty({ status, reply }: Exchange): void {
  if (DEFERRING_STATUSES.has(status)) reply.lack = 'acknowledged';
  else reply.error(NOT_A_REPLY);
}
