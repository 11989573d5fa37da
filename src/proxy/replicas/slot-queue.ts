import type { Clock } from '../../core/clock.ts';

export const MAX_WAITING = 2000;
export const QUEUE_REFUSALS: readonly string[] = ['queue_timeout', 'queue_full'];

export interface SlotSeeker {
  /** Takes a slot and goes ahead. False if none is free that it can use. */
  takeSlot(waitedMs: number): boolean;
  onRefused(waitedMs: number, reason: 'queue_timeout' | 'queue_full'): void;
}

type Waiting = Map<SlotSeeker, { since: number; cancelTimer(): void }>;

/** The requests that wait for one of an upstream's slots: first come, first served, for a bounded time. */
export class SlotQueue {
  readonly #clock: Clock;
  readonly #hasFreeSlot: () => boolean;
  readonly #whenOpen: (then: () => void) => void;
  /** Those that had a slot at a replica which turned out to be down. They go first. */
  readonly #returned: Waiting = new Map();
  readonly #waiting: Waiting = new Map();
  #admitting = false;

  /** `whenOpen` calls back once a request has had its chance at a slot, which other instances may delay. */
  constructor(clock: Clock, hasFreeSlot: () => boolean, whenOpen = (then: () => void): void => then()) {
    this.#whenOpen = whenOpen;
    this.#clock = clock;
    this.#hasFreeSlot = hasFreeSlot;
  }

  get depth(): number {
    return this.#returned.size + this.#waiting.size;
  }

  /** Null while none waits. */
  get longestWaitMs(): number | null {
    const [first] = (this.#returned.size > 0 ? this.#returned : this.#waiting).values();
    return first === undefined ? null : this.#clock.now() - first.since;
  }

  enter(seeker: SlotSeeker, maxWaitMs: number, returned = false): void {
    // A slot that is still free after this is of no use to any that wait.
    if (!returned) this.admitWaiting();
    if (seeker.takeSlot(0)) return;
    if (!returned && this.depth >= MAX_WAITING) {
      seeker.onRefused(0, 'queue_full');
      return;
    }
    const line = returned ? this.#returned : this.#waiting;
    const since = this.#clock.now();
    const place = { since, cancelTimer: (): void => {} };
    const refuse = (): void => {
      line.delete(seeker);
      if (maxWaitMs === 0) seeker.onRefused(0, 'queue_full');
      else seeker.onRefused(this.#clock.now() - since, 'queue_timeout');
    };
    line.set(seeker, place);
    this.#whenOpen(() => {
      if (line.get(seeker) !== place) return;
      if (maxWaitMs === 0) refuse();
      else place.cancelTimer = this.#clock.after(Math.max(0, since + maxWaitMs - this.#clock.now()), refuse);
    });
  }

  /** Gives up a place in the queue. Returns the time waited, or null if it had none. */
  leave(seeker: SlotSeeker): number | null {
    const place = this.#returned.get(seeker) ?? this.#waiting.get(seeker);
    if (place === undefined) return null;
    place.cancelTimer();
    this.#returned.delete(seeker);
    this.#waiting.delete(seeker);
    return this.#clock.now() - place.since;
  }

  /** A slot may have come free. */
  admitWaiting(): void {
    // A request can fail and free its slot while it is being admitted; the loop that is running then goes on.
    if (this.#admitting || this.depth === 0) return;
    this.#admitting = true;
    try {
      const now = this.#clock.now();
      for (const line of [this.#returned, this.#waiting]) {
        for (const [seeker, { since }] of line) {
          if (!this.#hasFreeSlot()) return;
          if (seeker.takeSlot(now - since)) this.leave(seeker);
        }
      }
    } finally {
      this.#admitting = false;
    }
  }
}
