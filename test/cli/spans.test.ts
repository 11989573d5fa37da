import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startCollector } from '../support/collector.ts';
import { tempDir } from '../support/processes.ts';
import { answerChat, chat, SSE, scrape, send, startServe, startUpstream, until } from '../support/proxy.ts';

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
  response.writeHead(200, SSE).write(chat.token());

  const stall = await until(() => collector.spans[0]);
  const line = await until(() => serve.lines()[0]);
  await until(() => serve.stderr.includes('STALL gap'));
  const id = client.headers['x-tailspan-id'];
  expect(line).toMatchObject({
    v: 1,
    type: 'stall',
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
