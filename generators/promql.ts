// Pieces of PromQL that the dashboards and the alert rules share.
import { METRICS, PROCESS_METRICS } from '../src/core/metrics.ts';
import type { Outcome } from '../src/core/record.ts';

export const MODEL = 'gen_ai_request_model';
/** Narrows a dashboard's selector to the chosen jobs. */
export const IN_JOB = 'job=~"$job"';

/** The labels that name one objective, whichever instance counted it. */
export const OBJECTIVE = `job, ${METRICS.objective.labels.join(', ')}`;

export function series(name: string, ...matchers: string[]): string {
  return matchers.length === 0 ? name : `${name}{${matchers.join(', ')}}`;
}

export function outcomeIn(...outcomes: Outcome[]): string {
  return `outcome=~"${outcomes.join('|')}"`;
}

/** One series that every proxy has from its first scrape. It finds the proxies under any job name. */
export function proxies(...matchers: string[]): string {
  return series(METRICS.stalledStreams.name, 'kind="gap"', ...matchers);
}

/** The proxies that started within `seconds`. All that they have counted is that recent. */
export function isYoung(seconds: number | '$__range_s', ...matchers: string[]): string {
  return `time() - ${series(PROCESS_METRICS.startTime, ...matchers)} < ${seconds}`;
}
