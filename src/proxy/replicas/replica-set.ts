import type { Clock } from '../../core/clock.ts';
import { extended } from '../../core/extended.ts';
import { type Journal, MAX_DATABASE_WAIT_MS } from '../../core/journal.ts';
import { RecentMap } from '../../core/recent-map.ts';
import type { Replica, ReplicaLoad } from './replica.ts';
import type { AttemptResult } from './replica-health.ts';
import type { SharedCap } from './shared-cap.ts';

const REMEMBERED = 25_000;

/** Where a request wants to go. */
export interface Placement {
  needsSlot: boolean;
  /** It holds the reply that the request continues, so the request waits for it and goes there even while it rests. */
  required?: ReplicaLoad;
  /** It continues a stored reply, and the database did not say in time whose. So the replicas are asked in turn. */
  seeksHolder?: boolean;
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

/** Where a call went, for the calls that continue it. */
export interface Visit {
  replica: string;
  conversation: string | null;
  storedReplyId: string | null;
  failed: boolean;
}

/** What one upstream has in common with other instances. */
export interface UpstreamSharing {
  journal: Journal;
  cap: SharedCap;
  onVisit(visit: Visit): void;
}

/** The replicas of one upstream, and the choice among them. An upstream with one URL has a set of one. */
export class ReplicaSet {
  all: readonly Replica[] = [];
  /** The fallback. It is not one of `all`, has no cap and is never judged. With one, all the others may rest. */
  standby: Replica | null = null;
  /** A `dns+` URL may bring more replicas at any time. */
  scales = false;
  readonly byResponseId = new RecentMap<string, ReplicaLoad>(REMEMBERED);
  readonly #clock: Clock;
  #maxConcurrent = Number.POSITIVE_INFINITY;
  #choices = 0;
  /** Where each conversation's latest call went. */
  readonly #byConversation = new RecentMap<string, { load: ReplicaLoad; failed: boolean }>(REMEMBERED);
  #latestToFail: ReplicaLoad | undefined;
  readonly #sharing: UpstreamSharing | undefined;

  constructor(clock: Clock, sharing?: UpstreamSharing) {
    this.#clock = clock;
    this.#sharing = sharing;
  }

  get isShared(): boolean {
    return this.#sharing !== undefined;
  }

  get sharedCap(): SharedCap | undefined {
    return Number.isFinite(this.#maxConcurrent) ? this.#sharing?.cap : undefined;
  }

  get several(): boolean {
    return this.all.length > 1 || this.scales || this.standby !== null;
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
    return this.all.some((replica) => this.#hasFreeSlotAt(replica));
  }

  #hasFreeSlotAt(replica: Replica): boolean {
    const cap = this.#maxConcurrent;
    return replica.load.slotsTaken < (this.sharedCap?.limitOf(replica, cap) ?? cap);
  }

  /** A conversation stays where its prompt is cached, until a call fails there. A retry of a first call has no conversation yet. */
  leaningOf(conversation: string | null, isRetry: boolean): Pick<Placement, 'preferred' | 'lastResort'> {
    const latest = conversation === null ? undefined : this.#byConversation.get(conversation);
    if (latest === undefined) return isRetry ? { lastResort: this.#latestToFail } : {};
    return latest.failed ? { lastResort: latest.load } : { preferred: latest.load };
  }

  noteAnswering({ name, load }: Replica, conversation: string | null, storedReplyId: string | null): void {
    this.#noteOwn(load, { replica: name, conversation, storedReplyId, failed: false });
  }

  noteFailed({ name, load }: Replica, conversation: string | null): void {
    this.#latestToFail = load;
    this.#noteOwn(load, { replica: name, conversation, storedReplyId: null, failed: true });
  }

  /** Calls `then` once we have heard where another instance sent the call that a request continues, or it is too late. */
  catchUp(storedReplyId: string | undefined, isLinking: boolean, then: () => void): void {
    const isKnown = (): boolean => !storedReplyId || this.byResponseId.get(storedReplyId) !== undefined;
    if (this.#sharing === undefined || !this.several || (storedReplyId ? isKnown() : !isLinking)) {
      then();
      return;
    }
    // A frozen database is then found out once, and not again when the request wants its slot.
    this.sharedCap?.whenOpen(() => {});
    this.#sharing.journal.catchUp(isKnown, MAX_DATABASE_WAIT_MS, then);
  }

  noteVisitOfAnother(visit: Visit): void {
    const replica = this.all.concat(this.standby ?? []).find(({ name }) => name === visit.replica);
    if (replica !== undefined) this.#note(replica.load, visit);
  }

  #noteOwn(load: ReplicaLoad, visit: Visit): void {
    this.#note(load, visit);
    if (this.several && (visit.conversation ?? visit.storedReplyId) !== null) this.#sharing?.onVisit(visit);
  }

  #note(load: ReplicaLoad, { conversation, storedReplyId, failed }: Visit): void {
    if (conversation !== null) this.#byConversation.set(conversation, { load, failed });
    if (storedReplyId !== null) this.byResponseId.set(storedReplyId, load);
  }

  /** Null if the request has to wait. */
  choose(placement: Placement): Replica | null {
    const { needsSlot, required, preferred, lastResort, excluded, mayTest } = placement;
    if (this.standby !== null && required === this.standby.load) return this.standby;
    const standby = placement.mayUseStandby ? this.standby : null;
    const hasRoom = (replica: Replica): boolean => !needsSlot || this.#hasFreeSlotAt(replica);
    const allowed =
      excluded.length === 0 ? this.all : this.all.filter(({ load }) => !excluded.includes(load));
    const only =
      allowed.length === 1 && standby === null ? allowed[0] : allowed.find(({ load }) => load === required);
    if (only !== undefined) return hasRoom(only) ? only : null;

    const awake = allowed.filter(({ load }) => !load.health.resting);
    const now = this.#clock.now();
    const free = (awake.length > 0 || standby !== null ? awake : allowed).filter(hasRoom);
    const willing = preferring(free, ({ load }) => now >= load.health.busyUntil);
    // One that fails at once is always the least busy. Taking turns also lets all be judged on the same requests.
    const byTurn = awake.some(({ load }) => load.health.suspect);
    return (
      willing.find(({ load }) => load === preferred) ??
      allowed.find(
        (replica) =>
          mayTest && replica.load.health.isDueForTest(now) && hasRoom(replica) && replica.load !== lastResort,
      ) ??
      nextOf(
        preferring(willing, ({ load }) => load !== lastResort),
        byTurn,
      ) ??
      (awake.length === 0 ? standby : null)
    );
  }

  /** The next place in the order in which attempts and turns are sent. */
  countChoice(): number {
    return ++this.#choices;
  }

  /** Every slot is taken here and freed in `vacate`. */
  occupy({ load }: Replica, needsSlot: boolean): void {
    load.open++;
    load.lastChoice = this.countChoice();
    if (needsSlot) load.slotsTaken++;
  }

  vacate({ load }: Replica, needsSlot: boolean): void {
    load.open--;
    if (!needsSlot) return;
    load.slotsTaken--;
    this.sharedCap?.onVacated();
  }

  /** Returns whether a doubtful result has proved to be the replica's own fault. */
  noteResult({ load }: Replica, attempt: Omit<AttemptResult, 'latestChoice'>): boolean {
    if (load === this.standby?.load) return false;
    const peers = this.all
      .map((other) => other.load.health)
      .filter((health) => health !== load.health && !health.resting);
    return load.health.note(
      extended(attempt, { latestChoice: this.#choices }),
      peers,
      this.standby !== null,
      this.#clock.now(),
    );
  }
}

/** Those that pass, or all if none does. */
function preferring(replicas: readonly Replica[], passes: (replica: Replica) => boolean): readonly Replica[] {
  return replicas.some(passes) ? replicas.filter(passes) : replicas;
}

/** The least busy, or `byTurn` the one that has waited longest. Ties take turns. */
function nextOf(replicas: readonly Replica[], byTurn: boolean): Replica | null {
  const order = ({ load: a }: Replica, { load: b }: Replica): number =>
    (byTurn ? 0 : a.open - b.open) || a.lastChoice - b.lastChoice;
  return replicas.toSorted(order)[0] ?? null;
}
