import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { atMs, requestRecord, toJsonl } from '../support/log-lines.ts';
import { runCli, tempDir } from '../support/processes.ts';

const call = (id, task, startS, fields) =>
  requestRecord({
    id,
    task,
    taskSource: 'inferred',
    app: 'coder',
    at: atMs(startS * 1000),
    totalMs: 7000,
    ...fields,
  });
const log = join(tempDir(), 'log.jsonl');
writeFileSync(
  log,
  toJsonl([
    call('short', 'short', -30, { tools: ['read'], app: 'chat', headers: { 'x-customer': 'a=1' } }),
    call('short-2', 'short', -22),
    call('alone', 'alone', -10, { headers: { 'x-customer': 'b' } }),
    call('run', 'run', 0, { tools: ['read'] }),
    call('run-2', 'run', 8, { tools: ['run_tests'] }),
    { v: 1, type: 'stage', at: atMs(160_000), stage: 'compile', totalMs: 100_000, task: 'run' },
    call('run-3', 'run', 165, { tools: ['edit'] }),
    call('run-4', 'run', 173),
  ]),
);
const stdoutOf = async (...args) => (await runCli(args)).stdout;
const linesOf = async (...args) =>
  (await stdoutOf(...args, log, '--json')).trim().split('\n').map(JSON.parse);
const LEAD =
  "The task's longest part was the wait for the tool run_tests after call 2: 2.5 min of 3 min, with stage compile (100 s). " +
  'Its 4 calls took 28 s of model time, with 2.53 min between calls.';

test('one show names the slow tool, by the id of the task or of any of its calls', async () => {
  const text = await stdoutOf('show', 'run', log);
  expect(text.split('\n')[0]).toBe(LEAD);
  expect(text).toMatch(
    /1 s .*wait for the tool read\n.*run-2.*\n.*2\.5 min .*wait for the tool run_tests, with stage compile/,
  );
  expect(await stdoutOf('show', 'run-4', log)).toContain(`This is call 4 of its task. ${LEAD}`);
});

test('so does the first finding of a report, whose range cuts no task short', async () => {
  const { findings } = JSON.parse(await stdoutOf('report', log, '--json', '--until', atMs(1000)));
  expect(findings[0]).toMatchObject({ kind: 'slowTool', name: 'run_tests' });
  expect(findings[0].text).toMatch(/1 of 2 tasks.* 2\.5 min of 3 min, and the model 28 s/);
});

test('tasks lists whole runs, and no lone call', async () => {
  expect(await stdoutOf('tasks', log)).toMatch(
    /^began.*\n(─.*\n)?.* short +chat +2 .*\n.* run +coder +4 +3 min +28 s .*\n$/,
  );
  expect(await linesOf('tasks', '--slowest', '1')).toEqual([
    {
      task: 'run',
      app: 'coder',
      at: atMs(0),
      calls: 4,
      totalMs: 180_000,
      modelMs: 28_000,
      betweenMs: 152_000,
    },
  ]);
  expect(await linesOf('tasks', '--app', 'chat')).toMatchObject([{ task: 'short', calls: 2 }]);
  // The second half of a run is no task of its own.
  expect(await stdoutOf('tasks', log, '--since', atMs(160_000))).toBe('');
});

test('requests --header selects by a kept header', async () => {
  expect(await linesOf('requests', '--header', 'X-Customer=a=1')).toMatchObject([{ id: 'short' }]);
  expect(await runCli(['requests', log, '--header', 'x-customer'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('NAME=VALUE'),
  });
});
