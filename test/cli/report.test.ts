import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { atMs, requests, toJsonl } from '../support/log-lines.ts';
import { ROOT } from '../support/needs.ts';
import { runCli, startCli, tempDir } from '../support/processes.ts';

function file(name, content) {
  const path = join(tempDir(), name);
  writeFileSync(path, content);
  return path;
}
const log = (count, totalMs = 1000) => file('a.jsonl', toJsonl(requests(count, () => ({ totalMs }))));
const config = file('tailspan.yaml', 'budgets:\n  - name: chat\n    p95: { total: 2s }\n');
const json = async (args, options) => JSON.parse((await runCli([...args, '--json'], options)).stdout);

describe('report', () => {
  test('reads the log folder by default, and says what it skipped on stderr', async () => {
    const path = file('a.jsonl', `${toJsonl(requests(3))}{"v":1,"ty`);
    const { code, stdout, stderr } = await runCli(['report', '--json'], {
      env: { TAILSPAN_LOG_DIR: join(path, '..') },
    });
    expect(code).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({
      v: 1,
      method: 'rank',
      skippedLines: 1,
      groups: [{ requests: 3 }],
    });
    expect(stderr).toContain('a.jsonl:4');
  });

  test('takes a range as ISO times or as durations ago', async () => {
    expect((await json(['report', log(10), '--since', atMs(2000), '--until', atMs(5000)])).requests).toBe(3);
    const hoursAgo = requests(4, (index) => ({ at: new Date(Date.now() - index * 7_200_000).toISOString() }));
    const path = file('a.jsonl', toJsonl(hoursAgo));
    expect((await json(['report', path, '--since', '5h', '--until', '1h'])).requests).toBe(2);
  });

  test('writes a page beside its result, and exits with 0 when over budget', async () => {
    const page = join(tempDir(), 'out/report.html');
    const { code, stdout } = await runCli(['report', log(30, 3000), '--config', config, '--html', page]);
    expect([code, existsSync(page)]).toEqual([0, true]);
    expect(stdout).toContain('over by 1 s');
  });

  test('is not cut off by a pipe, nor upset by one that closes', async () => {
    const path = file('a.jsonl', toJsonl(requests(3000, (index) => ({ model: `m${index}` }))));
    expect((await json(['report', path])).groups).toHaveLength(3000);
    const running = startCli(['report', path, '--json']);
    running.child.stdout.once('data', () => running.child.stdout.destroy());
    expect([await running.exited, running.stderr]).toEqual([0, '']);
  });

  test.each([
    [['--by', 'model,colour'], /--by: expected one of model, .* but got "colour"/],
    [['--method', 'mean'], /--method: expected one of rank, linear/],
    [['--since', '5'], /--since: expected an ISO time/],
    [['--since', '1h', '--until', '2h'], /--since must be earlier/],
    [['--html', 'b.jsonl'], /--html takes the name of the page/],
    [['--html', '.'], /--html takes the name of the page/],
    [['missing.jsonl'], /cannot read missing.jsonl: no such file/],
    [['--baseline', config], /is not one JSON document/],
    [['--baseline', file('b.json', '{"v":1}')], /is not a saved report \(groups/],
    [['--baseline', file('b.json', '{"v":2,"groups":[]}')], /newer release/],
  ])('refuses bad usage (%#)', async (args, message) => {
    expect(await runCli(['report', log(1), ...args])).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
  });
});

describe('check', () => {
  test.each([
    [0, 30, 2000, /PASS: 1 objective met/],
    [1, 30, 3000, /over by 1 s \(\+50%\)[\s\S]*FAIL/],
    [3, 19, 1000, /TOO FEW SAMPLES/],
    [3, 0, 0, /no requests/],
  ])('exits with %i for %i requests of %i ms', async (code, count, totalMs, text) => {
    expect(await runCli(['check', log(count, totalMs), '--config', config])).toMatchObject({
      code,
      stdout: expect.stringMatching(text),
    });
  });

  test('never passes with nothing to check', async () => {
    for (const args of [[], ['--config', file('c.yaml', 'budgets:\n  - name: chat\n')]]) {
      expect(await runCli(['check', log(30), ...args])).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('nothing to check'),
      });
    }
  });

  test('fails on a regression that is still within budget', async () => {
    const baseline = file(
      'b.json',
      (await runCli(['report', log(50), '--by', 'model,upstream', '--json'])).stdout,
    );
    const args = ['--config', config, '--baseline', baseline];
    expect((await runCli(['check', log(50), ...args])).code).toBe(0);
    expect(await runCli(['check', log(50, 1500), ...args])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/m \/ default +total p95 .* \+50% +WORSE/),
    });
    expect(await json(['check', log(50, 1500), ...args])).toMatchObject({
      result: 'over',
      verdicts: [{ verdict: 'ok' }],
    });
  });
});

// Users keep such files for years. Add fixtures for a new format, and never regenerate these.
describe('files in format 1', () => {
  const [oldLog, oldReport] = ['log-v1.jsonl', 'report-v1.json'].map((name) =>
    join(ROOT, 'test/fixtures/reports', name),
  );

  test('the log still gives the figures that it gave', async () => {
    const { groups, stages } = JSON.parse(readFileSync(oldReport, 'utf8'));
    expect(await json(['report', oldLog])).toMatchObject({ skippedLines: 0, groups, stages });
  });

  test('the saved report still serves as a baseline', async () => {
    expect((await runCli(['check', oldLog, '--baseline', oldReport])).code).toBe(0);
    expect((await runCli(['check', log(50, 60_000), '--baseline', oldReport])).code).toBe(1);
  });
});
