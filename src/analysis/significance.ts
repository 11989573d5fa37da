// One-sided tests that assume nothing about the shape of latency. Each returns a p-value.

/** The chance of `hits` or more in `trials`, each with probability `rate`. */
export function binomialTail(hits: number, trials: number, rate: number): number {
  if (hits <= trials * rate) return 1;
  const logTerm = (k: number): number =>
    logChoose(trials, k) + k * Math.log(rate) + (trials - k) * Math.log1p(-rate);
  return sumFalling(logTerm, hits, trials);
}

/** Fisher's exact test that `hits` of `size` is a higher rate than `otherHits` of `otherSize`. */
export function fisherTail(hits: number, size: number, otherHits: number, otherSize: number): number {
  if (hits * otherSize <= otherHits * size) return 1;
  const all = hits + otherHits;
  const logTerm = (k: number): number =>
    logChoose(size, k) + logChoose(otherSize, all - k) - logChoose(size + otherSize, all);
  return sumFalling(logTerm, hits, Math.min(size, all));
}

/** The Mann-Whitney test that `sorted` tends to exceed `other`, by its normal approximation. */
export function rankTail(sorted: Float64Array, other: Float64Array): number {
  let wins = 0;
  let below = 0;
  let upTo = 0;
  for (const value of sorted) {
    while ((other[below] ?? value) < value) below++;
    while ((other[upTo] ?? Infinity) <= value) upTo++;
    wins += (below + upTo) / 2;
  }
  const pairs = sorted.length * other.length;
  const z = (wins - pairs / 2) / Math.sqrt((pairs * (sorted.length + other.length + 1)) / 12);
  // Börjesson and Sundberg's form of the normal tail, good to 0.3%.
  return z > 0
    ? Math.exp(-(z * z) / 2) / Math.sqrt(2 * Math.PI) / (0.661 * z + 0.339 * Math.sqrt(z * z + 5.51))
    : 1;
}

/** Past the mean the terms only fall, so the sum stops once they no longer matter. */
function sumFalling(logTerm: (k: number) => number, from: number, to: number): number {
  let sum = 0;
  for (let k = from; k <= to; k++) {
    const term = Math.exp(logTerm(k));
    sum += term;
    if (term <= sum * 1e-9) break;
  }
  return Math.min(1, sum);
}

function logChoose(n: number, k: number): number {
  return logFactorial(n) - logFactorial(k) - logFactorial(n - k);
}

/** Stirling's series, within 0.001 from 1 up. */
function logFactorial(n: number): number {
  if (n < 2) return 0;
  return n * Math.log(n) - n + Math.log(2 * Math.PI * n) / 2 + 1 / (12 * n) - 1 / (360 * n ** 3);
}
