import { roundTenth } from '../../core/format.ts';

/** With the two ends of each silence and the last token, these make at most 64 points. */
const MAX_SAMPLES = 39;
const MAX_SILENCES = 12;

type HistoryPoint = [atMs: number, tokens: number];

/**
 * How a reply's tokens added up over time, in constant space: evenly spaced samples, and the exact ends of
 * the longest silences. Most tokens cost two comparisons. Every open stream has one, so points are kept as
 * flat pairs of numbers, which take a quarter of the memory of an array for each.
 */
export class TokenHistory {
  readonly #samples: number[] = [];
  #stepMs = 0;
  #nextSampleMs = 0;
  /** The two points of each, the longest first. */
  readonly #silences: number[] = [];
  /** A silence must be longer than this to be kept. */
  #shortestKeptMs = 0;
  #lastMs = -1;
  #lastTokens = 0;

  add(atMs: number, tokensSoFar: number): void {
    // Tokens that came in one read are one point, which is complete only when a later one comes.
    if (atMs > this.#lastMs && this.#lastMs >= 0) {
      if (this.#lastMs >= this.#nextSampleMs) this.#sample();
      if (atMs - this.#lastMs > this.#shortestKeptMs) this.#keepSilence(atMs, tokensSoFar);
    }
    this.#lastMs = atMs;
    this.#lastTokens = tokensSoFar;
  }

  /** In order of time. Empty before the first token. */
  points(): HistoryPoint[] {
    if (this.#lastMs < 0) return [];
    const all = pointsIn([...this.#samples, ...this.#silences, this.#lastMs, this.#lastTokens]);
    all.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
    return [...new Map(all.map(([atMs, tokens]) => [roundTenth(atMs), tokens]))];
  }

  #sample(): void {
    if (this.#samples.length >= 2 * MAX_SAMPLES) this.#thin();
    this.#samples.push(this.#lastMs, this.#lastTokens);
    this.#nextSampleMs = this.#lastMs + this.#stepMs;
  }

  /** Widens the step so that about half the samples cover the time so far, and keeps the first in each step. */
  #thin(): void {
    const samples = this.#samples;
    const firstMs = samples[0] ?? 0;
    this.#stepMs = (2 * (this.#lastMs - firstMs)) / MAX_SAMPLES;
    let kept = 0;
    let lastStep = -1;
    for (let at = 0; at < samples.length; at += 2) {
      const atMs = samples[at] ?? 0;
      const step = Math.floor((atMs - firstMs) / this.#stepMs);
      if (step === lastStep) continue;
      lastStep = step;
      samples[kept++] = atMs;
      samples[kept++] = samples[at + 1] ?? 0;
    }
    samples.length = kept;
  }

  #keepSilence(atMs: number, tokensSoFar: number): void {
    const silences = this.#silences;
    const lengthAt = (place: number): number => (silences[4 * place + 2] ?? 0) - (silences[4 * place] ?? 0);
    let place = 0;
    while (lengthAt(place) >= atMs - this.#lastMs) place++;
    if (silences.length === 4 * MAX_SILENCES) silences.length -= 4;
    silences.splice(4 * place, 0, this.#lastMs, this.#lastTokens, atMs, tokensSoFar);
    this.#shortestKeptMs = lengthAt(MAX_SILENCES - 1);
  }
}

function pointsIn(pairs: readonly number[]): HistoryPoint[] {
  return Array.from({ length: pairs.length / 2 }, (_, index) => [
    pairs[2 * index] ?? 0,
    pairs[2 * index + 1] ?? 0,
  ]);
}
