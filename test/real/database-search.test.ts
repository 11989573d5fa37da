// The database gives what the same lines in a file give: to the search, to the commands and to the page.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { Database } from '../../src/database/database.ts';
import { databaseSource, selectionOf } from '../../src/database/database-source.ts';
import { insertLines } from '../../src/database/rows.ts';
import { fileSource } from '../../src/log/file-source.ts';
import { latestLines, searchRequests } from '../../src/log/search.ts';
import { atMs, LOG_START, requestRecord, requests, toJsonl } from '../support/log-lines.ts';
import { describeWith, ROOT } from '../support/needs.ts';
import { NEEDS_POSTGRES, PASSWORD, sql, startPostgres } from '../support/postgres.ts';
import { atEnd, runCli, tempDir } from '../support/processes.ts';
import { budget, chat, SSE, send, startProxy, startUpstream, until } from '../support/proxy.ts';

const STALL = { kind: 'gap', atMs: 500, limitMs: 400, cause: 'provider' };
const LONG_ID = 'req_0123456789abcdef0123456789ABCDEF';
const LINES = [
  requestRecord({ id: 'socket', totalMs: 5 * 3_600_000 }),
  ...requests(450, (index) => ({
    id: `call-${index}`,
    model: ['gpt-4o', 'gpt_4o', '100%', 'back\\slash', '😀', null][index % 6],
    app: index % 2 ? 'chat' : null,
    task: index % 5 ? null : `Task ${index % 3}`,
    totalMs: 100.5 + (index % 7) * 3000,
    outcome: index % 11 ? 'ok' : index % 2 ? 'truncated' : 'client_closed',
    stalls: index % 13 ? [] : [STALL],
    providerRequestId: index === 7 ? LONG_ID : null,
    headers: { 'x-customer': `c${index % 4}` },
  })),
  { v: 1, type: 'stall', id: 'lost', at: atMs(9000), ...STALL },
  { v: 1, type: 'stall', id: 'call-0', at: atMs(101), ...STALL },
  { v: 1, type: 'client', id: 'call-99', at: atMs(130_000), totalMs: 5 },
  { v: 1, type: 'stage', stage: 'search', task: 'Task 1', at: atMs(12_000), totalMs: 5 },
].map((line, index) => ({ ...line, instance: `instance-${index % 3}`, seq: index + 1 }));
const RANGE = { sinceEpochMs: LOG_START + 50_000, untilEpochMs: LOG_START + 100_000 };

function open(url) {
  const database = new Database(url);
  atEnd(() => database.close());
  return database;
}

describeWith(NEEDS_POSTGRES, 'the database as a log', () => {
  let postgres;
  let url;
  let file;
  let source;
  beforeAll(async () => {
    postgres = await startPostgres();
    url = await postgres.newDatabase();
    await insertLines(open(url), LINES);
    source = databaseSource(open(url));
    file = join(tempDir(), 'log.jsonl');
    writeFileSync(file, toJsonl(LINES));
  }, 60_000);

  test.each([
    {},
    RANGE,
    { untilEpochMs: LOG_START + 1 },
    { written: RANGE },
    { written: { sinceEpochMs: RANGE.sinceEpochMs }, untilEpochMs: RANGE.untilEpochMs },
    { sinceEpochMs: -8e15, untilEpochMs: 8e15 },
    { types: ['stage', 'client'] },
    ...['gpt?4o', 'gpt_*', '100%', 'back\\*', '??', '*', ''].map((model) => ({ model })),
    { model: 'gpt_4o', app: 'chat', exactNames: true },
    { stalled: true },
    { stalled: false, outcomes: ['failed'] },
    { outcomes: ['ok', 'truncated'] },
    { tasks: ['Task 1', "'\0\ud800"] },
    { headers: { 'x-customer': 'c2' } },
    { id: { spellings: ['task 2'] } },
    { id: { spellings: [LONG_ID.toLowerCase()], ownOnly: true } },
    { id: { spellings: [LONG_ID.slice(0, 26)], isPrefix: true } },
    { id: { spellings: ['call-1', '%'], isPrefix: true } },
  ])('selects by %j', async (filter) => {
    const linesOf = async (from) => {
      const lines = [];
      await from.read(filter, (line) => lines.push(JSON.stringify(line)));
      return lines.sort();
    };
    const expected = await linesOf(await fileSource([file]));
    expect(expected.length).toBeGreaterThan(0);
    expect(await linesOf(source)).toEqual(expected);
  });

  test('gives the last written first', async () => {
    const latest = await latestLines(source, { types: ['request'] }, 3);
    expect(latest.map(({ id }) => id)).toEqual(['socket', 'call-447', 'call-446']);
  });

  test('takes a stall for unfinished only if its request has no record', async () => {
    const { unfinished } = await searchRequests(source, { stalled: true }, () => {});
    expect(unfinished.map(({ id }) => id)).toEqual(['lost']);
  });

  test('reads few rows for a range, an id or the stalls, however many there are', async () => {
    const large = open(await postgres.newDatabase());
    await large.transaction((query) =>
      query(`insert into tailspan_records
        select at, 'request', n, 'one', n, '{"outcome":"ok","stalls":[]}', at + '2 s', array[n::text]
        from generate_series(1, 10000) n, lateral (select '${atMs(0)}'::timestamptz + n * interval '1 min' as at) t`),
    );
    await large.query('analyze');
    const [sinceEpochMs, untilEpochMs] = [80, 81].map((hours) => LOG_START + hours * 3_600_000);
    const filters = [
      { sinceEpochMs, untilEpochMs },
      { written: { sinceEpochMs }, untilEpochMs },
      { id: { spellings: ['5000'] } },
      { stalled: true },
    ];
    for (const filter of filters) {
      const { text, values } = await selectionOf(large.query, filter, 'asc');
      const [row] = await large.query(`explain (analyze, buffers, format json) ${text}`, values);
      expect(row['QUERY PLAN'][0].Plan['Shared Hit Blocks'], text).toBeLessThan(60);
    }
  }, 60_000);

  test.each([
    ['requests', '--json', '--model', 'gpt*', '--since', atMs(50_000), '--until', atMs(200_000)],
    ['show', 'Task 1', '--json'],
    ['tasks', '--json'],
    ['suggest'],
    ['report', '--json'],
    ['check', '--against', '200s', '--until', atMs(400_000)],
  ])('`%s` reads it when no path is given', { timeout: 60_000 }, async (...args) => {
    const [fromFile, fromDatabase] = await Promise.all([
      runCli([...args, file], { env: { TAILSPAN_DATABASE: 'not even a URL' } }),
      runCli([...args, '--database', url]),
    ]);
    expect(fromFile.stdout.length).toBeGreaterThan(100);
    expect(fromDatabase).toEqual(fromFile);
  });

  test('a command that cannot read it fails, and says why', async () => {
    const { code, stderr } = await runCli(['requests', '--database', `${url}_misnamed`]);
    expect([code, stderr.includes(PASSWORD)]).toEqual([2, false]);
    expect(stderr).toContain('the server has no database of that name');
  });

  test("the manual's queries find rows", async () => {
    const manual = readFileSync(join(ROOT, 'docs/instances.md'), 'utf8');
    const queries = manual.match(/(?<=```sql\n)[^`]+/g);
    expect(queries).toHaveLength(3);
    for (const text of queries)
      expect(await sql(url, text.replace('now()', `timestamptz '${atMs(0)}'`)), text).not.toEqual([]);
  });

  test('tables of version 1 open whole', async () => {
    const stored = await postgres.newDatabase();
    await sql(stored, readFileSync(join(ROOT, 'test/fixtures/database/schema-1.sql'), 'utf8'));
    const before = (await sql(stored, 'select line from tailspan_records order by written')).map(
      (row) => row.line,
    );
    expect(new Set(before.map(({ type }) => type))).toEqual(new Set(['request', 'stall', 'client', 'stage']));
    const database = open(stored);
    const found = [];
    await databaseSource(database).read({}, (line) => found.push(line));
    expect(found).toHaveLength(before.length);
    for (const [index, line] of found.entries()) expect({ ...line, ...before[index] }).toMatchObject(line);
    await insertLines(database, LINES.slice(0, 1));
    expect((await runCli(['show', found.at(-1).id ?? 'socket', '--database', stored])).code).toBe(0);

    // A released step that is edited, in place of a new one, shows here.
    const shapeOf = (at) =>
      sql(
        at,
        `select indexdef as part from pg_indexes where schemaname = 'public' union
        select concat_ws(' ', table_name, column_name, data_type) from information_schema.columns
        where table_schema = 'public' order by part`,
      );
    expect(await shapeOf(stored)).toEqual(await shapeOf(url));
  });

  test("any instance's page shows another's stalled stream, and then its record", async () => {
    const upstream = await startUpstream();
    const settings = {
      database: { url: await postgres.newDatabase() },
      budgets: [budget({ stall: { gapMs: 50 } })],
    };
    const [one, other] = [
      await startProxy(upstream.url, { settings }),
      await startProxy(upstream.url, { settings }),
    ];
    const ask = async (path) => {
      await new Promise((resolve) => setTimeout(resolve, 50));
      return (await fetch(`${other.adminUrl}/api/${path}`)).json();
    };
    expect(await ask('requests')).toEqual([]);

    const exchange = send(one.url, { headers: { 'x-tailspan-task': 'trip' } });
    const { response } = await upstream.next();
    response.writeHead(200, SSE).write(chat.token());
    const stream = await until(async () => (await ask('streams'))[0]);
    expect(stream).toMatchObject({
      id: one.stalls[0].id,
      instance: one.stalls[0].instance,
      stalledNow: ['gap'],
    });
    expect(await ask('overview')).toMatchObject({ open: 1, stalled: 1 });
    expect(await ask('streams?model=another')).toEqual([]);
    expect((await ask(`requests/${stream.id}`)).request).toMatchObject({
      outcome: null,
      stalledNow: ['gap'],
    });

    response.end(chat.end());
    await exchange.done;
    const record = await until(async () => (await ask('requests'))[0]);
    expect(record).toMatchObject({ id: stream.id, outcome: 'ok' });
    await until(async () => (await ask('streams')).length === 0);
    expect(await ask('requests?range=hour')).toEqual([record]);
    expect((await ask(`requests/${stream.id}/task`)).steps).toHaveLength(1);

    await postgres.kill();
    await until(async () => (await ask('overview')).log === 'unreadable');
    expect(await ask('requests')).toEqual([record]);
    expect((await ask('requests?range=day')).error).toMatch(
      /^cannot use the database 127\.0\.0\.1:\d+\/test\d+: it refuses/,
    );
  }, 90_000);
});
