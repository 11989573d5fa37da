// Prometheus's protobuf format, the only one that carries native histograms.
// The field numbers are those of io.prometheus.client's metrics.proto.
import { ProtobufWriter } from '../protobuf.ts';
import { EXPONENTIAL_SCALE, type ExponentialBuckets, ZERO_THRESHOLD } from './exponential-buckets.ts';
import type { MetricFamily } from './families.ts';
import type { Exemplar, HistogramSeries, Labels } from './histogram.ts';

const FAMILY = { name: 1, help: 2, type: 3, metric: 4 } as const;
const FAMILY_TYPES = { counter: 0, gauge: 1, histogram: 4 } as const;
const METRIC = { gauge: 2, counter: 3, histogram: 7 } as const;
const HISTOGRAM = {
  count: 1,
  sum: 2,
  bucket: 3,
  schema: 5,
  zeroThreshold: 6,
  zeroCount: 7,
  span: 12,
  delta: 13,
  exemplar: 16,
} as const;
const BUCKET = { cumulativeCount: 1, upperBound: 2, exemplar: 3 } as const;

/** About a millisecond of work. */
const PIECE_BYTES = 24 * 1024;
/** A scraper has had an older exemplar already, and they would make up most of the scrape. */
const EXEMPLAR_AGE_MS = 5 * 60_000;

/** A family's size comes before it, so while one is being made the pieces are empty: they only mark a time to pause. */
export async function* protobufPieces(
  families: AsyncIterable<MetricFamily>,
  nowEpochMs: number,
): AsyncGenerator<Uint8Array> {
  const writer = new ProtobufWriter();
  for await (const family of families) {
    const parts: Buffer[] = [];
    writer.string(FAMILY.name, family.name);
    writer.string(FAMILY.help, family.help);
    writer.unsigned(FAMILY.type, FAMILY_TYPES[family.type]);
    let isEmpty = true;
    const bounds = family.type === 'histogram' ? family.bounds : [];
    for (const point of family.points) {
      isEmpty = false;
      writer.message(FAMILY.metric, () => {
        writeLabels(writer, point.labels);
        writer.message(METRIC[family.type], () => {
          if ('value' in point) writer.double(1, point.value);
          else writeHistogram(writer, point, bounds, nowEpochMs - EXEMPLAR_AGE_MS);
        });
      });
      if (writer.length < PIECE_BYTES) continue;
      parts.push(writer.take());
      yield new Uint8Array(0);
    }
    parts.push(writer.take());
    if (isEmpty) continue;
    writer.varint(parts.reduce((size, part) => size + part.length, 0));
    yield Buffer.concat([writer.take(), ...parts.splice(0, 1)]);
    yield* parts;
  }
}

/** Labels are field 1 of both a metric and an exemplar. To Prometheus, an empty value is the same as no label. */
function writeLabels(writer: ProtobufWriter, labels: Labels): void {
  for (const [name, value] of Object.entries(labels)) {
    if (value === '') continue;
    writer.message(1, () => {
      writer.string(1, name);
      writer.string(2, String(value));
    });
  }
}

/**
 * The classic buckets go along. A Prometheus that asks for protobuf without storing native histograms reads those,
 * as does one that is told to keep both kinds, and Prometheus 2.42 finds exemplars only there.
 */
function writeHistogram(
  writer: ProtobufWriter,
  point: HistogramSeries,
  bounds: readonly number[],
  sinceEpochMs: number,
): void {
  writer.unsigned(HISTOGRAM.count, point.count);
  writer.double(HISTOGRAM.sum, point.sum);
  const recent: Exemplar[] = [];
  let cumulative = 0;
  for (let index = 0; index < point.counts.length; index++) {
    cumulative += point.counts[index] ?? 0;
    const exemplar = point.exemplars[index];
    writer.message(HISTOGRAM.bucket, () => {
      writer.unsigned(BUCKET.cumulativeCount, cumulative);
      writer.double(BUCKET.upperBound, bounds[index] ?? Number.POSITIVE_INFINITY);
      if (exemplar === undefined || exemplar.atEpochMs < sinceEpochMs) return;
      writeExemplar(writer, BUCKET.exemplar, exemplar);
      recent.push(exemplar);
    });
  }
  if (point.exponential === null) return;
  writeNativeBuckets(writer, point.exponential);
  // Prometheus drops an exemplar that is older than the one before it.
  recent.sort((one, other) => one.atEpochMs - other.atEpochMs);
  for (const exemplar of recent) writeExemplar(writer, HISTOGRAM.exemplar, exemplar);
}

/** Each run of filled buckets is a span, placed by its distance from the one before. A count is given as its change. */
function writeNativeBuckets(
  writer: ProtobufWriter,
  { zeroCount, firstIndex, counts }: ExponentialBuckets,
): void {
  writer.signed(HISTOGRAM.schema, EXPONENTIAL_SCALE);
  writer.double(HISTOGRAM.zeroThreshold, ZERO_THRESHOLD);
  writer.unsigned(HISTOGRAM.zeroCount, zeroCount);
  let previousEnd = -firstIndex;
  for (let end = 0; end < counts.length; end++) {
    const start = end;
    while (counts[end]) end++;
    if (end === start) continue;
    writer.message(HISTOGRAM.span, () => {
      writer.signed(1, start - previousEnd);
      writer.unsigned(2, end - start);
    });
    previousEnd = end;
  }
  let previous = 0;
  for (const count of counts) {
    if (count === 0) continue;
    writer.signed(HISTOGRAM.delta, count - previous);
    previous = count;
  }
}

function writeExemplar(writer: ProtobufWriter, field: number, { traceId, value, atEpochMs }: Exemplar): void {
  writer.message(field, () => {
    writeLabels(writer, { trace_id: traceId });
    writer.double(2, value);
    writer.message(3, () => {
      writer.unsigned(1, Math.floor(atEpochMs / 1000));
      writer.unsigned(2, Math.floor((atEpochMs % 1000) * 1e6));
    });
  });
}
