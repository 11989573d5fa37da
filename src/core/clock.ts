/** Time as a parameter, so that timing logic can be tested without waiting. */
export interface Clock {
  /** Monotonic milliseconds. Only differences mean anything. */
  now(): number;
  /** Milliseconds since the Unix epoch. */
  epochMs(): number;
  /** Runs `action` once after `delayMs`, without keeping the process alive. Returns a function that cancels it. */
  after(delayMs: number, action: () => void): () => void;
}

/** Node runs a longer timer at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  epochMs: () => Date.now(),
  after(delayMs, action) {
    const timer = setTimeout(action, Math.min(delayMs, MAX_TIMER_MS)).unref();
    return () => clearTimeout(timer);
  },
};
