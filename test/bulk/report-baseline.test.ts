import { expect, test } from 'vitest';
import { gateOf } from '../../src/analysis/gate.ts';
import { buildReport } from '../../src/analysis/report.ts';
import { seededRandom } from '../../src/core/random.ts';
import { logNormal, requests } from '../support/log-lines.ts';

function run(seed, count, change = () => ({})) {
  const random = seededRandom(seed * 7919);
  return requests(count, () => {
    const one = { firstTokenMs: logNormal(random, 300, 0.8), totalMs: logNormal(random, 2000, 0.5) };
    return { ...one, ...change(one, random) };
  });
}
const against = (before, now, method = 'rank') =>
  buildReport(now, { findings: false, baseline: buildReport(before, { findings: false, method }) });
const changes = (report, change) =>
  report.differences.filter((one) => one.change === change).map((one) => `${one.measure} ${one.quantile}`);

test.each(['rank', 'linear'])('runs of an unchanged system pass 99 times in 100, by %s', (method) => {
  const results = Array.from({ length: 200 }, (_, seed) => {
    const count = [30, 200, 600][seed % 3];
    return gateOf(against(run(seed, count), run(seed + 1000, count), method)).result;
  });
  expect(results.filter((result) => result !== 'ok').length).toBeLessThanOrEqual(2);
});

test('half as slow again is a regression, and the reverse an improvement', () => {
  const slow = run(2, 200, ({ totalMs }) => ({ totalMs: totalMs * 1.5 }));
  expect(changes(against(run(1, 200), slow), 'worse')).toContain('total p50');
  expect(changes(against(slow, run(1, 200)), 'better')).toContain('total p50');
  expect(gateOf(against(slow, run(1, 200))).result).toBe('ok');
});

test('a new tail behind the same median is a regression', () => {
  const tailed = run(2, 200, (_, random) => (random() < 0.08 ? { totalMs: 40_000 } : {}));
  expect(changes(against(run(1, 200), tailed), 'worse')).toEqual(['total p95', 'total p99']);
});

test('a small change is no regression, however certain', () => {
  const steady = (totalMs) => requests(500, () => ({ totalMs }));
  expect(gateOf(against(steady(1000), steady(1050))).result).toBe('ok');
  expect(gateOf(against(steady(2), steady(6))).result).toBe('ok');
  expect(gateOf(against(steady(1000), steady(1200))).result).toBe('over');
});

test('fast errors are a regression, though no percentile shows them', () => {
  const failing = run(2, 200, (_, random) =>
    random() < 0.3 ? { outcome: 'upstream_error', totalMs: 5 } : {},
  );
  expect(changes(against(run(1, 200), failing), 'worse')).toEqual(['failures null']);
});

test('with nothing to compare, the gate stays shut', () => {
  for (const now of [[], run(2, 10), run(2, 200, () => ({ model: 'another' }))]) {
    expect(gateOf(against(run(1, 200), now)).result).toBe('thin');
  }
  expect(gateOf(against([], run(1, 200))).result).toBe('thin');
});
