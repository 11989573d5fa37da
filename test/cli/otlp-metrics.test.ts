import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http2';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { LAST_PUSH, METRICS } from '../../src/core/metrics.ts';
import { pointsIn } from '../support/otlp-metrics.ts';
import { tempDir } from '../support/processes.ts';
import { answerChat, CHAT, send, startServe, startUpstream, until } from '../support/proxy.ts';

const [DELTA, CUMULATIVE] = [1, 2];
const TOTAL = { name: 'gen_ai.server.request.duration' };
const TEMPORALITY = 'OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE';

async function startPushing(env, config = '') {
  const collector = { status: 200, points: [], refused: 0, answer: {}, delayMs: 0 };
  const server = await startUpstream(({ request, response, body }) => {
    if (collector.status !== 200) collector.refused++;
    else if (request.url === '/v1/metrics') collector.points.push(...pointsIn(JSON.parse(body)));
    response.writeHead(collector.status);
    setTimeout(() => response.end(JSON.stringify(collector.answer)), collector.delayMs);
  });
  const file = join(tempDir(), 'tailspan.yaml');
  writeFileSync(file, config);
  const proxy = await startServe(['--upstream', (await startUpstream(answerChat)).url, '--config', file], {
    env: {
      OTEL_METRICS_EXPORTER: 'otlp',
      OTEL_TRACES_EXPORTER: 'none',
      OTEL_EXPORTER_OTLP_ENDPOINT: server.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
      OTEL_METRIC_EXPORT_INTERVAL: '50',
      ...env,
    },
  });
  const pointsOf = ({ name }) => collector.points.filter((point) => point.name === name);
  async function stop() {
    proxy.child.kill('SIGTERM');
    expect(await proxy.exited).toBe(0);
  }
  return { proxy, collector, server, pointsOf, stop };
}

const total = (points, field) => points.reduce((sum, point) => sum + Number(point[field]), 0);

test('totals are pushed with one start time, histograms as exponential ones, and omitted metrics not at all', async () => {
  const { proxy, pointsOf, server } = await startPushing(
    {},
    'metrics: { omit: [tailspan_token_gap_seconds, typo] }',
  );
  for (const count of [1, 2]) {
    await send(proxy.url).done;
    await until(() => pointsOf(TOTAL).at(-1)?.count === count);
    await until(() => pointsOf(METRICS.requests).at(-1)?.asDouble === count);
  }
  expect(pointsOf(TOTAL).at(-1)).toMatchObject({
    kind: 'exponentialHistogram',
    unit: 's',
    scale: 5,
    aggregationTemporality: CUMULATIVE,
    startTimeUnixNano: pointsOf(TOTAL)[0].startTimeUnixNano,
    attributes: {
      'gen_ai.request.model': 'm',
      'gen_ai.operation.name': 'chat',
      'gen_ai.provider.name': 'openai',
      upstream: 'default',
    },
    resource: { 'service.name': 'tailspan', 'service.instance.id': expect.any(String) },
  });
  expect(pointsOf(METRICS.requests).at(-1)).toMatchObject({ kind: 'sum', isMonotonic: true, asDouble: 2 });
  expect(pointsOf(METRICS.gap)).toEqual([]);
  expect(proxy.stderr).toContain(`pushed to ${server.url}`);
  expect(proxy.stderr).toContain('"typo" in metrics.omit matches no metric');
});

test('deltas add up to the totals, through a collector that refuses some and up to the exit', async () => {
  const { proxy, collector, pointsOf, stop } = await startPushing({ [TEMPORALITY]: 'DELTA' });
  await send(proxy.url).done;
  await until(() => pointsOf(TOTAL).length === 1);
  collector.status = 400;
  await send(proxy.url).done;
  await until(() => collector.refused > 3);
  expect((await proxy.metrics()).sum('tailspan_dropped_total', { sink: 'metrics' })).toBeGreaterThan(0);
  collector.status = 200;
  await send(proxy.url).done;
  await stop();

  const totals = pointsOf(TOTAL);
  expect(new Set(totals.map((point) => point.aggregationTemporality))).toEqual(new Set([DELTA]));
  expect([total(totals, 'count'), total(pointsOf(METRICS.requests), 'asDouble')]).toEqual([3, 3]);
  expect(total(totals, 'sum') * 1000).toBeCloseTo(total(proxy.records(), 'totalMs'));
  for (const [at, point] of totals.slice(1).entries()) {
    expect(BigInt(point.startTimeUnixNano)).toBeGreaterThanOrEqual(BigInt(totals[at].timeUnixNano));
  }
  expect(new Set(pointsOf(METRICS.buildInfo).map(({ asDouble }) => asDouble))).toEqual(new Set([1]));
});

test('many series go out in several requests, each series once, with fixed buckets if they are asked for', async () => {
  const { proxy, pointsOf, server, stop } = await startPushing({
    OTEL_METRIC_EXPORT_INTERVAL: '600000',
    OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION: 'explicit_bucket_histogram',
  });
  const models = Array.from({ length: 40 }, (_, at) => `m${at}`);
  for (const model of models) await send(proxy.url, { body: { ...CHAT, model } }).done;
  await stop();
  expect(server.calls.length).toBeGreaterThan(3);
  expect(pointsOf(TOTAL).map(({ attributes }) => attributes['gen_ai.request.model'])).toEqual(models);
  const [{ kind, explicitBounds, bucketCounts }] = pointsOf(TOTAL);
  expect([kind, explicitBounds, bucketCounts.filter(Boolean)]).toEqual([
    'histogram',
    METRICS.total.buckets,
    [1],
  ]);
});

test('a collector that is slower than the interval gets no delta twice', async () => {
  const { proxy, collector, pointsOf, stop } = await startPushing({ [TEMPORALITY]: 'delta' });
  collector.delayMs = 200;
  await send(proxy.url).done;
  await until(() => pointsOf(TOTAL).length > 0);
  await stop();
  expect([total(pointsOf(TOTAL), 'count'), total(pointsOf(METRICS.requests), 'asDouble')]).toEqual([1, 1]);
});

test('points that a collector rejects of a batch that it takes are counted as lost', async () => {
  const { proxy, collector, stop } = await startPushing({ OTEL_METRIC_EXPORT_INTERVAL: '600000' });
  collector.answer = { partialSuccess: { rejectedDataPoints: '7' } };
  await stop();
  expect(proxy.stderr).toMatch(/dropping metrics telemetry .*rejected.*; 7 lost so far/);
});

test('each push says when it was made, and the last one that the exit is orderly', async () => {
  const before = Date.now() / 1000;
  const { pointsOf, stop } = await startPushing({});
  await until(() => pointsOf(LAST_PUSH).length > 0);
  await stop();
  expect(pointsOf(LAST_PUSH)[0].asDouble).toBeGreaterThan(before);
  expect(pointsOf(LAST_PUSH).at(-1).asDouble).toBe(0);
});

test('metrics go over gRPC if the protocol says so', async () => {
  const calls = [];
  const server = createServer(async (request, response) => {
    calls.push([request.url, Buffer.concat(await request.toArray()).toString()]);
    response.writeHead(200, { 'content-type': 'application/grpc' }).addTrailers({ 'grpc-status': '0' });
    response.end(Buffer.alloc(5));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { proxy, stop } = await startPushing({
    OTEL_EXPORTER_OTLP_METRICS_PROTOCOL: 'grpc',
    OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
    OTEL_METRIC_EXPORT_INTERVAL: '600000',
  });
  await send(proxy.url).done;
  await stop();
  expect(calls).toContainEqual([
    '/opentelemetry.proto.collector.metrics.v1.MetricsService/Export',
    expect.stringContaining(TOTAL.name),
  ]);
  expect(proxy.stderr).not.toContain('dropping');
});

test('a header that gRPC refuses stops the pushes and not the proxy, and is not shown', async () => {
  const { proxy } = await startPushing({
    OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
    OTEL_EXPORTER_OTLP_HEADERS: 'key=secret%C3%A9',
  });
  expect((await send(proxy.url).done).status).toBe(200);
  expect(proxy.stderr).toContain('No metrics are pushed');
  expect(proxy.stderr).not.toContain('secret');
});

test('an endpoint alone pushes no metrics', async () => {
  const { proxy, server, stop } = await startPushing({ OTEL_METRICS_EXPORTER: '' });
  await send(proxy.url).done;
  await stop();
  expect(server.calls).toEqual([]);
});
