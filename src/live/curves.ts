// The points of the page's charts.

import { countUpTo, ENOUGH_SAMPLES, percentile, sortedSample } from '../analysis/statistics.ts';
import { roundTenth } from '../core/format.ts';
import type { ObjectiveSample } from '../core/samples.ts';
import { QUANTILES } from '../core/settings.ts';
import { type Curves, MAX_LINES, type Tails } from './views.ts';

const CDF_POINTS = 120;
const TREND_POINTS = { least: 12, most: 180 };
/** With little traffic a step is longer, or each point would be a single request. */
const REQUESTS_PER_POINT = ENOUGH_SAMPLES.p95;
const STEPS_MS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400].map(
  (seconds) => seconds * 1000,
);

export type Steps = Pick<Tails['trend'], 'x' | 'stepMs'>;

/** Steps begin on round times, so that they stay put while the window slides. */
export function stepsOf(window: Tails['window'], models: number): Steps {
  if (window === null) return { x: [], stepMs: 0 };
  const { requests, fromEpochMs, toEpochMs } = window;
  const filled = requests / REQUESTS_PER_POINT / Math.min(models, MAX_LINES);
  const points = Math.max(TREND_POINTS.least, Math.min(TREND_POINTS.most, filled));
  const leastStepMs = (toEpochMs - fromEpochMs) / points;
  const stepMs = STEPS_MS.find((ms) => ms >= leastStepMs) ?? Math.ceil(leastStepMs);
  const x: number[] = [];
  for (let at = Math.floor(fromEpochMs / stepMs) * stepMs; at <= toEpochMs; at += stepMs) x.push(at);
  return { x, stepMs };
}

/** One model's requests, which must be added in the order of their arrival. */
export class Series {
  readonly values: number[] = [];
  /** The places of the samples that are only a lower bound. */
  readonly unfinished = new Set<number>();
  /** For each step; null where no request arrived. */
  readonly failed: (number | null)[];
  readonly counts: number[];
  readonly #steps: Steps;

  constructor(steps: Steps) {
    this.#steps = steps;
    this.failed = steps.x.map(() => null);
    this.counts = steps.x.map(() => 0);
  }

  add(at: number, sample: ObjectiveSample | null, hasFailed: boolean): void {
    const step = Math.floor((at - (this.#steps.x[0] ?? 0)) / this.#steps.stepMs);
    this.failed[step] = (this.failed[step] ?? 0) + Number(hasFailed);
    if (sample === null) return;
    if (sample.atLeast) this.unfinished.add(this.values.length);
    this.values.push(sample.ms);
    this.counts[step] = (this.counts[step] ?? 0) + 1;
  }

  /** Of the requests that arrived in each step, as the list selects them. Later steps have no point. */
  p95s(untilEpochMs: number): (number | null)[] {
    let first = 0;
    return this.counts.map((count, step) => {
      const p95 = percentile(sortedSample(this.values.slice(first, first + count)), QUANTILES.p95);
      first += count;
      return p95 === null || (this.#steps.x[step] ?? 0) > untilEpochMs ? null : roundTenth(p95);
    });
  }
}

/**
 * Of the `latest` samples, as a verdict takes them: what never finished was within no time.
 * Durations are spaced for a logarithmic axis, which has no place for less than a millisecond.
 */
export function cdfOf(charted: readonly Series[], latest: number): Curves {
  const samples = charted.map(({ values, unfinished }) => ({
    n: Math.min(latest, values.length),
    sorted: sortedSample(values.map((ms, place) => (unfinished.has(place) ? null : ms)).slice(-latest)),
  }));
  const ends = samples.flatMap(({ sorted }) =>
    sorted.length > 0 ? [sorted[0] ?? 0, sorted.at(-1) ?? 0] : [],
  );
  const [least, most] = [Math.max(1, Math.min(...ends)), Math.max(1, ...ends)];
  // It starts just below the least sample, so that samples which are all alike still make a step.
  const ratio = (0.9 * least) / most;
  const length = ends.length === 0 ? 0 : CDF_POINTS;
  const x = Array.from({ length }, (_, index) => most * ratio ** (1 - index / (CDF_POINTS - 1)));
  const ys = samples.map(({ n, sorted }) =>
    x.map((ms) => (n === 0 ? null : Number((countUpTo(sorted, ms) / n).toFixed(4)))),
  );
  return { x, ys };
}
