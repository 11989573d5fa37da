import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { timeRangeOf } from '../../src/cli/time-range.ts';
import { dayLog } from '../support/day-log.ts';
import { atMs, requests, toJsonl } from '../support/log-lines.ts';
import { runCli, tempDir } from '../support/processes.ts';

const DAY_MS = 86_400_000;

function file(name, content) {
  const path = join(tempDir(), name);
  writeFileSync(path, content);
  return path;
}
const log = (lines) => file('a.jsonl', toJsonl(lines));
const json = async (...args) => JSON.parse((await runCli([...args, '--json'])).stdout);
const ago = (ms) => new Date(Date.now() - ms).toISOString();

test('check fails a log with an incident that is over, unless a window leaves it out', async () => {
  const lines = requests(667, (index) => ({
    at: ago(1e6 - index * 1000),
    totalMs: index < 109 ? 40_000 : 900,
  }));
  const args = ['check', log(lines), '--config', file('c.yaml', 'budgets:\n  - p95: { total: 8s }\n')];
  expect(await runCli(args)).toMatchObject({ code: 1, stderr: '' });
  expect(await runCli([...args, '--window', '200'])).toMatchObject({ code: 0, stderr: '' });
  expect((await runCli([...args, '--window', 'all'])).code).toBe(1);
});

test('check judges a budget that has only a share', async () => {
  const path = log(requests(100, (index) => (index < 5 ? { outcome: 'unreachable' } : {})));
  const config = file('c.yaml', 'budgets:\n  - max: { failed: 1% }\n');
  expect(await runCli(['check', path, '--config', config])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/failed share +100 +5% +1% +over/),
  });
});

describe('--against', () => {
  const day = (daysAgo, totalMs) =>
    requests(50, (index) => ({ at: ago(daysAgo * DAY_MS + 60_000 * (index + 5)), totalMs }));
  const path = log([...day(14, 9000), ...day(7, 1000), ...day(3, 2000), ...day(0, 2000)]);

  test.each([
    [['--since', '1d', '--against', '7d'], 1, 50, 50],
    [['--since', '1d', '--against', '3d'], 0, 50, 50],
    [['--since', '1d', '--against', '5d'], 3, 50, 0],
    [['--against', '7d', '--by', 'day'], 1, 100, 50],
    [['--since', '4d', '--against', '3d'], 3, 100, 0],
  ])('%j exits with %i', async (args, code, now, before) => {
    const run = await runCli(['check', path, ...args, '--json']);
    const { requests, against } = JSON.parse(run.stdout);
    expect([run.code, requests, against.requests]).toEqual([code, now, before]);
  });
});

test('today and yesterday begin at midnight UTC', () => {
  expect(timeRangeOf({ since: 'Yesterday', until: 'today' }, Date.parse('2026-03-01T00:10Z'))).toEqual({
    sinceEpochMs: Date.parse('2026-02-28'),
    untilEpochMs: Date.parse('2026-03-01'),
  });
});

test('report filters by name and groups by day, minute, replica and header, and that serves as a baseline', async () => {
  const path = log(
    requests(120, (index) => ({
      at: atMs(index),
      app: `app-${index % 2}`,
      replica: 'r:1',
      headers: { 'x-served-by': `pod-${index % 4}` },
    })),
  );
  const report = await json('report', path, '--app', '*-1', '--by', 'day,minute,replica,header:X-Served-By');
  const key = { day: '2026-07-27', minute: '2026-07-27T08:00Z', replica: 'r:1' };
  expect(report.groups.map((group) => group.key)).toEqual(
    ['pod-1', 'pod-3'].map((pod) => ({ ...key, 'header:x-served-by': pod })),
  );
  expect((await runCli(['check', path, '--baseline', file('b.json', JSON.stringify(report))])).code).toBe(0);
});

test.each([
  [['--window', '0'], /--window: expected a number/],
  [['--window', '2h'], /--window: expected a number/],
  [['--against', '7'], /--against: expected a duration/],
  [['--against', '7d', '--baseline', 'b.json'], /Give one/],
  [['--by', 'header:'], /--by: expected one of .*header:NAME/],
])('report refuses %j', async (args, message) => {
  expect(await runCli(['report', log([]), ...args])).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});

describe('suggest', () => {
  test('prints budgets that validate accepts', async () => {
    const { code, stdout } = await runCli(['suggest', log(dayLog({ count: 1000 }))]);
    expect(code).toBe(0);
    expect(await runCli(['validate', file('b.yaml', stdout)])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('3 budgets'),
      stderr: '',
    });
  });

  test('exits with 3 and prints nothing when the range has too few samples', async () => {
    const run = await runCli(['suggest', log(requests(100)), '--until', atMs(10_000)]);
    expect(run).toEqual({ code: 3, stdout: '', stderr: expect.stringContaining('too few samples') });
  });
});
