import { formatDuration } from '../core/format.ts';
import { QUANTILES, type Quantile } from '../core/settings.ts';

export const METHODS = ['rank', 'linear'] as const;
export type PercentileMethod = (typeof METHODS)[number];

/** What is unknown is null: everything of an empty sample, and the CV of a single value. */
export interface Summary {
  n: number;
  avg: number | null;
  p50: number | null;
  p95: number | null;
  p99: number | null;
  max: number | null;
  /** Sample standard deviation over the average. */
  cv: number | null;
}

/** With fewer samples than this, a percentile is little more than the largest of them. */
export const ENOUGH_SAMPLES: Record<Quantile, number> = { p50: 5, p95: 20, p99: 100 };

export const isThin = ({ n }: Summary, quantile: Quantile): boolean => n > 0 && n < ENOUGH_SAMPLES[quantile];

/** `*` says that it comes from too few samples. */
export function formatPercentile(summary: Summary | undefined, quantile: Quantile): string {
  return summary ? formatDuration(summary[quantile]) + (isThin(summary, quantile) ? '*' : '') : '-';
}

/** A sorted copy, without anything that is not a finite number. */
export function sortedSample(values: ArrayLike<number | null>): Float64Array {
  const sample = new Float64Array(values.length);
  let size = 0;
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (typeof value === 'number' && Number.isFinite(value)) sample[size++] = value;
  }
  return sample.subarray(0, size).sort();
}

/** Where quantile `q` lies among `n` sorted values. Only `linear` falls between two of them. */
export function positionOf(n: number, q: number, method: PercentileMethod): number {
  return method === 'rank' ? Math.min(Math.floor(n * q), n - 1) : (n - 1) * q;
}

/** Quantile `q` (0 to 1) of values that are already sorted. */
export function percentile(
  sorted: ArrayLike<number>,
  q: number,
  method: PercentileMethod = 'rank',
): number | null {
  const position = positionOf(sorted.length, q, method);
  const below = sorted[Math.floor(position)];
  const above = sorted[Math.ceil(position)];
  return below === undefined || above === undefined ? null : below + (above - below) * (position % 1);
}

export function summarize(values: ArrayLike<number>, method: PercentileMethod = 'rank'): Summary {
  return summarizeSorted(sortedSample(values), method);
}

export function summarizeSorted(sorted: Float64Array, method: PercentileMethod): Summary {
  const n = sorted.length;
  const avg = sorted.reduce((sum, value) => sum + value, 0) / n;
  const squares = sorted.reduce((sum, value) => sum + (value - avg) ** 2, 0);
  return {
    n,
    avg: n > 0 ? tidy(avg) : null,
    p50: tidy(percentile(sorted, QUANTILES.p50, method)),
    p95: tidy(percentile(sorted, QUANTILES.p95, method)),
    p99: tidy(percentile(sorted, QUANTILES.p99, method)),
    max: tidy(sorted[n - 1] ?? null),
    cv: n > 1 && avg > 0 ? tidy(Math.sqrt(squares / (n - 1)) / avg) : null,
  };
}

/** Drops the dust that arithmetic leaves, as in 288.12000000000006. */
export function tidy(value: number | null): number | null {
  return value === null ? null : Number(value.toFixed(6));
}

/** How many of the sorted values are at most `limit`. */
export function countUpTo(sorted: ArrayLike<number>, limit: number): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] ?? limit) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A few hundred `[value, share at or below it]` pairs at most, closer together in the tail. */
export function cdfPoints(sorted: ArrayLike<number>): [number, number][] {
  const n = sorted.length;
  const points: [number, number][] = [];
  for (let index = 0; index < n; index += Math.ceil(Math.min(n / 150, (n - index) / 10))) {
    points.push([sorted[index] ?? 0, (index + 1) / n]);
  }
  return points;
}
