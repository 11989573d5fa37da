import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { atMs, requestRecord, toJsonl } from '../support/log-lines.ts';
import { runCli, tempDir } from '../support/processes.ts';

const gap = { kind: 'gap', atMs: 1700, limitMs: 1500, cause: 'provider' };
const stalled = {
  firstTokenMs: 100,
  maxGapAtMs: 200,
  maxGapMs: 6100,
  lastTokenMs: 6300,
  totalMs: 6400,
  stalls: [gap],
};
const log = join(tempDir(), 'log.jsonl');
writeFileSync(
  log,
  toJsonl([
    requestRecord({ id: 'b', at: atMs(1000), model: 'org/large', task: 'job', totalMs: 2000 }),
    requestRecord({
      id: 'c',
      at: atMs(2000),
      outcome: 'upstream_error',
      status: 429,
      error: '429',
      totalMs: 30,
    }),
    requestRecord({
      id: 'd',
      at: atMs(3000),
      outcome: 'client_closed',
      model: '=HYPERLINK("x","y")',
      app: '\u001b[2J;@x',
    }),
    requestRecord({
      id: 'a',
      task: 'job',
      providerRequestId: 'req_1',
      timeline: [
        [100, 1],
        [200, 6],
        [6300, 7],
      ],
      ...stalled,
    }),
    { v: 1, type: 'client', at: atMs(7000), id: 'a', firstTokenMs: 180, totalMs: null },
  ]),
);

test.each([
  [[], 'abcd'],
  [['--stalled'], 'a'],
  [['--outcome', 'failed'], 'c'],
  [['--outcome', 'client_closed,ok'], 'abd'],
  [['--model', 'org/*'], 'b'],
  [['--since', atMs(1000), '--until', atMs(3000)], 'bc'],
  [['--slowest', '3'], 'abd'],
  [['--app', 'none'], ''],
])('requests %j lists %s', async (flags, ids) => {
  const { code, stdout } = await runCli(['requests', log, '--json', ...flags]);
  const lines = stdout.split('\n').slice(0, -1);
  expect([code, lines.map((line) => JSON.parse(line).id).join('')]).toEqual([0, ids]);
});

test.each([[['--outcome', 'bad']], [['--slowest', '0']], [['--json', '--csv']]])(
  'requests %j is refused',
  async (flags) => {
    expect(await runCli(['requests', log, ...flags])).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(flags[0]),
    });
  },
);

test('names stay text in a spreadsheet and in a terminal', async () => {
  const outputs = await Promise.all(
    [
      ['requests', log, '--csv'],
      ['requests', log],
      ['show', 'd', log],
    ].map((args) => runCli(args)),
  );
  expect(outputs[0].stdout).toContain(`,"'=HYPERLINK(""x"",""y"")",,"\ufffd[2J;'@x",`);
  for (const { stdout } of outputs) expect(stdout).toContain('\ufffd[2J');
});

test("show explains a request that is named by the provider's id", async () => {
  const sentence = 'The provider sent about 6 tokens and then nothing for 6.1 s; the ceiling is 1.5 s.';
  const [text, json] = await Promise.all([
    runCli(['show', 'req_1', log]),
    runCli(['show', 'a', log, '--json']),
  ]);
  expect(text.stdout).toContain(sentence);
  expect(text.stdout).toMatch(/100 ms +first token.*1.7 s +flagged: gap.*after 180 ms.*request id: +req_1/s);
  expect(JSON.parse(json.stdout)).toMatchObject({
    request: { id: 'a' },
    client: { firstTokenMs: 180 },
    why: { cause: 'provider', text: sentence },
  });
});

test("show gives a task's calls in order, and exits 1 for an unknown id", async () => {
  const [text, json, none] = await Promise.all(
    [
      ['job', log],
      ['job', log, '--json'],
      ['nothing', log],
    ].map((args) => runCli(['show', ...args])),
  );
  expect(text.stdout).toMatch(
    /^The task.s longest part was call 1.*2 calls in 6.4 s.*1 +a .*2 +b .*Call 1 \(provider\)/s,
  );
  expect(JSON.parse(json.stdout).map(({ request, why }) => [request.id, why.cause])).toEqual([
    ['a', 'provider'],
    ['b', null],
  ]);
  expect(none).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('"nothing"') });
});
