// The labels of each try at an upstream, so that hedging hides neither a sick replica nor its own cost.
import { ATTEMPT_REASONS, type AttemptRecord, type RequestRecord } from '../../core/record.ts';
import type { Labels } from './histogram.ts';

const RESULTS = ['won', 'lost', 'failed'] as const;
const FAILURES = new Set<AttemptRecord['outcome']>(['upstream_error', 'truncated', 'unreachable', 'aborted']);

function resultOf(outcome: AttemptRecord['outcome'], won: boolean): (typeof RESULTS)[number] {
  if (FAILURES.has(outcome)) return 'failed';
  return won ? 'won' : 'lost';
}

/** `replica` is empty for an upstream with one URL. */
export function possibleAttempts(upstream: string, replica: string): Labels[] {
  return ATTEMPT_REASONS.flatMap((reason) =>
    RESULTS.map((result) => ({ upstream, replica, reason, result })),
  );
}

export function attemptsOf(upstream: string, record: RequestRecord): Labels[] {
  const only = {
    replica: record.replica,
    reason: 'first',
    outcome: record.outcome,
    won: record.status !== null,
  };
  const attempts = record.attempts ?? (leftTheQueue(record) ? [only] : []);
  return attempts.map(({ replica, reason, outcome, won }) => ({
    upstream,
    replica: replica ?? '',
    reason,
    result: resultOf(outcome, won),
  }));
}

/**
 * How long each replica kept its attempt waiting for a first token. One that sent none counts with all of its wait if it
 * stalled or was overtaken, or else the slowest replica would look the fastest.
 */
export function replicaWaitsOf(record: RequestRecord): [replica: string, waitMs: number][] {
  const { replica, queueMs, firstTokenMs, totalMs, stalls, attempts } = record;
  if (!record.stream || (replica === null && attempts === undefined)) return [];
  const startMs = queueMs ?? 0;
  const only = { replica, startMs, firstTokenMs, totalMs, stalls, outcome: record.outcome };
  return (attempts ?? [only]).flatMap((attempt, index): [string, number][] => {
    const overtaken = attempt.outcome === 'cancelled' && attempts?.slice(index).some(({ won }) => won);
    const stalled = attempt.stalls.some(({ kind }) => kind === 'first_token');
    const untilMs = attempt.firstTokenMs ?? (overtaken || stalled ? attempt.totalMs : null);
    if (attempt.replica === null || untilMs === null) return [];
    // The client's upload is none of the replica's time.
    return [[attempt.replica, Math.max(0, untilMs - Math.max(attempt.startMs, record.uploadMs ?? 0))]];
  });
}

/** A request that ends in the queue makes no attempt. After a wait there, only the upstream's part proves one. */
function leftTheQueue({ outcome, headersMs, queueMs }: RequestRecord): boolean {
  return headersMs !== null || outcome === 'unreachable' || (queueMs === 0 && outcome !== 'rejected');
}
