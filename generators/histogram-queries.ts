// Queries that work whether Prometheus stores our histograms as native or as classic ones, and that see a first request.
import type { MetricDefinition } from '../src/core/metrics.ts';
import { filtered, isYoung, proxies } from './promql.ts';

const WINDOW = '$__rate_interval';

/**
 * A series is born with its first samples already counted, and `increase()` never sees those. This keeps the series of
 * `values` that `witness` shows to have been born within the window. That is known only for a proxy that was being
 * scraped when the window began, or has just started; otherwise a whole history would pass for news.
 */
function newborn(values: string, witness: string): string {
  const watched = `${proxies('job=~"$job"')} offset ${WINDOW} or ${isYoung('job=~"$job"')}`;
  return `${values} unless ignoring (le) ${witness} offset ${WINDOW} and on (job, instance) (${watched})`;
}

/** What counters gained in the window, from their birth on. Summing each part first keeps Prometheus's memory low. */
export function gainBy(labels: string, selector: string, witness = selector): string {
  const later = `sum by (${labels}) (increase(${selector}[${WINDOW}]))`;
  // The extra label keeps this part from being taken for the other.
  const atBirth = `sum by (${labels}, job) (${newborn(`min_over_time(${selector}[${WINDOW}])`, witness)})`;
  return `sum by (${labels}) (${later} or ${atBirth})`;
}

/** A histogram's samples in the window, summed over instances. Only the kind that Prometheus stores gives a result. */
function samplesBy(labels: string, histogram: MetricDefinition): [native: string, classic: string] {
  const native = filtered(histogram);
  return [
    `sum by (${labels}) ((${newborn(native, native)}) or increase(${native}[${WINDOW}]))`,
    gainBy(labels, filtered(histogram, '_bucket'), filtered(histogram, '_count')),
  ];
}

/** `>= 0` drops the NaN of an idle window. */
export function quantileOf(
  histogram: MetricDefinition,
  quantile: number | '$percentile',
  by?: string,
): string {
  return samplesBy(by === undefined ? 'le' : `le, ${by}`, histogram)
    .map((samples) => `(histogram_quantile(${quantile}, ${samples}) >= 0)`)
    .join(' or ');
}

/** The buckets for a heatmap. A Prometheus that keeps both kinds gives the native one alone. */
export function bucketsOf(histogram: MetricDefinition): string {
  const [native, classic] = samplesBy('le', histogram);
  return `${native} or (${classic} unless on () ${filtered(histogram)})`;
}

/** One series for each label set that the histogram has. */
export function labelSetsOf(histogram: MetricDefinition): string {
  return `(histogram_count(${filtered(histogram)}) or ${filtered(histogram, '_count')})`;
}
