import { once } from 'node:events';
import { serve } from '@hono/node-server';
import { describe, expect, test } from 'vitest';
import { buildReport } from '../../src/analysis/report.ts';
import { DEFAULT_SETTINGS, DEFAULT_UPSTREAM } from '../../src/core/settings.ts';
import { createAdmin } from '../../src/live/admin.ts';
import { TROUBLED_KEPT, WINDOW_LINES } from '../../src/live/history.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { atMs, LOG_START, requestRecord, requests } from '../support/log-lines.ts';
import { atEnd } from '../support/processes.ts';

const GAP = [{ kind: 'gap', atMs: 30_000 }];
const budget = (name, match, limitMs) => ({
  name,
  match,
  stall: {},
  objectives: [{ measure: 'total', quantile: 'p95', limitMs }],
});

async function startAdmin({ settings = {}, ...overrides } = {}) {
  const clock = fakeClock();
  const openRequests = new Set();
  const { app, sink } = createAdmin({
    clock,
    token: null,
    isReady: () => true,
    settings: () => ({ ...DEFAULT_SETTINGS, log: null, ...settings }),
    proxyUrl: () => 'http://127.0.0.1:4080',
    openRequests,
    scrape: () => ({ contentType: 'text/plain', body: (async function* () {})() }),
    ...overrides,
  });
  const server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0, overrideGlobalObjects: false });
  await once(server, 'listening');
  atEnd(async () => {
    server.close().closeAllConnections();
    await sink.close();
  });
  const get = (path, headers) => fetch(`http://127.0.0.1:${server.address().port}${path}`, { headers });
  const json = async (path) => (await get(path)).json();
  return {
    app,
    clock,
    sink,
    openRequests,
    get,
    json,
    ids: async (path) => (await json(path)).map(({ id }) => id),
    finish(records) {
      for (const record of records) sink.onRecord(record, record);
    },
    open(fields) {
      const record = requestRecord({ outcome: null, totalMs: null, stalledNow: [], ...fields });
      const call = { ...record, snapshot: () => record };
      openRequests.add(call);
      sink.onOpen(call);
      return call;
    },
  };
}

describe('probes and metrics', () => {
  test('only readiness fails while the proxy drains', async () => {
    let ready = true;
    const { get } = await startAdmin({ isReady: () => ready });
    expect((await get('/readyz')).status).toBe(200);
    ready = false;
    expect((await get('/readyz')).status).toBe(503);
    expect((await get('/healthz')).status).toBe(200);
  });

  test('a scrape leaves piece by piece, and stops when the scraper does', async () => {
    let release = () => {};
    let stopped = false;
    async function* body() {
      try {
        yield 'first\n';
        await new Promise((resolve) => {
          release = resolve;
        });
        for (;;) yield 'more\n'.repeat(10_000);
      } finally {
        stopped = true;
      }
    }
    const { get } = await startAdmin({
      scrape: ({ accept }) => ({ contentType: accept, contentEncoding: null, body: body() }),
    });
    const reply = await get('/metrics', { accept: 'application/openmetrics-text' });
    const reader = reply.body.getReader();
    expect(reply.headers.get('content-type')).toBe('application/openmetrics-text');
    expect(Buffer.from((await reader.read()).value).toString()).toBe('first\n');
    await reader.cancel();
    release();
    await expect.poll(() => stopped).toBe(true);
  });
});

describe('the token', () => {
  const token = 's3:cr3t !';
  const basic = (pair) => `Basic ${Buffer.from(pair).toString('base64')}`;

  test('guards every route but the probes', async () => {
    const { app, get } = await startAdmin({ token });
    const paths = app.routes.filter(({ method }) => method === 'GET').map(({ path }) => path);
    const unguarded = [];
    for (const path of [...paths, '/unknown']) if ((await get(path)).status !== 401) unguarded.push(path);
    expect(paths).toEqual(expect.arrayContaining(['/', '/metrics', '/api/report']));
    expect(unguarded).toEqual(['/healthz', '/readyz']);
  });

  test('is taken as a bearer token or as a password, and in no other way', async () => {
    const { get } = await startAdmin({ token });
    const status = async (authorization) => (await get('/metrics', { authorization })).status;
    for (const right of [`Bearer ${token}`, `bearer ${token}`, basic(`:${token}`), basic(`me:${token}`)]) {
      expect(await status(right), right).toBe(200);
    }
    for (const wrong of [
      '',
      token,
      'Bearer ',
      `Bearer ${token}x`,
      'Bearer s3',
      basic(`${token}:`),
      'Basic %',
    ]) {
      expect(await status(wrong), wrong).toBe(401);
    }
    const refused = await get(`/metrics?token=${encodeURIComponent(token)}`);
    expect(refused.status).toBe(401);
    expect(refused.headers.get('www-authenticate')).toMatch(/^Basic /);
  });
});

describe('open streams', () => {
  test('all are listed: stalled first, then oldest, then what is not timed', async () => {
    const admin = await startAdmin();
    expect(await admin.json('/api/streams')).toEqual([]);
    admin.open({ id: 'socket', api: 'other' });
    const healthy = Array.from({ length: 500 }, () => admin.open().id);
    admin.open({ id: 'stuck', model: 'slow', stalledNow: ['gap'] });
    expect(await admin.ids('/api/streams')).toEqual(['stuck', ...healthy, 'socket']);
    expect(await admin.ids('/api/streams?limit=2')).toEqual(['stuck', healthy[0]]);
    expect(await admin.ids('/api/streams?model=slow')).toEqual(['stuck']);
    expect(await admin.ids('/api/streams?outcome=stalled')).toEqual(['stuck']);
    expect(await admin.json('/api/overview')).toMatchObject({ open: 502, stalled: 1 });
    expect(await admin.json('/api/requests/stuck')).toMatchObject({ request: { outcome: null } });
  });

  test('one that ends while the list is being sent is left out', async () => {
    const admin = await startAdmin();
    const calls = Array.from({ length: 200 }, () => admin.open());
    const reply = await admin.app.request('/api/streams');
    for (const call of calls.slice(0, 199)) admin.openRequests.delete(call);
    expect(await reply.json()).toEqual([calls[199].snapshot()]);
  });
});

describe('finished requests', () => {
  test('come newest first, up to the limit', async () => {
    const admin = await startAdmin();
    const records = requests(150);
    admin.finish(records);
    expect(await admin.json('/api/requests?limit=3')).toEqual(records.slice(-3).reverse());
    expect(await admin.json('/api/requests')).toHaveLength(100);
    expect(await admin.json('/api/requests?limit=0')).toEqual([]);
  });

  test.each([
    ['requests?limit=-1', 'limit must be a whole number'],
    ['streams?limit=many', 'limit must be a whole number'],
    ['requests?outcome=fine', 'outcome must be one of stalled, failed, rescued, ok'],
    ['tails?measure=speed', 'measure must be one of queue'],
  ])('%s is refused with the reason', async (query, reason) => {
    const reply = await (await startAdmin()).get(`/api/${query}`);
    expect(reply.status).toBe(400);
    expect((await reply.json()).error).toContain(reason);
  });

  test('a stall outlives floods of successes and failures, and every filter finds it', async () => {
    const admin = await startAdmin();
    const names = { id: 'stuck-1', traceId: 'abc123', task: 'job-7', model: 'rare', app: 'batch' };
    const stuck = requestRecord({ ...names, stalls: GAP });
    admin.finish([stuck]);
    admin.finish(requests(TROUBLED_KEPT + 10, () => ({ outcome: 'upstream_error' })));
    admin.finish(requests(WINDOW_LINES - 1));
    admin.finish([requestRecord({ outcome: 'truncated', stalls: GAP, id: 'cut' })]);
    for (const query of ['id=stuck', 'id=abc123', 'id=job-7', 'model=rare', 'app=batch']) {
      expect(await admin.json(`/api/requests?limit=1&${query}`), query).toEqual([stuck]);
    }
    expect(await admin.ids('/api/requests?outcome=stalled')).toEqual(['cut', 'stuck-1']);
    expect(await admin.ids('/api/requests?outcome=truncated')).toEqual(['cut']);
    expect(await admin.ids('/api/requests?outcome=failed&limit=9999')).toHaveLength(TROUBLED_KEPT + 1);
    expect(await admin.ids('/api/requests?limit=9999')).toHaveLength(WINDOW_LINES + TROUBLED_KEPT + 1);

    const client = { v: 1, type: 'client', at: atMs(0), id: 'stuck-1', firstTokenMs: 5, totalMs: 9 };
    admin.sink.onClient(client);
    expect(await admin.json('/api/requests/stuck-1')).toMatchObject({
      request: stuck,
      client,
      why: { cause: 'provider' },
    });
    expect((await admin.get('/api/requests/stuck')).status).toBe(404);
  });
});

describe('figures', () => {
  test('the report covers an unbroken run of the latest requests, without the stalls kept longer', async () => {
    const budgets = [budget('all', {}, 1500), budget('search', { stage: '*' }, 50)];
    const admin = await startAdmin({ settings: { budgets } });
    admin.finish(requests(300, () => ({ totalMs: 90_000, stalls: GAP })));
    expect((await admin.json('/api/report')).groups[0].stalled).toBe(300);

    const latest = requests(WINDOW_LINES, (index) => ({ totalMs: index, model: `m${index % 3}` }));
    const stage = { v: 1, type: 'stage', at: atMs(0), stage: 's', totalMs: 7, task: null, app: null };
    admin.finish(latest.slice(0, 900));
    await admin.json('/api/report');
    admin.finish(latest.slice(900));
    admin.sink.onStage(stage);
    const expected = buildReport([...latest, stage], { budgets, findings: false, window: 200 });
    expect(await admin.json('/api/report')).toEqual(expected);

    // The idle thread ends; its successor has to be sent the whole window.
    admin.clock.advance(3_600_000);
    expect(admin.clock.pendingTimers()).toBe(0);
    expect(await admin.json('/api/report')).toEqual(expected);
  });

  test('each model is judged against the budget that its requests match', async () => {
    const budgets = [budget('chat', { app: 'chat' }, 500), budget('rest', {}, 5000)];
    const admin = await startAdmin({ settings: { budgets } });
    admin.finish(requests(100, (index) => ({ app: 'chat', totalMs: 10 * (index + 1) })));
    admin.finish(requests(30, () => ({ app: 'chat', totalMs: 1, outcome: 'upstream_error' })));
    admin.finish(requests(40, () => ({ totalMs: 2000 })));
    admin.finish([requestRecord({ model: 'new' }), requestRecord({ model: null, api: 'other' })]);
    admin.clock.advance(LOG_START + 200_000 - admin.clock.epochMs());
    const tails = await admin.json('/api/tails?measure=total');
    expect(tails.window).toEqual({ requests: 172, fromEpochMs: LOG_START, toEpochMs: LOG_START + 100_000 });
    expect(tails.models).toMatchObject([
      {
        budget: 'chat',
        failed: 30,
        figures: { n: 100, p95: 960 },
        verdict: { verdict: 'over', overBy: 460 },
      },
      { budget: 'rest', model: 'm', verdict: { verdict: 'ok' } },
      { budget: 'rest', model: 'new', verdict: { verdict: 'thin' } },
    ]);
    // The second model's last request came at 39 s, and its line does not run on to the end.
    const atSecond = (second) =>
      tails.models.map(({ trend }) => trend.p95[tails.steps.x.indexOf(LOG_START + second * 1000)]);
    expect([atSecond(30), atSecond(40)]).toEqual([
      [400, 2000, null],
      [500, null, null],
    ]);
  });

  test('pages share one answer until it is old', async () => {
    const admin = await startAdmin();
    expect(await admin.json('/api/tails')).toMatchObject({ window: null, models: [] });
    admin.finish(requests(40, (index) => ({ model: `m${index}` })));
    expect((await admin.json('/api/tails')).window).toBeNull();
    admin.clock.advance(2000);
    const { models, modelsLeftOut } = await admin.json('/api/tails');
    expect(models.length + modelsLeftOut).toBe(40);
  });
});

test('the page learns the base URLs, and nothing of where upstreams are', async () => {
  const upstreams = [
    { ...DEFAULT_UPSTREAM, name: 'a', prefix: '/a', url: 'https://user:secret@a.test/v1' },
    { ...DEFAULT_UPSTREAM, name: 'b', prefix: '/b', url: 'https://b.test/v1beta/openai' },
    { ...DEFAULT_UPSTREAM, url: 'https://c.test' },
  ];
  const overview = await (await startAdmin({ settings: { upstreams } })).json('/api/overview');
  expect(overview.upstreams.map(({ basePath }) => basePath)).toEqual(['/a/v1', '/b', '/v1']);
  expect(JSON.stringify(overview)).not.toMatch(/secret|\.test/);
});

test('the page comes with a strict policy and the licences of what it bundles', async () => {
  const { get } = await startAdmin();
  const policy = (await get('/')).headers.get('content-security-policy');
  expect(policy).toContain("default-src 'none'");
  expect(policy).not.toMatch(/unsafe|\*|https?:/);
  expect(await (await get('/page.js')).text()).toMatch(/Leon Sorokin\s+Permission is hereby granted/);
});
