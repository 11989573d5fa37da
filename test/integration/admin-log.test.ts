import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { buildReport } from '../../src/analysis/report.ts';
import { DEFAULT_SETTINGS } from '../../src/core/settings.ts';
import { rangeTails } from '../../src/live/figures.ts';
import { TROUBLED_KEPT, WINDOW_LINES } from '../../src/live/history.ts';
import { Workers } from '../../src/live/workers.ts';
import { fileSource } from '../../src/log/file-source.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { toJsonl } from '../support/log-lines.ts';
import { ago, burst, DAY, GAP, HOUR, logOf, MINUTE, startOverLog } from '../support/logged-proxy.ts';
import { budget, readLog, send, startProxy, until } from '../support/proxy.ts';

const historyRead = (proxy) => expect.poll(async () => (await proxy.json('overview')).log).toBe('read');

describe('the history', () => {
  test('has the latest requests and the older stalls and failures, each once, before its own', async () => {
    const stuck = ago(2 * DAY, { stalls: GAP });
    const failures = burst(TROUBLED_KEPT + 5, DAY, { outcome: 'upstream_error' });
    const healthy = burst(WINDOW_LINES + 5, HOUR);
    const proxy = await startOverLog([stuck, ...failures, ...healthy]);
    await send(proxy.url).done;
    const own = await proxy.nextRecord();
    await until(() => readLog(proxy.log.dir).some(({ id }) => id === own.id));

    await historyRead(proxy);
    const kept = [stuck, ...failures.slice(5), ...healthy.slice(6), own].reverse();
    expect(await proxy.ids('requests?limit=9999')).toEqual(kept.map(({ id }) => id));
    expect(await proxy.json('overview')).toMatchObject({ finished: 1, kept: kept.length });
    expect(await proxy.json('report')).toMatchObject({ requests: WINDOW_LINES, window: 200 });
  });

  test('skips what it cannot use, and a log that is gone leaves the page working', async () => {
    const whole = ago(HOUR);
    const proxy = await startOverLog([]);
    const lines = toJsonl([{ type: 'request' }, whole, { type: 'future' }]);
    writeFileSync(join(proxy.log.dir, 'torn.jsonl'), `not json\n${lines}{"v":1,"type":"requ`);
    await historyRead(proxy);
    expect(await proxy.ids('requests')).toEqual([whole.id]);
    rmSync(proxy.log.dir, { recursive: true });
    expect(await proxy.json('tails?range=day')).toMatchObject({ window: null, models: [] });
  });
});

describe('a link', () => {
  test('finds a request that only the log has, by any of its own ids, and says why', async () => {
    const times = { firstTokenMs: 100, lastTokenMs: 100, maxGapAtMs: 100, maxGapMs: 6100, totalMs: 6200 };
    const old = ago(3 * DAY, { ...times, stalls: GAP, providerRequestId: 'req_Old', task: 'job' });
    const client = { v: 1, type: 'client', at: old.at, id: old.id, firstTokenMs: 120, totalMs: 6300 };
    const proxy = await startOverLog([old, client]);
    for (const id of [old.id, `"${old.id.toLowerCase()}"`, 'req_Old']) {
      const found = await proxy.json(`requests/${id}`);
      expect(found, id).toMatchObject({ request: old, client, why: { cause: 'provider' } });
      expect(found.why.text).toContain('6.1 s');
      expect(found.ticket).toContain('req_Old');
    }
    const ofTask = await proxy.get('requests/job');
    expect([ofTask.status, (await ofTask.json()).error]).toEqual([
      404,
      expect.stringContaining('in the log'),
    ]);
  });

  test('holds a good call against the time before a slowdown that fills the memory', async () => {
    const before = burst(30, 6.5 * HOUR, { firstTokenMs: 300 });
    const slow = [
      ...burst(30, 3.5 * HOUR, { firstTokenMs: 900 }),
      ...burst(WINDOW_LINES, MINUTE, { firstTokenMs: 900 }),
    ];
    const proxy = await startOverLog([...before, ...slow]);
    expect((await proxy.json(`requests/${slow.at(-1).id}?compare=yes`)).unusual).toBe(
      'Against the median of 30 good calls to this model 6 h earlier, its first token took 900 ms (usually 300 ms).',
    );
    expect((await proxy.json(`requests/${before[0].id}?compare=yes`)).unusual).toBeNull();
  });

  test("keeps a restored request's client timing", async () => {
    const stuck = ago(DAY, { stalls: GAP });
    const client = { v: 1, type: 'client', at: stuck.at, id: stuck.id, firstTokenMs: 120, totalMs: 6300 };
    const proxy = await startOverLog([stuck, client, ...burst(WINDOW_LINES, HOUR)]);
    await historyRead(proxy);
    expect((await proxy.json(`requests/${stuck.id}`)).client).toEqual(client);
  });

  test("gives the task's calls and stages across a restart, up to where it was idle", async () => {
    const task = { task: 'job', taskSource: 'header' };
    const [yesterday, first] = [ago(HOUR, task), ago(MINUTE, { ...task, stalls: GAP })];
    const stage = { v: 1, type: 'stage', at: ago(50_000).at, stage: 'search', totalMs: 200, task: 'job' };
    const proxy = await startOverLog([yesterday, first, ago(55_000, { task: 'job-2' }), stage]);
    await send(proxy.url, { headers: { 'x-tailspan-task': 'job' } }).done;
    const own = await proxy.nextRecord();
    expect(await proxy.json(`requests/${own.id}/task`)).toMatchObject({
      steps: [
        { line: { id: first.id, stalls: GAP } },
        { line: { stage: 'search' } },
        { line: { id: own.id } },
      ],
      ended: false,
    });
    expect(await proxy.json(`requests/${yesterday.id}/task`)).toMatchObject({
      steps: [{ line: { id: yesterday.id } }],
      ended: true,
    });
  });
});

describe('a range', () => {
  const objectives = [{ measure: 'total', quantile: 'p95', limitMs: 1500 }];
  const budgets = [budget({ objectives, max: { stalled: 0.01 } })];

  test('has the figures and verdicts that a report gives for it', async () => {
    const lines = [
      ...burst(10, 8 * DAY),
      ...burst(20, 2 * DAY, { model: 'old' }),
      ...burst(30, 5 * HOUR, { totalMs: 9000, stalls: GAP, outcome: 'aborted' }),
      ...burst(250, 10 * MINUTE),
    ];
    const proxy = await startOverLog(lines, { budgets });
    const [hour, day, week] = await Promise.all(
      ['hour', 'day', 'week'].map((range) => proxy.json(`tails?range=${range}`)),
    );
    expect([hour, day, week].map(({ window }) => window.requests)).toEqual([250, 280, 300]);
    const { verdicts, shares, groups } = buildReport(lines, { budgets, sinceEpochMs: Date.now() - DAY });
    expect(day).toMatchObject({ verdicts, shares, models: [{ figures: groups[0].measures.total }] });
    expect([hour.verdicts[0].verdict, day.verdicts[0].verdict]).toEqual(['ok', 'over']);
  });

  test('lists the latest that match, from the files of every instance', async () => {
    const attempts = [{ reason: 'first', startMs: 0, outcome: 'ok', stalls: [] }];
    const [old, stuck, late] = [
      ago(2 * DAY, { stalls: GAP }),
      ago(2 * HOUR, { stalls: GAP, attempts }),
      ago(MINUTE),
    ];
    const other = ago(HOUR / 2, { model: 'a/b "c"', task: 'Job 7' });
    const proxy = await startOverLog([old, stuck, late]);
    writeFileSync(join(proxy.log.dir, 'other.jsonl'), toJsonl([other]));
    expect(await proxy.ids('requests?range=week&limit=3')).toEqual([late.id, other.id, stuck.id]);
    expect(await proxy.ids('requests?range=day&outcome=stalled')).toEqual([stuck.id]);
    expect(await proxy.ids('requests?range=hour&model=a/b "c"')).toEqual([other.id]);
    expect(await proxy.ids("requests?range=all&id='job 7'")).toEqual([other.id]);
    expect((await proxy.get('requests?range=all&limit=5000')).status).toBe(400);
  });

  test('has all of a long gzipped log, whose late packing does not make it the latest', async () => {
    const old = ago(5 * HOUR);
    const packed = Array.from({ length: 60_000 }, (_, id) => ({
      type: 'request',
      id,
      at: old.at,
      totalMs: 1,
    }));
    const recent = burst(3, MINUTE);
    const proxy = await startOverLog(recent);
    writeFileSync(join(proxy.log.dir, 'yesterday.jsonl.gz'), gzipSync(toJsonl(packed)));
    expect((await proxy.json('tails?range=day')).window.requests).toBe(60_003);
    expect(await proxy.ids('requests?range=day&limit=2')).toEqual([recent[2].id, recent[1].id]);
    await historyRead(proxy);
    expect(await proxy.ids('requests?limit=4')).toEqual([...recent.map(({ id }) => id).reverse(), '59999']);
  }, 60_000);

  test('takes `failed` as the requests command does, in memory and in the log', async () => {
    const gaveUp = ago(2 * MINUTE, { outcome: 'client_closed', stalls: GAP });
    const broke = ago(MINUTE, { outcome: 'upstream_error', api: 'other' });
    const proxy = await startOverLog([ago(HOUR, { outcome: 'client_closed' }), gaveUp, broke]);
    await historyRead(proxy);
    for (const range of ['', 'day']) {
      expect(await proxy.ids(`requests?outcome=failed&range=${range}`)).toEqual([broke.id, gaveUp.id]);
    }
  });

  test('is refused when the log is off', async () => {
    const reply = await (await startOverLog([], { log: null })).get('tails?range=day');
    expect([reply.status, (await reply.json()).error]).toEqual([
      400,
      expect.stringContaining('log, which is off'),
    ]);
  });

  test('keeps its latest part when it holds too much, and says so', async () => {
    const source = await fileSource([
      logOf([...burst(50, HOUR, { model: 'early' }), ...burst(30, MINUTE)]).dir,
    ]);
    const read = async (most) =>
      (await rangeTails(source, DAY, { budgets, taskIdleMs: 0, nowEpochMs: Date.now() }, most))[0];
    expect(await read(30)).toMatchObject({
      reading: { cutShort: true },
      models: [{ model: 'm', requests: 30 }],
    });
    expect(await read(80)).toMatchObject({ reading: { cutShort: false }, window: { requests: 80 } });
  });
});

describe.each(['', 'day', 'all'])('the list, with range=%s,', (range) => {
  test('keeps what arrived from `since` and before `until`, slowest first by any measure', async () => {
    const lines = [
      ago(50 * MINUTE, { totalMs: 90_000 }),
      ago(40 * MINUTE, { totalMs: 2000, firstTokenMs: 900 }),
      ago(39 * MINUTE, { totalMs: 3000, firstTokenMs: 100, outcome: 'truncated' }),
      ago(38 * MINUTE, { totalMs: 60_000, api: 'other' }),
      ago(30 * MINUTE, { totalMs: 80_000 }),
    ];
    const [, late, long, socket] = lines.map(({ id }) => id);
    const proxy = await startOverLog(lines);
    await historyRead(proxy);
    const route = `requests?range=${range}&since=${lines[1].at.replace('Z', '+00:00')}&until=${lines[4].at}`;
    expect(await proxy.ids(route)).toEqual([socket, long, late]);
    expect(await proxy.ids(`${route}&order=slowest`)).toEqual([long, late, socket]);
    expect(await proxy.ids(`${route}&order=slowest&measure=firstToken&limit=1`)).toEqual([late]);
    for (const bad of ['since=yesterday', 'order=fastest', 'since=2026-07-28&until=2026-07-27']) {
      const reply = await proxy.get(`requests?range=${range}&${bad}`);
      expect([reply.status, (await reply.json()).error]).toEqual([
        400,
        expect.stringMatching(`^${bad.slice(0, 5)}`),
      ]);
    }
  });

  test('finds what a second attempt rescued', async () => {
    const won = (...flags) => ({
      attempts: flags.map((won) => ({ reason: 'first', startMs: 0, stalls: [], won })),
    });
    const rescued = ago(MINUTE, won(false, true));
    const others = [won(true, false), { ...won(false, true), outcome: 'truncated' }, {}];
    const proxy = await startOverLog([rescued, ...others.map((fields) => ago(MINUTE, fields))]);
    await historyRead(proxy);
    expect(await proxy.ids(`requests?range=${range}&outcome=rescued`)).toEqual([rescued.id]);
  });
});

test("a range's trend takes in a log that is added after it was viewed", async () => {
  const clock = fakeClock();
  const lines = (totalMs) => burst(30, 0, { at: new Date(clock.epochMs() - HOUR).toISOString(), totalMs });
  const log = logOf(lines(1000));
  const proxy = await startProxy('http://127.0.0.1:9', { clock, settings: { log } });
  const firstPoint = async () =>
    (await (await fetch(`${proxy.adminUrl}/api/tails?range=day`)).json()).models[0].trend.p95[0];
  expect(await firstPoint()).toBe(1000);
  writeFileSync(join(log.dir, 'other.jsonl'), toJsonl(lines(5000)));
  clock.advance(11_000);
  expect(await firstPoint()).toBe(5000);
});

test('a reading is shared, stops when all its askers leave, and only so many wait', async () => {
  const log = logOf([]);
  const reader = new Workers(
    { clock: fakeClock(), settings: () => ({ ...DEFAULT_SETTINGS, log }) },
    () => [],
  );
  const ask = (id, left) =>
    reader.ask({ about: 'request', id }, left?.signal).catch(({ message }) => message);
  const [first, second, alone] = [new AbortController(), new AbortController(), new AbortController()];
  const answers = [ask('shared', first), ask('shared', second), ask('left', alone)];
  first.abort();
  alone.abort();
  expect(await Promise.all(answers)).toEqual(['null', 'null', 'the reading of the log was stopped']);

  const flood = Array.from({ length: 40 }, (_, index) => ask(`id-${index}`));
  expect(await flood.at(-1)).toContain('too many');
  await reader.close();
  expect(await flood[20]).toContain('stopped');
});
