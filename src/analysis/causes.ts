// Where the slowest requests are concentrated, beyond chance and beyond what another factor explains.
import type { Factor } from './factors.ts';
import { binomialTail } from './significance.ts';

/** A request's place in one measure. Requests without a sample are 0. */
export const FAST = 1;
export const SLOW = 2;

/** A cause holds at least this share of the slow requests, and this much more than its share of all. */
const MIN_SHARE = 0.15;
const MIN_LIFT = 1.25;
/** Its requests are at least this many times as likely to be slow as the others. */
const MIN_RISK_RATIO = 2;
/** The bar for a cause that has already been found to hold up against a rival. */
const RIVAL_ALPHA = 0.001;

interface SlowCounts {
  /** Requests in the level, and how many of them are slow. */
  inside: number;
  slowInside: number;
  all: number;
  slow: number;
}

export interface Concentration extends SlowCounts {
  factor: Factor;
  level: number;
  p: number;
}

/** `alpha` is the chance of naming anything in noise. It is split among the factors, then their levels. */
export function findCauses(factors: readonly Factor[], speeds: Uint8Array, alpha: number): Concentration[] {
  const tested = factors.map((factor) => candidatesOf(factor, speeds)).filter(({ length }) => length > 0);
  const causes = new Set(
    tested.flatMap((candidates) => {
      const passed = candidates
        .filter((cause) => cause.p < alpha / tested.length / candidates.length && isLarge(cause))
        .sort((a, b) => contrast(b) - contrast(a));
      // Thresholds of one amount overlap, so only the best is kept.
      return passed[0]?.factor.ordered ? passed.slice(0, 1) : passed;
    }),
  );
  for (const cause of [...causes].reverse()) {
    const rivals = [...causes].filter((rival) => rival.factor !== cause.factor);
    const isEarlier = (rival: Concentration): boolean =>
      factors.indexOf(rival.factor) < factors.indexOf(cause.factor);
    if (rivals.some((rival) => explains(rival, cause, speeds, isEarlier(rival)))) causes.delete(cause);
  }
  return [...causes].sort((a, b) => contrast(b) - contrast(a));
}

/** Whether `cause` vanishes among requests that are alike in the rival's factor, while the rival does not. */
function explains(
  rival: Concentration,
  cause: Concentration,
  speeds: Uint8Array,
  winsTies: boolean,
): boolean {
  const own = pWithin(cause, rival.factor, speeds);
  if (own < RIVAL_ALPHA) return false;
  const rivals = pWithin(rival, cause.factor, speeds);
  return Math.min(own, rivals) > 0.01 ? winsTies : rivals < own;
}

function candidatesOf(factor: Factor, speeds: Uint8Array): Concentration[] {
  const perLevel = countBy(factor, factor, speeds, () => true);
  const whole = sumOf(perLevel);
  return factor.phrases.flatMap((phrase, level) => {
    const covered = perLevel.slice(level, factor.ordered ? undefined : level + 1);
    const { inside, slowInside } = sumOf(covered);
    if (phrase === null || inside === 0 || inside === whole.all) return [];
    const counts = { ...whole, inside, slowInside };
    return [{ ...counts, factor, level, p: stratifiedTail([counts]) }];
  });
}

function pWithin({ factor, level }: Concentration, strata: Factor, speeds: Uint8Array): number {
  const covers = (other: number): boolean => (factor.ordered ? other >= level : other === level);
  const counts = countBy(strata, factor, speeds, covers);
  return riskRatio(counts) >= MIN_RISK_RATIO ? stratifiedTail(counts) : 1;
}

/** For each level of `strata`, how the requests that `covers` picks from `factor` compare with the rest. */
function countBy(
  strata: Factor,
  factor: Factor,
  speeds: Uint8Array,
  covers: (level: number) => boolean,
): SlowCounts[] {
  const table = strata.phrases.map(() => ({ inside: 0, slowInside: 0, all: 0, slow: 0 }));
  const covered = factor.phrases.map((_, level) => covers(level));
  for (let row = 0; row < factor.levels.length; row++) {
    const level = factor.levels[row] ?? 0;
    const counts = table[strata.levels[row] ?? 0];
    if (!counts || !speeds[row] || (level === 0 && !factor.comparesUnknown)) continue;
    const slow = speeds[row] === SLOW ? 1 : 0;
    counts.all++;
    counts.slow += slow;
    if (!covered[level]) continue;
    counts.inside++;
    counts.slowInside += slow;
  }
  return table;
}

function sumOf(table: SlowCounts[]): SlowCounts {
  const total = (field: keyof SlowCounts): number => table.reduce((sum, counts) => sum + counts[field], 0);
  return { inside: total('inside'), slowInside: total('slowInside'), all: total('all'), slow: total('slow') };
}

/**
 * The chance of so many slow requests inside, with each stratum's margins fixed. Their number is a sum of
 * independent trials, whose tail the binomial of the same mean bounds from above (Hoeffding, 1956).
 */
function stratifiedTail(table: SlowCounts[]): number {
  let hits = 0;
  let trials = 0;
  let expected = 0;
  for (const { inside, slowInside, all, slow } of table) {
    const certain = Math.max(0, inside + slow - all);
    hits += slowInside - certain;
    trials += Math.min(inside, slow) - certain;
    expected += all > 0 ? (inside * slow) / all - certain : 0;
  }
  return hits >= expected + 1 ? binomialTail(hits, trials, expected / trials) : 1;
}

/** Mantel and Haenszel's pooled ratio of the risk inside to the risk outside. */
function riskRatio(table: SlowCounts[]): number {
  let above = 0;
  let below = 0;
  for (const { inside, slowInside, all, slow } of table.filter(({ all }) => all > 0)) {
    above += (slowInside * (all - inside)) / all;
    below += ((slow - slowInside) * inside) / all;
  }
  return above / below;
}

function isLarge(counts: SlowCounts): boolean {
  const share = counts.slowInside / counts.slow;
  return (
    share >= Math.max(MIN_SHARE, (MIN_LIFT * counts.inside) / counts.all) &&
    riskRatio([counts]) >= MIN_RISK_RATIO
  );
}

/** The correlation of being inside with being slow. It ranks causes whose p-values all round to 0. */
function contrast({ inside, slowInside, all, slow }: SlowCounts): number {
  return (slowInside * all - inside * slow) / Math.sqrt(inside * (all - inside) * slow * (all - slow));
}
