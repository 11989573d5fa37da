import undiciTimers from 'undici/lib/util/timers.js';
import { expect, test } from 'vitest';
import { CHAT, chat, event, SSE, send, startProxy, startUpstream, until } from '../support/proxy.ts';
import { startScripted } from '../support/scripted.ts';

test('the four timestamps, the longest gap and the counts make one record', async () => {
  const { proxy, clock, open } = await startScripted();
  const { client, write, upstream } = await open({ path: '/v1/chat/completions?key=secret' });
  await write(10, chat.delta({ role: 'assistant', content: '' }));
  await write(90, ': ping\n\n');
  await write(200, chat.delta({ reasoning_content: 'hm' }));
  await write(100, chat.token());
  await write(700, chat.token());
  await write(200, chat.token());
  await write(30, chat.end(41, 11));
  clock.advance(20);
  upstream.response.end();
  await client.done;

  expect(await proxy.nextRecord()).toEqual({
    v: 1,
    type: 'request',
    id: client.headers['x-tailspan-id'],
    at: '2026-07-27T00:00:00.000Z',
    traceId: expect.stringMatching(/^[\da-f]{32}$/),
    instance: expect.stringMatching(/^[\da-f-]{36}$/),
    upstream: 'default',
    method: 'POST',
    path: '/v1/chat/completions',
    api: 'openai.chat',
    model: 'm',
    responseModel: 'm-1',
    app: null,
    task: client.headers['x-tailspan-id'],
    taskSource: 'inferred',
    budget: 'test',
    stream: true,
    status: 200,
    outcome: 'ok',
    error: null,
    finishReason: 'stop',
    inFlight: 1,
    queueMs: 0,
    connectMs: 0,
    headersMs: 10,
    firstTokenMs: 300,
    firstContentMs: 400,
    lastTokenMs: 1300,
    flushMs: 1350,
    totalMs: 1350,
    maxGapMs: 700,
    maxGapAtMs: 400,
    clientBlockedMs: 0,
    loopLagMs: 0,
    inputTokens: 41,
    outputTokens: 11,
    reasoningTokens: null,
    cachedTokens: null,
    tokenSource: 'reported',
    tokensPerSecond: 10,
    stalls: [],
    uploadMs: 0,
    committedMs: null,
    transport: 'http',
    timed: true,
    replica: null,
    providerRequestId: null,
    responseId: null,
    providerMs: null,
    serviceTier: null,
    retry: null,
  });
  expect(client.headers['x-accel-buffering']).toBe('no');
});

test('a plain reply has a total and counts, and no token times', async () => {
  const { proxy, clock, open } = await startScripted();
  const { client, upstream } = await open({ body: { ...CHAT, stream: false } });
  clock.advance(100_000);
  const choices = [{ message: { content: 'hi' }, finish_reason: 'length' }];
  upstream.response.setHeader('content-type', 'application/json');
  upstream.response.end(JSON.stringify({ choices, usage: { prompt_tokens: 7, completion_tokens: 5 } }));
  await client.done;
  expect(await proxy.nextRecord()).toMatchObject({
    stream: false,
    outcome: 'ok',
    finishReason: 'length',
    firstTokenMs: null,
    lastTokenMs: null,
    maxGapMs: null,
    tokensPerSecond: null,
    flushMs: 100_000,
    inputTokens: 7,
    outputTokens: 5,
    stalls: [],
  });
  expect(client.headers['x-accel-buffering']).toBeUndefined();
});

test('hidden reasoning is left out of the speed', async () => {
  const { proxy, open } = await startScripted();
  const { write, upstream } = await open();
  await write(5000, chat.token());
  await write(1000, chat.token());
  const usage = {
    prompt_tokens: 1,
    completion_tokens: 521,
    completion_tokens_details: { reasoning_tokens: 500 },
  };
  upstream.response.end(chat.finish + event({ choices: [], usage }));
  expect(await proxy.nextRecord()).toMatchObject({ outputTokens: 521, tokensPerSecond: 20 });
});

test('no limit of ours ends a slow reply', async () => {
  const { proxy, open } = await startScripted();
  const { client, write, upstream } = await open();
  for (let waits = 0; waits < 2; waits++) {
    // undici has a clock of its own, with five-minute limits on the headers and on each wait for the body.
    for (const ms of [1000, 310_000]) undiciTimers.tick(ms);
    await write(310_000, chat.token());
  }
  upstream.response.end(chat.end());
  expect((await client.done).complete).toBe(true);
  expect(await proxy.nextRecord()).toMatchObject({ outcome: 'ok', maxGapMs: 310_000 });
});

test('headers reach the client before any of the body exists', async () => {
  const upstream = await startUpstream(({ response }) => response.writeHead(200, SSE).flushHeaders());
  const client = send((await startProxy(upstream.url)).url);
  expect(await until(() => client.status)).toBe(200);
});

test('a reused connection has no connect time, and inFlight counts what was open', async () => {
  const { proxy, open } = await startScripted();
  for (const stream of [await open(), await open()]) {
    await stream.write(1, chat.token());
    stream.upstream.response.end(chat.end());
    await stream.client.done;
  }
  (await open()).upstream.response.end();
  await until(() => proxy.records.length === 3);
  expect(proxy.records).toMatchObject([
    { inFlight: 1, connectMs: 0 },
    { inFlight: 2, connectMs: 0 },
    { inFlight: 1, connectMs: null },
  ]);
});
