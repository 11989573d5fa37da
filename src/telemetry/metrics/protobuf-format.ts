// Prometheus's protobuf format, the only one that carries native histograms.
import protobuf from 'protobufjs';
import { EXPONENTIAL_SCALE, type ExponentialBuckets, ZERO_THRESHOLD } from './exponential-buckets.ts';
import type { MetricFamily } from './families.ts';
import type { Exemplar, HistogramSeries, Labels } from './histogram.ts';

/** The fields that we send, with the numbers that io.prometheus.client gives them. */
const FAMILY = protobuf
  .parse(`syntax = "proto2";
    message Family { optional string name = 1; optional string help = 2; optional uint32 type = 3; repeated Metric metrics = 4; }
    message Metric { repeated Label labels = 1; optional Scalar gauge = 2; optional Scalar counter = 3; optional Histogram histogram = 7; }
    message Label { optional string name = 1; optional string value = 2; }
    message Scalar { optional double value = 1; }
    message Histogram {
      optional uint64 count = 1; optional double sum = 2; repeated Bucket buckets = 3;
      optional sint32 schema = 5; optional double zeroThreshold = 6; optional uint64 zeroCount = 7;
      repeated Span spans = 12; repeated sint64 deltas = 13; repeated Exemplar exemplars = 16;
    }
    message Bucket { optional uint64 cumulativeCount = 1; optional double upperBound = 2; optional Exemplar exemplar = 3; }
    message Span { optional sint32 offset = 1; optional uint32 length = 2; }
    message Exemplar { repeated Label labels = 1; optional double value = 2; optional Time time = 3; }
    message Time { optional int64 seconds = 1; optional int32 nanos = 2; }`)
  .root.lookupType('Family');
const FAMILY_TYPES = { counter: 0, gauge: 1, histogram: 4 } as const;

/** A few milliseconds of work. */
const PIECE_BYTES = 24 * 1024;
/** A scraper has had an older exemplar already, and they would make up most of the scrape. */
const EXEMPLAR_AGE_MS = 5 * 60_000;

/** A family's size comes before it, so while one is being made the pieces are empty: they only mark a time to pause. */
export async function* protobufPieces(
  families: AsyncIterable<MetricFamily>,
  nowEpochMs: number,
): AsyncGenerator<Uint8Array> {
  for await (const family of families) {
    const { name, help, type } = family;
    const bounds = family.type === 'histogram' ? family.bounds : [];
    // Messages that follow each other are read as one, so each point can be encoded alone.
    const writer = FAMILY.encode({ name, help, type: FAMILY_TYPES[type] });
    const parts = [writer.finish()];
    let unpausedBytes = 0;
    for (const point of family.points) {
      const value = 'value' in point ? point : histogramOf(point, bounds, nowEpochMs - EXEMPLAR_AGE_MS);
      const part = FAMILY.encode({ metrics: [{ labels: labelsOf(point.labels), [type]: value }] }).finish();
      parts.push(part);
      unpausedBytes += part.length;
      if (unpausedBytes < PIECE_BYTES) continue;
      unpausedBytes = 0;
      yield new Uint8Array(0);
    }
    if (parts.length > 1) yield protobuf.Writer.create().bytes(Buffer.concat(parts)).finish();
  }
}

/** To Prometheus, an empty value is the same as no label. */
function labelsOf(labels: Labels): object[] {
  return Object.entries(labels)
    .filter(([, value]) => value !== '')
    .map(([name, value]) => ({ name, value: String(value) }));
}

/**
 * The classic buckets go along. A Prometheus that asks for protobuf without storing native histograms reads those,
 * as does one that is told to keep both kinds, and Prometheus 2.42 finds exemplars only there.
 */
function histogramOf(point: HistogramSeries, bounds: readonly number[], sinceEpochMs: number): object {
  const { count, sum, exponential } = point;
  const isRecent = (exemplar?: Exemplar): exemplar is Exemplar =>
    exemplar !== undefined && exemplar.atEpochMs >= sinceEpochMs;
  let cumulativeCount = 0;
  const buckets = [...bounds, Number.POSITIVE_INFINITY].map((upperBound, index) => {
    cumulativeCount += point.counts[index] ?? 0;
    const exemplar = point.exemplars[index];
    return { cumulativeCount, upperBound, exemplar: isRecent(exemplar) ? exemplarOf(exemplar) : null };
  });
  if (exponential === null) return { count, sum, buckets };
  // Prometheus drops an exemplar that is older than the one before it.
  const recent = point.exemplars.filter(isRecent).sort((one, other) => one.atEpochMs - other.atEpochMs);
  return { count, sum, buckets, exemplars: recent.map(exemplarOf), ...nativeBucketsOf(exponential) };
}

/** Each run of filled buckets is a span, placed by its distance from the one before. A count is given as its change. */
function nativeBucketsOf({ zeroCount, firstIndex, counts }: ExponentialBuckets): object {
  const spans: object[] = [];
  let previousEnd = -firstIndex;
  for (let end = 0; end < counts.length; end++) {
    const start = end;
    while (counts[end]) end++;
    if (end === start) continue;
    spans.push({ offset: start - previousEnd, length: end - start });
    previousEnd = end;
  }
  const deltas = counts.filter(Boolean).map((count, index, filled) => count - (filled[index - 1] ?? 0));
  return { schema: EXPONENTIAL_SCALE, zeroThreshold: ZERO_THRESHOLD, zeroCount, spans, deltas };
}

function exemplarOf({ traceId, value, atEpochMs }: Exemplar): object {
  const time = { seconds: Math.floor(atEpochMs / 1000), nanos: Math.floor((atEpochMs % 1000) * 1e6) };
  return { labels: labelsOf({ trace_id: traceId }), value, time };
}
