import { once } from 'node:events';
import { createServer } from 'node:http';
import { constants, gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { freePort } from '../support/processes.ts';
import { answerChat, CHAT, chat, event, SSE, send, until } from '../support/proxy.ts';
import { startFleet } from '../support/replicas.ts';

const ROLE = chat.delta({ role: 'assistant', content: '' });
const WHOLE = chat.token() + chat.token() + chat.end();
const reset = ({ response }) => response.socket.resetAndDestroy();
const status =
  (code, headers) =>
  ({ response }) =>
    response.writeHead(code, headers).end(`status ${code}`);
const streaming =
  (text) =>
  ({ response }) =>
    response.writeHead(200, { ...SSE, 'x-from': 'first' }).write(text);
const ending =
  (text) =>
  ({ response }) =>
    response.writeHead(200, SSE).end(text);

/** One request, whose first attempt has reached a replica. */
async function startRace(options = {}, request = {}) {
  const fleet = await startFleet({ ...options, hedge: { after: 300, ...options.hedge } });
  const client = send(fleet.proxy.url, request);
  return { ...fleet, client, first: await fleet.next() };
}

describe('a slow first attempt', () => {
  test('loses to the second: the app gets only its bytes, and the record has both', async () => {
    const { clock, proxy, client, first, next, seen, names, sum } = await startRace();
    streaming(ROLE)(first);
    await seen(({ headersMs }) => headersMs !== null);
    clock.advance(300);
    const second = await next();
    expect([client.status, second.replica, second.body]).toEqual([null, 1, first.body]);
    clock.advance(50);
    second.response.writeHead(200, SSE).write(chat.token());
    await until(() => first.closed && client.text() === chat.token());
    clock.advance(20);
    second.response.end(chat.token() + chat.end());
    await client.done;
    expect([client.text(), client.complete, client.headers['x-from']]).toEqual([WHOLE, true, undefined]);
    expect(await proxy.nextRecord()).toMatchObject({
      outcome: 'ok',
      replica: names[1],
      headersMs: 350,
      firstTokenMs: 350,
      committedMs: 350,
      totalMs: 370,
      attempts: [
        { replica: names[0], reason: 'first', startMs: 0, totalMs: 350, outcome: 'cancelled', won: false },
        { replica: names[1], reason: 'slow', startMs: 300, firstTokenMs: 350, outcome: 'ok', won: true },
      ],
    });
    expect([
      await sum('attempts_total', { result: 'lost' }),
      await sum('attempts_total', { reason: 'slow', result: 'won' }),
    ]).toEqual([1, 1]);
  });

  test("leaves the second to a client that stops reading, whose wait is the client's", async () => {
    const { clock, proxy, client, next, seen } = await startRace({ stall: { gapMs: 500, clientMs: 2000 } });
    clock.advance(300);
    const { response } = await next();
    response.writeHead(200, SSE).write(chat.token());
    (await until(() => client.response)).pause();
    response.write(chat.token('x'.repeat(1000)).repeat(30_000));
    await seen(() => clock.advance(50) ?? proxy.stalls.some(({ kind }) => kind === 'client'));
    client.close();
    expect((await proxy.nextRecord()).clientBlockedMs).toBeGreaterThanOrEqual(2000);
  });

  test('can still win, and the second is cancelled', async () => {
    const { clock, proxy, client, first, next } = await startRace();
    clock.advance(300);
    const second = await next();
    answerChat(first);
    await until(() => second.closed);
    expect((await client.done).text()).toBe(WHOLE);
    expect((await proxy.nextRecord()).attempts).toMatchObject([{ won: true }, { outcome: 'cancelled' }]);
  });

  test("is not beaten by a second attempt's error", async () => {
    const { clock, client, first, next, seen } = await startRace();
    clock.advance(300);
    status(400)(await next());
    await seen(({ attempts }) => attempts?.[1].outcome === 'upstream_error');
    answerChat(first);
    expect((await client.done).text()).toBe(WHOLE);
  });

  test('is sent again to the same server where there is only one, large and compressed alike', async () => {
    const body = gzipSync(JSON.stringify({ ...CHAT, padding: 'x'.repeat(400_000) }), { level: 0 });
    const { clock, client, next, seen } = await startRace(
      { count: 1 },
      { body, headers: { 'content-encoding': 'gzip' } },
    );
    await seen(({ model }) => model === 'm');
    clock.advance(300);
    const second = await next();
    answerChat(second);
    expect([second.body.equals(body), (await client.done).text()]).toEqual([true, WHOLE]);
  });
});

test('a first token in time commits at once, and a later stall is flagged as ever', async () => {
  const { clock, proxy, client, first, calls } = await startRace({ stall: { gapMs: 500 } });
  clock.advance(100);
  streaming(ROLE + chat.token())(first);
  await until(() => client.text() === ROLE + chat.token());
  clock.advance(750);
  first.response.end(chat.end());
  const record = await proxy.nextRecord();
  expect([calls.length, record.attempts, record.committedMs, record.stalls[0].kind]).toEqual([
    1,
    undefined,
    100,
    'gap',
  ]);
});

test.each([
  ['a reset', reset, 'unreachable'],
  ['a 408', status(408), 'upstream_error'],
  ['a 429', status(429), 'upstream_error'],
  ['a 503', status(503), 'upstream_error'],
  ['an error event', streaming(event({ error: { code: 'overloaded' } })), 'upstream_error'],
  ['a cut', ending(ROLE), 'truncated'],
  ['a sign-in page', status(200, { 'content-type': 'text/html' }), 'upstream_error'],
])('%s before the first token is hidden by a second attempt', async (_name, fail, outcome) => {
  const { proxy, client, first, next } = await startRace();
  fail(first);
  answerChat(await next());
  expect([(await client.done).status, client.text()]).toEqual([200, WHOLE]);
  expect((await proxy.nextRecord()).attempts).toMatchObject([{ outcome }, { reason: 'failed', won: true }]);
  await until(() => first.closed);
});

test.each([
  ['a 400', status(400), 2, 400, 'status 400'],
  ['a redirect', status(307), 2, 307, 'status 307'],
  ['a 429 with no other replica', status(429), 1, 429, 'status 429'],
  ['a Retry-After with no other replica', status(503, { 'retry-after': '5' }), 1, 503, 'status 503'],
  ['an empty answer', ending(ROLE + chat.end()), 2, 200, ROLE + chat.end()],
])('%s goes to the app as it came', async (_name, answer, count, code, text) => {
  const { client, first, calls } = await startRace({ count });
  answer(first);
  expect([(await client.done).status, client.text(), calls.length]).toEqual([code, text, 1]);
});

test.each([
  ['the later HTTP reply', status(500), status(503), 503],
  ['the only HTTP reply', status(500), reset, 500],
  ['a 502 for two resets', reset, reset, 502],
])('when both fail the app gets %s, and there is no third', async (_name, failFirst, failSecond, code) => {
  const { proxy, client, first, next, calls } = await startRace();
  failFirst(first);
  failSecond(await next());
  expect([(await client.done).status, (await proxy.nextRecord()).status, calls.length]).toEqual([
    code,
    code,
    2,
  ]);
});

test('a plain reply commits at its end, and a compressed stream at the first token of its copy', async () => {
  const plain = await startRace({}, { body: { ...CHAT, stream: false } });
  const json = JSON.stringify({ choices: [{ message: { content: 'hi' }, finish_reason: 'stop' }] });
  plain.first.response.writeHead(200, { 'content-type': 'application/json' }).write(json.slice(0, 9));
  await plain.seen(({ headersMs }) => headersMs !== null);
  plain.clock.advance(300);
  (await plain.next()).response.end(json);
  expect((await plain.client.done).text()).toBe(json);

  const { client, first } = await startRace();
  const bytes = gzipSync(ROLE + chat.token(), { finishFlush: constants.Z_SYNC_FLUSH });
  first.response.writeHead(200, { ...SSE, 'content-encoding': 'gzip' }).write(bytes);
  await expect.poll(() => client.bytes()).toEqual(bytes);
});

describe('until: end', () => {
  const hedge = { until: 'end', after: false };

  test("rescues a stream that stalls halfway. The loser's stall is told, and is not the request's", async () => {
    const { clock, proxy, client, first, next, seen, sum } = await startRace({
      hedge,
      stall: { gapMs: 500, action: 'abort' },
    });
    streaming(chat.token('lost') + chat.token('lost'))(first);
    await seen(({ tokensSoFar }) => tokensSoFar === 2);
    clock.advance(750);
    const second = await next();
    second.response.writeHead(200, SSE).write(chat.token());
    await seen(({ attempts }) => attempts?.[1].firstTokenMs === 750);
    clock.advance(100);
    second.response.end(chat.token() + chat.end());
    expect((await client.done).text()).toBe(WHOLE);
    expect(await proxy.nextRecord()).toMatchObject({
      outcome: 'ok',
      stalls: [],
      firstTokenMs: 750,
      committedMs: 850,
      attempts: [{ stalls: [{ kind: 'gap' }], tokensSoFar: 2 }, { reason: 'stalled' }],
    });
    const { sum: total } = await proxy.metrics();
    const firstTokens = ['count', 'sum'].map((part) =>
      total(`gen_ai_server_time_to_first_token_seconds_${part}`),
    );
    expect([
      proxy.stalls.length,
      await sum('stalls_total'),
      firstTokens,
      await sum('token_gap_seconds_count'),
    ]).toEqual([1, 1, [1, 0.75], 1]);
  });

  test('rescues a stream that breaks halfway', async () => {
    const { client, first, next, seen } = await startRace({ hedge });
    streaming(chat.token('lost'))(first);
    await seen(({ tokensSoFar }) => tokensSoFar === 1);
    reset(first);
    answerChat(await next());
    expect([(await client.done).text(), client.complete]).toEqual([WHOLE, true]);
  });

  test.each([
    ['the last event, though the socket stays open', streaming(WHOLE)],
    ['more than can be held', streaming(chat.token('x'.repeat(50_000)).repeat(81))],
    [
      'an encoding that we cannot read',
      ({ response }) => response.writeHead(200, { ...SSE, 'content-encoding': 'lzw' }).write('?'),
    ],
  ])('commits at %s', async (_name, answer) => {
    const { client, first, calls } = await startRace({ hedge });
    answer(first);
    expect([await until(() => client.status), calls.length]).toEqual([200, 1]);
  });

  test('a client that leaves while its reply is held was not served', async () => {
    const { proxy, client, first, seen } = await startRace({ hedge });
    streaming(chat.token() + chat.finish)(first);
    await seen(({ finishReason }) => finishReason === 'stop');
    client.close();
    expect(await proxy.nextRecord()).toMatchObject({
      outcome: 'client_closed',
      status: null,
      committedMs: null,
    });
  });
});

test("abort waits for the second attempt's own ceiling", async () => {
  const { clock, proxy, client, next, seen } = await startRace({
    hedge: { after: false },
    stall: { firstTokenMs: 500, action: 'abort' },
  });
  clock.advance(750);
  await next();
  clock.advance(450);
  await seen(({ attempts }) => attempts?.[1].stalls.length === 0);
  clock.advance(300);
  expect((await client.done).status).toBe(504);
  expect(await proxy.nextRecord()).toMatchObject({
    outcome: 'aborted',
    error: 'stall_first_token',
    totalMs: 1500,
  });
});

test.each([
  ['a client that leaves', ({ client }) => client.close(), 'client_closed'],
  ['the total ceiling', ({ clock }) => clock.advance(5000), 'aborted'],
  ['the end of a drain', ({ proxy, clock }) => [proxy.app.stop(100), clock.advance(100)], 'shutdown'],
])('%s frees both attempts', async (_name, leave, outcome) => {
  const race = await startRace({ stall: { totalMs: 2000, action: 'abort' } });
  race.clock.advance(300);
  await race.next();
  leave(race);
  expect(await race.proxy.nextRecord()).toMatchObject({
    outcome,
    attempts: [{ won: false }, { won: false }],
  });
  await until(() => race.mocks.every(({ sockets }) => sockets.size === 0));
});

describe('restraint', () => {
  test('in a total outage, the limit holds', async () => {
    const { proxy, calls, sum } = await startFleet({ hedge: {}, answer: status(500) });
    for (let sent = 0; sent < 200; sent++) await send(proxy.url).done;
    expect([calls.length, await sum('hedges_skipped_total', { reason: 'limit' })]).toEqual([229, 171]);
  });

  test.each([
    ['unsafe', {}, { body: { ...CHAT, tools: [{ type: 'mcp' }] } }],
    ['unsafe', {}, { body: 'not JSON' }],
    ['too_large', {}, { body: { ...CHAT, padding: 'x'.repeat(17e6) } }],
    ['no_slot', { count: 1, upstream: { maxConcurrent: 1 } }, {}],
  ])('a request is sent once, and counted as %s (%#)', async (reason, options, request) => {
    const { clock, client, first, calls, sum, seen } = await startRace(options, request);
    streaming(ROLE)(first);
    await seen(({ headersMs }) => headersMs !== null);
    clock.advance(300);
    await until(() => sum('hedges_skipped_total', { reason }));
    first.response.end(WHOLE);
    expect([(await client.done).text(), calls.length, await sum('hedges_skipped_total')]).toEqual([
      ROLE + WHOLE,
      1,
      1,
    ]);
  });

  test('a call on the flex tier is never slow', async () => {
    const { clock, client, first, calls, seen, proxy } = await startRace(
      {},
      { body: { ...CHAT, service_tier: 'flex' } },
    );
    streaming(ROLE)(first);
    await seen(({ headersMs }) => headersMs !== null);
    clock.advance(65_000);
    await new Promise(setImmediate);
    first.response.end(WHOLE);
    expect([(await client.done).text(), calls.length]).toEqual([ROLE + WHOLE, 1]);
    const { stalls, attempts } = await proxy.nextRecord();
    expect([stalls, attempts?.[1]]).toEqual([[], undefined]);
  });

  test('what is no call to a model is sent once', async () => {
    const { client, first, calls } = await startRace({}, { path: '/v1/files' });
    status(500)(first);
    expect([(await client.done).status, calls.length]).toEqual([500, 1]);
  });

  test('no second attempt starts in a drain', async () => {
    const { proxy, client, first, calls } = await startRace();
    void proxy.app.stop(10_000);
    status(500)(first);
    expect([(await client.done).status, calls.length]).toEqual([500, 1]);
  });

  test('a budget without hedge is left alone beside one that has it', async () => {
    const fleet = await startFleet({ count: 1, hedge: { until: 'end' } });
    const budgets = [{ ...fleet.budgets[0], match: { model: 'other' } }];
    fleet.proxy.app.reload({ upstreams: fleet.proxy.upstreams, budgets });
    const client = send(fleet.proxy.url);
    const first = await fleet.next();
    streaming(ROLE)(first);
    await until(() => client.text() === ROLE);
    first.response.end(WHOLE);
    expect(await fleet.proxy.nextRecord()).toMatchObject({ outcome: 'ok', committedMs: null });
  });
});

test('a percentile needs 100 first attempts, and then sets the delay', async () => {
  const { clock, proxy, next, calls, seen } = await startFleet({ hedge: { after: 'p95' } });
  for (let ms = 100; ms >= 1; ms--) {
    const client = send(proxy.url);
    const call = await next();
    clock.advance(ms === 1 ? 5000 : ms);
    answerChat(call);
    await client.done;
  }
  expect(calls).toHaveLength(100);
  send(proxy.url);
  await next();
  clock.advance(95);
  await seen(({ ageMs, attempts }) => ageMs === 95 && attempts === undefined);
  clock.advance(1);
  expect((await seen(({ attempts }) => attempts)).attempts[1]).toMatchObject({ reason: 'slow', startMs: 96 });
});

test('a pause of ours does not make an attempt slow whose first token came meanwhile', async () => {
  const { clock, proxy, client, first } = await startRace();
  await new Promise((resolve) => {
    // Like a real timer, this runs before the sockets are read.
    setTimeout(() => {
      first.response.writeHead(200, SSE).end(WHOLE);
      clock.freeze(1000);
      clock.advance(0);
      resolve();
    });
  });
  expect((await client.done).text()).toBe(WHOLE);
  expect(await proxy.nextRecord()).not.toHaveProperty('attempts');
});

test('when too much is held, a stalled attempt gives way to one that flows', async () => {
  const { clock, client, first, next, seen } = await startRace({
    hedge: { until: 'end', after: false },
    stall: { gapMs: 500 },
  });
  streaming(chat.token())(first);
  await seen(({ firstTokenMs }) => firstTokenMs !== null);
  await seen(({ attempts }) => clock.advance(50) ?? attempts);
  const long = chat.token('x'.repeat(1000)).repeat(5000) + chat.end();
  ending(long)(await next());
  expect((await client.done).text() === long).toBe(true);
});

describe('a client that stops halfway through its upload', () => {
  async function sendHalf(options, holds) {
    const fleet = await startFleet({ hedge: {}, ...options });
    const client = send(fleet.proxy.url, { body: null });
    client.request.write('{"model":');
    await fleet.seen(holds);
    await until(() => fleet.clock.advance(100) ?? fleet.proxy.records.length > 0);
    return [await client.done, fleet.proxy.records[0]];
  }

  test.each([
    [502, async () => `http://127.0.0.1:${await freePort()}`],
    [408, startRefusingServer],
  ])('is flagged, and gets the %i that was held for the rest', async (code, start) => {
    const [client, record] = await sendHalf(
      { count: 0, urls: [await start()], stall: { clientMs: 1000 } },
      ({ status }) => code === 502 || status === code,
    );
    expect([client.status, record.status]).toEqual([code, code]);
    expect(record.stalls).toMatchObject([{ kind: 'client' }]);
  });

  test('is hung up on under abort, and the record claims no status', async () => {
    const [client, record] = await sendHalf({ stall: { clientMs: 1000, action: 'abort' } }, () => true);
    expect([client.status, record.status, record.outcome]).toEqual([null, null, 'aborted']);
  });
});

/** Answers 408 without waiting for the body. */
async function startRefusingServer() {
  const server = createServer((_, response) => response.writeHead(408, { connection: 'close' }).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
