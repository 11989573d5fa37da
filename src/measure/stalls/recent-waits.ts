// What is usual for a call. The patience and `hedge` both take their percentile from here.
import { RecentMap } from '../../core/recent-map.ts';
import type { HedgePolicy } from '../../core/settings.ts';
import { RECENT_CALLS } from '../../core/settings.ts';

const REMEMBERED_SAMPLES = 500;

/** The stalls that a client can give up on. */
export type WaitKind = 'first_token' | 'gap' | 'total';

/** Under `hedge`, the time from sending to commit is a wait too. */
type SampledWait = WaitKind | `commit at ${HedgePolicy['until']}`;

/** Calls that agree in all of these should take about as long. */
export interface ComparableCall {
  readonly budget: { readonly name: string };
  readonly model: string | null;
  readonly body: { readonly asked: { readonly stream: boolean } };
  readonly asksToReason: boolean;
}

/** The latest times of each wait, for each sort of call. */
export class RecentWaits {
  readonly #samples = new RecentMap<string, Sample>(REMEMBERED_SAMPLES);

  /** A wait that was cut short, so that nobody knows its length, is endless. */
  add(call: ComparableCall, wait: SampledWait, ms: number): void {
    const key = keyOf(call, wait);
    const sample = this.#samples.get(key) ?? new Sample();
    this.#samples.set(key, sample);
    sample.add(ms);
  }

  /** Null with fewer than `minCalls` times. */
  percentile(call: ComparableCall, wait: SampledWait, quantile: number, minCalls: number): number | null {
    return this.#samples.get(keyOf(call, wait))?.percentile(quantile, minCalls) ?? null;
  }
}

function keyOf({ budget, model, body, asksToReason }: ComparableCall, wait: SampledWait): string {
  return `${wait} ${body.asked.stream} ${asksToReason} ${budget.name}\n${model}`;
}

class Sample {
  readonly #inOrder: number[] = [];
  readonly #sorted: number[] = [];

  add(ms: number): void {
    const dropped = this.#inOrder.push(ms) > RECENT_CALLS ? this.#inOrder.shift() : undefined;
    if (dropped !== undefined) this.#sorted.splice(this.#sorted.indexOf(dropped), 1);
    this.#sorted.splice(this.#sorted.findLastIndex((other) => other <= ms) + 1, 0, ms);
  }

  /** Where it lands on an endless wait, the longest that ended stands in: hedging must not stop just when many attempts hang. */
  percentile(quantile: number, minCalls: number): number | null {
    const sorted = this.#sorted;
    if (sorted.length < minCalls) return null;
    const rank = Math.min(Math.ceil(quantile * sorted.length), sorted.findLastIndex(Number.isFinite) + 1);
    return sorted[rank - 1] ?? null;
  }
}
