// What a writer does to the folder around its files: who may read it, and whose size limit holds.
import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { LogWriter } from '../../src/log/writer.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { tempDir } from '../support/processes.ts';

const logsIn = (dir) => readdirSync(dir).filter((name) => name.endsWith('.jsonl'));
const modeOf = (...path) => statSync(join(...path)).mode & 0o777;

/** A writer as `serve` or `run` makes it, with `log.maxSize` in its config or with no config. */
function writerIn(logDir, maxSize) {
  const config = join(tempDir(), 'tailspan.yaml');
  writeFileSync(config, `log: { maxSize: ${maxSize} }`);
  const { log } = loadSettings({ logDir, upstream: 'http://127.0.0.1:9', ...(maxSize && { config }) }, {});
  return new LogWriter({ ...log, clock: fakeClock(), losses: {} });
}

async function startAndStop(dir, maxSize) {
  const writer = writerIn(dir, maxSize);
  await writer.start();
  await writer.close();
}

async function writeLine(writer) {
  writer.write({ id: 1 });
  await writer.close();
}

/** A folder with `count` older files of 100 MB, which take no room on the disk. */
function folderOf(count, dir = tempDir()) {
  for (let index = 0; index < count; index++) {
    const path = join(dir, `tailspan-20200101T${String(index).padStart(9, '0')}Z-0123abcd.jsonl`);
    writeFileSync(path, '');
    truncateSync(path, 100e6);
  }
  return dir;
}

describe.skipIf(process.platform === 'win32')('the size limit', () => {
  test.each([
    ['nobody wrote one', 11, [undefined], 9],
    ['an earlier release kept the folder under a larger one', 30, [undefined], 30],
    ['another process keeps the folder under a larger one', 11, ['5GB', undefined], 11],
    ['a smaller one is written', 30, ['5GB', '2GB', undefined], 19],
    ['the default is written', 30, ['5GB', '1GB'], 9],
  ])('when %s, of %i files after starts with %j, %i are left', async (_name, count, limits, left) => {
    const dir = folderOf(count);
    for (const maxSize of limits) await startAndStop(dir, maxSize);
    expect(logsIn(dir)).toHaveLength(left);
  });

  test("with none written, the folder's own still bounds it, until a smaller one is written", async () => {
    const dir = tempDir();
    await startAndStop(dir, '2GB');
    await startAndStop(folderOf(30, dir));
    expect(logsIn(dir)).toHaveLength(19);
    await startAndStop(dir, '1GB');
    await startAndStop(folderOf(2, dir));
    expect(logsIn(dir)).toHaveLength(9);
  });

  test("where the folder's limit is unknown, the default bounds a process's own files", async () => {
    const dir = folderOf(30);
    const writer = writerIn(dir);
    for (let round = 0; round < 15; round++) {
      await writeLine(writer);
      truncateSync(join(dir, logsIn(dir).at(-1)), 100e6);
      await writeLine(writer);
    }
    const older = logsIn(dir).filter((name) => name.endsWith('0123abcd.jsonl'));
    expect(older).toHaveLength(30);
    expect(logsIn(dir).length - older.length).toBeLessThanOrEqual(10);
  });

  test('a note that cannot be read deletes nothing', async () => {
    const dir = folderOf(11);
    writeFileSync(join(dir, '.max-size'), '');
    await startAndStop(dir);
    expect(logsIn(dir)).toHaveLength(11);
  });
});

describe.skipIf(process.platform === 'win32')('who can see the log', () => {
  test.each([
    ['out/logs', 'out/logs'],
    ['out/.tailspan/demo', 'out/.tailspan'],
  ])('making %s closes %s and hides it from git, but not what is around it', async (path, closed) => {
    const root = tempDir();
    const dir = join(root, path);
    await writeLine(writerIn(dir));
    expect([modeOf(root, closed), modeOf(dir, logsIn(dir)[0])]).toEqual([0o700, 0o600]);
    expect(readFileSync(join(root, closed, '.gitignore'), 'utf8')).toBe('*\n');
    expect(readdirSync(join(root, 'out'))).toHaveLength(1);
  });

  test('a folder that exists is left as it is, and only its group may read along', async () => {
    const dir = join(tempDir(), 'logs');
    mkdirSync(dir);
    chmodSync(dir, 0o755);
    const umask = process.umask(0o022);
    await writeLine(writerIn(dir));
    process.umask(umask);
    expect(readdirSync(dir)).toEqual(logsIn(dir));
    expect([modeOf(dir), modeOf(dir, logsIn(dir)[0])]).toEqual([0o755, 0o640]);
  });
});
