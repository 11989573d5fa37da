import type { UploadObservation } from './observation.ts';

/** Tells who is waiting for whom while a request's body comes in. Times are milliseconds since the request was received. */
export class UploadClock {
  endedMs: number | null = null;
  #lastByteMs = 0;
  #blockedSinceMs: number | null = null;
  #blockedMs = 0;
  #braked = false;

  /** The upstream or our queue takes no more of the body, so the client has to wait. */
  get blocked(): boolean {
    return this.#blockedSinceMs !== null;
  }

  apply(observation: UploadObservation, atMs: number): void {
    const { type } = observation;
    if (type === 'uploadBraked') {
      this.#braked = observation.waiting;
      this.#lastByteMs = atMs;
      return;
    }
    if (this.#blockedSinceMs !== null) this.#blockedMs += atMs - this.#blockedSinceMs;
    this.#blockedSinceMs = type === 'uploadBlocked' ? atMs : null;
    this.#lastByteMs = atMs;
    if (type === 'bodyEnd') this.endedMs = atMs;
  }

  /** How much of the time up to `atMs` it was blocked. */
  blockedMs(atMs: number): number {
    return this.#blockedMs + atMs - (this.#blockedSinceMs ?? atMs);
  }

  /** How much of the time up to `atMs` went on waiting for the client's bytes, or for us to read them. */
  sendingMs(atMs: number): number {
    return Math.max(0, Math.min(atMs, this.endedMs ?? this.#blockedSinceMs ?? atMs) - this.#blockedMs);
  }

  /** How long the client has sent nothing, though it could. */
  silentMs(atMs: number): number {
    return this.endedMs === null && !this.blocked && !this.#braked ? atMs - this.#lastByteMs : 0;
  }
}
