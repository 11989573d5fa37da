// The sentence for each way in which a request fails.
import { formatDuration } from '../core/format.ts';
import type { Cause } from '../core/record.ts';
import { aboutTokens, type Explained, tokensBy } from './explained.ts';

/** Errors that say our own process or machine ran out of something. */
const OWN_ERRORS = /^(EMFILE|ENFILE|ENOMEM|ENOBUFS|too_many_open_\w+|shutting_down)$/;
/** Errors on a connection that had been opened. */
const DROPPED = /^(ECONNRESET|EPIPE|UND_ERR_SOCKET|HPE_\w+|HTTPParserError)$/;
const CLIENT_ERRORS = /^(bad_target|foreign_origin|no_upstream|websocket_off)$/;

export function neverConnected({ outcome, error }: Explained): boolean {
  return outcome === 'unreachable' && !DROPPED.test(error ?? '');
}

/** An old log has no `uploadMs` at all, and no `transport` either. */
export function leftWhileSending({ outcome, transport, uploadMs, headersMs }: Explained): boolean {
  return outcome === 'client_closed' && transport === 'http' && uploadMs == null && headersMs == null;
}

/** A timeout and a rate limit are the provider's doing, and so is what the fallback or one sick replica refuses. */
function refusedRequest({ status, replica, replicaSick }: Explained): boolean {
  const refused = status != null && status >= 400 && status < 500 && status !== 408 && status !== 429;
  return refused && replica !== 'fallback' && !replicaSick;
}

/** Null for a request that is open or went well. */
export function explainEnding(record: Explained): { cause: Cause; text: string } | null {
  const { outcome, status, totalMs } = record;
  const error = record.error ?? '';
  const code = error === '' ? '' : ` (${error})`;
  const after = totalMs == null ? '' : ` after ${formatDuration(totalMs)}`;
  const tokens = tokensBy(record, Number.MAX_VALUE);
  const progress = tokens && after ? `${after} and ${aboutTokens(tokens)}` : after;
  const because = (cause: Cause, text: string): { cause: Cause; text: string } => ({ cause, text });

  if (outcome == null || outcome === 'ok') return null;
  if ((outcome === 'unreachable' || outcome === 'rejected') && OWN_ERRORS.test(error)) {
    return because('proxy', `tailspan itself could not take the request${code}.`);
  }
  switch (outcome as string) {
    case 'upstream_error':
      if (error === 'not_a_reply') {
        return because('provider', `The provider answered${after}, but not with a reply of this API${code}.`);
      }
      return (status ?? 0) >= 400
        ? because(
            refusedRequest(record) ? 'request' : 'provider',
            `The provider answered with status ${status}${after}.`,
          )
        : because('provider', `The provider sent an error${code}${progress}.`);
    case 'truncated':
      return because('provider', `The provider's reply broke off${code}${progress}.`);
    case 'unreachable':
      return neverConnected(record)
        ? because('connect', `Opening a connection to the provider failed${code}${after}.`)
        : because('provider', `The provider dropped the connection${code}${after}, with no reply.`);
    case 'rejected':
      if (error === 'queue_full')
        return because('queue', "tailspan's own queue was full, so it was refused.");
      if (error === 'queue_timeout') {
        const waited = formatDuration(record.queueMs ?? totalMs ?? null);
        return because('queue', `It waited ${waited} in tailspan's own queue for a slot, and was refused.`);
      }
      return because(CLIENT_ERRORS.test(error) ? 'client' : 'proxy', `tailspan refused it${code}.`);
    case 'client_closed':
      return because(
        'client',
        `The client left${progress}${leftWhileSending(record) ? ', before its whole request had come' : ''}.`,
      );
    case 'aborted':
      return because('provider', `tailspan ended it${after}, as its budget asks.`);
    case 'shutdown':
      return because('proxy', `tailspan shut down and ended it${progress}.`);
    // The log's reader gives this to a request that left only `stall` lines.
    case 'unfinished':
      return because('proxy', 'It has no record yet: it is still open, or was lost with its process.');
    default:
      return because('provider', `It ended as ${outcome}${code}${after}.`);
  }
}
