// The points of the page's two charts.

import { countUpTo, percentile, sortedSample } from '../analysis/statistics.ts';
import { MIN_VERDICT_SAMPLES } from '../analysis/verdicts.ts';
import { QUANTILES } from '../core/settings.ts';
import { type Curves, type Tails, tailKey } from './views.ts';

const CDF_POINTS = 120;
const MAX_TREND_POINTS = 180;
/** Each is a multiple of the one before, so a longer step only drops points and moves none. */
const STEPS_MS = [1, 2, 10, 30, 60, 300, 600, 1800, 3600, 21_600, 86_400].map((seconds) => seconds * 1000);
/** A line ends when its model has had no sample for this many steps. */
const IDLE_STEPS = 10;

/** One model's samples, each with the time at which its request ended. */
export interface EndedSamples {
  endedAt: number[];
  values: number[];
}

/** Durations are spaced for a logarithmic axis, which has no place for less than a millisecond. */
export function cdfOf(charted: readonly EndedSamples[]): Curves {
  const samples = charted.map(({ values }) => sortedSample(values));
  const ends = samples.flatMap((sorted) => (sorted.length === 0 ? [] : [sorted[0] ?? 0, sorted.at(-1) ?? 0]));
  const [least, most] = [Math.max(1, Math.min(...ends)), Math.max(1, ...ends)];
  // It starts just below the least sample, so that samples which are all alike still make a step.
  const ratio = (0.9 * least) / most;
  const length = ends.length === 0 ? 0 : CDF_POINTS;
  const x = Array.from({ length }, (_, index) => most * ratio ** (1 - index / (CDF_POINTS - 1)));
  const ys = samples.map((sorted) =>
    x.map((ms) => (sorted.length === 0 ? null : countUpTo(sorted, ms) / sorted.length)),
  );
  return { x, ys };
}

/**
 * Points lie on round times, and a request counts from its end. By its start, a long one would change
 * points that had been drawn before it ended.
 */
export function trendOf(
  charted: readonly EndedSamples[],
  window: Tails['window'],
  leastSamples: number,
): Tails['trend'] {
  const { fromEpochMs = 0, toEpochMs = 0 } = window ?? {};
  const leastStepMs = (toEpochMs - fromEpochMs) / MAX_TREND_POINTS;
  const stepMs = STEPS_MS.find((ms) => ms >= leastStepMs) ?? leastStepMs;
  const x: number[] = [];
  for (let at = Math.ceil(fromEpochMs / stepMs) * stepMs; at < toEpochMs; at += stepMs) x.push(at);
  if (window !== null) x.push(toEpochMs);
  const ys = charted.map(({ endedAt, values }) => {
    const order = Uint32Array.from(endedAt.keys()).sort((a, b) => (endedAt[a] ?? 0) - (endedAt[b] ?? 0));
    const times = Float64Array.from(order, (index) => endedAt[index] ?? 0);
    const ordered = Float64Array.from(order, (index) => values[index] ?? 0);
    return x.map((at) => {
      const count = countUpTo(times, at);
      if (count < MIN_VERDICT_SAMPLES || (times[count - 1] ?? 0) < at - IDLE_STEPS * stepMs) return null;
      const first = Math.max(0, Math.min(countUpTo(times, at - stepMs), count - leastSamples));
      return percentile(sortedSample(ordered.subarray(first, count)), QUANTILES.p95);
    });
  });
  return { x, ys, stepMs, leastSamples };
}

/**
 * Keeps each past point of a trend as it was first worked out. The oldest requests leave the window,
 * and a point that was worked out again without them would move.
 */
export class SettledTrends {
  /** For each range and measure, the lines of the last answer. */
  readonly #charts = new Map<string, Map<string, Map<number, number | null>>>();

  settle(chart: string, tails: Tails): Tails {
    const { x, ys } = tails.trend;
    const before = this.#charts.get(chart);
    const lines = new Map<string, Map<number, number | null>>();
    const settled = tails.models.slice(0, ys.length).map((model, rank) => {
      const known = before?.get(tailKey(model));
      const line = x.map((at, index) => known?.get(at) ?? ys[rank]?.[index] ?? null);
      lines.set(tailKey(model), new Map(x.slice(0, -1).map((at, index) => [at, line[index] ?? null])));
      return line;
    });
    this.#charts.set(chart, lines);
    return { ...tails, trend: { ...tails.trend, ys: settled } };
  }

  forget(): void {
    this.#charts.clear();
  }
}
