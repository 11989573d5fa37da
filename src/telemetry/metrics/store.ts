// Holds every metric that the config does not omit, and hands them all to whichever format asks.
import { Counter, Gauge, Registry } from 'prom-client';
import { matchesGlob } from '../../core/budget.ts';
import { METRICS, type MetricDefinition, PROCESS_METRICS } from '../../core/metrics.ts';
import { LabelledCounter } from './counter.ts';
import type { Labels, MetricFamily } from './families.ts';
import { Histogram } from './histogram.ts';

export type LabelledValue = readonly [Labels, number];

/** The globs that match no metric, which are likely to be misspelt. */
export function unmatchedGlobs(omit: readonly string[]): string[] {
  const names = [...Object.values(METRICS).map(({ name }) => name), ...Object.values(PROCESS_METRICS)];
  return omit.filter((glob) => !names.some((name) => matchesGlob(glob, name)));
}

const COUNTERS = [
  'stalls',
  'modelStalls',
  'requests',
  'upstreamRequests',
  'upstreamUnanswered',
  'attempts',
  'hedgesSkipped',
  'objectiveSamples',
  'tokens',
] as const;
const HISTOGRAMS = [
  'firstToken',
  'total',
  'timePerToken',
  'gap',
  'maxGap',
  'firstContent',
  'flushDelay',
  'queue',
  'task',
  'stage',
  'inputTokens',
  'outputTokens',
  'loopLag',
] as const;

/** What is counted as traffic passes. An omitted metric is null, so that it costs neither time nor memory. */
export type CountedMetrics = Record<(typeof COUNTERS)[number], LabelledCounter | null> &
  Record<(typeof HISTOGRAMS)[number], Histogram | null>;

export class MetricStore {
  readonly counted: CountedMetrics;
  readonly #omit: readonly string[];
  readonly #live = new Registry();

  constructor(omit: readonly string[], withExponential: boolean) {
    this.#omit = omit;
    this.counted = {
      ...this.#unlessOmitted(COUNTERS, (key) => new LabelledCounter(METRICS[key])),
      ...this.#unlessOmitted(HISTOGRAMS, (key) => new Histogram(METRICS[key], withExponential)),
    };
  }

  /** A metric whose values are asked for at each collection. */
  live(definition: MetricDefinition, read: () => LabelledValue[]): void {
    if (this.#omits(definition)) return;
    const { name, help, labels, type } = definition;
    const metric = new (type === 'counter' ? Counter : Gauge)({
      name,
      help,
      labelNames: labels,
      registers: [this.#live],
      collect: (): void => {
        metric.reset();
        for (const [pointLabels, value] of read()) metric.inc(pointLabels, value);
      },
    });
  }

  async *collect(): AsyncGenerator<MetricFamily> {
    for (const { name, help, type, values } of await this.#live.getMetricsAsJSON()) {
      yield { name, help, type: String(type) === 'counter' ? 'counter' : 'gauge', points: values };
    }
    for (const metric of Object.values(this.counted)) if (metric !== null) yield metric.collect();
  }

  #omits({ name }: MetricDefinition): boolean {
    return this.#omit.some((glob) => matchesGlob(glob, name));
  }

  #unlessOmitted<Key extends keyof typeof METRICS, Metric>(
    keys: readonly Key[],
    make: (key: Key) => Metric,
  ): Record<Key, Metric | null> {
    return Object.fromEntries(
      keys.map((key) => [key, this.#omits(METRICS[key]) ? null : make(key)]),
    ) as Record<Key, Metric | null>;
  }
}
