// Holds every metric that the config does not omit, and hands them all to whichever format asks.
import { Counter, Gauge } from 'prom-client';
import { matchesGlob } from '../../core/budget.ts';
import { METRICS, type MetricDefinition, PROCESS_METRICS } from '../../core/metrics.ts';
import type { MetricFamily } from './families.ts';
import { HistogramSeries, type Labels } from './histogram.ts';

export type LabelledValue = readonly [Labels, number];

/** The globs that match no metric, which are likely to be misspelt. */
export function unmatchedGlobs(omit: readonly string[]): string[] {
  const names = [...Object.values(METRICS).map(({ name }) => name), ...Object.values(PROCESS_METRICS)];
  return omit.filter((glob) => !names.some((name) => matchesGlob(glob, name)));
}

/** An omitted metric is in neither map, so it costs no time or memory. The caller bounds the label sets. */
export class MetricStore {
  readonly #scalars = new Map<MetricDefinition, Counter | Gauge>();
  readonly #histograms = new Map<Required<MetricDefinition>, Map<Labels, HistogramSeries>>();
  readonly #omit: readonly string[];
  readonly #withExponential: boolean;

  constructor(omit: readonly string[], withExponential: boolean) {
    this.#omit = omit;
    this.#withExponential = withExponential;
    for (const definition of Object.values(METRICS)) this.#define(definition);
  }

  count(counter: MetricDefinition, labels: Labels, amount = 1): void {
    this.#scalars.get(counter)?.inc(labels, amount);
  }

  series(histogram: Required<MetricDefinition>, labels: Labels): HistogramSeries | undefined {
    const all = this.#histograms.get(histogram);
    if (all?.has(labels) === false)
      all.set(labels, new HistogramSeries(labels, histogram.buckets, this.#withExponential));
    return all?.get(labels);
  }

  /** Has a counter or a gauge ask for its values at each collection. */
  live(definition: MetricDefinition, read: () => LabelledValue[]): void {
    this.#define(definition, () => {
      this.#scalars.get(definition)?.reset();
      for (const [labels, value] of read()) this.count(definition, labels, value);
    });
  }

  /** Drops the series with this label for which `keeps` is false. */
  async forget(label: string, keeps: (labels: Labels) => boolean): Promise<void> {
    for (const [definition, series] of this.#histograms) {
      if (!definition.labels.includes(label)) continue;
      for (const labels of series.keys()) if (!keeps(labels)) series.delete(labels);
    }
    for (const [definition, metric] of this.#scalars) {
      if (!definition.labels.includes(label)) continue;
      for (const { labels } of (await metric.get()).values) if (!keeps(labels)) metric.remove(labels);
    }
  }

  async *collect(): AsyncGenerator<MetricFamily> {
    for (const [{ name, help, type }, metric] of this.#scalars) {
      yield { name, help, type: type === 'gauge' ? type : 'counter', points: (await metric.get()).values };
    }
    for (const [{ name, help, buckets }, series] of this.#histograms) {
      yield { name, help, type: 'histogram', bounds: buckets, points: series.values() };
    }
  }

  #define(definition: MetricDefinition, collect = (): void => {}): void {
    const { name, help, type, labels } = definition;
    if (this.#omit.some((glob) => matchesGlob(glob, name))) return;
    const config = { name, help, labelNames: labels, registers: [], collect };
    if (isHistogram(definition)) this.#histograms.set(definition, new Map());
    else this.#scalars.set(definition, type === 'gauge' ? new Gauge(config) : new Counter(config));
  }
}

const isHistogram = (metric: MetricDefinition): metric is Required<MetricDefinition> => 'buckets' in metric;
