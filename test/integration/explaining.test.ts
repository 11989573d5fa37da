import { expect, test } from 'vitest';
import { whyOf } from '../../src/explain/why.ts';
import { tempDir } from '../support/processes.ts';
import { chat, SSE, send, startProxy, until } from '../support/proxy.ts';
import { startScripted } from '../support/scripted.ts';

test("a silent provider's id is known from its headers on, and its record keeps the evidence", async () => {
  const log = { dir: tempDir(), maxBytes: 1e9, headers: ['x-served-by', 'x-absent'] };
  const { clock, proxy, open } = await startScripted({
    budget: { stall: { gapMs: 1500 } },
    settings: { log },
  });
  const { upstream, write } = await open({ headers: { 'x-stainless-retry-count': '2' } });
  const headers = {
    'x-request-id': 'req_1',
    'openai-processing-ms': '41',
    'x-served-by': 'gpu-7',
    'set-cookie': 'a',
  };
  upstream.response.writeHead(200, { ...SSE, ...headers });
  for (let count = 0; count < 6; count++) await write(50, chat.token());
  clock.advance(2000);
  expect(proxy.stalls).toMatchObject([
    { kind: 'gap', cause: 'provider', limitMs: 1500, providerRequestId: 'req_1' },
  ]);
  const [soFar] = await proxy.streams();
  expect(soFar).toMatchObject({ providerRequestId: 'req_1', waitingOn: 'provider' });
  expect(soFar.timeline.at(-1)).toEqual([300, 6]);
  expect(whyOf(soFar).text).toBe(
    'The provider sent about 6 tokens and then nothing for 2 s; the ceiling is 1.5 s.',
  );

  await write(4100, chat.token() + chat.end(7, 7));
  upstream.response.end();
  const record = await proxy.nextRecord();
  expect(record).toMatchObject({ providerRequestId: 'req_1', providerMs: 41, retry: 2 });
  expect(record.headers).toEqual({ 'x-served-by': 'gpu-7' });
  expect(record.timeline.slice(-2)).toEqual([
    [300, 6],
    [6400, 7],
  ]);
  expect(whyOf(record).text).toBe(
    'The provider sent about 6 tokens and then nothing for 6.1 s; the ceiling is 1.5 s.',
  );
});

test('only a request that missed an objective has a timeline', async () => {
  const objectives = [{ measure: 'firstToken', quantile: 'p95', limitMs: 500 }];
  const { proxy, open } = await startScripted({ budget: { objectives } });
  for (const [waitMs, timeline] of [
    [500, undefined],
    [501, [[501, 1]]],
  ]) {
    const { upstream, write } = await open();
    await write(waitMs, chat.token() + chat.end());
    upstream.response.end();
    expect((await proxy.nextRecord()).timeline).toEqual(timeline);
  }
});

test("a wait in our own queue is not the provider's", async () => {
  const { clock, proxy, open } = await startScripted({
    budget: { stall: { firstTokenMs: 1000 } },
    upstream: { maxConcurrent: 1 },
  });
  await open();
  send(proxy.url);
  await until(async () =>
    (await proxy.streams()).some(({ waitingOn, model }) => waitingOn === 'queue' && model),
  );
  clock.advance(1300);
  expect(proxy.stalls.map(({ cause }) => cause).sort()).toEqual(['provider', 'queue']);
});

test('a client that stops sending is the cause, before and after it leaves', async () => {
  const { clock, proxy } = await startScripted({ budget: { stall: { firstTokenMs: 500, clientMs: 1000 } } });
  const client = send(proxy.url, { body: null });
  client.request.write('{"model":"m","stream":true,');
  await until(async () => (await proxy.streams())[0]?.connectMs === 0);
  clock.advance(1300);
  expect(proxy.stalls).toMatchObject([{ kind: 'client', cause: 'client' }]);
  client.close();
  expect(whyOf(await proxy.nextRecord())).toEqual({
    cause: 'client',
    text: expect.stringMatching(/^The client stopped sending/),
  });
});

test('our own pause is named, though no stall is flagged for it', async () => {
  const { clock, proxy, open } = await startScripted({ budget: { stall: { gapMs: 1000 } } });
  const { upstream, write } = await open();
  await write(50, chat.token());
  clock.freeze(3000);
  await write(0, chat.token() + chat.end());
  upstream.response.end();
  const record = await proxy.nextRecord();
  expect([record.stalls, whyOf(record).cause]).toEqual([[], 'proxy']);
});

test('the admin port refuses a name that a web page could have pointed at it', async () => {
  const statuses = async (settings, hosts, path = '/api/requests', headers = {}) => {
    const { adminUrl } = await startProxy([], { settings });
    const ask = (host) =>
      send(adminUrl, {
        method: 'GET',
        path,
        headers: { ...headers, host: host.replace('PORT', new URL(adminUrl).port) },
      }).done;
    return Promise.all(hosts.map(ask));
  };
  const expectAll = async (status, ...args) => {
    const replies = await statuses(...args);
    expect(replies.map((reply) => reply.status)).toEqual(replies.map(() => status));
    return replies;
  };
  const foreign = [
    'evil.example:PORT',
    'EVIL.example.:PORT',
    '127.0.0.1.evil.example:PORT',
    'localhost.evil.example:PORT',
    'x.notlocal:PORT',
  ];
  const own = [
    '127.0.0.1:PORT',
    '[::1]:PORT',
    '10.0.0.5:PORT',
    'localhost:PORT',
    'tailspan:PORT',
    'a.localhost:PORT',
    'mac.local:PORT',
    'host.docker.internal:PORT',
    'front.example',
    'front.example:8443',
  ];
  const [refusal] = await expectAll(403, {}, foreign);
  expect(refusal.text()).toContain('publicUrl');
  for (const path of ['/', '/metrics']) await expectAll(403, {}, foreign, path);
  await expectAll(200, {}, own, '/metrics');
  await expectAll(200, {}, own);
  for (const path of ['/healthz', '/readyz']) await expectAll(200, {}, foreign, path);
  await expectAll(200, { publicUrl: 'https://evil.example' }, foreign.slice(0, 2));
  await expectAll(403, { publicUrl: 'https://evil.example' }, foreign.slice(2));
  await expectAll(200, { adminToken: 't' }, foreign, '/api/requests', { authorization: 'Bearer t' });
});
