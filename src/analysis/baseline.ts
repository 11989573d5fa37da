// A saved percentile has a known rank in its sample. So its `n` is enough to test, exactly and whatever the
// distribution, whether more of today's samples lie above it than chance allows.
import { MEASURES, type Measure, PERCENTILES, QUANTILES, type Quantile } from '../core/settings.ts';
import type { GroupKey, GroupValues } from './group-keys.ts';
import type { Grouping, GroupSamples } from './groups.ts';
import { fisherTail } from './significance.ts';
import {
  countUpTo,
  ENOUGH_SAMPLES,
  type PercentileMethod,
  percentile,
  positionOf,
  type Summary,
  tidy,
} from './statistics.ts';
import { MIN_VERDICT_SAMPLES } from './verdicts.ts';

type SavedSummary = Pick<Summary, 'n' | Quantile | 'max'>;

/** What a comparison needs of a saved report. */
export interface Baseline {
  method: PercentileMethod;
  by: readonly GroupKey[];
  groups: {
    key: GroupValues;
    outcomes: Record<string, number>;
    measures: Partial<Record<Measure, SavedSummary>>;
    cachedShare?: number | null;
  }[];
}

export interface Difference {
  key: GroupValues;
  /** `failures` is the share of requests that were not `ok`, from 0 to 1. Neither share has a quantile. */
  measure: Measure | 'failures' | 'cachedShare';
  quantile: Quantile | null;
  baselineN: number;
  baseline: number | null;
  n: number;
  value: number | null;
  /** `same` is within noise. `thin` could not be judged. */
  change: 'worse' | 'better' | 'same' | 'thin';
}

/** The most that two runs of an unchanged system may fail, all comparisons together. */
const ALPHA = 0.01;
/** Runs drift by a little, which a large sample would call significant. */
const MIN_RATIO = 1.1;
const MIN_CHANGE_MS = 10;
const MIN_CHANGE_IN_FAILURES = 0.01;
const MIN_CHANGE_IN_CACHED_SHARE = 0.2;

interface Comparison extends Omit<Difference, 'change'> {
  /** Null when either side has too few samples. */
  evidence: { p: number; large: boolean } | null;
}

/** `current` is grouped by the baseline's keys. */
export function compare(baseline: Baseline, current: Grouping): Difference[] {
  const tests = baseline.groups.flatMap(({ key, outcomes, measures }) => {
    const samples = current.find(key);
    const latencies = MEASURES.flatMap((measure) => {
      const saved = measures[measure];
      if (!saved || saved.n === 0) return [];
      const sorted = samples?.sorted(measure) ?? new Float64Array();
      return PERCENTILES.map((quantile) => ({
        key,
        measure,
        ...testQuantile(saved, sorted, quantile, baseline.method),
      }));
    });
    const distinct = latencies.filter((one) => !repeatsFirstToken(one, latencies));
    return distinct.length > 0 ? [...distinct, { key, ...testFailures(outcomes, samples) }] : [];
  });
  const alpha = ALPHA / tests.filter(({ evidence }) => evidence !== null).length;
  const differences = tests.map(({ evidence, ...difference }): Difference => {
    const direction = (difference.value ?? 0) > (difference.baseline ?? 0) ? 'worse' : 'better';
    return {
      ...difference,
      change: !evidence ? 'thin' : evidence.large && evidence.p < alpha ? direction : 'same',
    };
  });
  return [...differences, ...baseline.groups.flatMap((group) => compareCaches(group, current) ?? [])];
}

/** What got worse, with the largest rise first. A cached share is a cause and no harm, so it comes last. */
export function regressions(differences: readonly Difference[]): Difference[] {
  const rise = ({ measure, baseline, value }: Difference): number => {
    if (measure === 'cachedShare') return 0;
    // From next to nothing, any rise would be the largest.
    return (value ?? 0) / Math.max(baseline ?? 0, measure === 'failures' ? MIN_CHANGE_IN_FAILURES : 100);
  };
  return differences.filter(({ change }) => change === 'worse').sort((a, b) => rise(b) - rise(a));
}

/** A share of tokens has no exact test, so only its size is judged. */
function compareCaches(
  { key, outcomes, cachedShare: baseline = null }: Baseline['groups'][number],
  current: Grouping,
): Difference | null {
  const { calls: n = 0, value = null } = current.find(key)?.cachedShare ?? {};
  if (baseline === null || value === null) return null;
  const baselineN = outcomes.ok ?? 0;
  let change: Difference['change'] = value < baseline ? 'worse' : 'better';
  if (Math.abs(value - baseline) < MIN_CHANGE_IN_CACHED_SHARE) change = 'same';
  if (Math.min(n, baselineN) < MIN_VERDICT_SAMPLES) change = 'thin';
  return { key, measure: 'cachedShare', quantile: null, baselineN, baseline, n, value, change };
}

/** Where content comes with the first token, one change would otherwise count as two. */
function repeatsFirstToken(one: Comparison, all: readonly Comparison[]): boolean {
  if (one.measure !== 'firstContent') return false;
  const first = all.find(({ measure, quantile }) => measure === 'firstToken' && quantile === one.quantile);
  return first?.baseline === one.baseline && first.value === one.value;
}

function testQuantile(
  saved: SavedSummary,
  sorted: Float64Array,
  quantile: Quantile,
  method: PercentileMethod,
): Omit<Comparison, 'key' | 'measure'> {
  const n = sorted.length;
  const before = saved[quantile];
  const value = tidy(percentile(sorted, QUANTILES[quantile], method));
  const figures = { quantile, baselineN: saved.n, baseline: before, n, value };
  const enough = Math.min(n, saved.n) >= Math.max(MIN_VERDICT_SAMPLES, ENOUGH_SAMPLES[quantile]);
  if (!enough || before === null || value === null) return { ...figures, evidence: null };

  const pAbove = (mark: Quantile | 'max'): number => {
    const rank = Math.floor(positionOf(saved.n, mark === 'max' ? 1 : QUANTILES[mark], method));
    return fisherTail(n - countUpTo(sorted, saved[mark] ?? Infinity), n, saved.n - 1 - rank, saved.n);
  };
  const pBelow = (): number => {
    const rank = Math.ceil(positionOf(saved.n, QUANTILES[quantile], method));
    return fisherTail(countUpTo(sorted, before - 1e-6), n, rank, saved.n);
  };
  // A few requests that became far slower show best against the old maximum, so a tail is tried there too.
  const marks = quantile === 'p50' ? [quantile] : [quantile, 'max' as const];
  const p = value > before ? marks.length * Math.min(...marks.map(pAbove)) : pBelow();
  const [low, high] = [Math.min(before, value), Math.max(before, value)];
  return { ...figures, evidence: { p, large: high >= MIN_RATIO * low && high - low >= MIN_CHANGE_MS } };
}

/** Fast errors stay out of the percentiles, so without this a release that mostly fails could pass. */
function testFailures(
  outcomes: Record<string, number>,
  samples: GroupSamples | undefined,
): Omit<Comparison, 'key'> {
  const baselineN = Object.values(outcomes).reduce((sum, count) => sum + count, 0);
  const failedBefore = baselineN - (outcomes.ok ?? 0);
  const n = samples?.requests ?? 0;
  const failed = n - (samples?.outcomes.get('ok') ?? 0);
  const baseline = baselineN > 0 ? tidy(failedBefore / baselineN) : null;
  const value = n > 0 ? tidy(failed / n) : null;
  const p = Math.min(
    fisherTail(failed, n, failedBefore, baselineN),
    fisherTail(failedBefore, baselineN, failed, n),
  );
  const large = Math.abs((value ?? 0) - (baseline ?? 0)) >= MIN_CHANGE_IN_FAILURES;
  const evidence = Math.min(n, baselineN) >= MIN_VERDICT_SAMPLES ? { p, large } : null;
  return { measure: 'failures', quantile: null, baselineN, baseline, n, value, evidence };
}
