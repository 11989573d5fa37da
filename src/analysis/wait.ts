// Where a request's time went. Averages of the parts add up to the average whole; percentiles would not.
import type { LedgerRow } from './row.ts';
import { tidy } from './statistics.ts';

export const PHASES = ['queue', 'firstToken', 'generation', 'flush'] as const;
export type WaitPhase = (typeof PHASES)[number];

export const PHASE_NAMES: Record<WaitPhase, string> = {
  queue: "proxy's queue",
  firstToken: 'first token',
  generation: 'generation',
  flush: 'flush',
};

/** Average milliseconds in each phase, over `n` requests. */
export interface Wait extends Record<WaitPhase, number> {
  n: number;
  /** Network plus client. Null unless the requests are those that a client reported on. */
  network: number | null;
}

/** Null for a reply that was not streamed: its phases cannot be told apart. */
export function phasesOf(row: LedgerRow): Record<WaitPhase, number> | null {
  const { firstTokenMs, totalMs } = row;
  if (!row.stream && firstTokenMs === null) return null;
  if (totalMs === null || (firstTokenMs === null && row.outcome === 'ok')) return null;
  const queue = row.queueMs ?? 0;
  const first = firstTokenMs ?? totalMs;
  // A stream that never finished was still generating when it ended.
  const last = row.outcome === 'ok' ? (row.lastTokenMs ?? totalMs) : totalMs;
  const flush = (row.flushMs ?? totalMs) - last;
  return { queue, firstToken: first - queue, generation: last - first, flush };
}

export class WaitSum {
  #n = 0;
  #network: number | null = null;
  readonly #sums = { queue: 0, firstToken: 0, generation: 0, flush: 0 };

  add(phases: Record<WaitPhase, number>, networkMs: number | null): void {
    this.#n++;
    for (const phase of PHASES) this.#sums[phase] += phases[phase];
    if (networkMs !== null) this.#network = (this.#network ?? 0) + networkMs;
  }

  average(): Wait | null {
    const n = this.#n;
    if (n === 0) return null;
    const wait = { n, ...this.#sums, network: this.#network === null ? null : tidy(this.#network / n) };
    for (const phase of PHASES) wait[phase] = tidy(wait[phase] / n) ?? 0;
    return wait;
  }
}
