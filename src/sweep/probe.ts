// One unmeasured request to each model, so that a wrong key or name costs nothing more
// and the form of the request is settled before any is timed.
import { EXIT, UserError } from '../core/errors.ts';
import { NOT_A_REPLY } from '../core/signals.ts';
import { printable } from '../core/text.ts';
import type { SweepReply } from './reply.ts';
import type { Target } from './requests.ts';

/** Failures of a server that is there and may well answer the next request. */
const PASSING_STATUSES = [408, 429];
const PASSING_CONNECTION_ERRORS = ['ECONNRESET', 'EPIPE'];
/** Lasting failures that some providers send as a 429, a 5xx or an event in a stream. */
const LASTING_REASON = /insufficient_quota|model_not_found|invalid_api_key|authentication_error/;

/** Finds how the model wants to be asked, in at most three requests. Throws if a sweep would be pointless. */
export async function probe(
  first: Target,
  send: (target: Target) => Promise<SweepReply | null>,
): Promise<{ target: Target; passingFailure: string | null }> {
  let target = first;
  for (;;) {
    const reply = await send(target);
    if (reply === null || !isLasting(reply)) return { target, passingFailure: reply?.reason ?? null };
    const fallback = fallbackFor(target, reply);
    if (fallback === null) {
      throw new UserError(`${printable(target.model)} cannot be swept: ${reply.reason}`, EXIT.failure);
    }
    target = fallback;
  }
}

function isLasting({ record: { outcome, status, error }, reason }: SweepReply): boolean {
  if (outcome === 'unreachable') return !PASSING_CONNECTION_ERRORS.includes(error ?? '');
  if (status === null) return false;
  if (error === NOT_A_REPLY || LASTING_REASON.test(reason ?? '')) return true;
  return status >= 400 && status < 500 && !PASSING_STATUSES.includes(status);
}

function fallbackFor(target: Target, { record, reason }: SweepReply): Target | null {
  if (record.status !== 400 && record.status !== 422) return null;
  if (target.limitField === 'max_tokens' && reason?.includes('max_completion_tokens')) {
    return { ...target, limitField: 'max_completion_tokens' };
  }
  // A strict server does not always name the field that it refuses.
  return target.includeUsage ? { ...target, includeUsage: false } : null;
}
