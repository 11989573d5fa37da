// The numbers behind the HTML report's charts, cut down so that the file stays small for any log.
import type { LoggedRequest } from '../log/logged-line.ts';
import type { GroupValues } from './group-keys.ts';
import { type Figure, figureSample, type Grouping, type GroupSamples } from './groups.ts';
import type { Ledger } from './ledger.ts';
import { type ChainStep, projectChains } from './projection.ts';
import {
  cdfPoints,
  countUpTo,
  ENOUGH_SAMPLES,
  type PercentileMethod,
  percentile,
  sortedSample,
} from './statistics.ts';

export const MAX_PLOTTED_GROUPS = 8;
export const PLOTTED_FIGURES = ['total', 'firstToken', 'task', 'maxGap'] as const;
const MIN_TIME_SLICES = 24;
const MAX_TIME_SLICES = 100;
export const DAY_MS = 86_400_000;
const TIME_STEPS_MS = [1, 2, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200].map(
  (s) => s * 1000,
);
const MAX_CONCURRENCY_POINTS = 15;

type Points = [number, number][];

export interface GroupPlot {
  key: GroupValues;
  cdfs: Partial<Record<Figure, Points>>;
  /** The p95 of the total against the number of requests in flight. */
  byConcurrency: Points;
  chains: ChainStep[];
}

interface TimeSlice {
  fromEpochMs: number;
  p50: number | null;
  /** Null with too few samples. */
  p95: number | null;
  slowest: [atEpochMs: number, totalMs: number];
}

export interface Plots {
  /** The busiest groups. */
  groups: GroupPlot[];
  /** The total of all requests, in slices of equal length. Those with no request are left out. */
  overTime: { sliceMs: number; slices: TimeSlice[] };
  slowest: LoggedRequest[];
}

export function plotsOf(ledger: Ledger, grouping: Grouping, method: PercentileMethod): Plots {
  const busiest = grouping.all
    .filter((samples) => samples.sorted('total').length > 0)
    .sort((a, b) => b.requests - a.requests)
    .slice(0, MAX_PLOTTED_GROUPS);
  const levels = new Map<GroupSamples, Map<number, number[]>>(busiest.map((samples) => [samples, new Map()]));
  const times: number[] = [];
  const totals: number[] = [];
  ledger.forEach((row) => {
    const total = row.names.stage === null ? figureSample(row, 'total') : null;
    if (total === null) return;
    if (row.at !== null) {
      times.push(row.at);
      totals.push(total);
    }
    if (!row.inFlight) return;
    const ofGroup = levels.get(grouping.samplesOf(row));
    const ofLevel = ofGroup?.get(row.inFlight);
    if (ofLevel) ofLevel.push(total);
    else ofGroup?.set(row.inFlight, [total]);
  });

  const groups = busiest.map((samples) => ({
    key: samples.key,
    cdfs: Object.fromEntries(PLOTTED_FIGURES.map((figure) => [figure, cdfPoints(samples.sorted(figure))])),
    byConcurrency: tailByConcurrency(levels.get(samples) ?? new Map(), method),
    chains:
      samples.sorted('total').length >= ENOUGH_SAMPLES.p95 ? projectChains(samples.sorted('total')) : [],
  }));
  return { groups, overTime: overTimeOf(times, totals, method), slowest: ledger.slowest };
}

/** `times` are in order. */
function overTimeOf(times: number[], totals: number[], method: PercentileMethod): Plots['overTime'] {
  const spanMs = (times.at(-1) ?? 0) - (times[0] ?? 0);
  const wanted = Math.min(MAX_TIME_SLICES, Math.max(MIN_TIME_SLICES, times.length / ENOUGH_SAMPLES.p95));
  const sliceMs = roundTimeStep(spanMs / wanted);
  const slices: TimeSlice[] = [];
  for (let start = 0; start < times.length; ) {
    const fromEpochMs = Math.floor((times[start] ?? 0) / sliceMs) * sliceMs;
    const end = countUpTo(times, fromEpochMs + sliceMs - 1);
    const values = totals.slice(start, end);
    const sorted = sortedSample(values);
    const max = sorted.at(-1) ?? 0;
    slices.push({
      fromEpochMs,
      p50: percentile(sorted, 0.5, method),
      p95: sorted.length < ENOUGH_SAMPLES.p95 ? null : percentile(sorted, 0.95, method),
      slowest: [times[start + values.indexOf(max)] ?? 0, max],
    });
    start = end;
  }
  return { sliceMs, slices };
}

/** The shortest step of a clock or calendar that is at least this long. */
export function roundTimeStep(ms: number): number {
  return TIME_STEPS_MS.find((step) => step >= ms) ?? Math.ceil(ms / DAY_MS) * DAY_MS;
}

/** Neighbouring levels are pooled until they have enough for a p95, and placed at their average. */
function tailByConcurrency(levels: Map<number, number[]>, method: PercentileMethod): Points {
  const sorted = [...levels].sort(([a], [b]) => a - b);
  let left = sorted.reduce((sum, [, totals]) => sum + totals.length, 0);
  const enough = Math.max(ENOUGH_SAMPLES.p95, left / MAX_CONCURRENCY_POINTS);
  const points: Points = [];
  let pool: number[] = [];
  let levelSum = 0;
  for (const [level, totals] of left < enough ? [] : sorted) {
    pool = pool.concat(totals);
    levelSum += level * totals.length;
    left -= totals.length;
    if (left > 0 && (pool.length < enough || left < ENOUGH_SAMPLES.p95)) continue;
    points.push([levelSum / pool.length, percentile(sortedSample(pool), 0.95, method) ?? 0]);
    pool = [];
    levelSum = 0;
  }
  return points;
}
