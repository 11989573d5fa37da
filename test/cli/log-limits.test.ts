// The log's writer in a process whose limits are real: the size of a file, and the number of descriptors.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { ROOT } from '../support/needs.ts';
import { runProcess, tempDir } from '../support/processes.ts';
import { readLog } from '../support/proxy.ts';

const built = (path) => JSON.stringify(pathToFileURL(join(ROOT, 'dist', path)));

/** Runs `steps` with a started `writer` under a `ulimit`, and gives what they print and the lines dropped. */
async function underLimit(limit, maxBytes, steps) {
  const dir = tempDir();
  const script = `
    import fs from 'node:fs';
    import { setTimeout as sleep } from 'node:timers/promises';
    import { systemClock as clock } from ${built('core/clock.js')};
    import { LogWriter } from ${built('log/writer.js')};
    const seen = { dropped: 0 };
    const losses = { dropped: (_sink, count) => { seen.dropped += count; } };
    const writer = new LogWriter({ dir: process.argv[1], maxBytes: ${maxBytes}, clock, losses });
    const write = (from, to) => { for (let id = from; id < to; id++) writer.write({ id, padding: 'é'.repeat(99) }); };
    await writer.start();
    ${steps}
    await writer.close();
    console.log(JSON.stringify(seen));`;
  const shell = `ulimit ${limit} && exec "$0" --input-type=module -e "$1" "$2"`;
  const { stdout, stderr } = await runProcess('sh', ['-c', shell, process.execPath, script, dir]);
  expect(stderr).toBe('');
  return { dir, ...JSON.parse(stdout), ids: readLog(dir).map(({ id }) => id) };
}

const onUnix = test.skipIf(process.platform === 'win32');

onUnix('when the disk fills, lines written and lines dropped add up, and none is torn', async () => {
  const { dir, ids, dropped } = await underLimit(
    '-f 40',
    1e9,
    'write(0, 300); await writer.close(); write(300, 500);',
  );
  expect(Math.min(ids.length, dropped)).toBeGreaterThan(50);
  expect(ids.length + dropped).toBe(500);
  expect(readFileSync(join(dir, readdirSync(dir)[0]), 'utf8')).toMatch(/}\n$/);
});

onUnix('with no descriptor left, lines are written or wait, also when a new file is due', async () => {
  const { ids, dropped } = await underLimit(
    '-n 64',
    1e5,
    `const [name] = fs.readdirSync(process.argv[1]);
    const taken = [];
    try { for (;;) taken.push(fs.openSync('/dev/null')); } catch {}
    write(0, 100);
    while (fs.statSync(process.argv[1] + '/' + name).size < 20000) await sleep(10);
    write(100, 200);
    await sleep(300);
    for (const descriptor of taken) fs.closeSync(descriptor);`,
  );
  expect([ids, dropped]).toEqual([Array.from({ length: 200 }, (_, id) => id), 0]);
});
