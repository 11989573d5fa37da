// What metrics cost at the default label limits: for each request, and for each way of sending them.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { systemClock as clock } from '../dist/core/clock.js';
import { seededRandom } from '../dist/core/random.js';
import { DEFAULT_SETTINGS } from '../dist/core/settings.js';
import { LossTally } from '../dist/telemetry/loss-tally.js';
import { MetricsSink } from '../dist/telemetry/metrics/metrics.js';
import { pushMetrics } from '../dist/telemetry/metrics/otlp-push.js';

const REQUESTS = 60_000;
const { labelSets, models } = DEFAULT_SETTINGS.limits;
const objectives = ['firstToken', 'total'].map((measure) => ({ measure, quantile: 'p95', limitMs: 2000 }));
const budget = { name: 'chat', match: {}, stall: {}, objectives };
const settings = { ...DEFAULT_SETTINGS, budgets: [budget], metrics: { native: true, omit: [] } };
const losses = new LossTally(clock, console.error);
const sink = new MetricsSink({
  clock,
  losses,
  pushed: false,
  settings: () => settings,
  openRequests: [],
  queueDepth: () => 0,
  replicas: () => [],
  isTraced: () => true,
});

const random = seededRandom(1);
/** Spread over a factor of 20. */
const about = (median) => median * Math.exp(3 * (random() - 0.5));
const records = Array.from({ length: REQUESTS }, (_, at) => {
  const firstTokenMs = about(400);
  const lastTokenMs = firstTokenMs + about(3000);
  return {
    api: 'openai.chat',
    model: `model-${at % models}`,
    app: `app-${Math.floor((at % labelSets) / models)}`,
    upstream: 'default',
    budget: 'chat',
    traceId: at.toString(16).padStart(32, 'a'),
    stream: true,
    status: 200,
    outcome: 'ok',
    stalls: [],
    queueMs: 0,
    headersMs: 20,
    committedMs: null,
    firstTokenMs,
    firstContentMs: firstTokenMs,
    lastTokenMs,
    flushMs: lastTokenMs + about(2),
    totalMs: lastTokenMs + 5,
    maxGapMs: about(200),
    inputTokens: Math.ceil(about(2000)),
    outputTokens: Math.ceil(about(300)),
    cachedTokens: null,
    reasoningTokens: null,
    tokensPerSecond: about(50),
  };
});
const requests = records.map((record) => ({ ...record, budget }));

const cpuMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
for (const round of ['cold', 'warm']) {
  const before = cpuMs();
  for (const [at, record] of records.entries()) {
    sink.onFirstToken(requests[at], record.firstTokenMs);
    sink.onGap(requests[at], record.maxGapMs / 10);
    sink.onRecord(record, requests[at]);
  }
  if (round === 'warm')
    console.log(`a request: ${(((cpuMs() - before) * 1000) / REQUESTS).toFixed(1)} µs of CPU`);
}

/** Prints the second of two runs of `work`, which gives the bytes that it sent. */
async function measure(name, work) {
  await work();
  const roundsMs = [];
  let lastAt = performance.now();
  let next = setImmediate(function tick() {
    roundsMs.push(performance.now() - lastAt);
    lastAt = performance.now();
    next = setImmediate(tick);
  });
  const bytes = await work();
  clearImmediate(next);
  const busy = roundsMs.filter((ms) => ms > 0.1).sort((a, b) => a - b);
  const figures = [busy.reduce((sum, ms) => sum + ms), busy[busy.length >> 1], busy.at(-1)].map((ms) =>
    ms.toFixed(1),
  );
  console.log(
    `${name}: ${(bytes / 1e6).toFixed(1)} MB; ${figures[0]} ms of rounds, median ${figures[1]}, longest ${figures[2]}`,
  );
}

for (const accept of ['text/plain', 'application/openmetrics-text', 'application/vnd.google.protobuf']) {
  for (const acceptEncoding of ['identity', 'gzip']) {
    await measure(`${accept}, ${acceptEncoding}`, async () => {
      let bytes = 0;
      for await (const piece of sink.scrape({ accept, acceptEncoding }).body)
        bytes += Buffer.byteLength(piece);
      return bytes;
    });
  }
}

let received = 0;
const collector = createServer((request, response) => {
  request
    .on('data', (chunk) => {
      received += chunk.length;
    })
    .on('end', () => response.end());
});
await once(collector.listen(0, '127.0.0.1'), 'listening');
process.env.OTEL_EXPORTER_OTLP_METRICS_ENDPOINT = `http://127.0.0.1:${collector.address().port}`;
for (const protocol of ['http/json', 'http/protobuf']) {
  await measure(`OTLP, ${protocol}`, async () => {
    received = 0;
    await pushMetrics(sink, { protocol }, { clock, losses }, console.error).close();
    return received;
  });
}
collector.close().closeAllConnections();

let classic = 0;
let native = 0;
for await (const { points, bounds } of sink.collect()) {
  const count = [...points].length;
  classic += count * (bounds ? bounds.length + 3 : 1);
  native += count;
}
console.log(`series: ${classic} with classic histograms, ${native} with native ones`);
