import {
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { LogWriter } from '../../src/log/writer.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { tempDir } from '../support/processes.ts';
import { readLog, until } from '../support/proxy.ts';

function setUp(maxBytes = 1e9, dir = join(tempDir(), 'log')) {
  const clock = fakeClock();
  const dropped = [];
  const losses = { dropped: (_sink, count, cause) => dropped.push([count, cause.split(' ')[0]]) };
  const writer = new LogWriter({ dir, maxBytes, clock, losses });
  const write = (...ids) => {
    for (const id of ids) writer.write({ v: 1, type: 'client', id, padding: 'é'.repeat(50) });
    return writer.close();
  };
  return { dir, clock, writer, write, dropped, ids: () => readLog(dir).map(({ id }) => id) };
}
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

test('a line reaches the disk with no further prompting', async () => {
  const { clock, writer, ids } = setUp();
  writer.write({ id: 1 });
  clock.advance(500);
  await until(() => ids().length > 0);
  expect(ids()).toEqual([1]);
});

test('rotation keeps the newest lines within maxSize and deletes only our own files', async () => {
  const { dir, write, ids } = setUp(20_000);
  const foreign = ['notes.txt', 'tailspan-export.jsonl.gz', 'tailspan-mine.jsonl'];
  mkdirSync(dir);
  for (const name of foreign) writeFileSync(join(dir, name), '');
  await write(...range(0, 1000));
  const names = readdirSync(dir);
  expect(names).toEqual(expect.arrayContaining(foreign));
  const bytes = names.reduce((sum, name) => sum + statSync(join(dir, name)).size, 0);
  expect(bytes).toBeLessThanOrEqual(20_000);
  expect(bytes).toBeGreaterThan(15_000);
  expect(ids()).toEqual(range(ids()[0], 1000));
});

test('two writers share a folder', async () => {
  const first = setUp();
  const second = setUp(1e9, first.dir);
  await Promise.all([first.write(...range(0, 500)), second.write(...range(500, 1000))]);
  expect(first.ids().sort((a, b) => a - b)).toEqual(range(0, 1000));
});

test('a folder that is removed comes back, with nothing lost', async () => {
  const { dir, write, ids, dropped } = setUp();
  await write(1);
  rmSync(dir, { recursive: true });
  await write(2);
  expect([ids(), dropped]).toEqual([[2], []]);
});

test('a folder that cannot be written costs counted lines, until it can', async () => {
  const { dir, write, ids, dropped } = setUp();
  writeFileSync(dir, 'a file where the folder should be');
  await write(1, 2);
  rmSync(dir);
  await write(3);
  expect([ids(), dropped]).toEqual([[3], [[2, 'EEXIST']]]);
});

test.runIf(process.platform === 'linux')(
  'after a full disk, the next line starts on a line of its own',
  async () => {
    const { dir, write, dropped } = setUp();
    await write(1);
    const path = join(dir, readdirSync(dir).at(-1));
    rmSync(path);
    symlinkSync('/dev/full', path);
    await write(2);
    rmSync(path);
    writeFileSync(path, '{"id":"cut off just before its line end"}');
    await write(3);
    expect(dropped).toEqual([[1, 'ENOSPC']]);
    expect(readLog(dir).at(-1).id).toBe(3);
  },
);

test('maxAge deletes our old files at the start and with no traffic, the one in use too', async () => {
  const dir = tempDir();
  const clock = fakeClock(Date.now());
  const [old, foreign] = ['tailspan-20200101T000000000Z-0123abcd.jsonl', 'mine.jsonl'];
  for (const name of [old, foreign]) {
    writeFileSync(join(dir, name), `{"id":"${name}"}\n`);
    utimesSync(join(dir, name), 1e9, 1e9);
  }
  const writer = new LogWriter({ dir, maxBytes: 1e9, maxAgeMs: 3_600_000, clock, losses: {} });
  const ids = () => readLog(dir).map(({ id }) => id);
  await writer.start();
  writer.write({ id: 'new' });
  clock.advance(3_000_000);
  await until(() => readdirSync(dir).length === 3);
  expect(ids()).toEqual([foreign, 'new']);
  clock.advance(1_000_000);
  await writer.close();
  expect(readdirSync(dir)).toEqual([foreign]);
});

test('a file that is moved away while it is open is begun again', async () => {
  const { dir, writer, write, ids } = setUp();
  await writer.start();
  renameSync(join(dir, readdirSync(dir).at(-1)), join(dir, 'moved'));
  await write(1);
  expect(ids()).toEqual([1]);
});
