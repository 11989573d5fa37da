import { join } from 'node:path';
import { expect, test } from 'vitest';
import { configFile } from '../support/config.ts';
import { ROOT } from '../support/needs.ts';
import { runCli } from '../support/processes.ts';

test('the example is valid with no environment', async () => {
  const file = join(ROOT, 'config/tailspan.example.yaml');
  expect(await runCli(['validate', file])).toEqual({
    code: 0,
    stdout: `${file} is valid: 3 upstreams, 4 budgets.\n`,
    stderr: '',
  });
});

test('a bad file exits with 2 and one sentence', async () => {
  const file = configFile('tasks:\n  idel: 5s');
  expect(await runCli(['validate', file])).toEqual({
    code: 2,
    stdout: '',
    stderr: `tailspan: ${file}:2: tasks.idel: unknown key; did you mean "idle"?\n`,
  });
});

test('a budget that an earlier one hides is a warning', async () => {
  const file = configFile(`budgets:
  - match: { model: gpt-* }
  - match: { model: gpt-4o, app: a }
  - match: { model: claude-* }
  - name: rest
  - match: { stage: a }`);
  expect(await runCli(['validate', file])).toMatchObject({
    code: 0,
    stderr: 'warning: budgets[1] is never used, since budgets[0] comes first and matches all that it does.\n',
  });
});
