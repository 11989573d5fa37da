import type { Clock } from '../../core/clock.ts';

const TICK_MS = 20;
/** Open requests are checked in this many shifts, one each tick, so that thousands of them cause no pause. */
export const SHIFTS = 4;
/** Timers are this late on an idle machine too. */
const LAG_NOISE_MS = 5;
/** A shorter pause of ours is scheduling noise. */
const OWN_PAUSE_MS = 50;
/** Few, so that a proxy which pauses all the time still finds a provider's silence. */
const MAX_PAUSES = 32;

export interface TickListener {
  /** `lagMs` is how late this tick is. */
  tick(lagMs: number): void;
  /** All that reached our sockets before `settledAt` has been read, so a silence up to then is real. */
  checkShift(shift: number, settledAt: number): void;
}

/** The one timer behind every stall check. Its own lateness measures the event loop's pauses. */
export class Ticker {
  readonly #clock: Clock;
  readonly #listener: TickListener;
  readonly #pauses: { endedAt: number; lagMs: number }[] = [];
  #cancel: (() => void) | null = null;
  #wanted = false;
  #shiftsChecked = 0;
  #lastTickAt = 0;
  #tickBeforeLastAt = 0;

  constructor(clock: Clock, listener: TickListener) {
    this.#clock = clock;
    this.#listener = listener;
  }

  start(): void {
    this.#wanted = true;
    if (this.#cancel !== null) return;
    this.#lastTickAt = this.#tickBeforeLastAt = this.#clock.now();
    this.#cancel = this.#clock.after(TICK_MS, this.#tick);
  }

  /** Takes effect at the next tick, so that back-to-back requests do not each set a timer. */
  stop(): void {
    this.#wanted = false;
  }

  /** The pause that is under way or has just ended, which no tick has reported yet. */
  lagAt(now: number): number {
    const lagMs = now - this.#lastTickAt - TICK_MS;
    return lagMs < LAG_NOISE_MS ? 0 : lagMs;
  }

  /** How much of the time between two instants this process stood still, perhaps with its whole machine. */
  pausedMs(from: number, to: number, shortestMs = OWN_PAUSE_MS): number {
    if (to - from < OWN_PAUSE_MS) return 0;
    const within = (endedAt: number, lagMs: number): number =>
      lagMs < shortestMs ? 0 : Math.max(0, Math.min(to, endedAt) - Math.max(from, endedAt - lagMs));
    const now = this.#clock.now();
    return this.#pauses.reduce(
      (sum, { endedAt, lagMs }) => sum + within(endedAt, lagMs),
      within(now, this.lagAt(now)),
    );
  }

  readonly #tick = (): void => {
    const now = this.#clock.now();
    const lagMs = this.lagAt(now);
    if (lagMs >= OWN_PAUSE_MS && this.#pauses.push({ endedAt: now, lagMs }) > MAX_PAUSES)
      this.#pauses.shift();
    // After a pause, timers run before sockets are read. Two ticks on, reading and decompressing have caught up.
    const settledAt = this.#tickBeforeLastAt;
    this.#tickBeforeLastAt = this.#lastTickAt;
    this.#lastTickAt = now;
    this.#cancel = this.#wanted ? this.#clock.after(TICK_MS, this.#tick) : null;
    this.#listener.tick(lagMs);
    // A late tick also takes the shifts of those that it stands for.
    for (let due = Math.min(SHIFTS, 1 + lagMs / TICK_MS); due >= 1; due--) {
      this.#listener.checkShift(this.#shiftsChecked++ % SHIFTS, settledAt);
    }
  };
}
