// The numbers behind the HTML report's charts, cut down so that the file stays small for any log.
import type { LoggedRequest } from '../log/logged-line.ts';
import { keyName } from './group-keys.ts';
import { figureSample, type Grouping, type GroupSamples } from './groups.ts';
import { isBroken } from './health.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { ENOUGH_SAMPLES, type PercentileMethod, percentile, sortedSample, summarize } from './statistics.ts';

export const MAX_LINES = 8;
const TIME_SLICES = 100;
export const DAY_MS = 86_400_000;
const TIME_STEPS_MS = [1, 2, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200].map(
  (s) => s * 1000,
);

/** A group's figure in each slice of time; null where it had no sample. */
export interface PlotLine {
  name: string;
  values: (number | null)[];
}

export interface Plots {
  groups: GroupSamples[];
  fromEpochMs: number;
  sliceMs: number;
  /** The p95 of each measure, and the share that stalled or failed, for the groups in which it is worst. */
  trends: Record<'firstToken' | 'total' | 'broken', PlotLine[]>;
  slowest: LoggedRequest[];
}

/** `lasting` groups the rows by no key of time, so that each line can cross the chart. */
export function plotsOf(ledger: Ledger, shown: Grouping, lasting: Grouping, method: PercentileMethod): Plots {
  const rowsOf = new Map<GroupSamples, LedgerRow[]>();
  let [count, first, last] = [0, 0, 0];
  ledger.forEach((row) => {
    if (row.at === null || row.names.stage !== null || row.api === 'other') return;
    if (count++ === 0) first = row.at;
    last = row.at;
    const group = lasting.samplesOf(row);
    if (!rowsOf.get(group)?.push(row)) rowsOf.set(group, [row]);
  });
  // A small log gets longer slices, or each p95 would be a single request.
  const wanted = Math.min(TIME_SLICES, Math.max(TIME_SLICES / 4, count / ENOUGH_SAMPLES.p95));
  const sliceMs = roundTimeStep((last - first) / wanted);
  const fromEpochMs = Math.floor(first / sliceMs) * sliceMs;
  const length = Math.floor((last - fromEpochMs) / sliceMs) + 1;

  const slicesOf = (rows: readonly LedgerRow[], read: (row: LedgerRow) => number | null): Float64Array[] => {
    const slices = Array.from({ length }, (): (number | null)[] => []);
    for (const row of rows) slices[Math.floor(((row.at ?? 0) - fromEpochMs) / sliceMs)]?.push(read(row));
    return slices.map(sortedSample);
  };
  const latency = (measure: 'firstToken' | 'total'): PlotLine[] => {
    const all = [...rowsOf].map(([group, rows]) => {
      const slices = slicesOf(rows, (row) => figureSample(row, measure));
      const values = slices.map((slice) => percentile(slice, 0.95, method));
      const p95 = percentile(group.sorted(measure), 0.95, method) ?? 0;
      return { name: keyName(group.key), values, p95, rise: riseOf(slices) };
    });
    // A fast group that slowed down for a while is never among the slowest, and is what a reader looks for.
    const risen = all.filter(({ rise }) => rise >= 2).sort((a, b) => b.rise - a.rise);
    const slowest = all.sort((a, b) => b.p95 - a.p95);
    return [...new Set([...risen.slice(0, MAX_LINES / 2), ...slowest])].slice(0, MAX_LINES);
  };
  const broken = [...rowsOf]
    .map(([group, rows]) => ({ group, rows, troubled: rows.filter(isBroken).length }))
    .filter(({ troubled }) => troubled > 0)
    .sort((a, b) => b.troubled - a.troubled)
    .slice(0, MAX_LINES)
    .map(({ group, rows }) => ({
      name: keyName(group.key),
      values: slicesOf(rows, (row) => Number(isBroken(row))).map((slice) => summarize(slice).avg),
    }));
  const trends = { firstToken: latency('firstToken'), total: latency('total'), broken };
  return { groups: shown.all, fromEpochMs, sliceMs, trends, slowest: ledger.slowest };
}

/** How many times slower the worst slice is than the best. Nine in ten of its calls must show it, or chance would. */
function riseOf(slices: readonly Float64Array[]): number {
  const full = slices.filter(({ length }) => length >= ENOUGH_SAMPLES.p50);
  const at = (q: number): number[] => full.map((slice) => percentile(slice, q) ?? 0);
  return Math.max(...at(0.1)) / Math.min(...at(0.5));
}

/** The shortest step of a clock or calendar that is at least this long. */
export function roundTimeStep(ms: number): number {
  return TIME_STEPS_MS.find((step) => step >= ms) ?? Math.ceil(ms / DAY_MS) * DAY_MS;
}
