import { expect, test } from 'vitest';
import { Ledger } from '../../src/analysis/ledger.ts';
import { tailsOf } from '../../src/live/tails.ts';
import { taskStepsOf } from '../../src/live/task-steps.ts';
import { unusualAbout } from '../../src/live/usual.ts';
import { bareId } from '../../src/log/id-match.ts';
import { atMs, LOG_START, requests } from '../support/log-lines.ts';

const objectives = [{ measure: 'firstToken', quantile: 'p95', limitMs: 500 }];
const budgets = [{ name: 'all', match: {}, stall: {}, objectives }];

function tails(lines, measure = 'total', nowEpochMs = Infinity) {
  const ledger = new Ledger({ budgets });
  for (const line of lines) ledger.add(line);
  return tailsOf(ledger, { budgets, taskIdleMs: 0, window: 200, nowEpochMs })(measure);
}

const FAILED = { outcome: 'upstream_error', status: 503, totalMs: 20 };
const lineOf = ({ models }, model, part = 'p95') => models.find((row) => row.model === model).trend[part];

test('a point is of the requests that arrived in its step, and there is none without them', () => {
  const busy = requests(600, (second) =>
    second >= 240 && second < 360 ? FAILED : { totalMs: second < 20 ? 200_000 : 900 },
  );
  const all = tails([...busy, ...requests(600, (index) => ({ model: 'gone', at: atMs(index * 200) }))]);
  expect([all.steps.x[0], all.steps.stepMs]).toEqual([LOG_START, 30_000]);
  const eachMinute = (line) => line.filter((_, step) => step % 2 === 0);
  expect(eachMinute(lineOf(all, 'm'))).toEqual([200_000, 900, 900, 900, null, null, 900, 900, 900, 900]);
  expect(eachMinute(lineOf(all, 'm', 'failed'))).toEqual([0, 0, 0, 0, 30, 30, 0, 0, 0, 0]);
  expect(lineOf(all, 'gone').findLastIndex((ms) => ms !== null)).toBe(3);
});

test('the newest steps have no point until most of their requests can have ended', () => {
  const lines = requests(60, () => ({ totalMs: 10_000 }));
  const lastPoint = (nowMs) => lineOf(tails(lines, 'total', LOG_START + nowMs), 'm').findLastIndex(Boolean);
  expect([lastPoint(69_000), lastPoint(90_000)]).toEqual([4, 5]);
});

test('among 39 models, the slowest, one that slowed for a while and one that failed are in the first six', () => {
  const lines = [
    ...requests(3600, (index) => ({ model: `busy-${index % 36}`, totalMs: 1000 + (index % 36) })),
    ...requests(30, () => ({ model: 'slow', totalMs: 9000 })),
    ...requests(30, () => ({ model: 'down', ...FAILED })),
    ...requests(90, (index) => ({
      model: 'spike',
      at: atMs(index * 40_000),
      totalMs: index >= 30 && index < 34 ? 300 : 100,
    })),
  ];
  const { models, names } = tails(lines);
  expect(models.slice(0, 6).map(({ model }) => model)).toEqual(
    expect.arrayContaining(['slow', 'down', 'spike']),
  );
  expect([models.length, names.models.length]).toEqual([30, 39]);
});

test.each([
  ['were aborted', { outcome: 'aborted', totalMs: 300, stalls: [{ kind: 'first_token' }] }, 'over', 300, 20],
  ['were held back', { firstTokenMs: 100, committedMs: 900 }, 'over', 900, 0],
  ['are quick, after many slow ones', { firstTokenMs: 100 }, 'ok', 100, 0],
])(
  'the chart agrees with the verdict, or says why, when some of the latest %s',
  (_, fields, verdict, lastMs, unfinished) => {
    const lines = requests(400, (index) =>
      index >= 380 ? fields : { firstTokenMs: index < 200 ? 900 : 100 },
    );
    const [row] = tails(lines, 'firstToken').models;
    expect([row.verdict.verdict, row.p95LimitMs]).toEqual([verdict, 500]);
    // What was aborted counts at the time that it had waited, which the page says under the chart.
    expect([row.trend.p95.findLast(Boolean), row.unfinished]).toEqual([lastMs, unfinished]);
  },
);

test("a good call is held against its own model's calls, if there are enough", () => {
  const usual = { firstTokenMs: 300, tokensPerSecond: 100, inputTokens: 1000, outputTokens: 100 };
  const peers = requests(40, (index) => ({
    ...usual,
    ...(index % 2 && { model: 'other', firstTokenMs: 9000 }),
  }));
  const [slow, plain] = requests(2, (index) =>
    index ? usual : { ...usual, firstTokenMs: 900, outputTokens: 4000 },
  );
  expect(unusualAbout(slow, peers)).toBe(
    'Against the median of 20 good calls to this model lately, its first token took 900 ms (usually 300 ms) and its reply had 4,000 tokens (usually 100).',
  );
  expect([unusualAbout(plain, peers), unusualAbout(slow, peers.slice(2))]).toEqual([null, null]);
});

test.each(['firstToken', 'total'])(
  'on the %s tab, the quietest model has a line if it is over',
  (measure) => {
    const busy = requests(40 * 25, (index) => ({ model: `busy-${index % 40}`, firstTokenMs: 100 }));
    const sick = requests(20, () => ({ model: 'sick', firstTokenMs: 900 }));
    const { models, modelsLeftOut, measuresOver } = tails([...sick, ...busy], measure);
    expect([models[0].model, modelsLeftOut, measuresOver]).toEqual(['sick', 11, ['firstToken']]);
    expect(models[0].trend.p95.some(Boolean)).toBe(true);
  },
);

test('a call that is not timed is in no figure or line', () => {
  const { models } = tails(requests(30, () => ({ timed: false })));
  expect(models).toMatchObject([{ requests: 30, figures: null }]);
  expect(models[0].trend.p95.filter(Boolean)).toEqual([]);
});

test.each([
  [' "01JABC", ', '01JABC'],
  ['“01JABC”', '01JABC'],
  ['`01JABC`.', '01JABC'],
  ['"id":"01JABC",', '01JABC'],
  ['x-tailspan-id: 01JABC', '01JABC'],
  ['http://127.0.0.1:9464/?range=day#id=01JABC', '01JABC'],
  ['00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01', '4bf92f3577b34da6a3ce929d0e0e4736'],
  [
    '> traceparent: 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01',
    '4bf92f3577b34da6a3ce929d0e0e4736',
  ],
  ['< x-request-id: req_1\r', 'req_1'],
  ['< x-amzn-RequestId: a-b', 'a-b'],
  ['> x-tailspan-task: job 7', 'job 7'],
  ['  Provider request id: req_1', 'req_1'],
  ['Attempt 2: gpu:80, provider request id req_1, began at 2 s', 'req_1'],
  ['Response id: r\ntailspan id: 01K2V7Q0M5X8ZC3T9RB4WHN6EA\nTrace id: t', '01K2V7Q0M5X8ZC3T9RB4WHN6EA'],
  ['job-01K2V7Q0M5X8ZC3T9RB4WHN6EA', 'job-01K2V7Q0M5X8ZC3T9RB4WHN6EA'],
  ['"', '"'],
])('the id in %s is %s', (pasted, id) => {
  expect(bareId(pasted)).toBe(id);
});

test('of a long task, the calls around the chosen one are shown', () => {
  const calls = requests(1000, (index) => ({ id: `${index}`, at: atMs(index * 1000) }));
  const { steps, leftOut } = taskStepsOf('500', calls, 5000, LOG_START);
  expect([steps[0].line.id, steps.at(-1).line.id, leftOut]).toEqual(['450', '549', 900]);
});
