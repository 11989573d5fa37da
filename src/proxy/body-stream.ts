import { Readable } from 'node:stream';
import type { Clock } from '../core/clock.ts';
import type { Observer } from '../measure/observation.ts';
import type { Loan } from './byte-allowance.ts';

/** How far we read ahead of an upstream that is taking the body. */
const READ_AHEAD_BYTES = 256 * 1024;
/** A shorter wait for room may be of our own making, since we notice the room only on a later round. */
const STUCK_MS = 100;

/**
 * A body on its way to the upstream while it is still arriving. It is a stream of our own because undici destroys a body
 * when its request fails, and the client's socket must outlive that for the 502.
 *
 * Until its body has been read, a request has no model or budget, and we cannot see its client leave.
 * So while it is queued, or its upstream has stopped reading, we read on within the shared allowance.
 */
export class BodyStream {
  taken = false;
  /** The client has to wait. */
  full = false;
  readonly #readable: Readable;
  readonly #meter: Observer;
  readonly #isModelCall: boolean;
  readonly #clock: Clock;
  readonly #loan: Loan;
  readonly #onRoom: () => void;
  #cancelTimer: (() => void) | null = null;
  #stuck = false;
  #reportedBlocked = false;

  constructor(meter: Observer, isModelCall: boolean, clock: Clock, loan: Loan, onRoom: () => void) {
    this.#meter = meter;
    this.#isModelCall = isModelCall;
    this.#clock = clock;
    this.#loan = loan;
    this.#onRoom = onRoom;
    this.#readable = new Readable({
      highWaterMark: READ_AHEAD_BYTES,
      read: () => this.#makeRoom(false),
      destroy: (_error, done) => {
        loan.repay();
        this.#makeRoom(false);
        done(null);
      },
    });
  }

  take(): Readable {
    this.taken = true;
    return this.#readable;
  }

  push(chunk: Buffer): void {
    if (this.#readable.destroyed || this.#readable.push(chunk)) return;
    if ((!this.taken || this.#stuck) && this.#loan.take(chunk.length)) return;
    this.full = true;
    this.#cancelTimer ??= this.#clock.after(STUCK_MS, () => this.#onStuck());
  }

  end(): void {
    this.#cancelTimer?.();
    this.#readable.push(null);
  }

  destroy(): void {
    this.#readable.destroy();
  }

  #onStuck(): void {
    if (!this.#stuck && this.#isModelCall) {
      this.#makeRoom(true);
    } else {
      this.#reportedBlocked = true;
      this.#meter.observe({ type: 'uploadBlocked' });
    }
  }

  #makeRoom(stuck: boolean): void {
    this.#stuck = stuck;
    if (!this.full) return;
    this.full = false;
    this.#cancelTimer?.();
    this.#cancelTimer = null;
    if (this.#reportedBlocked) this.#meter.observe({ type: 'uploadResumed' });
    this.#reportedBlocked = false;
    this.#onRoom();
  }
}
