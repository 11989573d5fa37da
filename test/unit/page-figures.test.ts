import { expect, test } from 'vitest';
import { Ledger } from '../../src/analysis/ledger.ts';
import { seededRandom } from '../../src/core/random.ts';
import { SettledTrends } from '../../src/live/curves.ts';
import { tailsOf } from '../../src/live/tails.ts';
import { taskStepsOf } from '../../src/live/task-steps.ts';
import { bareId } from '../../src/log/id-match.ts';
import { atMs, LOG_START, logNormal, requests } from '../support/log-lines.ts';

const objectives = [{ measure: 'firstToken', quantile: 'p95', limitMs: 500 }];
const budgets = [{ name: 'all', match: {}, stall: {}, objectives }];

function tails(lines, measure = 'total') {
  const ledger = new Ledger({ budgets });
  for (const line of lines) ledger.add(line);
  return tailsOf(ledger, { budgets, taskIdleMs: 0, window: 200, leastSamples: 200 })(measure);
}

test('no past point of the trend moves as long requests end, the step grows and the window slides', () => {
  const random = seededRandom(3);
  const endOf = ({ at, totalMs }) => Date.parse(at) + totalMs;
  const all = requests(1500, () => ({ totalMs: logNormal(random, 3000, 1.2) })).sort(
    (a, b) => endOf(a) - endOf(b),
  );
  const trends = new SettledTrends();
  const drawn = new Map();
  let compared = 0;
  for (let count = 30; count <= all.length; count += 35) {
    const { x, ys } = trends.settle('live', tails(all.slice(Math.max(0, count - 600), count))).trend;
    for (const [index, at] of x.slice(0, -1).entries()) {
      if (drawn.has(at)) {
        expect(ys[0][index]).toBe(drawn.get(at));
        compared++;
      } else if (ys[0][index] !== null) drawn.set(at, ys[0][index]);
    }
  }
  expect(compared).toBeGreaterThan(1000);
});

test.each(['firstToken', 'total'])(
  'on the %s tab, the quietest model has a line if it is over',
  (measure) => {
    const busy = requests(40 * 25, (index) => ({ model: `busy-${index % 40}`, firstTokenMs: 100 }));
    const sick = requests(20, () => ({ model: 'sick', firstTokenMs: 900 }));
    const { models, modelsLeftOut, measuresOver, cdf } = tails([...sick, ...busy], measure);
    expect([models[0].model, modelsLeftOut, measuresOver]).toEqual(['sick', 11, ['firstToken']]);
    expect(cdf.ys[0].at(-1)).toBe(1);
  },
);

test('a call that is not timed is in no figure or line', () => {
  const { models, cdf } = tails(requests(30, () => ({ timed: false })));
  expect(models).toMatchObject([{ requests: 30, figures: null }]);
  expect(cdf.x).toEqual([]);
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
  expect([steps[0].id, steps.at(-1).id, leftOut]).toEqual(['450', '549', 900]);
});
