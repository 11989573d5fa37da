import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http2';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startCollector } from '../support/collector.ts';
import { tempDir } from '../support/processes.ts';
import {
  answerChat,
  CHAT,
  chat,
  event,
  SSE,
  scrape,
  send,
  startServe,
  startUpstream,
  until,
} from '../support/proxy.ts';

const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';
const PARENT_ID = '00f067aa0ba902b7';
const OPEN_METRICS = { accept: 'application/openmetrics-text; version=1.0.0' };

test('a stall is reported everywhere while its stream is open, and the span tells the rest', async () => {
  const [upstream, collector] = [await startUpstream(), await startCollector()];
  const config = join(tempDir(), 'tailspan.yaml');
  writeFileSync(config, 'budgets:\n  - name: chat\n    stall: { gap: 200ms }\n');
  const serve = await startServe(['--upstream', upstream.url, '--config', config], { env: collector.env });
  const traceparent = `00-${TRACE_ID}-${PARENT_ID}-01`;
  const client = send(serve.url, { headers: { traceparent, tracestate: 'a=b' } });
  const { request, response } = await upstream.next();
  response.writeHead(200, { ...SSE, 'x-request-id': 'req_1' }).write(chat.token());

  const stall = await until(() => collector.spans[0]);
  const line = await until(() => serve.lines()[0]);
  await until(() => serve.stderr.includes('STALL gap'));
  const id = client.headers['x-tailspan-id'];
  expect(line).toMatchObject({
    v: 1,
    type: 'stall',
    upstream: 'default',
    api: 'openai.chat',
    id,
    kind: 'gap',
    model: 'm',
    budget: 'chat',
    traceId: TRACE_ID,
  });
  expect(serve.stderr).toContain(TRACE_ID);
  expect((await serve.metrics()).sum('tailspan_stalled_streams', { kind: 'gap' })).toBe(1);
  expect(request.headers.traceparent).toBe(traceparent);

  response.end(chat.token() + chat.end(7, 5));
  expect((await client.done).complete).toBe(true);
  const span = await until(() => collector.spans[1]);
  const record = await until(() => serve.records()[0]);
  expect(stall).toMatchObject({ name: 'stall', traceId: TRACE_ID, parentSpanId: span.spanId });
  expect(span).toMatchObject({
    name: 'chat m',
    kind: 3,
    traceId: TRACE_ID,
    parentSpanId: PARENT_ID,
    traceState: 'a=b',
    resource: { 'service.name': 'tailspan' },
    attributes: {
      'gen_ai.operation.name': 'chat',
      'gen_ai.provider.name': 'openai',
      'gen_ai.request.model': 'm',
      'gen_ai.response.finish_reasons': ['stop'],
      'gen_ai.response.time_to_first_chunk': record.firstTokenMs / 1000,
      'gen_ai.usage.input_tokens': 7,
      'gen_ai.usage.output_tokens': 5,
      'server.port': upstream.port,
      'tailspan.id': id,
      'tailspan.stalls': ['gap'],
    },
  });
  const sinceStart = (nanoseconds) =>
    Number(BigInt(nanoseconds) - BigInt(Date.parse(record.at)) * 1_000_000n) / 1e6;
  expect([span.startTimeUnixNano, span.endTimeUnixNano].map(sinceStart)).toEqual([0, record.totalMs]);
  const [stallStartMs, stallEndMs] = [stall.startTimeUnixNano, stall.endTimeUnixNano].map(sinceStart);
  expect(Math.abs(stallStartMs - record.firstTokenMs)).toBeLessThan(1);
  expect(stallEndMs).toBe(line.atMs);
  expect(stall.status).toEqual({ code: 2, message: expect.stringContaining('the ceiling is 200 ms') });
  expect(stall.attributes).toMatchObject({
    'tailspan.stall.kind': 'gap',
    'tailspan.stall.cause': 'provider',
    'tailspan.stall.at_ms': Math.round(line.atMs),
    'tailspan.stall.limit_ms': 200,
    'tailspan.provider_request_id': 'req_1',
    'tailspan.first_token_ms': Math.round(record.firstTokenMs),
  });
  expect(span.events.map(({ name, timeUnixNano }) => [name, sinceStart(timeUnixNano)])).toEqual([
    ['first_token', record.firstTokenMs],
    ['last_token', record.lastTokenMs],
    ['flush', record.flushMs],
  ]);

  const { text } = await scrape(serve.adminUrl, OPEN_METRICS);
  for (const name of ['time_to_first_token', 'request_duration']) {
    expect(text).toMatch(
      new RegExp(`^gen_ai_server_${name}_seconds_bucket.* # \\{trace_id="${TRACE_ID}"\\} `, 'm'),
    );
  }
  expect(text).toMatch(/# EOF\n$/);
  expect((await serve.metrics()).text).not.toContain('trace_id');
});

test('with no valid traceparent the span starts the trace that the record names, and none is added', async () => {
  const upstream = await startUpstream(({ response }) => response.writeHead(429).end());
  const collector = await startCollector();
  const env = { ...collector.env, OTEL_SERVICE_NAME: 'edge', OTEL_EXPORTER_OTLP_HEADERS: 'x-team=a' };
  const serve = await startServe(['--upstream', upstream.url], { env });
  await send(serve.url).done;
  await send(serve.url, { headers: { traceparent: `00-${'0'.repeat(32)}-${PARENT_ID}-01` } }).done;
  await until(() => collector.spans.length === 2 && serve.records().length === 2);
  expect(collector.spans.map(({ traceId, parentSpanId }) => [traceId, parentSpanId])).toEqual(
    serve.records().map(({ traceId }) => [traceId, undefined]),
  );
  expect(collector.spans[0]).toMatchObject({
    status: { code: 2 },
    attributes: { 'error.type': '429' },
    resource: { 'service.name': 'edge' },
  });
  expect(upstream.calls[0].request.headers.traceparent).toBeUndefined();
  expect(collector.calls[0].request.headers['x-team']).toBe('a');
});

test('a call that its caller did not sample has no span and no exemplar', async () => {
  const [upstream, collector] = [await startUpstream(answerChat), await startCollector()];
  const serve = await startServe(['--upstream', upstream.url], { env: collector.env });
  await send(serve.url, { headers: { traceparent: `00-${TRACE_ID}-${PARENT_ID}-00` } }).done;
  await until(() => serve.records().length === 1);
  expect((await scrape(serve.adminUrl, OPEN_METRICS)).text).not.toContain(TRACE_ID);
  serve.child.kill('SIGTERM');
  expect([await serve.exited, collector.spans]).toEqual([0, []]);
});

function configOf(yaml) {
  const path = join(tempDir(), 'tailspan.yaml');
  writeFileSync(path, yaml);
  return path;
}

async function stop(serve) {
  serve.child.kill('SIGTERM');
  expect(await serve.exited).toBe(0);
}

test.each([
  ['', 2],
  ['parentbased_always_off', 2],
  ['TraceIdRatio', 2],
  ['always_off', 0],
])('under the sampler "%s" an unsampled call that stalls gives %i spans', async (sampler, count) => {
  const [upstream, collector] = [await startUpstream(), await startCollector()];
  const config = configOf('budgets: [{ match: { app: "" }, stall: { firstToken: 100ms } }]');
  const env = { ...collector.env, OTEL_TRACES_SAMPLER: sampler, OTEL_TRACES_SAMPLER_ARG: '0' };
  const serve = await startServe(['--upstream', upstream.url, '--config', config], { env });
  const traceparent = `00-${TRACE_ID}-${PARENT_ID}-00`;
  const healthy = send(serve.url, { headers: { traceparent, 'x-tailspan-app': 'patient' } });
  answerChat(await upstream.next());
  await healthy.done;
  const stalled = send(serve.url, { headers: { traceparent }, body: { ...CHAT, model: undefined } });
  await until(() => serve.stderr.includes('STALL'));
  answerChat(await upstream.next());
  await stalled.done;
  await until(() => serve.records().length === 2);
  expect((await scrape(serve.adminUrl, OPEN_METRICS)).text.includes(TRACE_ID)).toBe(count > 0);
  await stop(serve);
  expect(collector.spans).toHaveLength(count);
  if (count === 0) return;
  const [request, stall] = collector.spans.toSorted((a, b) => a.name.localeCompare(b.name));
  expect(stall).toMatchObject({ parentSpanId: request.spanId, startTimeUnixNano: request.startTimeUnixNano });
  // The columns of the dashboard's table are there even when nothing is known, and no number is a double.
  expect(stall.attributes).toMatchObject({ 'gen_ai.request.model': '', 'tailspan.app': '' });
  expect(Object.values(stall.attributes).filter((value) => value % 1 > 0)).toEqual([]);
});

test("with propagate the upstream's traceparent names our span", async () => {
  const [upstream, collector] = [await startUpstream(answerChat), await startCollector()];
  const config = configOf(`upstreams: [{ url: "${upstream.url}", propagate: true }]`);
  const serve = await startServe(['--config', config], { env: collector.env });
  for (const traceparent of [`00-${TRACE_ID}-${PARENT_ID}-01`, 'damaged', `00-${TRACE_ID}-${PARENT_ID}-02`]) {
    await send(serve.url, { headers: { TraceParent: traceparent, tracestate: 'a=b' } }).done;
  }
  await stop(serve);
  const [continued, begun] = collector.spans;
  expect(continued.parentSpanId).toBe(PARENT_ID);
  expect(upstream.calls.map(({ request: { headers } }) => [headers.traceparent, headers.tracestate])).toEqual(
    [
      [`00-${TRACE_ID}-${continued.spanId}-01`, 'a=b'],
      [`00-${begun.traceId}-${begun.spanId}-01`, undefined],
      [expect.stringMatching(`^00-${TRACE_ID}-(?!${PARENT_ID})\\w{16}-02$`), 'a=b'],
    ],
  );
});

test('with spans off, propagate leaves the traceparent alone, and an exporter that we lack is named', async () => {
  const [upstream, collector] = [await startUpstream(answerChat), await startCollector()];
  const config = configOf(`upstreams: [{ url: "${upstream.url}", propagate: true }]`);
  const env = { ...collector.env, OTEL_TRACES_EXPORTER: 'console' };
  const serve = await startServe(['--config', config], { env });
  const traceparent = `00-${TRACE_ID}-${PARENT_ID}-01`;
  await send(serve.url, { headers: { traceparent } }).done;
  await stop(serve);
  expect([upstream.calls[0].request.headers.traceparent, collector.calls]).toEqual([traceparent, []]);
  expect(serve.stderr).toContain('OTEL_TRACES_EXPORTER names "console"');
});

const droppedSpans = async (serve) =>
  (await serve.metrics()).sum('tailspan_dropped_total', { sink: 'spans' });
/** In protobuf, `{ partialSuccess: { rejectedSpans: 2 } }`. */
const TWO_REJECTED = Buffer.from([0x0a, 2, 0x08, 2]);

async function startHttpCollector(answer) {
  const { url, calls } = await startUpstream(({ response }) => response.end(answer));
  return { url, posts: () => calls.map(({ request, body }) => [request.url, request.headers, body]) };
}

async function startGrpcCollector(answer) {
  const posts = [];
  const server = createServer(async (request, response) => {
    posts.push([request.url, request.headers, Buffer.concat(await request.toArray())]);
    response.addTrailers({ 'grpc-status': '0' });
    response.writeHead(200, { 'content-type': 'application/grpc' });
    response.end(Buffer.concat([Buffer.from([0, 0, 0, 0, answer.length]), answer]));
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${server.address().port}`, posts: () => posts };
}

test.each([
  ['', 'application/x-protobuf', () => startHttpCollector(TWO_REJECTED)],
  ['http/json', 'application/json', () => startHttpCollector('{"partialSuccess":{"rejectedSpans":"2"}}')],
  ['grpc', 'application/grpc', () => startGrpcCollector(TWO_REJECTED)],
])(
  'under the protocol "%s" spans go as %s, and those rejected are counted',
  async (protocol, type, start) => {
    const [upstream, collector] = [await startUpstream(answerChat), await start()];
    const env = {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
      OTEL_EXPORTER_OTLP_HEADERS: 'x-team=a',
      OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '3',
      OTEL_BSP_SCHEDULE_DELAY: '600000',
      OTEL_LOG_LEVEL: 'debug',
    };
    const serve = await startServe(['--upstream', `${upstream.url}/?key=in-the-arguments`], { env });
    const replies = await Promise.all([1, 2, 3].map(() => send(serve.url).done));
    await until(async () => (await droppedSpans(serve)) === 2);
    await send(serve.url).done;
    await stop(serve);
    // Nothing but spans was asked for, and the stop has sent the last.
    expect(collector.posts().map(([path]) => /trace/.test(path))).toEqual([true, true]);
    const [[, headers, body]] = collector.posts();
    expect(headers).toMatchObject({ 'content-type': type, 'x-team': 'a' });
    for (const reply of replies) expect(String(body)).toContain(reply.headers['x-tailspan-id']);
    expect(String(body)).not.toMatch(/in-the-arguments|command_args/);
  },
);

test("a stall's span leaves at once while the requests' export hangs and their queue is full", async () => {
  const [upstream, collector] = [await startUpstream(), await startCollector('hang')];
  const config = configOf('budgets: [{ match: { app: hasty }, stall: { firstToken: 100ms } }]');
  const env = {
    ...collector.env,
    OTEL_BSP_MAX_QUEUE_SIZE: '2',
    OTEL_BSP_SCHEDULE_DELAY: '600000',
    OTEL_EXPORTER_OTLP_TIMEOUT: '600000',
  };
  const serve = await startServe(['--upstream', upstream.url, '--config', config], { env });
  for (let sent = 0; sent < 5; sent++) {
    const client = send(serve.url);
    answerChat(await upstream.next());
    await client.done;
  }
  await until(async () => collector.calls.length === 1 && (await droppedSpans(serve)) === 1);
  collector.mode = 'ok';
  const stalled = send(serve.url, { headers: { 'x-tailspan-app': 'hasty' } });
  expect((await until(() => collector.spans[0])).name).toBe('stall');
  answerChat(await upstream.next());
  await stalled.done;
});

test('a header that gRPC refuses turns spans off with a warning that does not quote it', async () => {
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: (await startGrpcCollector(TWO_REJECTED)).url,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
    OTEL_EXPORTER_OTLP_HEADERS: 'key=s3cret%0A%C3%A9',
  };
  const serve = await startServe(['--upstream', (await startUpstream(answerChat)).url], { env });
  expect((await send(serve.url).done).status).toBe(200);
  expect(serve.stderr).toMatch(/OTEL_EXPORTER_OTLP_HEADERS.*No spans are pushed/);
  expect(serve.stderr).not.toContain('s3cret');
});

test("a span names its reply, its conversation and its instance, within the SDK's limits", async () => {
  const first = event({ id: 'chatcmpl-1', choices: [{ index: 0, delta: { content: 'a' } }] });
  const upstream = await startUpstream(({ response }) =>
    response.writeHead(200, SSE).end(first + chat.end()),
  );
  const collector = await startCollector();
  const env = {
    ...collector.env,
    OTEL_RESOURCE_ATTRIBUTES: 'team=a',
    OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT: '30',
  };
  const serve = await startServe(['--upstream', upstream.url], { env });
  await send(serve.url, { headers: { 'x-tailspan-task': 'c'.repeat(40) } }).done;
  await send(serve.url).done;
  await stop(serve);
  const [named, inferred] = collector.spans;
  expect(named).toMatchObject({
    attributes: { 'gen_ai.response.id': 'chatcmpl-1', 'gen_ai.conversation.id': 'c'.repeat(30) },
    resource: { team: 'a', 'service.instance.id': expect.stringMatching(/^[\da-f-]{36}$/) },
  });
  expect(inferred.attributes).not.toHaveProperty(['gen_ai.conversation.id']);
});

test("a hedged call's loser has its stall exported and notified, and each attempt is a child span", async () => {
  const sick = await startUpstream(({ response }) => response.writeHead(200, SSE).flushHeaders());
  const [healthy, collector] = [await startUpstream(answerChat), await startCollector()];
  const hook = await startUpstream(({ response }) => response.end());
  const config = configOf(`
    upstreams: [{ url: ["${sick.url}", "${healthy.url}"], propagate: true }]
    budgets: [{ stall: { firstToken: 500ms }, hedge: { after: false } }]
    notify: [{ url: "${hook.url}", every: 100ms }]`);
  const serve = await startServe(['--config', config], { env: collector.env });
  expect((await send(serve.url).done).complete).toBe(true);
  await until(() => hook.calls.some(({ body }) => JSON.parse(body).type === 'resolved'));
  await stop(serve);
  expect(JSON.parse(hook.calls[0].body)).toMatchObject({
    kind: 'first_token',
    replica: `127.0.0.1:${sick.port}`,
  });

  const named = (name) => collector.spans.filter((span) => span.name === name);
  const [request] = named('chat m');
  const child = (port, attributes) => ({
    parentSpanId: request.spanId,
    attributes: { 'server.port': port, ...attributes },
  });
  expect(request.attributes).toMatchObject({ 'server.port': healthy.port, 'tailspan.attempts': 2 });
  expect(named('stall')[0]).toMatchObject(child(sick.port));
  expect(named('attempt')).toMatchObject([
    child(sick.port, { 'tailspan.attempt.outcome': 'cancelled', 'tailspan.stalls': ['first_token'] }),
    child(healthy.port, { 'tailspan.attempt.reason': 'stalled', 'tailspan.attempt.won': true }),
  ]);
  for (const { calls } of [sick, healthy])
    expect(calls[0].request.headers.traceparent).toContain(request.spanId);
});
