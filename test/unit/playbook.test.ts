import { expect, test } from 'vitest';
import { buildPlaybook } from '../../src/sweep/playbook.ts';
import { recommend } from '../../src/sweep/recommendation.ts';
import { playBullets } from '../../src/sweep/sections.ts';

const cell = (concurrency, p95, requestsPerSecond, more = {}) => ({
  model: 'm',
  shape: 'short/short',
  concurrency,
  rate: null,
  requests: 100,
  outcomes: { ok: 100 },
  failures: {},
  heldBack: 0,
  requestsPerSecond,
  measures: {
    total: { n: 100, p50: p95, p95 },
    firstToken: { n: 100, p95: p95 / 2 },
    maxGap: { n: 0, p95: null },
  },
  ...more,
});
const failed = (count, requests, kind = '5xx') => ({
  requests,
  outcomes: { ok: requests - count, [kind === 'timeout' ? 'aborted' : 'upstream_error']: count },
  failures: { [kind]: count },
});
const atRate = (rate, p95, served) => cell(null, p95, served, { rate });
const total = (...limits) => limits.map((p95Ms) => ({ measure: 'total', p95Ms }));
const levelFor = (cells, sloMs) => buildPlaybook(cells, total(sloMs))[0].slos[0].concurrency;
const advice = (cells, slos = total(500), chains = []) => recommend(cells, chains, slos);

test('the cap stops at saturation, and the queue gets the time that the SLO has left', () => {
  const cells = [cell(16, 4000, 4.1), cell(1, 1000, 1), cell(4, 1104, 3.8), cell(8, 2000, 4)];
  expect(buildPlaybook(cells, total(900, 1000, 2000))).toMatchObject([
    {
      model: 'm',
      shape: 'short/short',
      saturatesAt: 4,
      slos: [
        { p95Ms: 900, concurrency: null, config: null },
        { p95Ms: 1000, concurrency: 1, config: { maxConcurrent: 1, maxQueueWaitMs: 0 } },
        { p95Ms: 2000, concurrency: 8, config: { maxConcurrent: 4, maxQueueWaitMs: 890 } },
      ],
    },
  ]);
});

test('a level counts only if every lower one met the SLO too', () => {
  expect(levelFor([cell(1, 100, 1), cell(2, 900, 2), cell(4, 100, 4)], 500)).toBe(1);
});

test('one failure in a hundred is allowed, and two are not', () => {
  const failing = (concurrency, ok) => cell(concurrency, 100, concurrency, { outcomes: { ok } });
  expect(levelFor([failing(1, 99), failing(2, 98)], 500)).toBe(1);
});

test.each([
  ['it still climbs', [cell(1, 1, 1), cell(2, 1, 2)]],
  ['one level was measured', [cell(4, 1, 4)]],
  ['nothing succeeded', [cell(1, 1, 0), cell(2, 1, 0)]],
  ['the flat level was cut short', [cell(1, 1, 1), cell(2, 1, 1, { partial: true })]],
])('there is no saturation when %s', (_, cells) => {
  expect(buildPlaybook(cells, total(500))[0].saturatesAt).toBeNull();
});

test.each([
  ['one below a level that did well', [failed(1, 8), {}, {}], 4],
  ['one in the middle', [{}, failed(1, 24), {}], 4],
  ['one at the top', [{}, {}, failed(1, 24)], 2],
  ['one at the lowest level, with many above', [failed(1, 24), failed(20, 24), failed(20, 24)], 1],
  ['one of very few, with many above', [failed(1, 3), failed(3, 3), failed(3, 3)], null],
  ['many at the lowest level', [failed(6, 24), {}, {}], null],
  ['a timeout at the lowest level', [failed(1, 12, 'timeout'), {}, {}], null],
])('failures: %s', (_, failures, expected) => {
  expect(
    levelFor(
      failures.map((more, index) => cell(2 ** index, 100, 2 ** index, more)),
      500,
    ),
  ).toBe(expected);
});

test('it advises higher levels only when the highest did well', () => {
  expect(advice([cell(1, 100, 1), cell(2, 100, 2)]).reason).toContain('try higher levels');
  const refused = advice([cell(2, 100, 2), cell(8, 100, 9, failed(65, 100, '429'))]);
  expect(refused).toMatchObject({ concurrency: 2, config: { maxConcurrent: 2, maxQueueWaitMs: 400 } });
  expect(refused.reason).toMatch(/At 8 at once, 65 of 100 requests failed \(429: 65\)\.$/);
});

test.each([
  ['Loosen the SLO', 'the total p95 was 900 ms, over 500 ms', [cell(1, 900, 1)]],
  ['Sweep lower levels', 'the total p95 was 900 ms', [cell(4, 900, 1)]],
  ['Mend the failures', '9 of 24 requests failed (5xx: 9)', [cell(1, 100, 1, failed(9, 24))]],
  ['100 requests a cell', '1 of 3 requests failed', [cell(1, 100, 1, failed(1, 3))]],
  ['not steady', 'Yet 2 at once met the SLO', [cell(1, 900, 1), cell(2, 100, 2)]],
  ['let it finish', 'No cell', [cell(1, 100, 1, { partial: true })]],
])('with no level to advise, it says "%s" and why', (text, reason, cells) => {
  expect(advice(cells)).toMatchObject({
    concurrency: null,
    text: expect.stringContaining(text),
    reason: expect.stringContaining(reason),
  });
});

test('SLOs on different measures hold together, and a looser one is used only if the tighter cannot be met', () => {
  const cells = [cell(1, 200, 1), cell(2, 400, 2), cell(4, 800, 4)];
  const firstToken = { measure: 'firstToken', p95Ms: 250 };
  expect(advice(cells, [firstToken, ...total(8000)])).toMatchObject({
    config: { maxConcurrent: 2, maxQueueWaitMs: 50 },
  });
  expect(advice(cells, total(100, 300, 900))).toMatchObject({ concurrency: 1, slos: total(300) });
  expect(advice(cells, [{ measure: 'maxGap', p95Ms: 100 }]).text).toBe('Set the SLO on another measure.');
});

test('the most demanding shape sets the level, and one that no level serves is named', () => {
  const shape = (name, ...p95s) => p95s.map((p95, index) => cell(index + 1, p95, index + 1, { shape: name }));
  const result = advice([...shape('a', 100, 100), ...shape('b', 100, 900), ...shape('c', 900, 900)]);
  expect(result).toMatchObject({ shapes: ['a', 'b'], text: 'Run m at up to 1 at once, for a and b only.' });
  expect(result.reason).toContain('Even at 1 at once of c, the total p95 was 900 ms');
});

test('among models that meet the SLO, chains decide, and else throughput', () => {
  const cells = [cell(1, 900, 9, { model: 'late' }), cell(1, 100, 5, { model: 'busy' }), cell(1, 100, 2)];
  const chain = (model, completed, p95) => ({
    model,
    chains: 30,
    completed,
    measures: { task: { n: 30, p95 } },
  });
  expect(advice(cells).model).toBe('busy');
  expect(
    advice(cells, total(500), [chain('late', 30, 1), chain('busy', 30, 9), chain('m', 30, 5)]).model,
  ).toBe('m');
  expect(advice(cells, total(500), [chain('busy', 30, 9), chain('m', 20, 5)]).model).toBe('busy');
});

test('a rate that the server does not keep up with is not advised, though a short run met the SLO', () => {
  const cells = [atRate(2, 100, 2), atRate(4, 200, 3.9), atRate(8, 450, 5)];
  expect(buildPlaybook(cells, total(500))).toMatchObject([
    { saturatesAt: null, fallsBehindAt: 8, slos: [{ rate: 8, concurrency: null, config: null }] },
  ]);
  expect(advice(cells)).toMatchObject({
    rate: 4,
    reason: expect.stringContaining('answered only 5 a second'),
  });
  const finding = (levels) => playBullets(buildPlaybook(levels, total(500))[0], levels).at(-1).text;
  expect(finding(cells)).toMatch(/holds up to 8 a second.* a longer run would miss it/);
  expect(finding(cells.slice(0, 2))).not.toContain('longer run');
});
