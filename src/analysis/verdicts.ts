import { matchBudget } from '../core/budget.ts';
import {
  type ObjectiveSample,
  objectiveSampleOf,
  type Sampled,
  shareSampleOf,
  taskObjectiveSampleOf,
} from '../core/samples.ts';
import {
  type Budget,
  type Measure,
  type Objective,
  QUANTILES,
  type Quantile,
  SHARE_MEASURES,
  type ShareMeasure,
} from '../core/settings.ts';
import type { FlaggedRequest } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { type PercentileMethod, percentile, positionOf, sortedSample, tidy } from './statistics.ts';
import type { TimedTask } from './tasks.ts';

export const MIN_VERDICT_SAMPLES = 20;

/** How many of the latest samples are judged. */
export type VerdictWindow = number | 'all';

export interface Verdict {
  budget: string;
  measure: Measure;
  quantile: Quantile;
  n: number;
  value: number | null;
  /** The percentile is a request that stalled and never finished, and `value` is how long it had waited. */
  atLeast: boolean;
  limit: number;
  verdict: 'ok' | 'over' | 'thin';
  /** Milliseconds above the limit, when the verdict is `over` and the value is known to be above it. */
  overBy: number | null;
}

/** `value` and `limit` run from 0 to 1. */
export interface ShareVerdict extends Pick<Verdict, 'budget' | 'n' | 'value' | 'limit' | 'verdict'> {
  measure: ShareMeasure;
}

/** With fewer samples, a single bad one would be over the limit, so having none proves nothing. */
export function samplesToMeet(shareLimit: number): number {
  return Math.max(MIN_VERDICT_SAMPLES, Math.ceil(tidy(1 / shareLimit) ?? 0));
}

/** The samples of one objective, in columns since there can be millions. They come in any order. */
class JudgedSamples {
  readonly values: number[] = [];
  /** The places of the samples that are only a lower bound. */
  readonly cutShort = new Set<number>();
  readonly #times: number[] = [];

  add(at: number | null, value: number, atLeast = false): void {
    if (atLeast) this.cutShort.add(this.values.length);
    this.values.push(value);
    this.#times.push(at ?? Number.NEGATIVE_INFINITY);
  }

  placesIn(window: VerdictWindow): number[] {
    const places = this.values.map((_, place) => place);
    if (window === 'all' || window >= places.length) return places;
    return places.sort((a, b) => (this.#times[a] ?? 0) - (this.#times[b] ?? 0) || a - b).slice(-window);
  }
}

interface BudgetSamples {
  latencies: { objective: Objective; samples: JudgedSamples }[];
  shares: { measure: ShareMeasure; limit: number; samples: JudgedSamples }[];
  used: boolean;
}

/** Keeps the samples of every objective, and judges them. */
export class Judge {
  readonly #budgets = new Map<Budget, BudgetSamples>();

  constructor(budgets: readonly Budget[]) {
    for (const budget of budgets) {
      const latencies = budget.objectives.map((objective) => ({ objective, samples: new JudgedSamples() }));
      const shares = SHARE_MEASURES.flatMap((measure) => {
        const limit = budget.max?.[measure];
        return limit === undefined ? [] : [{ measure, limit, samples: new JudgedSamples() }];
      });
      this.#budgets.set(budget, { latencies, shares, used: false });
    }
  }

  add(row: LedgerRow): void {
    this.#addRequest(row.names.budget, row.at, row, SHARE_MEASURES);
  }

  addTask({ names, at, task }: TimedTask): void {
    for (const { objective, samples } of this.#budgets.get(names.budget)?.latencies ?? []) {
      if (objective.measure === 'task') keep(samples, at, taskObjectiveSampleOf(task, objective.limitMs));
    }
  }

  /**
   * A request of which only a `stall` line is left, or killing the proxy would hide what hung.
   * A line without `api` has too few names to be matched afresh, so it stays with the budget that it names.
   */
  addUnfinished({ at, line }: FlaggedRequest): void {
    const budgets = [...this.#budgets.keys()];
    const budget = line.api ? matchBudget(budgets, line) : budgets.find(({ name }) => name === line.budget);
    if (!budget) return;
    const unknown = {
      api: null,
      timed: null,
      queueMs: null,
      firstTokenMs: null,
      firstContentMs: null,
      committedMs: null,
    };
    const known = { totalMs: line.atMs, maxGapMs: line.kind === 'gap' ? line.limitMs : null, stalls: [line] };
    // After any other stall, its first token may have come in time.
    const stream = line.kind === 'first_token';
    this.#addRequest(budget, at, { ...unknown, ...known, stream, outcome: 'shutdown' }, ['stalled']);
  }

  /** Leaves out the budgets that took no request. */
  dropUnused(): void {
    for (const [budget, { used }] of this.#budgets) if (!used) this.#budgets.delete(budget);
  }

  /** In the order of the config. */
  verdicts(window: VerdictWindow, method: PercentileMethod): Verdict[] {
    return [...this.#budgets].flatMap(([{ name }, { latencies }]) =>
      latencies.map(({ objective, samples }) => ({
        budget: name,
        ...judgeLatency(objective, samples, window, method),
      })),
    );
  }

  shares(window: VerdictWindow): ShareVerdict[] {
    return [...this.#budgets].flatMap(([{ name }, { shares }]) =>
      shares.map(({ measure, limit, samples }) => {
        const places = samples.placesIn(window);
        const n = places.length;
        const share = places.filter((place) => samples.values[place]).length / n;
        const over = n >= MIN_VERDICT_SAMPLES && share > limit;
        const verdict = over ? 'over' : n < samplesToMeet(limit) ? 'thin' : 'ok';
        return { budget: name, measure, n, value: n > 0 ? tidy(share) : null, limit, verdict };
      }),
    );
  }

  #addRequest(budget: Budget, at: number | null, record: Sampled, shares: readonly ShareMeasure[]): void {
    const kept = this.#budgets.get(budget);
    if (!kept) return;
    kept.used = true;
    for (const { objective, samples } of kept.latencies) {
      const { measure, limitMs } = objective;
      if (measure !== 'task') keep(samples, at, objectiveSampleOf(record, measure, limitMs));
    }
    for (const { measure, samples } of kept.shares) {
      const counts = shares.includes(measure) ? shareSampleOf(record, measure) : null;
      if (counts !== null) samples.add(at, Number(counts));
    }
  }
}

function keep(samples: JudgedSamples, at: number | null, sample: ObjectiveSample | null): void {
  if (sample !== null) samples.add(at, sample.ms, sample.atLeast);
}

function judgeLatency(
  { measure, quantile, limitMs: limit }: Objective,
  samples: JudgedSamples,
  window: VerdictWindow,
  method: PercentileMethod,
): Omit<Verdict, 'budget'> {
  const places = samples.placesIn(window);
  const n = places.length;
  const sortedWhere = (cutShort: boolean): Float64Array =>
    sortedSample(
      places
        .filter((place) => samples.cutShort.has(place) === cutShort)
        .map((place) => samples.values[place] ?? 0),
    );
  // What was cut short sorts above all that finished.
  const finished = sortedWhere(false);
  const ranked = new Float64Array(n);
  ranked.set(finished);
  ranked.set(sortedWhere(true), finished.length);
  const upper = Math.ceil(positionOf(n, QUANTILES[quantile], method));
  const atLeast = n > 0 && upper >= finished.length;
  const value = tidy(atLeast ? (ranked[upper] ?? null) : percentile(ranked, QUANTILES[quantile], method));
  const excess = (value ?? 0) - limit;
  const verdict = n < MIN_VERDICT_SAMPLES ? 'thin' : atLeast || excess > 0 ? 'over' : 'ok';
  const overBy = verdict === 'over' && excess > 0 ? tidy(excess) : null;
  return { measure, quantile, n, value, atLeast, limit, verdict, overBy };
}
