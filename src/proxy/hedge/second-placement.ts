import type { ReplicaLoad } from '../replicas/replica.ts';
import type { Placement, ReplicaSet } from '../replicas/replica-set.ts';
import type { ReplyHead } from '../upstream/attempt.ts';

/** Where a second attempt may go, or null if nowhere. The first went to `used`, and `failure` is its head if it has failed. */
export function placementOfSecond(
  { required, excluded }: Placement,
  replicas: ReplicaSet,
  used: ReplicaLoad,
  failure: ReplyHead | null,
): Placement | null {
  const askedToWait = failure !== null && asksToWait(failure);
  if (askedToWait && (required === used || !replicas.several)) return null;
  // Replicas that were down a moment ago are left out, unless all were.
  const down = excluded.length < replicas.all.length ? excluded : [];
  return {
    needsSlot: true,
    required,
    lastResort: used,
    excluded: askedToWait ? [...down, used] : [...down],
    mayTest: false,
  };
}

function asksToWait({ status, header }: ReplyHead): boolean {
  return status === 429 || (header('retry-after') ?? header('retry-after-ms')) !== undefined;
}
