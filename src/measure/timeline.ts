import { Pace } from './pace.ts';

/**
 * The instants of one attempt, in milliseconds since its request was received.
 * Waits for the provider run on a clock that stands still while the client is not reading.
 */
export class Timeline {
  connectMs: number | null = null;
  headersMs: number | null = null;
  firstTokenMs: number | null = null;
  firstContentMs: number | null = null;
  lastTokenMs: number | null = null;
  maxGapMs: number | null = null;
  maxGapAtMs: number | null = null;
  connecting = false;
  blockedSinceMs: number | null = null;
  /** A reasoning item or tool call is open. */
  thinking = false;
  /** How many times bytes of the reply have arrived. */
  reads = 0;
  readonly pace = new Pace();
  #blockedMs = 0;
  #lastTokenProviderMs = 0;
  #lastWorkProviderMs = Number.NEGATIVE_INFINITY;
  #lastReadProviderMs = 0;

  /** Notes an event with output. Returns the gap that it ended, or null for the first. `pausedMs` of that was our pause. */
  token(atMs: number, tokens: number, windowMs: number, pausedMs: number): number | null {
    const gapMs = this.endSilence(atMs);
    // A wait that overlaps thinking says nothing about the pace.
    const thought = this.thinking || this.#lastWorkProviderMs > this.#lastTokenProviderMs;
    if (gapMs !== null && !thought) this.pace.add(Math.max(0, gapMs - pausedMs), tokens, windowMs);
    this.firstTokenMs ??= atMs;
    this.lastTokenMs = atMs;
    this.#lastTokenProviderMs = this.#providerMs(atMs);
    return gapMs;
  }

  /** Counts the time since the last token as a gap, and returns it. */
  endSilence(atMs: number): number | null {
    if (this.lastTokenMs === null) return null;
    const gapMs = this.silentMs(atMs);
    if (this.maxGapMs === null || gapMs > this.maxGapMs) {
      this.maxGapMs = gapMs;
      this.maxGapAtMs = this.lastTokenMs;
    }
    return gapMs;
  }

  /** Time since the last token, or since the request when there has been none. */
  silentMs(atMs: number): number {
    return Math.max(0, this.#providerMs(atMs) - this.#lastTokenProviderMs);
  }

  setThinking(open: boolean, atMs: number): void {
    if (open === this.thinking) return;
    this.thinking = open;
    this.pace.clear();
    this.work(atMs);
  }

  /** Notes a sign of work that shows no token. */
  work(atMs: number): void {
    this.#lastWorkProviderMs = this.#providerMs(atMs);
  }

  sinceWorkMs(atMs: number): number {
    return this.#providerMs(atMs) - this.#lastWorkProviderMs;
  }

  /** Notes that bytes have arrived, whatever they hold. */
  read(atMs: number): void {
    const providerMs = this.#providerMs(atMs);
    if (this.reads === 0 || providerMs > this.#lastReadProviderMs) this.reads++;
    this.#lastReadProviderMs = providerMs;
  }

  sinceReadMs(atMs: number): number {
    return this.#providerMs(atMs) - this.#lastReadProviderMs;
  }

  clientBlocked(atMs: number): void {
    this.blockedSinceMs ??= atMs;
  }

  clientResumed(atMs: number): void {
    this.#blockedMs = this.blockedMs(atMs);
    this.blockedSinceMs = null;
  }

  blockedMs(atMs: number): number {
    return this.#blockedMs + (this.blockedSinceMs === null ? 0 : Math.max(0, atMs - this.blockedSinceMs));
  }

  #providerMs(atMs: number): number {
    return atMs - this.blockedMs(atMs);
  }
}
