import { seededRandom } from '../core/random.ts';
import { percentile, tidy } from './statistics.ts';

const MAX_CALLS = 20;
const CHAINS = 4000;
const SEED = 1;

/** How long a chain of some calls would take. A projection, never a measurement. */
export interface ChainStep {
  calls: number;
  p50: number | null;
  p95: number | null;
  p99: number | null;
}

/** Chains of 1 to 20 calls, each drawn on its own from the measured totals. The same totals give the same result. */
export function projectChains(sortedTotals: Float64Array): ChainStep[] {
  const random = seededRandom(SEED);
  let chains = new Float64Array(CHAINS);
  return Array.from({ length: MAX_CALLS }, (_, index) => {
    chains = chains.map((soFar) => soFar + (sortedTotals[Math.floor(random() * sortedTotals.length)] ?? 0));
    // One call needs no drawing, and so agrees with the measured table.
    const sorted = index === 0 ? sortedTotals : chains.toSorted();
    const at = (q: number): number | null => tidy(percentile(sorted, q));
    return { calls: index + 1, p50: at(0.5), p95: at(0.95), p99: at(0.99) };
  });
}
