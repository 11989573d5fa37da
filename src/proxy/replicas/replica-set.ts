import type { Clock } from '../../core/clock.ts';
import { RecentMap } from '../../core/recent-map.ts';
import type { Replica, ReplicaLoad } from './replica.ts';

const REMEMBERED = 25_000;

/** Where a request wants to go. */
export interface Placement {
  needsSlot: boolean;
  /** It holds the reply that the request continues, so the request waits for it and goes there even while it rests. */
  required?: ReplicaLoad;
  /** It has the prompt cached. */
  preferred?: ReplicaLoad;
  /** Chosen only if no other can be. */
  lastResort?: ReplicaLoad;
  excluded: ReplicaLoad[];
  /** The request may be used to test a resting replica. */
  mayTest: boolean;
  /** It goes to the standby if all that it could otherwise go to rest, or are excluded. */
  mayUseStandby?: boolean;
}

/** The replicas of one upstream, and the choice among them. An upstream with one URL has a set of one. */
export class ReplicaSet {
  all: readonly Replica[] = [];
  /** The fallback. It is not one of `all`, has no cap and is never judged. With one, all the others may rest. */
  standby: Replica | null = null;
  readonly byTask = new RecentMap<string, ReplicaLoad>(REMEMBERED);
  readonly byResponseId = new RecentMap<string, ReplicaLoad>(REMEMBERED);
  /** Stored replies that the app has, and whose id is still with the decompressor. */
  readonly unreadReplies = new Set<Promise<void>>();
  readonly #clock: Clock;
  #maxConcurrent = Number.POSITIVE_INFINITY;
  #choices = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get several(): boolean {
    return this.all.length > 1 || this.standby !== null;
  }

  /** Requests that hold a slot keep it. */
  set(replicas: readonly Replica[], maxConcurrent: number | null, standby: Replica | null = null): void {
    this.all = replicas;
    this.standby = standby;
    this.#maxConcurrent = maxConcurrent ?? Number.POSITIVE_INFINITY;
    if (standby === null && this.allRest) for (const { load } of replicas) load.health.wake();
  }

  get allRest(): boolean {
    return this.all.every(({ load }) => load.health.resting);
  }

  hasFreeSlot(): boolean {
    return this.all.some(({ load }) => load.slotsTaken < this.#maxConcurrent);
  }

  /** Null if the request has to wait. */
  choose(placement: Placement): Replica | null {
    const { needsSlot, required, preferred, lastResort, excluded, mayTest } = placement;
    if (this.standby !== null && required === this.standby.load) return this.standby;
    const standby = placement.mayUseStandby ? this.standby : null;
    const hasRoom = ({ load }: Replica): boolean => !needsSlot || load.slotsTaken < this.#maxConcurrent;
    const allowed =
      excluded.length === 0 ? this.all : this.all.filter(({ load }) => !excluded.includes(load));
    const only =
      allowed.length === 1 && standby === null ? allowed[0] : allowed.find(({ load }) => load === required);
    if (only !== undefined) return hasRoom(only) ? only : null;

    const awake = allowed.filter(({ load }) => !load.health.resting);
    const free = (awake.length > 0 || standby !== null ? awake : allowed).filter(hasRoom);
    const now = this.#clock.now();
    const others = free.filter(({ load }) => load !== lastResort);
    return (
      free.find(({ load }) => load === preferred) ??
      allowed.find((replica) => mayTest && replica.load.health.isDueForTest(now) && hasRoom(replica)) ??
      leastBusy(others.length > 0 ? others : free) ??
      (awake.length === 0 ? standby : null)
    );
  }

  occupy({ load }: Replica, needsSlot: boolean): void {
    load.open++;
    load.lastChoice = ++this.#choices;
    if (needsSlot) load.slotsTaken++;
  }

  vacate({ load }: Replica, needsSlot: boolean): void {
    load.open--;
    if (needsSlot) load.slotsTaken--;
  }

  noteResult({ load }: Replica, bad: boolean, wasTest: boolean): void {
    if (load === this.standby?.load) return;
    const now = this.#clock.now();
    const peers = this.all
      .map((other) => other.load.health)
      .filter((health) => health !== load.health && !health.resting);
    if (wasTest) load.health.noteTest(bad, now);
    else load.health.note(bad, peers, this.standby !== null, now);
  }
}

function leastBusy(replicas: readonly Replica[]): Replica | null {
  let best: Replica | null = null;
  for (const replica of replicas) {
    if (
      best === null ||
      (replica.load.open - best.load.open || replica.load.lastChoice - best.load.lastChoice) < 0
    )
      best = replica;
  }
  return best;
}
