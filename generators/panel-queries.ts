// The dashboards' queries. Each gives the same on Prometheus, with either kind of histogram, and on VictoriaMetrics.
import { METRICS, type MetricDefinition } from '../src/core/metrics.ts';
import type { Measure } from '../src/core/settings.ts';
import type { PanelQuery } from './panels.ts';
import { IN_JOB, isYoung, MODEL, proxies, series } from './promql.ts';

/** A graph's point looks back a few steps, and a tile over the whole time range. */
type Window = '$__rate_interval' | '$__range';
const STEPS: Window = '$__rate_interval';

/** The dashboard variable that filters each label. */
const VARIABLES: Record<string, string> = {
  upstream: 'upstream',
  [MODEL]: 'model',
  app: 'app',
  budget: 'budget',
};

/** A metric's series, narrowed by each dashboard variable for which it has a label. */
export function filtered(metric: MetricDefinition, ...matchers: string[]): string {
  const filters = metric.labels
    .filter((label) => label in VARIABLES)
    .map((label) => `${label}=~"$${VARIABLES[label]}"`);
  return series(metric.name, IN_JOB, ...filters, ...matchers);
}

export function rateBy(labels: string, selector: string): string {
  return `sum by (${labels}) (rate(${selector}[${STEPS}]))`;
}

/** A gauge's highest value within each step. Read only at the steps, it would miss whatever came and went between them. */
export function peakBy(labels: string, gauge: MetricDefinition): string {
  // A step that is shorter than the scrape interval can hold no sample.
  return `sum by (${labels}) (max_over_time(${filtered(gauge)}[$__interval]) or ${filtered(gauge)})`;
}

/**
 * What counters gained in the window. A series is born with its first samples counted, which `increase()` misses on
 * Prometheus and not on VictoriaMetrics, so one that `witness` shows to be new gives its value instead. That is known
 * only of a proxy that was scraped when the window began, or started since; else a whole history would pass for news.
 */
export function gainBy(labels: string, selector: string, window = STEPS, witness = selector): string {
  const older = `${witness} offset ${window} or resets(${witness}[${window}]) > 0`;
  const young = isYoung(window === STEPS ? 300 : '$__range_s', IN_JOB);
  const watched = `${proxies(IN_JOB)} offset ${window} or ${young}`;
  const newborn = `${selector} unless ignoring (le) (${older}) and on (job, instance) (${watched})`;
  return `sum by (${labels}) ((${newborn}) or increase(${selector}[${window}]))`;
}

/** Only the kind of histogram that is stored gives a result. `>= 0` drops the NaN of an idle window. */
export function quantileOf(
  histogram: MetricDefinition,
  quantile: number | '$percentile',
  by: string[] = [],
  window = STEPS,
): string {
  const labels = ['le', ...by].join(', ');
  const part = (suffix: string): string => filtered({ ...histogram, name: histogram.name + suffix });
  return [gainBy(labels, part(''), window), gainBy(labels, part('_bucket'), window, part('_count'))]
    .map((samples) => `(histogram_quantile(${quantile}, ${samples}) >= 0)`)
    .join(' or ');
}

/** The chosen percentile of each model, and the objectives of budgets that have requests: a stage's `total` is not theirs. */
export function byModel(measure: Measure, histogram: MetricDefinition): PanelQuery[] {
  const limits = filtered(METRICS.objective, `measure="${measure}"`, 'percentile="$percentile"');
  return [
    {
      expr: quantileOf(histogram, '$percentile', [MODEL]),
      legend: `{{${MODEL}}}`,
      // A task has no one trace.
      exemplars: measure !== 'task',
    },
    {
      expr: `max by (budget) (${limits}) and on (budget) ${filtered(METRICS.requests)}`,
      legend: '{{budget}} objective',
      limit: true,
    },
  ];
}

/** A count that names its model has no series until it first rises. Till then, this draws 0. */
export function countsByModel(label: string, selector: string): PanelQuery {
  return {
    expr: `round(${gainBy(`upstream, ${MODEL}, ${label}`, selector)}) or on () 0 * count(${proxies(IN_JOB)})`,
    legend: `{{upstream}} {{${MODEL}}} {{${label}}}`,
  };
}
