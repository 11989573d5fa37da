import type { Clock } from '../core/clock.ts';

const RETRY_MS = 1000;

/** Runs one exchange with the database at a time. `work` gives the wait before the next. */
export class Poller {
  /** The latest exchange failed. The sink of the records tells the user why. */
  hasFailed = false;
  readonly #clock: Clock;
  readonly #work: () => Promise<number>;
  #running: Promise<void> | null = null;
  #cancelNext = (): void => {};
  #isWanted = false;
  #isStopped = false;

  constructor(clock: Clock, work: () => Promise<number>) {
    this.#clock = clock;
    this.#work = work;
  }

  /** Brings the next exchange forward, unless the database is failing. Settles with the one under way. */
  async soon(): Promise<void> {
    if (this.hasFailed || this.#isStopped) return;
    this.#isWanted = true;
    await this.#start();
  }

  /** Ends with one more exchange, unless the database is failing, so that a frozen one is waited for once. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#cancelNext();
    await this.#running;
    if (!this.hasFailed) await this.#start();
  }

  #start(): Promise<void> {
    // What else the caller does in this round goes into the same exchange.
    this.#running ??= Promise.resolve().then(() => this.#run());
    return this.#running;
  }

  async #run(): Promise<void> {
    this.#cancelNext();
    this.#isWanted = false;
    const waitMs = await this.#work().catch(() => null);
    this.hasFailed = waitMs === null;
    this.#running = null;
    if (this.#isStopped) return;
    if (this.#isWanted && !this.hasFailed) void this.#start();
    else this.#cancelNext = this.#clock.after(waitMs ?? RETRY_MS, () => void this.#start());
  }
}
