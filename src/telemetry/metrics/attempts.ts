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

/** A request that ends in the queue makes no attempt. After a wait there, only the upstream's part proves one. */
function leftTheQueue({ outcome, headersMs, queueMs }: RequestRecord): boolean {
  return headersMs !== null || outcome === 'unreachable' || (queueMs === 0 && outcome !== 'rejected');
}
