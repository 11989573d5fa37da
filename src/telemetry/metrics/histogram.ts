// Neither library's histogram can pause while it is read: docs/architecture.md has the figures.
import { ExponentialBuckets } from './exponential-buckets.ts';

/** A histogram's label sets are made once and never changed, so the object itself serves as a key. */
export type Labels = Readonly<Partial<Record<string, string | number>>>;

/** The exported trace that a sample comes from, and when the sample was taken. */
export interface SampleTrace {
  readonly traceId: string;
  readonly atEpochMs: number;
}

export type Exemplar = SampleTrace & { readonly value: number };

/** One label set's buckets. */
export class HistogramSeries {
  readonly #bounds: readonly number[];
  readonly labels: Labels;
  /** One for each bound, not cumulative, and a last one for values above every bound. */
  readonly counts: Float64Array;
  /** The latest traced sample of each of those buckets. */
  readonly exemplars: (Exemplar | undefined)[] = [];
  /** The same samples in finer buckets, kept only if some output sends them. */
  readonly exponential: ExponentialBuckets | null;
  count = 0;
  sum = 0;

  constructor(labels: Labels, bounds: readonly number[], withExponential: boolean) {
    this.labels = labels;
    this.#bounds = bounds;
    this.counts = new Float64Array(bounds.length + 1);
    this.exponential = withExponential ? new ExponentialBuckets() : null;
  }

  observe(value: number, trace: SampleTrace | null = null): void {
    const bucket = this.#bounds.findLastIndex((bound) => value > bound) + 1;
    this.counts[bucket] = (this.counts[bucket] ?? 0) + 1;
    this.exponential?.observe(value);
    this.count++;
    this.sum += value;
    if (trace !== null)
      this.exemplars[bucket] = { traceId: trace.traceId, atEpochMs: trace.atEpochMs, value };
  }
}
