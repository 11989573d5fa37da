// Whether each request went badly for its kind. A reasoning model's ordinary 20 s is no trouble, and a chat model's is.
import { isTimed, shareSampleOf } from '../core/samples.ts';
import { callsTool } from '../core/task.ts';
import type { TimeRange } from '../log/filter.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow, RowNames } from './row.ts';
import { ENOUGH_SAMPLES, percentile, sortedSample } from './statistics.ts';

/** A stage, a call to no model, or a client that changed its mind. */
export const UNJUDGED = 0;
export const WELL = 1;
/** It failed, stalled or was slow for its kind. */
export const TROUBLED = 2;
/** A pause of the proxy's own holds most of its delay, so it says nothing of the provider. */
export const PAUSED = 3;

/** A shorter delay troubles nobody, however many times the median it is. */
const MIN_DELAY_MS = 200;
const MIN_PAUSE_MS = 100;
/** A median needs no more than an even sample of this size. */
const MAX_NORM_SAMPLES = 2000;

const READERS = {
  firstToken: (row) => row.firstTokenMs,
  maxGap: (row) => row.maxGapMs,
  total: (row) => row.totalMs,
  tokenMs: (row) => (row.tokensPerSecond ? 1000 / row.tokensPerSecond : null),
  inputTokens: (row) => row.inputTokens,
  outputTokens: (row) => row.outputTokens,
} satisfies Record<string, (row: LedgerRow) => number | null>;
type NormedQuantity = keyof typeof READERS;
const QUANTITIES = Object.keys(READERS) as NormedQuantity[];

/** The waits that a reply's length does not change, so that two calls can be compared by them. */
export const TIMINGS = [
  { words: 'first token', quantity: 'firstToken', read: READERS.firstToken, minDelayMs: MIN_DELAY_MS },
  { words: 'time per token', quantity: 'tokenMs', read: READERS.tokenMs, minDelayMs: 2 },
  // Where there is no speed, the total is all that is known.
  {
    words: 'total',
    quantity: 'total',
    read: (row: LedgerRow) => (row.tokensPerSecond ? null : row.totalMs),
    minDelayMs: MIN_DELAY_MS,
  },
] as const;

interface Norm {
  median: number;
  slowAbove: number;
}
type Norms = Partial<Record<NormedQuantity, Norm>>;

/** Each array has an entry for each row, in the ledger's order. */
export interface Health {
  states: Uint8Array;
  /** 1 if it stalled or failed. */
  broken: Uint8Array;
  /** When it began. A row without a time comes first, at minus infinity. */
  times: Float64Array;
  /** Rows with the same number have the same model, app, upstream and replica, and so the same usual trouble. */
  routes: Uint32Array;
  routeCount: number;
  /** What is usual for a row's kind. */
  normsOf(names: RowNames): Norms;
}

export function isJudged(state: number | undefined): boolean {
  return state === WELL || state === TROUBLED;
}

export function isBroken(row: LedgerRow): boolean {
  return row.stalls.length > 0 || shareSampleOf(row, 'failed') === true;
}

/** Calls of one kind are expected to take about as long as each other. */
export function kindNumbering(): (names: RowNames) => number {
  return numbering((names) => [names.model, names.app, names.stream, callsTool(names)]);
}

export function kindName({ model, app }: RowNames): string {
  return `${model ?? 'an unnamed model'}${app === null ? '' : ` in app ${app}`}`;
}

export class TroubleCount {
  requests = 0;
  troubled = 0;

  add(state: number | undefined): void {
    if (isJudged(state)) this.requests++;
    if (state === TROUBLED) this.troubled++;
  }
}

/** What is usual is learnt from the `earlier` range if there is one, or a lasting slowdown would be the norm. */
export function healthOf(ledger: Ledger, earlier?: TimeRange): Health {
  const [before, now] = [earlier && learnNorms(ledger, earlier), learnNorms(ledger, ledger.range)];
  const normsOf = (names: RowNames): Norms => (before?.(names).total ? before(names) : now(names));
  const routeOf = numbering(({ model, app, upstream, replica }) => [model, app, upstream, replica]);
  const states = new Uint8Array(ledger.size);
  const routes = new Uint32Array(ledger.size);
  const times = new Float64Array(ledger.size);
  const broken = new Uint8Array(ledger.size);
  let routeCount = 0;
  let place = 0;
  ledger.forEach((row) => {
    const route = routeOf(row.names);
    routeCount = Math.max(routeCount, route + 1);
    routes[place] = route;
    broken[place] = Number(isBroken(row));
    times[place] = row.at ?? Number.NEGATIVE_INFINITY;
    states[place++] = stateOf(row, normsOf(row.names));
  });
  return {
    states: states.subarray(0, place),
    times: times.subarray(0, place),
    broken,
    routes,
    routeCount,
    normsOf,
  };
}

function stateOf(row: LedgerRow, norms: Norms): number {
  if (row.names.stage !== null || row.api === 'other') return UNJUDGED;
  if (row.stalls.length > 0 && row.stalls.every(({ cause }) => cause === 'proxy')) return PAUSED;
  const failed = shareSampleOf(row, 'failed');
  const delayMs = isTimed(row) ? delayOf(row, norms) : 0;
  const pauseMs = row.loopLagMs ?? 0;
  if (!failed && pauseMs >= MIN_PAUSE_MS) {
    // A pause can put a request among the slowest without making it slow enough to be trouble.
    const usualMs = norms.total?.median ?? Number.POSITIVE_INFINITY;
    const lateMs = delayMs || (pauseMs >= usualMs / 4 ? (row.totalMs ?? 0) - usualMs : 0);
    if (lateMs >= MIN_PAUSE_MS && pauseMs >= lateMs / 2) return PAUSED;
  }
  if (failed || row.stalls.length > 0 || delayMs > 0) return TROUBLED;
  return row.outcome === 'ok' ? WELL : UNJUDGED;
}

/** The most that a request lost in any way in which it was slow, or 0. A long prompt or reply excuses its share. */
function delayOf(row: LedgerRow, norms: Norms): number {
  const prompt = allowanceFor(row.inputTokens, norms.inputTokens);
  const delayMs = Math.max(
    excess(row.firstTokenMs, norms.firstToken, prompt),
    excess(row.maxGapMs, norms.maxGap, 1),
    excess(row.totalMs, norms.total, Math.max(prompt, allowanceFor(row.outputTokens, norms.outputTokens))),
    excess(READERS.tokenMs(row), norms.tokenMs, 1) * (row.outputTokens ?? 0),
  );
  return delayMs >= MIN_DELAY_MS ? delayMs : 0;
}

function allowanceFor(tokens: number | null, norm: Norm | undefined): number {
  return tokens && norm?.median ? Math.max(1, tokens / norm.median / 1.5) : 1;
}

function excess(value: number | null, norm: Norm | undefined, allowance: number): number {
  return value && norm && value > norm.slowAbove * allowance ? value - norm.median : 0;
}

function learnNorms(ledger: Ledger, range: TimeRange): (names: RowNames) => Norms {
  const kindOf = kindNumbering();
  const kinds: { rows: LedgerRow[]; seen: number; stride: number }[] = [];
  ledger.forEach((row) => {
    if (row.names.stage !== null || !isTimed(row) || row.outcome !== 'ok' || row.stalls.length > 0) return;
    const number = kindOf(row.names);
    const kind = kinds[number] ?? { rows: [], seen: 0, stride: 1 };
    kinds[number] = kind;
    if (kind.seen++ % kind.stride > 0 || kind.rows.push(row) < MAX_NORM_SAMPLES) return;
    kind.rows = kind.rows.filter((_, at) => at % 2 === 0);
    kind.stride *= 2;
  }, range);
  const norms = kinds.map(({ rows }) => normsFrom(rows));
  return (names) => norms[kindOf(names)] ?? {};
}

/** Only the faster half is asked how wide the spread is, since trouble lives in the slower half. */
function normsFrom(rows: readonly LedgerRow[]): Norms {
  const norms: Norms = {};
  for (const quantity of rows.length < ENOUGH_SAMPLES.p95 ? [] : QUANTITIES) {
    const sorted = sortedSample(rows.map(READERS[quantity]));
    const median = percentile(sorted, 0.5);
    if (median === null || sorted.length < ENOUGH_SAMPLES.p95) continue;
    // For log-normal latency, this power of the spread reaches the p99.
    const spread = (median / Math.max(percentile(sorted, 0.1) ?? 0, median / 10, 0.1)) ** 1.8;
    norms[quantity] = { median, slowAbove: median * Math.max(2, spread) };
  }
  return norms;
}

/** Numbers the distinct values of a key from 0, building the key once for each set of names. */
export function numbering(keyOf: (names: RowNames) => unknown[]): (names: RowNames) => number {
  const byKey = new Map<string, number>();
  const byNames = new Map<RowNames, number>();
  return (names) => {
    let number = byNames.get(names);
    if (number === undefined) {
      const key = JSON.stringify(keyOf(names));
      number = byKey.get(key) ?? byKey.size;
      byKey.set(key, number);
      byNames.set(names, number);
    }
    return number;
  };
}
