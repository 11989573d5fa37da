import { mkdirSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { buildReport } from '../../src/analysis/report.ts';
import { listOldestFirst } from '../../src/cli/requests/listing.ts';
import { newRequestId } from '../../src/core/ids.ts';
import { seededRandom } from '../../src/core/random.ts';
import { fileSource } from '../../src/log/file-source.ts';
import { findLogFiles, mayHold } from '../../src/log/log-files.ts';
import { readRange } from '../../src/log/read-range.ts';
import { findCalls } from '../../src/log/search.ts';
import { atMs, LOG_START, requestRecord, toJsonl } from '../support/log-lines.ts';
import { tempDir } from '../support/processes.ts';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const ownName = (ms) => `tailspan-${atMs(ms).replace(/[-:.]/g, '')}-0123abcd.jsonl`;
const call = (ms, fields) => requestRecord({ id: newRequestId(LOG_START + ms), at: atMs(ms), ...fields });
const endOf = (line) => Date.parse(line.at) - LOG_START + (line.type === 'request' ? line.totalMs : 0);
const hours = (from, to) => ({ sinceEpochMs: LOG_START + from * HOUR, untilEpochMs: LOG_START + to * HOUR });

/** As the proxy writes them: in the order in which they end, here in a file for each hour. */
async function ownLog(lines, others = {}) {
  const dir = tempDir();
  const byHour = [];
  for (const line of lines.toSorted((a, b) => endOf(a) - endOf(b))) {
    const hour = Math.floor(endOf(line) / HOUR);
    byHour[hour] = [...(byHour[hour] ?? []), line];
  }
  for (const [hour, part] of Object.entries(byHour))
    writeFileSync(join(dir, ownName(hour * HOUR)), toJsonl(part));
  for (const [name, content] of Object.entries(others)) writeFileSync(join(dir, name), content);
  return { ...(await fileSource([dir])), dir };
}

async function collect(read) {
  const lines = [];
  await read((line) => lines.push(line));
  return lines;
}

const random = seededRandom(3);
const day = Array.from({ length: 600 }, (_, minute) =>
  call(minute * MINUTE + Math.floor(random() * 1000), {
    totalMs: minute % 50 === 0 ? 4 * HOUR : 500 + minute,
    task: minute % 2 === 0 ? `task-${Math.floor(minute / 170)}` : `short-${Math.floor(minute / 14)}`,
    taskSource: 'header',
  }),
);

describe('a range', () => {
  test('opens no file of ours that ended before it, though all are fresh copies', async () => {
    const files = await findLogFiles([(await ownLog(day)).dir]);
    const kept = files.map((file) => mayHold(file, { sinceEpochMs: LOG_START + 7.5 * HOUR }));
    expect(kept).toEqual(files.map((_, hour) => hour >= 7));
  });

  test("judges a writer's last file by its modification time, which may be some hours behind", async () => {
    const { dir } = await ownLog(day.slice(1, 10));
    const modified = new Date(LOG_START + HOUR);
    utimesSync(join(dir, ownName(0)), modified, modified);
    const [file] = await findLogFiles([dir]);
    expect([12, 48].map((from) => mayHold(file, hours(from, 99)))).toEqual([true, false]);
  });

  test('gives the same report as reading everything, and parses far less', async () => {
    const timings = day.map(({ id, at }) => ({
      type: 'client',
      at: atMs(Date.parse(at) - LOG_START + HOUR),
      id,
      totalMs: 900,
    }));
    const log = await ownLog([...day, ...timings]);
    const all = await collect((take) => log.read({}, take));
    for (const range of [
      hours(0, 1),
      hours(2.5, 3.4),
      hours(5, 6),
      { ...hours(9, 10), untilEpochMs: undefined },
    ]) {
      const some = await collect((take) => readRange(log, { ...range, taskIdleMs: 3 * MINUTE }, take));
      const options = { ...range, taskIdleMs: 3 * MINUTE };
      expect(buildReport(some, options)).toEqual(buildReport(all, options));
      expect(some.filter(({ type }) => type === 'request').length).toBeLessThan(200);
    }
  });

  test('loses no line of a foreign, joined or oddly written log', async () => {
    const wanted = (id, fields) => call(5.5 * HOUR, { id, ...fields });
    const [early, late] = [day.slice(1, 40), day.slice(560, 599)];
    const around = (line) => toJsonl([...early, line, ...early]);
    const others = {
      'foreign.jsonl': around(wanted('foreign')),
      [ownName(1)]: around(wanted('joined')),
      'zone.jsonl': around(wanted('zone', { at: '2026-07-27T03:30:00-10:00' })),
      'nested.jsonl': around({ meta: { at: atMs(0) }, ...wanted('nested') }),
      'spaces.jsonl': around(wanted('spaces')).replaceAll('":', '": '),
      'returns.jsonl': `${toJsonl(early)}${toJsonl([late[0], wanted('returns')]).replace('\n', '\r')}${toJsonl(early)}`,
      'wide.jsonl': Buffer.from(`\ufeff${around(wanted('wide'))}`, 'utf16le'),
      'packed.jsonl.gz': gzipSync(around(wanted('packed'))),
    };
    const log = await ownLog([], others);
    const lines = await collect((take) => log.read(hours(5, 6), take));
    const found = lines.filter(({ at }) => at === atMs(5.5 * HOUR)).map(({ id }) => id);
    expect(found.sort()).toEqual([
      'foreign',
      'joined',
      'nested',
      'packed',
      'returns',
      'spaces',
      'wide',
      'zone',
    ]);
  });

  test('still names a broken line by its number', async () => {
    const log = await ownLog([], {
      'a.jsonl': `${toJsonl(day.slice(1, 10))}{"torn\n${toJsonl([day[20]])}`,
    });
    const { warnings } = await log.read(hours(5, 6), () => {});
    expect(warnings).toEqual([expect.stringContaining('a.jsonl:10.')]);
  });
});

describe('an id', () => {
  const ids = async (log, id) => (await findCalls(log, id)).map(({ request }) => request.id);

  test("finds a request by ours, by the provider's or by a losing attempt's, with its client timing", async () => {
    const sought = call(2 * HOUR, {
      totalMs: 5 * HOUR,
      providerRequestId: 'req_A/b',
      attempts: [{ providerRequestId: 'req_lost' }, {}],
    });
    const timing = {
      v: 1,
      type: 'client',
      at: atMs(7 * HOUR + 50),
      id: sought.id,
      firstTokenMs: 1,
      totalMs: 2,
    };
    const log = await ownLog([...day, sought, timing]);
    for (const id of [
      sought.id,
      ` "${sought.id.toLowerCase()}", `,
      'req_A/b',
      '< x-request-id: REQ_a/B',
      'req_lost',
    ]) {
      expect(await findCalls(log, id)).toMatchObject([{ request: { id: sought.id }, client: timing }]);
    }
    expect(await ids(log, 'req_A')).toEqual([]);
  });

  test("gives a task's calls in the order in which they began", async () => {
    const calls = day.filter(({ task }) => task === 'task-1').map(({ id }) => id);
    expect(await ids(await ownLog(day), 'task-1')).toEqual(calls);
  });

  test('is found even where its time does not lead', async () => {
    const odd = call(HOUR, { id: newRequestId(LOG_START + 9 * HOUR) });
    expect(await ids(await ownLog([...day, odd]), odd.id)).toEqual([odd.id]);
  });

  test('gives what the stall lines say of a request that never got its record', async () => {
    const stall = {
      type: 'stall',
      at: atMs(5000),
      id: 'lost',
      kind: 'gap',
      atMs: 2000,
      app: 'support',
      providerRequestId: 'req_1',
    };
    const [{ request }] = await findCalls(await ownLog([stall]), 'req_1');
    expect(request).toMatchObject({
      id: 'lost',
      at: atMs(3000),
      outcome: 'unfinished',
      app: 'support',
      stalls: [{ kind: 'gap' }],
    });
  });
});

test('a log is read from its end with no line lost at the edge of a block', async () => {
  const dir = join(tempDir(), 'log');
  mkdirSync(dir);
  const lines = Array.from({ length: 3000 }, (_, index) => call(index, { model: 'é'.repeat(index % 200) }));
  writeFileSync(join(dir, ownName(0)), toJsonl(lines));
  expect(statSync(join(dir, ownName(0))).size).toBeGreaterThan(2.5e6);
  const ids = [];
  await (await fileSource([dir])).readBack({}, ({ id }) => ids.push(id) > 0);
  expect(ids).toEqual(lines.map(({ id }) => id).reverse());
});

test('a list longer than memory allows comes whole and in order, in several passes', async () => {
  const twins = Array.from({ length: 150 }, () => call(3 * HOUR));
  const batches = [];
  const onBatch = async (records) => batches.push(records) > 0;
  await listOldestFirst({ source: await ownLog([...day, ...twins]), filter: {}, onBatch }, 50);
  expect(batches.length).toBeGreaterThan(3);
  expect(batches.flat().map(({ at }) => at)).toEqual([...day, ...twins].map(({ at }) => at).sort());
});
