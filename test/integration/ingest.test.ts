import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { getRequestListener } from '@hono/node-server';
import { describe, expect, test } from 'vitest';
import { createClient } from '../../src/client/client.ts';
import { createIngestApp } from '../../src/proxy/ingest.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { atEnd } from '../support/processes.ts';

const AT = '2026-07-27T00:00:00.000Z';
const budget = (name, match) => ({ name, match, stall: {}, objectives: [] });

async function listen(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  atEnd(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function startIngest() {
  const lines = [];
  const budgets = [budget('requests', {}), budget('search', { stage: 'retr*', app: 'shop' })];
  const keep = (line) => lines.push(line);
  const app = createIngestApp({
    clock: fakeClock(),
    budgets: () => budgets,
    telemetry: { onStage: keep, onClient: keep },
  });
  const url = await listen(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  const post = (route, body, headers = {}) =>
    fetch(`${url}/_tailspan/${route}`, {
      method: 'POST',
      headers,
      body: typeof body === 'string' ? body : JSON.stringify(body),
    });
  return { url, lines, budgets, post };
}

describe('the routes', () => {
  test('a stage gets the budget in force, and its names from the body before the headers', async () => {
    const { post, lines, budgets } = await startIngest();
    const headers = { 'x-tailspan-app': 'shop', 'x-tailspan-task': 't1' };
    const response = await post('stage', { stage: 'retrieval', totalMs: 12.345, query: 'private' }, headers);
    await post('stage', { stage: 'retrieval', totalMs: 0, app: 'blog', task: 7 }, headers);
    budgets.push(budget('reloaded', { stage: '*' }));
    await post('stage', { stage: 'x'.repeat(5000), totalMs: 1, app: null });
    expect(response.status).toBe(204);
    const common = { v: 1, type: 'stage', at: AT, stage: 'retrieval' };
    expect(lines).toEqual([
      { ...common, totalMs: 12.3, task: 't1', app: 'shop', budget: 'search' },
      { ...common, totalMs: 0, task: '7', app: 'blog', budget: 'default' },
      { ...common, stage: 'x'.repeat(256), totalMs: 1, task: null, app: null, budget: 'reloaded' },
    ]);
  });

  test('a client may leave out one timing', async () => {
    const { post, lines } = await startIngest();
    expect((await post('client', '\ufeff{"id":"a","totalMs":900}')).status).toBe(204);
    expect(lines).toEqual([{ v: 1, type: 'client', at: AT, id: 'a', firstTokenMs: null, totalMs: 900 }]);
  });

  test.each([
    ['stage', '', 400, 'not valid JSON'],
    ['stage', '[]', 400, 'one JSON object'],
    ['stage', 'null', 400, 'one JSON object'],
    ['stage', { stage: ' ', totalMs: 1 }, 400, '"stage" is missing'],
    ['stage', { stage: 5, totalMs: 1 }, 400, '"stage" must be a string'],
    ['stage', { stage: 'a' }, 400, '"totalMs" is missing'],
    ['stage', { stage: 'a', totalMs: -1 }, 400, '"totalMs" must be a number'],
    ['stage', { stage: 'a', totalMs: '1' }, 400, '"totalMs" must be a number'],
    ['stage', { stage: 'a', totalMs: Date.parse(AT) }, 400, '"totalMs" must be a number'],
    ['stage', '{"stage":"a","totalMs":1e999}', 400, '"totalMs" must be a number'],
    ['client', { totalMs: 1 }, 400, '"id" is missing'],
    ['client', { id: 'a' }, 400, 'or both'],
    ['client', { id: 'a', firstTokenMs: 2, totalMs: 1 }, 400, 'cannot be above'],
    ['client', { id: 'a'.repeat(20_000), totalMs: 1 }, 413, 'larger than 16384 bytes'],
    ['other', {}, 404, 'Expected POST'],
  ])('bad post %# to %s is refused with its reason', async (route, body, status, reason) => {
    const { post, lines } = await startIngest();
    const response = await post(route, body);
    expect([response.status, lines]).toEqual([status, []]);
    expect((await response.json()).error.message).toContain(reason);
  });

  test('a chunked body is refused as soon as it is too large, and the next one is served', async () => {
    const { url, lines } = await startIngest();
    const options = { method: 'POST', agent: new Agent({ keepAlive: true, maxSockets: 1 }) };
    const large = request(`${url}/_tailspan/stage`, options);
    large.write(' '.repeat(20_000));
    const [refusal] = await once(large, 'response');
    large.end(' '.repeat(200_000));
    expect([refusal.statusCode, (await json(refusal)).error.message]).toEqual([
      413,
      'The body is larger than 16384 bytes.',
    ]);

    const small = request(`${url}/_tailspan/stage`, options);
    small.write('{"stage":"a",');
    const [reply] = await once(small.end('"totalMs":1}'), 'response');
    expect([reply.statusCode, lines.length]).toEqual([204, 1]);
  });

  test.each(['GET', 'OPTIONS'])('%s gets 405 and no CORS', async (method) => {
    const { url } = await startIngest();
    const { status, headers } = await fetch(`${url}/_tailspan/stage`, {
      method,
      headers: { origin: 'http://a.example' },
    });
    expect([status, headers.get('allow'), headers.get('access-control-allow-origin')]).toEqual([
      405,
      'POST',
      null,
    ]);
  });
});

describe('the helper', () => {
  test("times work that returns or throws, from the SDK's base URL", async () => {
    const { url, lines } = await startIngest();
    const client = createClient(`${url}/onprem/v1/`, { app: 'shop' });
    let insideMs = 0;
    const work = async () => {
      const startedAt = performance.now();
      await fetch(url).then((response) => response.text());
      insideMs = performance.now() - startedAt;
      return 'found';
    };
    expect(await client.stage('retrieval', work, { task: 't1' })).toBe('found');
    await client.flush();
    const failure = new Error('no index');
    await expect(client.stage('rerank', () => Promise.reject(failure))).rejects.toBe(failure);
    await client.flush();
    expect(lines).toMatchObject([{ stage: 'retrieval', task: 't1', budget: 'search' }, { stage: 'rerank' }]);
    expect(lines[0].totalMs).toBeGreaterThan(insideMs - 0.1);
  });

  test.each(['r1', new Response('', { headers: { 'x-tailspan-id': 'r1' } })])(
    'relays timings by id or by reply (%#)',
    async (reply) => {
      const { url, lines } = await startIngest();
      const client = createClient(url);
      client.reportClient(reply, { firstTokenMs: 5, totalMs: 9, id: 'forged' });
      await client.flush();
      expect(lines).toMatchObject([{ type: 'client', id: 'r1', firstTokenMs: 5, totalMs: 9 }]);
    },
  );

  test('hands every failure to onError, and survives an onError that throws', async () => {
    const { url } = await startIngest();
    const errors = [];
    const onError = (error) => {
      errors.push(error.message);
      throw error;
    };
    const broken = await listen((incoming) => incoming.socket.destroy());
    for (const baseUrl of [url, broken, 'not a URL']) {
      const client = createClient(baseUrl, { onError });
      client.reportStage('a', -1);
      client.reportClient(null, undefined);
      await client.flush();
    }
    expect(errors).toHaveLength(6);
    expect(errors).toContainEqual(expect.stringMatching(/answered 400.*totalMs/));
  });

  test('does not wait for a proxy that hangs, bounds its reports, and gives up on them', async () => {
    const errors = [];
    const client = createClient(await listen(() => {}), {
      timeoutMs: 20,
      onError: (error) => errors.push(error),
    });
    expect(await client.stage('a', () => 1)).toBe(1);
    expect(errors).toEqual([]);
    for (let count = 1; count < 260; count++) client.reportStage('a', 1);
    await client.flush();
    expect(errors.filter(({ message }) => message.includes('too many'))).toHaveLength(4);
    expect(errors.filter(({ name }) => name === 'TimeoutError')).toHaveLength(256);
  });
});
