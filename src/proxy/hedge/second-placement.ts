import type { ReplicaLoad } from '../replicas/replica.ts';
import type { Placement, ReplicaSet } from '../replicas/replica-set.ts';

/** Where a second attempt may go, or null if nowhere. The first went to `used`. */
export function placementOfSecond(
  { required, excluded }: Placement,
  replicas: ReplicaSet,
  used: ReplicaLoad,
  askedToWait: boolean,
): Placement | null {
  if (askedToWait && (required === used || replicas.all.length < 2)) return null;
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
