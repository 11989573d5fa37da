import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { answerStatus, startPair } from '../support/fallback.ts';
import { freePort } from '../support/processes.ts';
import { answerChat, CHAT, chat, event, SSE, send, until } from '../support/proxy.ts';

const UNSAFE = { body: { ...CHAT, tools: [{ type: 'web_search' }] } };
const WHOLE = { body: { ...CHAT, stream: false } };
const reset = ({ response }) => response.socket.destroy();
const triesOf = ({ attempts }) =>
  attempts.map(({ replica, reason }) => `${replica === 'fallback' ? replica : 'own'} ${reason}`);

/** The upstream fails until it rests. */
async function rest(pair) {
  pair.own.answer = answerStatus(529);
  while ((await pair.call()).record.attempts);
}

describe('when a request moves', () => {
  test('never while the upstream is well, or says that the request is wrong', async () => {
    const { own, standby, call } = await startPair();
    own.answer = answerChat;
    expect((await call()).status).toBe(200);
    for (const answer of [answerStatus(400), answerStatus(401), answerStatus(404)]) {
      own.answer = answer;
      for (let sent = 0; sent < 12; sent++) expect((await call()).status).toBeGreaterThanOrEqual(400);
    }
    expect(standby.calls).toEqual([]);
  });

  test.each([
    ['529', answerStatus(529)],
    ['429 with a Retry-After', answerStatus(429, { 'retry-after': '60' })],
    ['a reset', reset],
    [
      'an error event',
      ({ response }) => response.writeHead(200, SSE).write(event({ error: { code: 'busy' } })),
    ],
  ])('at once after %s', async (_, answer) => {
    const { own, call } = await startPair();
    own.answer = answer;
    const reply = await call();
    expect(reply.text()).toBe(chat.token() + chat.token() + chat.end());
    expect(triesOf(reply.record)).toEqual(['own first', 'fallback failed']);
  });

  test('at `after`, and not before', async () => {
    const { clock, proxy, standby, open } = await startPair();
    const { client, first } = await open();
    clock.advance(999);
    expect([(await proxy.streams())[0].attempts, standby.calls]).toEqual([undefined, []]);
    clock.advance(1);
    expect((await client.done).status).toBe(200);
    expect((await proxy.nextRecord()).attempts[1]).toMatchObject({
      reason: 'slow',
      startMs: 1000,
      won: true,
    });
    await until(() => first.closed);
  });

  test('by default at the patience, which the rescued calls do not stretch', async () => {
    const { clock, own, proxy, call, open } = await startPair({ fallback: { afterMs: null } });
    own.answer = answerChat;
    for (let sent = 0; sent < 20; sent++) await call();
    own.answer = null;
    for (let sent = 0; sent < 4; sent++) {
      await open();
      clock.advance(5000);
      expect((await proxy.nextRecord()).attempts[1].startMs).toBe(5000);
    }
  });

  test('a whole reply only once the upstream answers nobody', async () => {
    const { clock, own, proxy, standby, call, open } = await startPair({ fallback: { afterMs: null } });
    await open(WHOLE);
    clock.advance(15_000);
    own.answer = answerChat;
    await call();
    clock.advance(19_999);
    expect([(await proxy.streams())[0].attempts, standby.calls]).toEqual([undefined, []]);
    clock.advance(1);
    expect((await proxy.nextRecord()).attempts[1].startMs).toBe(35_000);
  });

  test('within the limit while the upstream answers others, and all once it stops', async () => {
    const { clock, own, proxy, standby, call, open } = await startPair();
    standby.answer = null;
    for (let sent = 0; sent < 30; sent++) await open();
    clock.advance(500);
    own.answer = answerChat;
    await call();
    clock.advance(500);
    await until(() => standby.calls.length === 10);
    expect((await proxy.metrics()).sum('tailspan_hedges_skipped_total', { reason: 'limit' })).toBe(20);
    clock.advance(500);
    await until(() => standby.calls.length === 30);
  });

  test('with `after: false`, at a ceiling', async () => {
    const { clock, proxy, open } = await startPair({
      fallback: { afterMs: false },
      stall: { firstTokenMs: 30_000 },
    });
    await open();
    clock.advance(30_100);
    expect(triesOf(await proxy.nextRecord())).toEqual(['own first', 'fallback stalled']);
  });

  test("after a hedge's second attempt has met the same outage", async () => {
    const { clock, own, proxy, open } = await startPair({ hedge: { after: 300 } });
    await open();
    clock.advance(300);
    await until(() => own.calls.length === 2);
    clock.advance(700);
    expect(triesOf(await proxy.nextRecord())).toEqual(['own first', 'own slow', 'fallback slow']);
  });

  test('not for a long reply under `until: end`', async () => {
    const { clock, proxy, standby, open } = await startPair({ hedge: { until: 'end', after: false } });
    const { client, first } = await open();
    first.response.writeHead(200, SSE).write(chat.token());
    await until(async () => (await proxy.streams())[0].firstTokenMs !== null);
    clock.advance(5000);
    await proxy.streams();
    first.response.end(chat.end());
    expect([(await client.done).status, standby.calls]).toEqual([200, []]);
  });

  test.each([
    ['the queue is full', 0, 0],
    ['it has queued for `after`', 30_000, 1000],
  ])('an unsafe one too when %s', async (_, maxQueueWaitMs, waitMs) => {
    const { clock, own, proxy, open } = await startPair({ upstream: { maxConcurrent: 1, maxQueueWaitMs } });
    await open(UNSAFE);
    const client = send(proxy.url, UNSAFE);
    if (waitMs > 0)
      await until(async () =>
        (await proxy.streams()).some(({ uploadMs, waitingOn }) => uploadMs !== null && waitingOn === 'queue'),
      );
    clock.advance(waitMs);
    expect((await client.done).status).toBe(200);
    expect(await proxy.nextRecord()).toMatchObject({ replica: 'fallback', outcome: 'ok', queueMs: waitMs });
    expect(own.calls).toHaveLength(1);
  });

  test('an unsafe one only if the upstream was never sent it', async () => {
    const failing = await startPair();
    failing.own.answer = answerStatus(500);
    expect([(await failing.call(UNSAFE)).status, failing.standby.calls]).toEqual([500, []]);
    await rest(failing);
    expect((await failing.call(UNSAFE)).record.replica).toBe('fallback');
    const closed = await startPair({ upstream: { url: `http://127.0.0.1:${await freePort()}` } });
    expect((await closed.call(UNSAFE)).record).toMatchObject({ replica: 'fallback', outcome: 'ok' });
  });

  test('an unsafe one tests a resting upstream only if no other kind comes', async () => {
    const pair = await startPair();
    await rest(pair);
    pair.clock.advance(4000);
    await pair.call();
    pair.clock.advance(2000);
    expect((await pair.call(UNSAFE)).status).toBe(200);
    pair.clock.advance(4000);
    expect((await pair.call(UNSAFE)).status).toBe(529);
  });
});

describe('a fallback that fails too', () => {
  test.each([
    [answerStatus(529), answerStatus(401), 529],
    [answerStatus(529), answerStatus(404), 529],
    [answerStatus(529), answerStatus(503), 503],
    [answerStatus(529), reset, 529],
    [reset, answerStatus(401), 502],
    [reset, answerStatus(307, { location: '/elsewhere' }), 502],
    [reset, answerStatus(400), 400],
  ])('case %#: the app gets the most useful failure', async (ownAnswer, standbyAnswer, status) => {
    const { own, standby, call } = await startPair();
    own.answer = ownAnswer;
    standby.answer = standbyAnswer;
    expect((await call()).status).toBe(status);
  });

  test.each([answerStatus(401), answerStatus(500), reset])(
    'case %#: the resting upstream is tried',
    async (answer) => {
      const pair = await startPair();
      await rest(pair);
      pair.standby.answer = answer;
      pair.own.answer = answerChat;
      const { status, record } = await pair.call();
      expect([status, triesOf(record)]).toEqual([200, ['fallback first', 'own failed']]);
    },
  );

  test('its 400 stands once the upstream has had its time', async () => {
    const pair = await startPair();
    await rest(pair);
    pair.standby.answer = answerStatus(400);
    pair.own.answer = null;
    const { client } = await pair.open();
    pair.clock.advance(1000);
    expect((await client.done).status).toBe(400);
  });
});

describe('credentials', () => {
  const GUARDED = {
    path: '/openai/v1?api-version=2&code=theirs',
    headers: { 'api-key': 'theirs' },
    keys: ['other', 'ours'],
  };

  test.each([
    [{ authorization: 'Bearer ours' }, ''],
    [{ 'x-api-key': 'ours' }, ''],
    [{ 'Api-Key': 'ours' }, ''],
    [{ 'x-goog-api-key': 'ours' }, ''],
    [{}, '&key=%6Furs'],
    [{}, '&access_token=ours'],
  ])('%o %s opens it, and each side sees only its own', async (key, query) => {
    const { own, standby, call } = await startPair({ fallback: GUARDED });
    own.answer = answerStatus(529);
    const account = { cookie: 'ours', 'openai-organization': 'ours', 'x-gateway-pass': 'ours' };
    const headers = { ...key, ...account, 'anthropic-version': '1' };
    const { record } = await call({
      path: `/v1/chat/completions?alt=sse&api-version=1&tenant=ours${query}`,
      headers,
    });
    const [{ request, body }] = standby.calls;
    expect(request.url).toBe('/openai/v1/chat/completions?alt=sse&api-version=2&code=theirs');
    expect(request.headers).toMatchObject({ 'api-key': 'theirs', 'anthropic-version': '1' });
    expect(request.rawHeaders.join()).not.toContain('ours');
    expect(body).toEqual(own.calls[0].body);
    expect(JSON.stringify([own.calls[0].request.url, own.calls[0].request.rawHeaders, record])).not.toContain(
      'theirs',
    );
  });

  test.each([
    {},
    { authorization: 'Bearer our' },
    { authorization: 'Bearer ours2' },
    { authorization: 'Bearer ours', origin: 'https://foreign.example' },
    { authorization: 'Bearer ours', host: 'rebound.example.com' },
  ])('%o does not, even while the upstream rests', async (headers) => {
    const { own, standby, call } = await startPair({ fallback: GUARDED });
    own.answer = answerStatus(529);
    for (let sent = 0; sent < 12; sent++) expect((await call({ headers })).status).toBe(529);
    expect([own.calls.length, standby.calls.length]).toEqual([12, 0]);
  });

  test("the password in the upstream's URL stays with it", async () => {
    const { own, standby, proxy, call } = await startPair();
    const [upstream] = proxy.upstreams;
    const withUser = (url, user) => url.replace('//', `//${user}@`);
    const fallback = { ...upstream.fallback, url: withUser(standby.url, 'b:2') };
    proxy.app.reload({
      upstreams: [{ ...upstream, url: `${withUser(own.url, 'a:1')}?key=1`, fallback }],
      budgets: [],
    });
    own.answer = answerStatus(529);
    await call();
    expect(
      [own, standby].map(({ calls: [{ request }] }) => [
        request.url,
        atob(request.headers.authorization.slice(6)),
      ]),
    ).toEqual([
      ['/v1/chat/completions?key=1', 'a:1'],
      ['/v1/chat/completions', 'b:2'],
    ]);
  });
});

describe('models', () => {
  const form = (model) =>
    `--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nm\r\n--b\r\nContent-Disposition: form-data; name="model"\r\n\r\n${model}\r\n--b--\r\n`;
  const json = (model) =>
    `{ "user":"model", "seed": 12345678901234567890, "messages":[{"model":"m","content":"\\"model\\":\\"m\\" é${'x'.repeat(400_000)}"}],\n"model" : "${model}","n":1.0}`;
  const fallback = { models: new Map([['m', 'their-m']]) };

  test.each([
    ['JSON', (model) => ({ path: '/v1/chat/completions', body: json(model) })],
    [
      'a form',
      (model) => ({
        path: '/v1/audio/transcriptions',
        body: form(model),
        headers: { 'content-type': 'multipart/form-data; boundary=b' },
      }),
    ],
    [
      "Gemini's path",
      (model) => ({ path: `/v1beta/models/${model}:streamGenerateContent?alt=sse`, body: '{"contents":[]}' }),
    ],
    ["Bedrock's path", (model) => ({ path: `/model/${model}/converse`, body: '{"messages":[]}' })],
    [
      "Azure's path",
      (model) => ({ path: `/openai/deployments/${model}/chat/completions`, body: json(model) }),
    ],
  ])('only the name changes in %s', async (_, requestFor) => {
    const { own, standby, call } = await startPair({ fallback });
    own.answer = answerStatus(529);
    const { record } = await call(requestFor('m'));
    const { path, body } = requestFor('their-m');
    expect([standby.calls[0].request.url, standby.calls[0].body.toString() === body]).toEqual([path, true]);
    expect(record.model).toBe('m');
  });

  test.each([
    ['another model', { body: { ...CHAT, model: 'other' } }],
    ['a compressed body', { body: gzipSync(JSON.stringify(CHAT)), headers: { 'content-encoding': 'gzip' } }],
    ['no call to a model', { path: '/v1/files' }],
  ])('%s stays with the upstream', async (_, request) => {
    const { own, standby, call } = await startPair({ fallback });
    own.answer = answerStatus(529);
    expect([(await call(request)).status, standby.calls]).toEqual([529, []]);
  });
});

describe("a provider's state", () => {
  const responses = (fields, headers) => ({
    path: '/v1/responses',
    headers,
    body: { model: 'm', input: 'Hi', ...fields },
  });
  const answerWith =
    (id) =>
    ({ response }) =>
      response.writeHead(200, { 'content-type': 'application/json' }).end(
        JSON.stringify({
          id,
          object: 'response',
          status: 'completed',
          output: [{ type: 'message', content: [{ type: 'output_text', text: 'Hi' }] }],
        }),
      );

  test('what the upstream holds stays with it while it rests', async () => {
    const pair = await startPair();
    await rest(pair);
    const padding = Array(300).fill({ role: 'user', content: 'word '.repeat(200) });
    const file = { role: 'user', content: [{ type: 'input_file', file_id: 'file-1' }] };
    const image = { type: 'image', source: { type: 'file', file_id: 'file_1' } };
    for (const request of [
      responses({ previous_response_id: 'resp_1' }),
      responses({ input: [file, ...padding] }),
      responses({ input: [{ type: 'reasoning', encrypted_content: 'x' }] }),
      responses({ conversation: 'conv_1' }),
      responses({ tools: [{ type: 'file_search', vector_store_ids: ['vs_1'] }] }),
      {
        path: '/v1/messages',
        body: {
          model: 'm',
          messages: [{ role: 'user', content: [{ type: 'tool_result', content: [image] }] }],
        },
      },
      { path: '/messages', body: { jsonrpc: '2.0', method: 'tools/call' } },
    ])
      expect((await pair.call(request)).status).toBe(529);
  });

  test('what the fallback holds stays with it once the upstream is well', async () => {
    const { own, standby, call } = await startPair({ fallback: { keys: ['ours'] } });
    const headers = { 'x-api-key': 'ours', 'x-tailspan-task': 't' };
    own.answer = answerStatus(529);
    standby.answer = answerWith('resp_2');
    await call(responses({}, headers));
    own.answer = answerWith('resp_1');
    const atFallback = async (request) => (await call(request)).record.replica === 'fallback';
    expect(await atFallback(responses({ previous_response_id: 'resp_2' }, headers))).toBe(true);
    expect(await atFallback(responses({ input: [{ type: 'item_reference', id: 'msg_2' }] }, headers))).toBe(
      true,
    );
    expect(await atFallback({ method: 'GET', path: '/v1/responses/resp_2', headers })).toBe(true);
    expect(await atFallback({ method: 'GET', path: '/v1/responses/resp_2' })).toBe(false);
    expect(await atFallback({ method: 'GET', path: '/v1/responses/resp_2/../../files', headers })).toBe(
      false,
    );
    expect(await atFallback(responses({}, headers))).toBe(false);
  });
});

test('a test that hangs for a cold patience is followed by the next at once', async () => {
  const pair = await startPair({ fallback: { afterMs: null } });
  await rest(pair);
  pair.own.answer = null;
  pair.clock.advance(5000);
  await pair.open();
  pair.own.answer = answerChat;
  pair.clock.advance(20_000);
  expect((await pair.proxy.nextRecord()).replica).toBe('fallback');
  expect((await pair.call()).record.replica).not.toBe('fallback');
});

test('a fallback that answers nobody for `after` leaves its calls to the resting upstream', async () => {
  const pair = await startPair();
  const { clock, own, standby, proxy, call } = pair;
  await rest(pair);
  own.answer = answerChat;
  standby.answer = null;
  const before = standby.calls.length;
  send(proxy.url);
  await until(() => standby.calls[before]);
  clock.advance(500);
  standby.answer = answerChat;
  await call();
  clock.advance(999);
  expect((await proxy.streams())[0].attempts).toBeUndefined();
  clock.advance(1);
  const record = await proxy.nextRecord();
  expect([record.outcome, triesOf(record)]).toEqual(['ok', ['fallback first', 'own slow']]);
});

test("the fallback's cookies do not reach the app, which would send them to the upstream", async () => {
  const { own, standby, call } = await startPair();
  own.answer = standby.answer = (served) => {
    served.response.setHeader('Set-Cookie', 'session=1');
    answerChat(served);
  };
  expect((await call()).headers['set-cookie']).toEqual(['session=1']);
  own.answer = answerStatus(529);
  const { status, headers } = await call();
  expect([status, headers['set-cookie']]).toEqual([200, undefined]);
});

test.each([
  ['/v1', '/v1beta/openai', '/v1beta/openai/chat/completions'],
  ['/v1', '/api/paas/v4', '/api/paas/v4/chat/completions'],
  ['/v1', '/openai/v1', '/openai/v1/chat/completions'],
  ['/v1', '', '/v1/chat/completions'],
  ['', '/v1/account/gateway', '/v1/account/gateway/v1/chat/completions'],
])('an upstream at "%s" and a fallback at "%s" give %s', async (base, path, expected) => {
  const url = `http://127.0.0.1:${await freePort()}${base}`;
  const { standby, call } = await startPair({ upstream: { url }, fallback: { path } });
  await call({ path: '/v1/chat/completions' });
  expect(standby.calls.map(({ request }) => request.url)).toEqual([expected]);
});
