// One-sided tests that assume nothing about the shape of latency. Each returns a p-value.

/** Fisher's exact test that `hits` of `size` is a higher rate than `otherHits` of `otherSize`. */
export function fisherTail(hits: number, size: number, otherHits: number, otherSize: number): number {
  if (hits * otherSize <= otherHits * size) return 1;
  const all = hits + otherHits;
  let sum = 0;
  for (let k = hits; k <= Math.min(size, all); k++) {
    const term = Math.exp(
      logChoose(size, k) + logChoose(otherSize, all - k) - logChoose(size + otherSize, all),
    );
    sum += term;
    // Past the mean the terms only fall, so the sum stops once they no longer matter.
    if (term <= sum * 1e-9) break;
  }
  return Math.min(1, sum);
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

function logChoose(n: number, k: number): number {
  return logFactorial(n) - logFactorial(k) - logFactorial(n - k);
}

/** Stirling's series, within 0.001 from 1 up. */
function logFactorial(n: number): number {
  if (n < 2) return 0;
  return n * Math.log(n) - n + Math.log(2 * Math.PI * n) / 2 + 1 / (12 * n) - 1 / (360 * n ** 3);
}
