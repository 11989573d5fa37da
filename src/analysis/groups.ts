import {
  figureLimit,
  isTimed,
  type RequestMeasure,
  sampleOf,
  shareSampleOf,
  taskSampleOf,
} from '../core/samples.ts';
import { MEASURES } from '../core/settings.ts';
import { type Groupable, type GroupKey, type GroupValues, groupValueOf, variesByRow } from './group-keys.ts';
import { addHedge, type HedgeTotals, noHedges } from './hedges.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow, RowNames } from './row.ts';
import { type PercentileMethod, type Summary, sortedSample, summarizeSorted, tidy } from './statistics.ts';
import type { TimedTask } from './tasks.ts';
import { phasesOf, type Wait, WaitSum } from './wait.ts';

/** The measures of a budget, then those that need a client's own timing. */
export const FIGURES = [...MEASURES, 'clientFirstToken', 'clientTotal', 'network'] as const;
export type Figure = (typeof FIGURES)[number];

export const REQUEST_MEASURES = MEASURES.filter((measure) => measure !== 'task');

export interface Group {
  key: GroupValues;
  requests: number;
  outcomes: Record<string, number>;
  stalled: number;
  /** As `max.failed` counts them. */
  failed: number;
  /** Requests that stalled and never finished. The measures have them at the time that they had waited. */
  cutShort: number;
  hedges: HedgeTotals;
  /** A measure without samples is left out. */
  measures: Partial<Record<Figure, Summary>>;
  tokensPerSecond: Summary | null;
  /** How many of the speeds rest on estimated token counts. */
  estimatedSpeeds: number;
  /** Cached tokens over input tokens, from 0 to 1. Null if no reply counted its cached tokens. */
  cachedShare: number | null;
  callsPerTask: Summary | null;
  wait: Wait | null;
  /** The same split, over only the requests that a client reported on. */
  clientWait: Wait | null;
}

/** Groups past this many are counted together, under `(other)`. */
export const MAX_GROUPS = 10_000;

type Quantity = Figure | 'tokensPerSecond' | 'callsPerTask';

/** Some servers count cached tokens only where there are any, so every reported input is in the whole. */
export class CachedShare {
  calls = 0;
  #input = 0;
  #cached: number | null = null;

  add({ inputTokens, cachedTokens, estimated }: LedgerRow): void {
    if (!inputTokens || (estimated && cachedTokens === null)) return;
    this.calls++;
    this.#input += inputTokens;
    if (cachedTokens !== null) this.#cached = (this.#cached ?? 0) + Math.min(cachedTokens, inputTokens);
  }

  get value(): number | null {
    return this.#cached === null ? null : tidy(this.#cached / this.#input);
  }
}

/** The samples of one group. */
export class GroupSamples {
  readonly key: GroupValues;
  readonly outcomes = new Map<string, number>();
  readonly cachedShare = new CachedShare();
  readonly taskApps = new Set<string | null>();
  requests = 0;
  #stalled = 0;
  #failed = 0;
  #cutShort = 0;
  readonly #hedges = noHedges();
  #estimatedSpeeds = 0;
  readonly #wait = new WaitSum();
  readonly #clientWait = new WaitSum();
  readonly #values = new Map<Quantity, number[]>();
  readonly #sorted = new Map<Quantity, Float64Array>();

  constructor(key: GroupValues) {
    this.key = key;
  }

  add(row: LedgerRow, clients: Ledger['clients']): void {
    this.requests++;
    this.outcomes.set(row.outcome, (this.outcomes.get(row.outcome) ?? 0) + 1);
    if (row.stalls.length > 0) this.#stalled++;
    if (row.stalls.length > 0 && row.outcome !== 'ok') this.#cutShort++;
    if (shareSampleOf(row, 'failed')) this.#failed++;
    addHedge(this.#hedges, row.hedge);
    this.cachedShare.add(row);
    for (const measure of REQUEST_MEASURES) this.#push(measure, figureSample(row, measure));
    if (!isTimed(row) || row.outcome !== 'ok') return;
    this.#push('tokensPerSecond', row.tokensPerSecond);
    if (row.estimated && row.tokensPerSecond !== null) this.#estimatedSpeeds++;
    const phases = phasesOf(row);
    if (phases) this.#wait.add(phases, null);
    const client = row.id === null ? undefined : clients.get(row.id);
    if (!client) return;
    this.#push('clientFirstToken', client.firstTokenMs);
    this.#push('clientTotal', client.totalMs);
    const proxyMs = row.flushMs ?? row.totalMs;
    // A client that saw less than the proxy did started its clock late, so the difference means nothing.
    if (client.totalMs === null || proxyMs === null || client.totalMs < proxyMs) return;
    const networkMs = client.totalMs - proxyMs;
    this.#push('network', networkMs);
    if (phases) this.#clientWait.add(phases, networkMs);
  }

  addTask({ task, names }: TimedTask): void {
    const sample = taskSampleOf(task, figureLimit(names.budget, 'task'));
    this.taskApps.add(names.app);
    this.#push('task', sample);
    if (sample !== null) this.#push('callsPerTask', task.calls);
  }

  /** Call this only when everything has been added. */
  sorted(quantity: Quantity): Float64Array {
    const sorted = this.#sorted.get(quantity) ?? sortedSample(this.#values.get(quantity) ?? []);
    this.#values.delete(quantity);
    this.#sorted.set(quantity, sorted);
    return sorted;
  }

  summary(quantity: Quantity, method: PercentileMethod): Summary | null {
    const sorted = this.sorted(quantity);
    return sorted.length > 0 ? summarizeSorted(sorted, method) : null;
  }

  toGroup(method: PercentileMethod): Group {
    const measures: Group['measures'] = {};
    for (const figure of FIGURES) {
      const summary = this.summary(figure, method);
      if (summary) measures[figure] = summary;
    }
    return {
      key: this.key,
      requests: this.requests,
      outcomes: Object.fromEntries([...this.outcomes].sort(([, a], [, b]) => b - a)),
      stalled: this.#stalled,
      failed: this.#failed,
      cutShort: this.#cutShort,
      hedges: this.#hedges,
      measures,
      tokensPerSecond: this.summary('tokensPerSecond', method),
      estimatedSpeeds: this.#estimatedSpeeds,
      cachedShare: this.cachedShare.value,
      callsPerTask: this.summary('callsPerTask', method),
      wait: this.#wait.average(),
      clientWait: this.#clientWait.average(),
    };
  }

  #push(quantity: Quantity, value: number | null): void {
    if (value === null) return;
    const values = this.#values.get(quantity);
    if (values) values.push(value);
    else this.#values.set(quantity, [value]);
  }
}

/** Sorts rows and tasks into groups by some keys. */
export class Grouping {
  readonly by: readonly GroupKey[];
  readonly #all = new Map<string, GroupSamples>();
  /** Spares building a key for each row when the names alone decide it. */
  readonly #byNames: Map<RowNames, GroupSamples> | null;
  readonly #ledger: Ledger;

  constructor(by: readonly GroupKey[], ledger: Ledger) {
    this.by = by;
    this.#ledger = ledger;
    this.#byNames = by.some(variesByRow) ? null : new Map();
  }

  get all(): GroupSamples[] {
    return [...this.#all.values()];
  }

  find(key: GroupValues): GroupSamples | undefined {
    return this.#all.get(JSON.stringify(this.by.map((name) => key[name] ?? null)));
  }

  add(row: LedgerRow): void {
    // Stages are no requests, so they show only where `stage` is a key.
    if (row.names.stage === null || this.by.includes('stage'))
      this.samplesOf(row).add(row, this.#ledger.clients);
  }

  samplesOf(item: Groupable): GroupSamples {
    const cached = this.#byNames?.get(item.names);
    if (cached) return cached;
    let values = this.by.map((name) => groupValueOf(item, name, this.#ledger.headers));
    if (this.#all.size >= MAX_GROUPS && !this.#all.has(JSON.stringify(values))) {
      values = values.map(() => '(other)');
    }
    const text = JSON.stringify(values);
    const samples =
      this.#all.get(text) ??
      new GroupSamples(Object.fromEntries(this.by.map((name, at) => [name, values[at]])));
    this.#all.set(text, samples);
    this.#byNames?.set(item.names, samples);
    return samples;
  }

  /** Worst first, by the p95 of the total. */
  toGroups(method: PercentileMethod): Group[] {
    const p95 = (group: Group): number => group.measures.total?.p95 ?? -1;
    return this.all
      .map((samples) => samples.toGroup(method))
      .sort((a, b) => p95(b) - p95(a) || b.requests - a.requests);
  }
}

/** The row's sample for a figure, as opposed to a verdict. */
export function figureSample(row: LedgerRow, measure: RequestMeasure): number | null {
  return sampleOf(row, measure, figureLimit(row.names.budget, measure));
}
