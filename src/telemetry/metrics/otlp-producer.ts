// Hands our metrics to the SDK, which leaves it to a producer to make deltas.
import type { metrics } from '@opentelemetry/sdk-node';
import type { Clock } from '../../core/clock.ts';
import { ownSlice } from '../../core/event-loop.ts';
import { LAST_PUSH } from '../../core/metrics.ts';
import type { Losses } from '../../core/sink.ts';
import { VERSION } from '../../core/version.ts';
import { otlpResource } from '../otlp/resource.ts';
import type { MetricFamily } from './families.ts';
import type { MetricsSink } from './metrics.ts';
import { copyPoint, EMPTY_POINT, emptyMetric, type PointCopy, pointBetween } from './otlp-points.ts';

export interface ProducerOptions {
  source: MetricsSink;
  clock: Clock;
  losses: Losses;
  /** Counters and histograms hold what was added since the last push, and not their totals. */
  delta: boolean;
  /** Histograms have the fixed bounds of the text format, for a backend that takes no exponential ones. */
  classic: boolean;
}

export class OtlpProducer implements metrics.MetricProducer {
  stopping = false;
  readonly #options: ProducerOptions;
  /** Where a new series begins: at the start for totals, and at the push before for deltas. */
  #beginning: PointCopy;
  /** For deltas: what the collector has taken of each series. What it refuses goes out with the next push. */
  readonly #taken = new Map<string, PointCopy>();
  /** The points of the latest push that no export has ended for, each with what to do once it is taken. */
  readonly #unsent = new Map<object, () => void>();

  constructor(options: ProducerOptions) {
    this.#options = options;
    this.#beginning = { ...EMPTY_POINT, atEpochMs: options.clock.epochMs() };
  }

  async collect(): Promise<metrics.CollectionResult> {
    const { source, losses, clock, delta } = this.#options;
    const atEpochMs = clock.epochMs();
    if (this.#unsent.size > 0) losses.dropped('metrics', this.#unsent.size, 'a push ran out of time');
    this.#unsent.clear();
    const gone = new Set(this.#taken.keys());
    const points = [{ labels: {}, value: this.stopping ? 0 : atEpochMs / 1000 }];
    const data = [this.#metricOf({ ...LAST_PUSH, points }, gone)];
    for await (const family of source.collect()) {
      await ownSlice();
      data.push(this.#metricOf(family, gone));
    }
    // A replica that has gone loses its series, and begins at 0 if it returns.
    for (const key of gone) this.#taken.delete(key);
    if (delta) this.#beginning = { ...EMPTY_POINT, atEpochMs };
    const scope = { name: 'tailspan', version: VERSION };
    const scopeMetrics = [{ scope, metrics: data.filter(({ dataPoints }) => dataPoints.length > 0) }];
    return { resourceMetrics: { resource: otlpResource(), scopeMetrics }, errors: [] };
  }

  onExported(points: readonly object[], taken: boolean): void {
    for (const point of points) {
      if (taken) this.#unsent.get(point)?.();
      this.#unsent.delete(point);
    }
  }

  #metricOf(family: MetricFamily, gone: Set<string>): metrics.MetricData {
    const { classic, clock, source } = this.#options;
    const delta = this.#options.delta && family.type !== 'gauge';
    const metric = emptyMetric(family, classic, delta);
    const dataPoints: metrics.DataPoint<unknown>[] = metric.dataPoints;
    for (const point of family.points) {
      const key = `${family.name}\n${Object.values(point.labels).join('\n')}`;
      gone.delete(key);
      const taken = this.#taken.get(key);
      const from = taken ?? this.#beginning;
      if (delta) this.#taken.set(key, from);
      const to = copyPoint(point, classic, clock.epochMs());
      const onTaken = (): void => void (delta && this.#taken.set(key, to));
      if (taken?.count === to.count && taken.sum === to.sum) {
        onTaken();
        continue;
      }
      const provider = family.name.startsWith('gen_ai_') ? source.providers.get(point.labels) : undefined;
      const labels = { ...point.labels, 'gen_ai.provider.name': provider ?? '' };
      const dataPoint = pointBetween(labels, from, to, family, classic);
      dataPoints.push(dataPoint);
      this.#unsent.set(dataPoint, onTaken);
    }
    return metric;
  }
}
