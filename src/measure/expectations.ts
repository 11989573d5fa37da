// What is due from an attempt, by what the request asked for and what the reply has shown so far.
import { isTotalOnly } from '../core/apis.ts';
import type { Api } from '../core/record.ts';
import { isFlexTier } from '../protocols/dialects/slow-work.ts';
import type { ReplyReader } from '../protocols/reply-reader.ts';
import type { BodyMeter } from './body-meter.ts';
import type { HeadEvidence } from './evidence.ts';
import type { ReplyTally } from './reply-tally.ts';
import type { Expectations } from './stalls.ts';
import type { Ticker } from './ticker.ts';
import type { UploadClock } from './upload-clock.ts';

interface RequestSoFar {
  readonly api: Api;
  readonly body: BodyMeter;
  readonly upload: UploadClock;
  readonly receivedAt: number;
  readonly services: { readonly ticker: Ticker };
}

interface AttemptSoFar {
  readonly reader: ReplyReader | null;
  readonly reply: ReplyTally;
  readonly evidence: HeadEvidence;
  readonly start: object | null;
  readonly status: number | null;
  readonly held: boolean;
  readonly gaveUp: boolean;
  readonly suspended: boolean;
  readonly sentAfterMs: number;
}

/** `more` says that the provider has more to send. */
export function expectationsOf(
  request: RequestSoFar,
  attempt: AttemptSoFar,
  more: boolean,
  atMs: number,
): Expectations {
  const { body, upload, receivedAt, services } = request;
  const { reasoning, wholeOutput } = body.asked;
  const at = receivedAt + atMs;
  return {
    more,
    progress: more && !attempt.suspended ? progressDue(request, attempt) : null,
    reasoning,
    wholeOutput,
    unhurried: isUnhurried(request, attempt),
    text: !attempt.reply.sawAudio,
    excusedMs: upload.sendingMs(atMs),
    awakeMs: (spanMs) => spanMs - services.ticker.pausedMs(at - spanMs, at),
    sentAfterMs: attempt.sentAfterMs,
    uploadSilentMs: attempt.status === null || attempt.held ? upload.silentMs(atMs) : 0,
  };
}

/** An account can have the flex tier as its default, which only the reply shows. */
export function isUnhurried(
  { body }: Pick<RequestSoFar, 'body'>,
  { reply, evidence }: Pick<AttemptSoFar, 'reply' | 'evidence'>,
): boolean {
  return body.asked.unhurried || isFlexTier(reply.serviceTier ?? evidence.serviceTier);
}

function progressDue(
  { api, body, upload }: RequestSoFar,
  { reader, gaveUp, start }: AttemptSoFar,
): Expectations['progress'] {
  if (reader?.timed) return reader.inLargeEvent ? 'bytes' : 'tokens';
  if (reader !== null) return reader.opaque ? 'opaque' : null;
  if (isTotalOnly(api)) return null;
  if (gaveUp) return body.asked.stream ? 'opaque' : null;
  // Whether a stream is asked for may be in the part of the body that the upstream does not take.
  return body.asked.stream || (upload.blocked && start !== null) ? 'tokens' : null;
}
