import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ExponentialBuckets } from '../../src/telemetry/metrics/exponential-buckets.ts';
import { HistogramSeries } from '../../src/telemetry/metrics/histogram.ts';
import { copyPoint, histogramBetween } from '../../src/telemetry/metrics/otlp-points.ts';
import { pushSettings } from '../../src/telemetry/metrics/otlp-push.ts';
import { scrapeOf } from '../../src/telemetry/metrics/scrape.ts';
import { decodeFamilies } from '../support/prometheus-protobuf.ts';

const BASE = 2 ** (1 / 32);
const PROTOBUF = 'application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited';
const samples = fc.array(
  fc.integer({ min: 1, max: 3.6e9 }).map((microseconds) => microseconds / 1e6),
  { maxLength: 60 },
);
const SEEDED = { seed: 7, numRuns: 100 };

function seriesOf(values, labels = {}) {
  const series = new HistogramSeries(labels, [0.1, 1], true);
  for (const value of values) series.observe(value);
  return series;
}

function scrapeSeries(points, wishes = { accept: PROTOBUF }, nowEpochMs = 0) {
  async function* families() {
    yield { name: 'h', help: 'Help.', type: 'histogram', bounds: [0.1, 1], points };
  }
  return scrapeOf(families(), wishes, true, nowEpochMs);
}

async function piecesOf({ body }) {
  const pieces = [];
  for await (const piece of body) pieces.push(Buffer.from(piece));
  return pieces;
}

/** `buckets` are pairs of an upper bound and a count, in order. */
function expectToHold(buckets, values) {
  const bounds = buckets.flatMap(([bound, count]) => Array(count).fill(bound));
  expect(bounds).toHaveLength(values.length);
  for (const [at, value] of values.toSorted((a, b) => a - b).entries()) {
    expect(bounds[at] / value).toBeGreaterThan(1 - 1e-12);
    expect(bounds[at] / value).toBeLessThan(1.022);
  }
}

test('a native bucket ends within 2.2% above each of its samples', async () => {
  await fc.assert(
    fc.asyncProperty(samples, async (values) => {
      const [{ metrics }] = decodeFamilies(Buffer.concat(await piecesOf(scrapeSeries([seriesOf(values)]))));
      expectToHold(metrics[0].histogram.native, values);
      expect(metrics[0].histogram.classic).toEqual(
        [0.1, 1, Infinity].map((bound) => [bound, values.filter((value) => value <= bound).length]),
      );
    }),
    SEEDED,
  );
});

test('an OTLP delta holds exactly the samples between two readings', () => {
  fc.assert(
    fc.property(samples, samples, (earlier, later) => {
      const series = seriesOf(earlier);
      const from = copyPoint(series, false, 0);
      for (const value of later) series.observe(value);
      const { positive, count } = histogramBetween(from, copyPoint(series, false, 1), null);
      expectToHold(
        positive.bucketCounts.map((each, at) => [BASE ** (positive.offset + at + 1), each]),
        later,
      );
      expect(count).toBe(later.length);
    }),
    SEEDED,
  );
});

test('a bound belongs to the bucket below it, and absurd values leave the buckets bounded', () => {
  const buckets = new ExponentialBuckets();
  for (const value of [1, 0, -1, 1e-300, 1e-6, 1e300]) buckets.observe(value);
  expect([buckets.zeroCount, buckets.counts[-buckets.firstIndex]]).toEqual([3, 1]);
  expect(buckets.counts.length).toBeLessThanOrEqual(1728);
});

test('exemplars of the last five minutes go out, oldest first, with their times', async () => {
  const series = seriesOf([], { model: 'é "m"' });
  const now = 1_800_000_000_250;
  series.observe(0.05, { traceId: 'new', atEpochMs: now });
  series.observe(0.5, { traceId: 'stale', atEpochMs: now - 301_000 });
  series.observe(5, { traceId: 'older', atEpochMs: now - 1000 });
  const [{ metrics }] = decodeFamilies(Buffer.concat(await piecesOf(scrapeSeries([series], undefined, now))));
  expect(metrics[0].labels).toEqual({ model: 'é "m"' });
  expect(metrics[0].histogram.exemplars).toEqual([
    { labels: { trace_id: 'older' }, value: 5, atEpochMs: now - 1000 },
    { labels: { trace_id: 'new' }, value: 0.05, atEpochMs: now },
  ]);
});

test('an OpenMetrics exemplar carries the time of its sample', async () => {
  const series = seriesOf([]);
  series.observe(0.05, { traceId: 'abc', atEpochMs: 1_800_000_000_250.4 });
  const pieces = await piecesOf(scrapeSeries([series], { accept: 'application/openmetrics-text' }));
  expect(pieces.join('')).toContain('h_bucket{le="0.1"} 1 # {trace_id="abc"} 0.05 1800000000.250\n');
});

test.each([
  ['text', {}],
  ['gzipped text', { acceptEncoding: 'gzip' }],
  ['protobuf', { accept: PROTOBUF }],
])('%s: two scrapes at once read only a few hundred of 3,000 series in any turn', async (_, wishes) => {
  let readInTurn = 0;
  let most = 0;
  function* points() {
    for (let at = 0; at < 3000; at++) {
      if (readInTurn++ === 0)
        setImmediate(() => {
          readInTurn = 0;
        });
      most = Math.max(most, readInTurn);
      yield seriesOf([0.5], { model: String(at).padEnd(100, 'x') });
    }
  }
  await Promise.all([points(), points()].map((each) => piecesOf(scrapeSeries(each, wishes))));
  expect(most).toBeGreaterThan(0);
  expect(most).toBeLessThan(300);
});

test('the push variables are read in any case, and a senseless value is named', () => {
  const warnings = [];
  const read = (env) => pushSettings(env, (message) => warnings.push(message));
  const TEMPORALITY = 'OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE';
  const defaults = {
    exportIntervalMillis: 60_000,
    exportTimeoutMillis: 30_000,
    delta: false,
    classic: false,
  };
  expect(read({})).toEqual(defaults);
  expect(read({ [TEMPORALITY]: ' Delta', OTEL_METRIC_EXPORT_INTERVAL: '500' })).toEqual({
    ...defaults,
    exportIntervalMillis: 500,
    exportTimeoutMillis: 500,
    delta: true,
  });
  expect(warnings).toEqual([]);
  expect(read({ [TEMPORALITY]: 'both', OTEL_METRIC_EXPORT_INTERVAL: '10s' })).toEqual(defaults);
  expect(warnings).toEqual([
    expect.stringContaining('INTERVAL is "10s"'),
    expect.stringContaining('PREFERENCE is "both"'),
  ]);
});
