// The sentence for a request that was tried more than once.
import { formatDuration } from '../core/format.ts';
import { type Cause, FALLBACK } from '../core/record.ts';
import { type Explained, type ExplainedAttempt, isOpen } from './explained.ts';
import { engineText } from './server.ts';

/** Null for a single attempt at the upstream itself. `cause` is null if the first attempt won after all. */
export function explainAttempts(record: Explained): { cause: Cause | null; text: string } | null {
  const attempts = record.attempts ?? [];
  const [first] = attempts;
  const last = attempts.at(-1);
  if (first === undefined || last === undefined || first === last) {
    const verb = record.outcome === 'ok' ? 'was answered by' : 'went to';
    return record.replica === FALLBACK
      ? { cause: null, text: `It ${verb} the fallback, in place of the upstream.` }
      : null;
  }
  const winner = attempts.find(({ won }) => won);
  const two = attempts.length === 2;
  const where = first.replica == null ? '' : `, at ${placeOf(first.replica)},`;
  const to = last.replica == null ? '' : ` to ${placeOf(last.replica)}`;
  const when = last.startMs == null ? '' : ` after ${formatDuration(last.startMs)}`;
  const next = `${two ? 'a second' : `attempt ${attempts.length}`} went${to || ' out'}${when}`;

  let result = two ? '; neither succeeded' : '; none succeeded';
  if (isOpen(record) && winner === undefined) result = '';
  else if (winner !== undefined && (isOpen(record) || record.outcome === 'ok')) {
    const which = winner === first ? 'the first' : `attempt ${attempts.indexOf(winner) + 1}`;
    result = winner === last ? ' and won' : `, but ${which} won`;
  } else if (winner !== undefined) result = '';

  const text = `The first attempt${where} ${troubleOf(first, attempts[1] ?? last)}, so ${next}${result}.`;
  if (winner === first) return { cause: null, text };
  const cause = first.sent === false ? 'connect' : (first.stalls?.[0]?.cause ?? 'provider');
  return { cause, text: first.engine ? `${text} The first one's server had ${engineText(first)}.` : text };
}

function placeOf(replica: string): string {
  return replica === FALLBACK ? 'the fallback' : replica;
}

function troubleOf(first: ExplainedAttempt, next: ExplainedAttempt): string {
  const code = first.error == null ? '' : ` (${first.error})`;
  if (next.reason === 'slow') return 'was slow';
  if (next.reason !== 'stalled') return first.sent === false ? `got no connection${code}` : `failed${code}`;
  const limitMs = first.stalls?.[0]?.limitMs;
  return limitMs == null ? 'stalled' : `stalled past its ceiling of ${formatDuration(limitMs)}`;
}
