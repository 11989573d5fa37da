// Pieces of PromQL that the dashboards and the alert rules share.
import { METRICS, type MetricDefinition, PROCESS_METRICS } from '../src/core/metrics.ts';
import type { Outcome } from '../src/core/record.ts';
import { QUANTILES } from '../src/core/settings.ts';

/** The report calls a verdict on fewer samples thin; no panel or alert judges on fewer either. */
export const MIN_SAMPLES = 20;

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

/** The share of samples that each objective allows over its limit: 0.05 for a p95. */
export function allowance(): string {
  return Object.values(QUANTILES)
    .map((quantile) => {
      const objectives = series(METRICS.objective.name, `percentile="${quantile}"`);
      return `${(1 - quantile).toFixed(2)} * group by (${OBJECTIVE}) (${objectives})`;
    })
    .join('\nor ');
}

/** The dashboard variable that filters each label. */
const VARIABLES: Record<string, string> = {
  job: 'job',
  upstream: 'upstream',
  gen_ai_request_model: 'model',
  app: 'app',
  budget: 'budget',
};

/** A metric's series, narrowed by each dashboard variable for which it has a label. */
export function filtered(metric: MetricDefinition, suffix = '', ...matchers: string[]): string {
  const filters = ['job', ...metric.labels]
    .filter((label) => label in VARIABLES)
    .map((label) => `${label}=~"$${VARIABLES[label]}"`);
  return series(metric.name + suffix, ...filters, ...matchers);
}

export function rateBy(labels: string, selector: string): string {
  return `sum by (${labels}) (rate(${selector}[$__rate_interval]))`;
}

/** A gauge's highest value within each step. Read only at the steps, it would miss whatever came and went between them. */
export function peakOf(gauge: MetricDefinition): string {
  // A step that is shorter than the scrape interval can hold no sample.
  return `max_over_time(${filtered(gauge)}[$__interval]) or ${filtered(gauge)}`;
}

/** The proxies that started within five minutes. All that they have counted is recent. */
export function isYoung(...matchers: string[]): string {
  return `time() - ${series(PROCESS_METRICS.startTime, ...matchers)} < 300`;
}

/** The rule file records this for each job, so a dashboard can tell "no alert" from "no rules". */
export const INSTANCES = 'job:tailspan_instances:count';
