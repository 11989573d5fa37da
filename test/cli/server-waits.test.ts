import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { requests, toJsonl } from '../support/log-lines.ts';
import { runCli, tempDir } from '../support/processes.ts';

const QUEUE = { prefillMs: 90, engine: { running: 1, waiting: 5, kvCache: 0.98 } };
const PREFILL = { prefillMs: 3950, engine: { running: 1, waiting: 0, kvCache: 0.1 } };

test('a longer wait in our own queue is not put down to the server', async () => {
  const lines = requests(30, () => ({ queueMs: 20_000, firstTokenMs: 24_000, totalMs: 25_000, ...PREFILL }));
  const log = join(tempDir(), 'log.jsonl');
  writeFileSync(log, toJsonl(lines));
  const { findings } = JSON.parse((await runCli(['report', log, '--json'])).stdout);
  expect(findings).toEqual([]);
});

test.each([
  ['a queue, all the time', QUEUE, 0, /server's queue/, /prefill/],
  ['a queue, as an incident', QUEUE, 500, /server's queue/, /prefill/],
  ['a slow prefill, all the time', PREFILL, 0, /prefill/, /queue/],
  ['a slow prefill, as an incident', PREFILL, 500, /prefill/, /queue/],
])('`show` and the first finding name %s', async (_name, account, from, said, unsaid) => {
  const lines = requests(600, (index) => {
    const slow = index % 4 === 3 && index >= from;
    const firstTokenMs = (slow ? 4000 : 100) + (index % 7);
    const times = { firstTokenMs, lastTokenMs: firstTokenMs + 500, totalMs: firstTokenMs + 500 };
    return { replica: `gpu-${index % 4}:8000`, ...times, ...(slow ? account : { prefillMs: 90 }) };
  });
  const log = join(tempDir(), 'log.jsonl');
  writeFileSync(log, toJsonl(lines));
  const [shown, report] = await Promise.all([
    runCli(['show', lines.at(-1).id, log]),
    runCli(['report', log, '--json']),
  ]);
  const [{ text: finding }] = JSON.parse(report.stdout).findings;
  expect(finding).toContain('replica gpu-3:8000');
  for (const text of [shown.stdout.split('\n\n')[1], finding]) {
    expect(text).toMatch(said);
    expect(text).not.toMatch(unsaid);
  }
});
