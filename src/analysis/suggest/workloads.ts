// Sorts a log's calls into the kinds of traffic that deserve a budget each, and tells their usual calls from the rest.
import { isTimed } from '../../core/samples.ts';
import { callsTool } from '../../core/task.ts';
import { factorsOf } from '../factors.ts';
import { healthOf, numbering, PAUSED } from '../health.ts';
import { findIncidents, isInside } from '../incidents.ts';
import type { Ledger } from '../ledger.ts';
import type { LedgerRow } from '../row.ts';
import { ENOUGH_SAMPLES, percentile, sortedSample } from '../statistics.ts';

export const MIN_USUAL_CALLS = ENOUGH_SAMPLES.p95;

/** Two apps are alike if these quantiles of theirs differ by less than these ratios, or by very little. */
const ALIKE = [
  { q: 0.5, ratio: 1.5 },
  { q: 0.9, ratio: 2 },
];
const NEGLIGIBLE_MS = 100;

/** However tight the usual waits are, a silence shorter than this is never set aside as broken. */
const SILENCE_FLOORS_MS = { firstTokenMs: 3000, maxGapMs: 2000, totalMs: 10_000 };
const THINKING_FLOOR_MS = 60_000;
/** A slow server reads a prompt at about 4,000 tokens a second. */
const PROMPT_MS_PER_TOKEN = 0.25;

export interface Workload {
  model: string | null;
  /** Absent when it takes every app of the model that no earlier workload takes. */
  app?: string | null;
  /** Every call that its budget would match, oldest first. */
  calls: LedgerRow[];
  /** Those that show how it behaves when all is well. */
  usual: LedgerRow[];
}

export interface Workloads {
  /** The busiest model first, and a model's single apps before its other apps. */
  workloads: Workload[];
  /** When each incident began and ended. */
  incidents: { fromEpochMs: number; toEpochMs: number }[];
  /** Models with too few usual calls. */
  thinModels: (string | null)[];
}

export function workloadsOf(ledger: Ledger): Workloads {
  const health = healthOf(ledger);
  const incidents = findIncidents(health, factorsOf(ledger));
  const numberOf = numbering(({ model, app }) => [model, app]);
  const pairs: Workload[] = [];
  ledger.forEach((row, place) => {
    if (row.names.stage !== null || !isTimed(row)) return;
    const pair = pairs[numberOf(row.names)] ?? {
      model: row.names.model,
      app: row.names.app,
      calls: [],
      usual: [],
    };
    pairs[numberOf(row.names)] = pair;
    pair.calls.push(row);
    const disturbed =
      health.states[place] === PAUSED || incidents.some((incident) => isInside(incident, place));
    if (row.outcome === 'ok' && row.stalls.length === 0 && row.totalMs !== null && !disturbed)
      pair.usual.push(row);
  });
  const byModel = new Map<string | null, Workload[]>();
  for (const pair of pairs) {
    if (!byModel.has(pair.model)) byModel.set(pair.model, []);
    byModel.get(pair.model)?.push({ ...pair, usual: withoutBroken(pair.usual) });
  }
  const callsOf = (apps: Workload[]): number => apps.reduce((sum, { calls }) => sum + calls.length, 0);
  const all = [...byModel.values()].sort((a, b) => callsOf(b) - callsOf(a)).flatMap(mergeAlike);
  return {
    workloads: all.filter(({ usual }) => usual.length >= MIN_USUAL_CALLS),
    incidents: incidents
      .map(({ first, last }) => ({
        fromEpochMs: health.times[first] ?? 0,
        toEpochMs: health.times[last] ?? 0,
      }))
      .sort((a, b) => a.fromEpochMs - b.fromEpochMs),
    thinModels: all.filter(({ usual }) => usual.length < MIN_USUAL_CALLS).map(({ model }) => model),
  };
}

export function reasons(row: LedgerRow): boolean {
  const { reasoningTokens, firstTokenMs, firstContentMs } = row;
  return (
    Boolean(reasoningTokens) ||
    (firstTokenMs !== null && firstContentMs !== null && firstContentMs > firstTokenMs)
  );
}

/** Whether silence was normal in some part of the call. */
export function thinks(row: LedgerRow): boolean {
  return reasons(row) || callsTool(row.names);
}

/** A call can hang for a while without passing a loose default ceiling. Such calls must not set the next ceiling. */
function withoutBroken(calls: LedgerRow[]): LedgerRow[] {
  const fenceOf = (values: (number | null)[]): number => {
    const sorted = sortedSample(values);
    const [low, high] = [percentile(sorted, 0.25) ?? 0, percentile(sorted, 0.75) ?? 0];
    return high * Math.max(4, (high / Math.max(low, 1)) ** 3);
  };
  const broken = new Set<LedgerRow>();
  for (const thinking of [false, true]) {
    const alike = calls.filter((row) => thinks(row) === thinking);
    for (const field of ['firstTokenMs', 'maxGapMs', 'totalMs'] as const) {
      const fenceMs = Math.max(
        fenceOf(alike.map((row) => row[field])),
        thinking ? THINKING_FLOOR_MS : SILENCE_FLOORS_MS[field],
      );
      const perTokenFenceMs = field === 'totalMs' ? fenceOf(alike.map(msPerToken)) : 0;
      for (const row of alike) {
        const promptMs = field === 'maxGapMs' ? 0 : (row.inputTokens ?? 0) * PROMPT_MS_PER_TOKEN;
        // A long reply at the usual speed is not broken.
        const isLong =
          field === 'totalMs' && (msPerToken(row) ?? Number.POSITIVE_INFINITY) <= perTokenFenceMs;
        if ((row[field] ?? 0) > fenceMs + promptMs && !isLong) broken.add(row);
      }
    }
  }
  return calls.filter((row) => !broken.has(row));
}

function msPerToken({ totalMs, outputTokens }: LedgerRow): number | null {
  return totalMs !== null && outputTokens ? totalMs / outputTokens : null;
}

/** The apps of one model. Those that are like its busiest, or too thin to tell, share that one's budget. */
function mergeAlike(apps: Workload[]): Workload[] {
  const [busiest, ...others] = apps.sort((a, b) => b.usual.length - a.usual.length);
  if (!busiest) return [];
  const traits = traitsOf(busiest);
  const differs = (other: Workload): boolean =>
    other.usual.length >= MIN_USUAL_CALLS && traitsOf(other).some((trait, at) => !isAlike(trait, traits[at]));
  const apart = new Set(others.filter(differs));
  const together = apps.filter((app) => !apart.has(app));
  const calls = together.flatMap((app) => app.calls).sort((a, b) => (a.at ?? 0) - (b.at ?? 0));
  return [
    ...apart,
    { model: busiest.model, calls, usual: withoutBroken(together.flatMap((app) => app.usual)) },
  ];
}

function traitsOf({ usual }: Workload): Float64Array[] {
  return (['firstTokenMs', 'maxGapMs', 'totalMs'] as const).map((field) =>
    sortedSample(usual.map((row) => row[field])),
  );
}

function isAlike(one: Float64Array, other: Float64Array = new Float64Array()): boolean {
  return ALIKE.every(({ q, ratio }) => {
    const [a, b] = [percentile(one, q), percentile(other, q)];
    if (a === null || b === null) return a === b;
    return Math.abs(a - b) < NEGLIGIBLE_MS || Math.max(a, b) < ratio * Math.min(a, b);
  });
}
