/** Prometheus calls this the schema and OpenTelemetry the scale. At 5, each bucket is 2.19% wider than the one before. */
export const EXPONENTIAL_SCALE = 5;
/** Values up to this, about a microsecond, count as zero. */
export const ZERO_THRESHOLD = 2 ** -20;
const PER_DOUBLING = 2 ** EXPONENTIAL_SCALE;
/** Greater values count as this one. With the zero threshold, that bounds a series at 1,728 buckets, or 14 KB. */
const GREATEST = 2 ** 32;
const NONE = new Float64Array(0);

/**
 * Bucket `i` holds values above `base ** (i - 1)` and up to `base ** i`, where `base` is `2 ** 2 ** -EXPONENTIAL_SCALE`.
 * `counts` begins with bucket `firstIndex`, and widens by whole doublings as samples reach further.
 */
export class ExponentialBuckets {
  zeroCount = 0;
  firstIndex = 0;
  counts = NONE;

  observe(value: number): void {
    if (!(value > ZERO_THRESHOLD)) {
      this.zeroCount++;
      return;
    }
    const index = Math.ceil(Math.log2(Math.min(value, GREATEST)) * PER_DOUBLING);
    if (index < this.firstIndex || index >= this.firstIndex + this.counts.length) this.#widenTo(index);
    const place = index - this.firstIndex;
    this.counts[place] = (this.counts[place] ?? 0) + 1;
  }

  #widenTo(index: number): void {
    const start = Math.floor(index / PER_DOUBLING) * PER_DOUBLING;
    if (this.counts === NONE) this.firstIndex = start;
    const first = Math.min(start, this.firstIndex);
    const wider = new Float64Array(
      Math.max(start + PER_DOUBLING, this.firstIndex + this.counts.length) - first,
    );
    wider.set(this.counts, this.firstIndex - first);
    this.firstIndex = first;
    this.counts = wider;
  }
}
