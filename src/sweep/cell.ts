// The figures of one model and shape at one level, and of one model's chains.

import { type Summary, summarize } from '../analysis/statistics.ts';
import type { EngineLoad, Outcome, RequestRecord } from '../core/record.ts';
import { sampleOf, taskSampleOf } from '../core/samples.ts';
import type { Task } from '../core/task.ts';
import { steadyRate } from './closed-loop.ts';
import type { SentRequest } from './loop.ts';
import { servingMs } from './open-loop.ts';
import { type CellMeasure, type Slo, tightestSlos } from './slo.ts';

type FailureClass = 'timeout' | '429' | '4xx' | '5xx' | 'connection' | 'truncated' | 'bad_reply';

export interface OutcomeCounts {
  requests: number;
  outcomes: Partial<Record<Outcome, number>>;
  failures: Partial<Record<FailureClass, number>>;
}

export interface Cell extends OutcomeCounts {
  model: string;
  shape: string;
  /** One of these two is the cell's level, and the other is null. */
  concurrency: number | null;
  rate: number | null;
  /** The sweep was stopped before all of its requests had ended. */
  partial: boolean;
  /** Of requests that succeeded. */
  requestsPerSecond: number | null;
  outputTokensPerSecond: number | null;
  /** Requests a second that succeeded within the tightest SLO of each measure. */
  goodput: number | null;
  measures: Record<CellMeasure, Summary>;
  tokens: {
    input: number;
    cached: number;
    output: number;
    meanInput: number | null;
    meanOutput: number | null;
    outputLimit: number;
    estimated: boolean;
  };
  /** The most that were open when a measured request was sent. */
  maxInFlight: number;
  /** Measured requests that had to wait for the bound on open ones. */
  heldBack: number;
  /** Measured requests of whose prompt the server read only a part. */
  cutPrompts: number;
  /** Warm-up and cool-down, which are in no other count. */
  unmeasured: { requests: number; failed: number };
  generatorLimited: boolean;
  /** The median of each of the server's own gauges, where it has them. */
  engine: EngineLoad | null;
}

export interface ChainResult extends OutcomeCounts {
  model: string;
  steps: number;
  chains: number;
  /** Chains that reached their last step. */
  completed: number;
  measures: Record<'firstToken' | 'total' | 'task', Summary>;
}

/** What tells one cell from another. */
export type CellPlace = Pick<Cell, 'model' | 'shape' | 'concurrency' | 'rate'>;

interface CellRun extends CellPlace, Pick<Cell, 'partial' | 'cutPrompts' | 'engine'> {
  outputLimit: number;
  /** How many were to be measured. */
  requests: number;
  sent: readonly SentRequest<RequestRecord>[];
  slos: readonly Slo[];
  /** The share of the time in which our own event loop was at work. */
  busyShare: number;
  /** Measured requests that we sent well after they were due, though the bound on open ones had room. */
  sentLate: number;
}

const MAX_BUSY_SHARE = 0.85;
/** More late requests than this would show in a p95. */
const MAX_LATE_SHARE = 0.05;
/** This machine ran out of sockets or ports. */
const OWN_ERRORS = ['EMFILE', 'ENFILE', 'EADDRNOTAVAIL', 'ENOBUFS'];

const succeeded = (record: RequestRecord): boolean => record.outcome === 'ok';

export const levelOf = ({ concurrency, rate }: Pick<Cell, 'concurrency' | 'rate'>): number =>
  concurrency ?? rate ?? 0;
export const failedCount = ({ requests, outcomes }: OutcomeCounts): number => requests - (outcomes.ok ?? 0);

export function buildCell(run: CellRun): Cell {
  const { model, shape, concurrency, rate, partial, sent } = run;
  const slos = tightestSlos(run.slos);
  const records = sent.flatMap((request) => (request.measured && request.result) || []);
  const unmeasured = sent.flatMap((request) => (!request.measured && request.result) || []);
  const served = records.filter(succeeded);
  // A reply that has nothing to measure, such as no gap in one token, is within that limit.
  const good = served.filter((record) =>
    slos.every(({ measure, p95Ms }) => {
      const none = measure === 'firstToken' || measure === 'firstContent' ? Number.POSITIVE_INFINITY : 0;
      return (cellSampleOf(record, measure, null) ?? none) <= p95Ms;
    }),
  );
  const rounded = (value: number | null): number | null =>
    value === null ? null : Number(value.toPrecision(4));
  // Quick refusals keep us busy too, but then the limit was the server's.
  const mostlyRefused =
    records.filter(({ outcome }) => outcome !== 'ok' && outcome !== 'aborted').length > records.length / 2;
  const requestsPerSecond = throughputOf(run, () => 1);
  const counts = (field: 'inputTokens' | 'cachedTokens' | 'outputTokens'): number[] =>
    served.flatMap((record) => record[field] ?? []);
  return {
    model,
    shape,
    concurrency,
    rate,
    ...countOutcomes(records),
    partial,
    requestsPerSecond: rounded(requestsPerSecond),
    outputTokensPerSecond: rounded(throughputOf(run, (record) => record.outputTokens ?? 0)),
    goodput: rounded(requestsPerSecond && (requestsPerSecond * good.length) / served.length),
    measures: {
      firstToken: summaryOf(records, 'firstToken', slos),
      firstContent: summaryOf(records, 'firstContent', slos),
      maxGap: summaryOf(records, 'maxGap', slos),
      timePerToken: summaryOf(records, 'timePerToken', slos),
      total: summaryOf(records, 'total', slos),
    },
    tokens: {
      input: sumOf(counts('inputTokens')),
      cached: sumOf(counts('cachedTokens')),
      output: sumOf(counts('outputTokens')),
      meanInput: summarize(counts('inputTokens')).avg,
      meanOutput: summarize(counts('outputTokens')).avg,
      outputLimit: run.outputLimit,
      estimated: served.some((record) => record.tokenSource !== 'reported'),
    },
    maxInFlight: records.reduce((most, { inFlight }) => Math.max(most, inFlight ?? 0), 0),
    heldBack: records.filter(({ queueMs }) => queueMs !== null).length,
    cutPrompts: run.cutPrompts,
    engine: run.engine,
    unmeasured: { requests: unmeasured.length, failed: unmeasured.filter((one) => !succeeded(one)).length },
    generatorLimited:
      (run.busyShare > MAX_BUSY_SHARE && !mostlyRefused) ||
      run.sentLate > records.length * MAX_LATE_SHARE ||
      records.some(({ error }) => OWN_ERRORS.includes(error ?? '')),
  };
}

const sumOf = (values: readonly number[]): number => values.reduce((sum, value) => sum + value, 0);

/** How much of `amount` the successful requests did each second. */
function throughputOf(run: CellRun, amount: (record: RequestRecord) => number): number | null {
  const { sent, concurrency, rate, requests } = run;
  const measured = sent.filter((request) => request.measured && request.result !== null);
  const served = measured.filter(({ result }) => result !== null && succeeded(result));
  const done = sumOf(served.map(({ result }) => (result === null ? 0 : amount(result))));
  if (rate !== null) return run.partial ? null : (1000 * done) / servingMs(served, (1000 * requests) / rate);
  if (served.length === 0) return 0;
  if (concurrency !== null && served.length >= measured.length / 2) {
    return steadyRate(sent, { concurrency, requests }, (record) => (succeeded(record) ? amount(record) : 0));
  }
  // Quick refusals use up the measured requests in a moment, and that moment shows only the warm-up's work.
  const from = measured.reduce(
    (first, { startedAt }) => Math.min(first, startedAt),
    Number.POSITIVE_INFINITY,
  );
  return (1000 * done) / ((measured.at(-1)?.endedAt ?? from) - from);
}

export function buildChainResult(
  model: string,
  { steps, slos }: { steps: number; slos: readonly Slo[] },
  tasks: readonly Task[],
  records: readonly RequestRecord[],
): ChainResult {
  return {
    model,
    steps,
    chains: tasks.length,
    completed: tasks.filter((task) => task.ok).length,
    ...countOutcomes(records),
    measures: {
      firstToken: summaryOf(records, 'firstToken', tightestSlos(slos)),
      total: summaryOf(records, 'total', tightestSlos(slos)),
      task: summarize(tasks.flatMap((task) => taskSampleOf(task, null) ?? [])),
    },
  };
}

/** A failed request counts once it has waited longer than this measure's SLO, or else than that of the total. */
function summaryOf(records: readonly RequestRecord[], measure: CellMeasure, slos: readonly Slo[]): Summary {
  const slo = slos.find((one) => one.measure === measure) ?? slos.find((one) => one.measure === 'total');
  return summarize(records.flatMap((record) => cellSampleOf(record, measure, slo?.p95Ms ?? null) ?? []));
}

function cellSampleOf(record: RequestRecord, measure: CellMeasure, limitMs: number | null): number | null {
  if (measure !== 'timePerToken') return sampleOf(record, measure, limitMs);
  return succeeded(record) && record.tokensPerSecond ? 1000 / record.tokensPerSecond : null;
}

function countOutcomes(records: readonly RequestRecord[]): OutcomeCounts {
  const counts: OutcomeCounts = { requests: records.length, outcomes: {}, failures: {} };
  for (const record of records) {
    counts.outcomes[record.outcome] = (counts.outcomes[record.outcome] ?? 0) + 1;
    if (succeeded(record)) continue;
    const kind = failureClassOf(record);
    counts.failures[kind] = (counts.failures[kind] ?? 0) + 1;
  }
  return counts;
}

export function failureClassOf({ outcome, status }: RequestRecord): FailureClass {
  if (outcome === 'aborted') return 'timeout';
  if (outcome === 'truncated') return 'truncated';
  if (status === null) return 'connection';
  if (status === 429) return '429';
  if (status >= 500) return '5xx';
  return status >= 400 ? '4xx' : 'bad_reply';
}
