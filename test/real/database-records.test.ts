// Every line reaches the database once, whatever happens to the database or to the proxy.
import { appendFileSync, readdirSync, rmSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { Database } from '../../src/database/database.ts';
import { startPruning } from '../../src/database/pruner.ts';
import { MAX_WAITING_LINES, RecordSink } from '../../src/database/record-sink.ts';
import { insertLines } from '../../src/database/rows.ts';
import { LogWriter } from '../../src/log/writer.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { describeWith } from '../support/needs.ts';
import { NEEDS_POSTGRES, PASSWORD, sql, startPostgres } from '../support/postgres.ts';
import { atEnd, runCli, tempDir } from '../support/processes.ts';
import {
  answerChat,
  CHAT,
  readLog,
  send,
  startProxy,
  startServe,
  startUpstream,
  until,
} from '../support/proxy.ts';

const DAY_MS = 86_400_000;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const linesIn = async (url) =>
  (await sql(url, 'select line from tailspan_records order by instance, seq')).map(({ line }) => line);
const countIn = async (url) => {
  const [row] = await sql(url, 'select count(*)::int from tailspan_records').catch(() => []);
  return row?.count ?? 0;
};
const untilCount = (url, count) => until(() => pause(50).then(async () => (await countIn(url)) === count));
const stage = (seq, fields) => ({
  v: 1,
  type: 'stage',
  at: new Date().toISOString(),
  stage: 'search',
  totalMs: 1,
  instance: 'one',
  seq,
  ...fields,
});

function open(url) {
  const database = new Database(url);
  atEnd(() => database.close());
  return database;
}

/** The sink and its log, without a proxy. */
function startSink(url, { dir, instance = 'one', maxAgeMs } = {}) {
  const seen = { lost: 0, notices: [] };
  const losses = {
    dropped(_sink, count) {
      seen.lost += count;
    },
  };
  const log = dir ? new LogWriter({ dir, clock: systemClock, losses }) : null;
  const notice = (text) => seen.notices.push(text);
  const database = open(url);
  const sink = new RecordSink({ database, instance, maxAgeMs, log, clock: systemClock, losses, notice });
  let seq = 0;
  const write = (count) => {
    for (let left = count; left > 0; left--) {
      const line = stage(++seq, { instance });
      log?.write(line);
      sink.write(line);
    }
  };
  const close = () => Promise.all([log?.close(), sink.close()]);
  atEnd(close);
  sink.start();
  return { seen, write, log, close };
}

describeWith(NEEDS_POSTGRES, 'records in the database', () => {
  let postgres;
  let upstream;
  beforeAll(async () => {
    [postgres, upstream] = [await startPostgres(), await startUpstream(answerChat)];
  }, 60_000);
  const call = async (proxy, options) => expect((await send(proxy.url, options).done).status).toBe(200);
  /** A URL whose database is made later, which is an outage that leaves the server to the other tests. */
  const later = (name) => [
    postgres.urlOf(name),
    () => sql(postgres.urlOf('postgres'), `create database ${name}`),
  ];

  test('are the lines of the log, with a NUL or half a character replaced', async () => {
    const [url, dir] = [await postgres.newDatabase(), tempDir()];
    const proxy = await startProxy(upstream.url, { settings: { database: { url }, log: { dir } } });
    for (const model of [`'); drop table tailspan_records; -- \\u0000 😀`, 'a\0b\ud800']) {
      await call(proxy, { body: { ...CHAT, model } });
      await proxy.nextRecord();
    }
    await send(proxy.url, { path: '/_tailspan/stage', body: { stage: 'search', totalMs: 5, task: 't\0' } })
      .done;
    await proxy.app.stop();

    const logged = readLog(dir);
    expect(logged.map(({ seq }) => seq)).toEqual([1, 2, 3]);
    expect(await linesIn(url)).toEqual([
      logged[0],
      { ...logged[1], model: 'a\ufffdb\ufffd' },
      { ...logged[2], task: 't\ufffd' },
    ]);
    const [{ at, type, id, instance }] = logged;
    expect(await sql(url, 'select at, type, id, instance from tailspan_records where seq = 1')).toEqual([
      { at: new Date(at), type, id, instance },
    ]);
  });

  test('outlast a killed database, and a proxy that is killed meanwhile', async () => {
    const [url, cwd] = [await postgres.newDatabase(), tempDir()];
    const serve = () => startServe(['--upstream', upstream.url, '--database', url], { cwd });
    const first = await serve();
    await call(first);
    await untilCount(url, 1);
    await postgres.kill();
    for (let left = 5; left > 0; left--) await call(first);
    await until(() => first.records().length === 6 && first.stderr.includes('Lines wait in the log'));
    first.child.kill('SIGKILL');
    await first.exited;
    const [file] = readdirSync(join(cwd, '.tailspan')).filter((name) => name.endsWith('.jsonl'));
    appendFileSync(join(cwd, '.tailspan', file), '{"v":1,"type":"requ');

    const second = await serve();
    await call(second);
    await until(() => second.stderr.includes('it refuses connections'));
    await postgres.start();
    await untilCount(url, 7);
    await until(() => second.stderr.includes('the database works again'));
    expect(new Set(await linesIn(url))).toEqual(new Set(second.lines()));
    expect(second.stderr).toContain(`Database   127.0.0.1:${postgres.port}/test`);
    expect(first.stderr + second.stderr + (await second.metrics()).text).not.toContain(PASSWORD);
  }, 90_000);

  test('wait for a frozen database, and no request does', async () => {
    const url = await postgres.newDatabase();
    const notices = [];
    const onNotice = (text) => notices.push(text);
    const proxy = await startProxy(upstream.url, { settings: { database: { url } }, onNotice });
    await call(proxy);
    await untilCount(url, 1);
    postgres.freeze();
    try {
      await call(proxy);
      await until(() => notices.length > 0);
      await call(proxy);
    } finally {
      postgres.thaw();
    }
    expect(notices[0]).toMatch(/does not answer in time\. Lines wait in memory/);
    await untilCount(url, 3);
  }, 60_000);

  test.each([
    ['full', `raise disk_full`, 'its disk is full'],
    ['slow', `perform pg_sleep(60)`, 'it does not answer in time'],
  ])('wait for a %s one', { timeout: 60_000 }, async (_, fault, words) => {
    const url = await postgres.newDatabase();
    await open(url).query(`
      create function fault() returns trigger language plpgsql as $$ begin ${fault}; end $$;
      create trigger fault before insert on tailspan_records execute function fault()`);
    const { write, seen } = startSink(url);
    write(3);
    await until(() => seen.notices.length > 0);
    expect(seen.notices[0]).toContain(words);
    // This gets its lock only because the server gave up on the insert too.
    await sql(url, 'drop trigger fault on tailspan_records');
    await untilCount(url, 3);
  });

  test('that do not fit in memory come from the log', async () => {
    const [url, create] = later('spilled');
    const { write, seen } = startSink(url, { dir: tempDir() });
    write(MAX_WAITING_LINES + 700);
    await until(() => seen.notices.length > 0);
    await create();
    await untilCount(url, MAX_WAITING_LINES + 700);
    await until(() => seen.notices.length === 2);
    expect(seen.lost).toBe(0);
  }, 60_000);

  test.each([
    ['there is no log', false],
    ['the log has lost them', true],
  ])('that do not fit in memory are counted when %s', { timeout: 60_000 }, async (_, hasLog) => {
    const [url, create] = later(`lost_${hasLog}`);
    const dir = hasLog ? tempDir() : undefined;
    const { write, seen, log } = startSink(url, { dir });
    write(MAX_WAITING_LINES + 700);
    await log?.close();
    if (dir) rmSync(dir, { recursive: true });
    await until(() => seen.notices.length > 0);
    await create();
    await until(() => seen.notices.at(-1).includes('works again'));
    expect(seen.lost).toBeGreaterThanOrEqual(700);
    await untilCount(url, MAX_WAITING_LINES + 700 - seen.lost);
  });

  test('that are older than the database keeps are not sent at a start', async () => {
    const [url, create] = later('aged');
    const dir = tempDir();
    for (const instance of ['old', 'young']) {
      const { write, close, seen } = startSink(url, { dir, instance });
      write(2);
      await close();
      expect(seen.notices.at(-1)).toContain('lacks 2 lines');
      const longAgo = new Date(Date.now() - 31 * DAY_MS);
      if (instance === 'old')
        for (const name of readdirSync(dir)) utimesSync(join(dir, name), longAgo, longAgo);
    }
    await create();
    await startSink(url, { dir, instance: 'next' }).close();
    expect((await linesIn(url)).map(({ instance }) => instance)).toEqual(['young', 'young']);
  });

  test.each([
    [[undefined], [0, 3, 20]],
    [[2 * DAY_MS, undefined], [0]],
    [
      [2 * DAY_MS, 60 * DAY_MS],
      [0, 3, 20, 40],
    ],
  ])('are pruned by the longest written age of %j, or at 30 days', async (ages, daysLeft) => {
    const url = await postgres.newDatabase();
    const database = open(url);
    const at = (days) => new Date(Date.now() - days * DAY_MS).toISOString();
    await insertLines(
      database,
      [0, 3, 20, 40, 90].map((days) => stage(days, { at: at(days) })),
    );
    const clock = fakeClock();
    for (const ms of ages) atEnd(startPruning(database, clock, ms));
    await until(() => clock.pendingTimers() === ages.length);
    expect(await countIn(url)).toBe(5);
    clock.advance(60_000);
    await untilCount(url, daysLeft.length);
    expect((await linesIn(url)).map(({ seq }) => seq)).toEqual(daysLeft);
  });

  test('come from `run`, which has no say in pruning and shows no password', async () => {
    const url = await postgres.newDatabase();
    const script = 'fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", body: "{}" })';
    const config = join(tempDir(), 'tailspan.yaml');
    appendFileSync(config, 'log: { maxAge: 1h }');
    const run = (database) =>
      runCli(['run', '--config', config, '--', process.execPath, '-e', script], {
        env: { OPENAI_BASE_URL: `${upstream.url}/v1`, TAILSPAN_DATABASE: database },
      });
    const [good, bad] = await Promise.all([run(url), run(`${url}_misnamed`)]);
    expect([good.code, bad.code, await countIn(url)]).toEqual([0, 0, 1]);
    expect(await sql(url, 'select from tailspan_max_ages')).toEqual([]);
    expect(bad.stderr).toContain('the server has no database of that name');
    expect(good.stderr + bad.stderr).not.toContain(PASSWORD);
  }, 60_000);
});
