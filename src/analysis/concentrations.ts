// Where calls are always worse than others of their kind. A batch job is never set against a chat.
import { formatCount, formatDuration, formatShare } from '../core/format.ts';
import type { Factor } from './factors.ts';
import { ALPHA, type Finding } from './finding.ts';
import { isBroken, kindName, kindNumbering, TIMINGS } from './health.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { fisherTail } from './significance.ts';
import { ENOUGH_SAMPLES, percentile, sortedSample } from './statistics.ts';

/** In a large log any difference is beyond chance, so it must also be one that users would feel. */
const MIN_SLOWDOWN = 1.5;
const MIN_BROKEN_RATIO = 2;
const MIN_BROKEN_SHARE = 0.01;

interface ComparedCall {
  row: LedgerRow;
  place: number;
}

interface Concentration {
  factor: Factor;
  level: number;
  /** The correlation of being in the level with going badly. It ranks those whose p-values all round to 0. */
  contrast: number;
  /** How the level compares with the rest. */
  comparison: string;
  requests: number;
}

/** `isTold` picks the requests that other findings account for, whose effects must not be named as causes. */
export function concentrations(
  ledger: Ledger,
  factors: readonly Factor[],
  isTold: (row: LedgerRow, place: number) => boolean,
): Finding[] {
  const kindOf = kindNumbering();
  const kinds = new Map<number, ComparedCall[]>();
  ledger.forEach((row, place) => {
    if (isTold(row, place)) return;
    const kind = kindOf(row.names);
    if (!kinds.get(kind)?.push({ row, place })) kinds.set(kind, [{ row, place }]);
  });
  const levels = factors.reduce((sum, { values }) => sum + values.length, 0);
  const alpha = ALPHA / kinds.size / levels / (TIMINGS.length + 1);
  const findings = new Map<string, Finding>();
  for (const calls of [...kinds.values()].sort((a, b) => b.length - a.length)) {
    // Only the strongest is named, since factors come together: a slow replica also has the most in flight.
    const [found] = [...slower(calls, factors, alpha), ...moreBroken(calls, factors, alpha)].sort(
      (a, b) => b.contrast - a.contrast,
    );
    if (!found || !calls[0]) continue;
    const { factor, level, comparison, requests } = found;
    const did = factor.phrase(factor.values[level] ?? '') ?? '';
    const text = `Of the calls to ${kindName(calls[0].row.names)}, the ${formatCount(requests)} that ${did} ${comparison} for the rest.`;
    if (!findings.has(did)) findings.set(did, { kind: 'concentration', factor: factor.name, text, requests });
  }
  return [...findings.values()];
}

function slower(calls: readonly ComparedCall[], factors: readonly Factor[], alpha: number): Concentration[] {
  return TIMINGS.flatMap(({ words, read, minDelayMs }) => {
    const timed = calls.filter(({ row }) => row.outcome === 'ok' && read(row) !== null);
    const at = (some: readonly ComparedCall[], q: number): number =>
      percentile(sortedSample(some.map(({ row }) => read(row))), q) ?? 0;
    const [median, tail] = [at(timed, 0.5), at(timed, 0.9)];
    const isSlow = (row: LedgerRow): boolean => (read(row) ?? 0) >= tail && (read(row) ?? 0) > median;
    const found = strongest(timed, factors, isSlow, alpha);
    if (!found) return [];
    const [ms, restMs] = [at(found.inside, 0.95), at(found.rest, 0.95)];
    if (ms < Math.max(MIN_SLOWDOWN * restMs, restMs + minDelayMs)) return [];
    const comparison = `were slower: the p95 of their ${words} was ${formatDuration(ms)}, against ${formatDuration(restMs)}`;
    return [{ ...found, comparison, requests: found.inside.length }];
  });
}

function moreBroken(
  calls: readonly ComparedCall[],
  factors: readonly Factor[],
  alpha: number,
): Concentration[] {
  // Failures break connections and pile requests up, so only a place can be their cause.
  const places = factors.filter(({ noun }) => noun);
  const found = strongest(calls, places, isBroken, alpha);
  if (!found) return [];
  const shareOf = (some: readonly ComparedCall[]): number =>
    some.filter(({ row }) => isBroken(row)).length / some.length;
  const [share, restShare] = [shareOf(found.inside), shareOf(found.rest)];
  if (share < Math.max(MIN_BROKEN_SHARE, MIN_BROKEN_RATIO * restShare)) return [];
  const comparison = `stalled or failed more often: ${formatShare(share)}, against ${formatShare(restShare)}`;
  return [{ ...found, comparison, requests: found.inside.length }];
}

/** The level of any factor that best tells the bad calls from the others, if it does so beyond chance. */
function strongest(
  calls: readonly ComparedCall[],
  factors: readonly Factor[],
  isBad: (row: LedgerRow) => boolean,
  alpha: number,
):
  | (Pick<Concentration, 'factor' | 'level' | 'contrast'> & { inside: ComparedCall[]; rest: ComparedCall[] })
  | null {
  const badCalls = calls.filter(({ row }) => isBad(row));
  let best: Pick<Concentration, 'factor' | 'level' | 'contrast'> | null = null;
  for (const factor of factors) {
    const [sizes, bads] = [countLevels(calls, factor), countLevels(badCalls, factor)];
    const [all, allBad] = [calls.length - (sizes.get(0) ?? 0), badCalls.length - (bads.get(0) ?? 0)];
    for (const [level, bad] of bads) {
      const [size = 0, value = null] = [sizes.get(level), factor.values[level]];
      if (value === null || !factor.phrase(value) || all - size < ENOUGH_SAMPLES.p95) continue;
      const contrast = (bad * all - size * allBad) / Math.sqrt(size * (all - size) * allBad * (all - allBad));
      if (contrast > (best?.contrast ?? 0) && fisherTail(bad, size, allBad - bad, all - size) < alpha)
        best = { factor, level, contrast };
    }
  }
  if (!best) return null;
  const { factor, level } = best;
  const inside = calls.filter(({ place }) => factor.levels[place] === level);
  const rest = calls.filter(({ place }) => factor.levels[place] && factor.levels[place] !== level);
  return { ...best, inside, rest };
}

function countLevels(calls: readonly ComparedCall[], { levels }: Factor): Map<number, number> {
  const counts = new Map<number, number>();
  for (const { place } of calls) counts.set(levels[place] ?? 0, (counts.get(levels[place] ?? 0) ?? 0) + 1);
  return counts;
}
