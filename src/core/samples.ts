// Which requests count in a latency figure, and which against an objective.
// Metrics, reports and the live page all ask here, so they agree.
import type { Api, RequestRecord, Stall } from './record.ts';
import type { Budget, Measure, Objective, ShareMeasure } from './settings.ts';
import { isServerTrouble } from './status.ts';

export type RequestMeasure = Exclude<Measure, 'task'>;

/** A record, or what a log kept of one. */
export interface Sampled
  extends Pick<RequestRecord, 'outcome' | 'stream' | 'timed' | 'committedMs'>,
    Record<MeasuredField, number | null> {
  api: Api | null;
  stalls: readonly Pick<Stall, 'kind'>[];
}

type MeasuredField = (typeof FIELDS)[RequestMeasure];

interface SampledTask {
  totalMs: number;
  ok: boolean;
  stalled: boolean;
}

/** What an objective judges. */
export interface ObjectiveSample {
  ms: number;
  /** The wait was ended by something other than what it waited for, after a stall. It is over any limit. */
  atLeast: boolean;
}

export type Standing = 'within' | 'over';

/** A request that ends while it is queued has a `queueMs` this close to its total. */
const STILL_QUEUED_MS = 1;

/** Whether a request can be in a latency figure at all. */
export function isTimed({ api, timed }: Pick<Sampled, 'api' | 'timed'>): boolean {
  return api !== 'other' && timed !== false;
}

/**
 * The request's sample of one measure, or null if it has none.
 * A failed request counts at the time it had waited, but only if it was flagged or had passed `limitMs`:
 * fast errors never improve a percentile, and a stream that hung is not missing from it.
 */
export function sampleOf(record: Sampled, measure: RequestMeasure, limitMs: number | null): number | null {
  if (!isTimed(record)) return null;
  const measured = record[FIELDS[measure]];
  const ok = record.outcome === 'ok';
  if (measure === 'firstToken' || measure === 'firstContent') {
    if (ok || measured !== null || !record.stream || record.totalMs === null) return measured;
    // Gaps without a first token: output came, after a wait whose start nothing marked.
    if (record.firstTokenMs === null && record.maxGapMs !== null) return null;
    return countedWait(record.totalMs, record.stalls.length > 0, limitMs);
  }
  return ok || measured === null ? measured : countedWait(measured, record.stalls.length > 0, limitMs);
}

/** The same rule for a task, which has failed if its last call did. */
export function taskSampleOf(task: SampledTask, limitMs: number | null): number | null {
  return task.ok ? task.totalMs : countedWait(task.totalMs, task.stalled, limitMs);
}

/**
 * A sample as an objective sees it. A request that stalled and never finished is over each objective that it
 * had not yet met, or ending it sooner would improve the verdict. Output that was held back counts from when
 * the app began to get it.
 */
export function objectiveSampleOf(
  record: Sampled,
  measure: RequestMeasure,
  limitMs: number,
): ObjectiveSample | null {
  const ms = sampleOf(record, measure, limitMs);
  if (ms === null) return null;
  const cutShort = record.outcome !== 'ok' && record.stalls.length > 0;
  if (measure === 'firstToken' || measure === 'firstContent') {
    const came = record[FIELDS[measure]] !== null;
    return { ms: Math.max(ms, record.committedMs ?? 0), atLeast: cutShort && !came };
  }
  const met = measure === 'queue' && (record.totalMs ?? ms) - ms > STILL_QUEUED_MS;
  return { ms, atLeast: cutShort && !met };
}

export function taskObjectiveSampleOf(task: SampledTask, limitMs: number): ObjectiveSample | null {
  const ms = taskSampleOf(task, limitMs);
  return ms === null ? null : { ms, atLeast: !task.ok && task.stalled };
}

/** How a request stands against an objective; null if it has no sample for it. */
export function standingOf(record: Sampled, { measure, limitMs }: Objective): Standing | null {
  return measure === 'task' ? null : standing(objectiveSampleOf(record, measure, limitMs), limitMs);
}

export function taskStandingOf(task: SampledTask, { measure, limitMs }: Objective): Standing | null {
  return measure === 'task' ? standing(taskObjectiveSampleOf(task, limitMs), limitMs) : null;
}

function standing(sample: ObjectiveSample | null, limitMs: number): Standing | null {
  return sample && (sample.atLeast || sample.ms > limitMs ? 'over' : 'within');
}

/**
 * Whether a request counts against `max.failed` or `max.stalled`; null if it is no call to a model.
 * A client that leaves before any stall has only changed its mind.
 */
export function shareSampleOf(
  { api, outcome, stalls }: Pick<Sampled, 'api' | 'outcome' | 'stalls'>,
  measure: ShareMeasure,
): boolean | null {
  if (api === 'other') return null;
  const stalled = stalls.length > 0;
  return measure === 'stalled' ? stalled : outcome !== 'ok' && (outcome !== 'client_closed' || stalled);
}

/** Whether the upstream left a call without an answer. A request that it refused as wrong has had one. */
export function isUnanswered({ outcome, status, stalls }: RequestRecord): boolean {
  if (outcome === 'upstream_error') return status === null || status < 400 || isServerTrouble(status);
  if (outcome === 'aborted' || outcome === 'client_closed')
    return stalls.some(({ kind }) => kind !== 'client');
  return outcome === 'unreachable';
}

/** The `limitMs` for a figure that serves every percentile at once: the p95 objective, else the loosest. */
export function figureLimit(budget: Budget, measure: Measure): number | null {
  let loosest: number | null = null;
  for (const objective of budget.objectives) {
    if (objective.measure !== measure) continue;
    if (objective.quantile === 'p95') return objective.limitMs;
    loosest = Math.max(loosest ?? 0, objective.limitMs);
  }
  return loosest;
}

const FIELDS = {
  queue: 'queueMs',
  firstToken: 'firstTokenMs',
  firstContent: 'firstContentMs',
  maxGap: 'maxGapMs',
  total: 'totalMs',
} as const;

function countedWait(waitedMs: number, flagged: boolean, limitMs: number | null): number | null {
  return flagged || (limitMs !== null && waitedMs > limitMs) ? waitedMs : null;
}
