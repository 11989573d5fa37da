// The data model of metrics. The store hands them out as families, and each format is a renderer of those.
import type { HistogramSeries, Labels } from './histogram.ts';

export interface ScalarPoint {
  readonly labels: Labels;
  readonly value: number;
}

/** Points are live and not copied. A renderer may pause between two of them, but reads each in one go. */
export type MetricFamily = { name: string; help: string } & (
  | { type: 'counter' | 'gauge'; points: Iterable<ScalarPoint> }
  | { type: 'histogram'; bounds: readonly number[]; points: Iterable<HistogramSeries> }
);
