/** Events closer together than this share of the window are kept as one. */
const STEPS_PER_WINDOW = 128;
/** Enough to cover the window even when short and long steps alternate. */
const MAX_STEPS = 2 * STEPS_PER_WINDOW + 4;

/** A stream's recent waits, each with the tokens that ended it. */
export class Pace {
  #steps: { waitMs: number; tokens: number }[] = [];

  add(waitMs: number, tokens: number, windowMs: number): void {
    const last = this.#steps.at(-1);
    if (last !== undefined && last.waitMs + waitMs < windowMs / STEPS_PER_WINDOW) {
      last.waitMs += waitMs;
      last.tokens += tokens;
    } else if (this.#steps.push({ waitMs, tokens }) > MAX_STEPS + 1) this.#steps.shift();
  }

  clear(): void {
    this.#steps = [];
  }

  /**
   * Looks back from now, leaving out the longest silence and the tokens that ended it, until the rest covers the
   * window. So one pause is never a trickle, and a crawl slower than the window is still caught.
   */
  isTrickle(silentMs: number, minPerSecond: number, windowMs: number): boolean {
    const plenty = (2 * minPerSecond * windowMs) / 1000;
    let longestMs = silentMs;
    let longestTokens = 0;
    let restMs = 0;
    let restTokens = 0;
    for (let index = this.#steps.length - 1; index >= 0; index--) {
      const { waitMs = 0, tokens = 0 } = this.#steps[index] ?? {};
      if (waitMs > longestMs) {
        restMs += longestMs;
        restTokens += longestTokens;
        longestMs = waitMs;
        longestTokens = tokens;
      } else {
        restMs += waitMs;
        restTokens += tokens;
      }
      if (restMs >= windowMs) return restTokens * 1000 < minPerSecond * restMs;
      if (restTokens >= plenty) {
        // Nothing older can matter again, which keeps a healthy stream's history to a few steps.
        if (index > 8) this.#steps.splice(0, index);
        return false;
      }
    }
    return false;
  }
}
