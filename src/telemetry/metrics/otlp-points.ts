// Turns our metrics into OTLP's: their names, and their points as totals or as what was added between two copies.
import { ValueType } from '@opentelemetry/api';
import { core, metrics } from '@opentelemetry/sdk-node';
import { METRICS } from '../../core/metrics.ts';
import { EXPONENTIAL_SCALE } from './exponential-buckets.ts';
import type { MetricFamily, ScalarPoint } from './families.ts';
import type { HistogramSeries, Labels } from './histogram.ts';

/** What the GenAI conventions call a metric or a label. Prometheus turns each back into our own name. */
const CONVENTIONAL_NAMES: Partial<Record<string, string>> = {
  [METRICS.firstToken.name]: 'gen_ai.server.time_to_first_token',
  [METRICS.total.name]: 'gen_ai.server.request.duration',
  [METRICS.timePerToken.name]: 'gen_ai.server.time_per_output_token',
  gen_ai_request_model: 'gen_ai.request.model',
  gen_ai_operation_name: 'gen_ai.operation.name',
};

const pushedName = (name: string): string => CONVENTIONAL_NAMES[name] ?? name;

/** A copy of a point's numbers. A counter or a gauge has only a `sum`. */
export interface PointCopy {
  readonly atEpochMs: number;
  readonly sum: number;
  readonly count: number;
  readonly zeroCount: number;
  readonly firstIndex: number;
  readonly counts: Float64Array;
}

export const EMPTY_POINT = { sum: 0, count: 0, zeroCount: 0, firstIndex: 0, counts: new Float64Array(0) };

/** With `classic`, a histogram is copied by its fixed bounds and not by its exponential buckets. */
export function copyPoint(
  point: ScalarPoint | HistogramSeries,
  classic: boolean,
  atEpochMs: number,
): PointCopy {
  if ('value' in point) return { ...EMPTY_POINT, atEpochMs, sum: point.value };
  const buckets = { ...EMPTY_POINT, ...((!classic && point.exponential) || { counts: point.counts }) };
  return { ...buckets, atEpochMs, count: point.count, sum: point.sum, counts: buckets.counts.slice() };
}

/** A metric with no points yet. */
export function emptyMetric(
  { name, help, type }: MetricFamily,
  classic: boolean,
  delta: boolean,
): metrics.MetricData {
  const { DELTA, CUMULATIVE } = metrics.AggregationTemporality;
  const { GAUGE, SUM, HISTOGRAM, EXPONENTIAL_HISTOGRAM } = metrics.DataPointType;
  // Only a unit that the name holds already, since a Prometheus that receives it would add any other to the name.
  const unit = name.includes('_seconds') ? 's' : name.endsWith('_bytes') ? 'By' : '';
  const descriptor = { name: pushedName(name), description: help, unit, valueType: ValueType.DOUBLE };
  const head = { descriptor, aggregationTemporality: delta ? DELTA : CUMULATIVE, dataPoints: [] };
  if (type === 'gauge') return { ...head, dataPointType: GAUGE };
  if (type === 'counter') return { ...head, dataPointType: SUM, isMonotonic: true };
  return { ...head, dataPointType: classic ? HISTOGRAM : EXPONENTIAL_HISTOGRAM };
}

export function pointBetween(
  labels: Labels,
  from: PointCopy,
  to: PointCopy,
  family: MetricFamily,
  classic: boolean,
): metrics.DataPoint<unknown> {
  const named = Object.entries(labels).filter(([, text]) => text !== '');
  return {
    attributes: Object.fromEntries(named.map(([name, text]) => [pushedName(name), String(text)])),
    startTime: core.millisToHrTime(from.atEpochMs),
    endTime: core.millisToHrTime(to.atEpochMs),
    value:
      family.type === 'histogram'
        ? histogramBetween(from, to, classic ? family.bounds : null)
        : to.sum - from.sum,
  };
}

export function histogramBetween(
  from: PointCopy,
  to: PointCopy,
  bounds: readonly number[] | null,
): metrics.Histogram | metrics.ExponentialHistogram {
  const totals = { count: to.count - from.count, sum: to.sum - from.sum };
  // A series only ever gains buckets, so the later copy covers the earlier one.
  const shift = to.firstIndex - from.firstIndex;
  const counts = [...to.counts].map((count, index) => count - (from.counts[index + shift] ?? 0));
  if (bounds !== null) return { ...totals, buckets: { boundaries: [...bounds], counts } };
  const first = Math.max(0, counts.findIndex(Boolean));
  const bucketCounts = counts.slice(first, counts.findLastIndex(Boolean) + 1);
  return {
    ...totals,
    scale: EXPONENTIAL_SCALE,
    zeroCount: to.zeroCount - from.zeroCount,
    // OTLP numbers a bucket by its lower bound, and we by its upper one.
    positive: { offset: to.firstIndex + first - 1, bucketCounts },
    negative: { offset: 0, bucketCounts: [] },
  };
}
