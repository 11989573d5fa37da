import type { Outcome } from '../core/record.ts';
import type { ReplyTracker } from '../protocols/dialects/reply-tracker.ts';
import type { Ending } from './observation.ts';

export interface AttemptEnding {
  ending: Ending;
  /** The code that came with the ending. */
  error: string | null;
  status: number | null;
  reply: ReplyTracker;
  /** We could follow the reply event by event. */
  timed: boolean;
  /** Bytes were still waiting for the client at the end. */
  unsent: boolean;
}

export interface Judgement {
  outcome: Outcome;
  error: string | null;
  /** The client got the whole reply. */
  flushed: boolean;
}

/** Joins what the sockets saw with what the reply said. */
export function judge({ ending, error, status, reply, timed, unsent }: AttemptEnding): Judgement {
  const delivered = ending === 'delivered';
  if (!delivered && ending !== 'broken' && ending !== 'client_closed') {
    return { outcome: ending, error, flushed: false };
  }
  if (status !== null && status >= 400) {
    return { outcome: 'upstream_error', error: String(status), flushed: delivered };
  }
  if (reply.errorCode !== null)
    return { outcome: 'upstream_error', error: reply.errorCode, flushed: delivered };
  if (reply.lack === 'unfinished')
    return { outcome: 'truncated', error: delivered ? null : error, flushed: false };
  if (ending === 'client_closed') {
    const whole = timed && reply.finished && !unsent;
    return { outcome: whole ? 'ok' : 'client_closed', error: whole ? null : error, flushed: whole };
  }
  // A finish reason is enough for a clean end. A reset before the terminal event breaks the app's request even so.
  const whole = delivered ? !timed || reply.finished : timed && reply.ended && !unsent;
  return { outcome: whole ? 'ok' : 'truncated', error: whole ? null : error, flushed: whole };
}
