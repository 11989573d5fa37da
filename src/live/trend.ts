// The points of the page's charts.

import { ENOUGH_SAMPLES, percentile, sortedSample } from '../analysis/statistics.ts';
import { roundTenth } from '../core/format.ts';
import { QUANTILES } from '../core/settings.ts';
import { MAX_LINES, type Steps, type Tails, type Trend } from './views.ts';

const TREND_POINTS = { least: 12, most: 180 };
/** With little traffic a step is longer, or each point would be a single request. */
const REQUESTS_PER_POINT = ENOUGH_SAMPLES.p95;
const STEPS_MS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400].map(
  (seconds) => seconds * 1000,
);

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

/** One model's requests, by the step in which they arrived, as the list selects them. */
export class Series {
  readonly #steps: Steps;
  readonly #samples: number[][];
  readonly #failed: Trend['failed'];

  constructor(steps: Steps) {
    this.#steps = steps;
    this.#samples = steps.x.map(() => []);
    this.#failed = steps.x.map(() => null);
  }

  add(at: number, sampleMs: number | undefined, hasFailed: boolean): void {
    const step = Math.floor((at - (this.#steps.x[0] ?? 0)) / this.#steps.stepMs);
    this.#failed[step] = (this.#failed[step] ?? 0) + Number(hasFailed);
    if (sampleMs !== undefined) this.#samples[step]?.push(sampleMs);
  }

  /** Steps after `untilEpochMs` have no p95. */
  trend(untilEpochMs: number): Trend {
    const p95 = this.#samples.map((samples, step) => {
      const ms = percentile(sortedSample(samples), QUANTILES.p95);
      return ms === null || (this.#steps.x[step] ?? 0) > untilEpochMs ? null : roundTenth(ms);
    });
    return { p95, failed: this.#failed, counts: this.#samples.map(({ length }) => length) };
  }
}
