// Each folder in test/fixtures/releases holds what that release's own build wrote or accepted: a log of
// simulated traffic, `report --json` of that log, the config that it ran with, and its example config.
// Users keep such files for years. Add a folder with each release, and never regenerate one.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT } from '../support/needs.ts';
import { runCli } from '../support/processes.ts';

const RELEASES = join(ROOT, 'test/fixtures/releases');
const parseLines = (text) =>
  text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

describe.each(readdirSync(RELEASES))('the files of release %s', (release) => {
  const [log, report, config, example] = ['log.jsonl', 'report.json', 'tailspan.yaml', 'example.yaml'].map(
    (name) => join(RELEASES, release, name),
  );
  const records = parseLines(readFileSync(log, 'utf8')).filter(({ type }) => type === 'request');

  test('its configs are valid, with no warning', async () => {
    for (const file of [config, example]) {
      expect(await runCli(['validate', file])).toMatchObject({ code: 0, stderr: '' });
    }
  });

  test('its log gives every field and figure that its report gave', async () => {
    // Findings are sentences, whose wording is free to improve. The changelog retires the other field.
    const { findings: _findings, overInWholeLog: _over, ...saved } = JSON.parse(readFileSync(report, 'utf8'));
    const flags = ['--config', config, '--window', String(saved.window ?? 200), '--json'];
    const { stdout, stderr } = await runCli(['report', log, ...flags]);
    expect(JSON.parse(stdout)).toMatchObject(saved);
    expect(stderr).toBe('');
  });

  test('its report serves as a baseline', async () => {
    const { code, stdout } = await runCli(['check', log, '--baseline', report, '--json']);
    expect(code).toBe(0);
    expect(JSON.parse(stdout).differences.map(({ change }) => change)).toContain('same');
  });

  test('every record is listed with all of its fields', async () => {
    const listed = parseLines((await runCli(['requests', log, '--json'])).stdout);
    const byId = (list) => Object.fromEntries(list.map((record) => [record.id, record]));
    expect(listed).toHaveLength(records.length);
    expect(byId(listed)).toMatchObject(byId(records));
  });

  test('a stall in its log is explained', async () => {
    const { id } = records.find(({ stalls }) => stalls.some(({ kind }) => kind === 'gap'));
    const { why } = JSON.parse((await runCli(['show', id, log, '--json'])).stdout);
    expect(why).toEqual({ cause: 'provider', text: expect.stringContaining('nothing for') });
  });
});
