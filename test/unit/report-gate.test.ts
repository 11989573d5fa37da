import { describe, expect, test } from 'vitest';
import { renderCheck, renderReport } from '../../src/analysis/documents/report-document.ts';
import { gateOf } from '../../src/analysis/gate.ts';
import { buildReport } from '../../src/analysis/report.ts';
import { shareSampleOf, standingOf } from '../../src/core/samples.ts';
import { atMs, LOG_START, requestRecord, requests } from '../support/log-lines.ts';

const p95 = (measure, limitMs) => ({ measure, quantile: 'p95', limitMs });
const chat = (objectives, max, match = {}) => ({ name: 'chat', match, stall: {}, objectives, max });
const stalls = [{ kind: 'gap', atMs: 900, limitMs: 500 }];
const killed = { outcome: 'aborted', stalls, totalMs: 900 };

describe('the window', () => {
  const lines = requests(667, (index) => (index >= 100 && index < 209 ? { totalMs: 40_000, stalls } : {}));
  const judged = (options) => buildReport(lines, { budgets: [chat([p95('total', 8000)])], ...options });

  test.each([
    [{}, 667, 'over'],
    [{ sinceEpochMs: LOG_START }, 667, 'over'],
    [{ window: 'all' }, 667, 'over'],
    [{ window: 600 }, 600, 'over'],
    [{ window: 200 }, 200, 'ok'],
    [{ window: 50, sinceEpochMs: LOG_START }, 50, 'ok'],
  ])('with %j holds %i samples', (options, n, verdict) => {
    expect(judged(options).verdicts).toMatchObject([{ n, verdict }]);
  });
});

describe('a request that stalled and never finished', () => {
  test.each([
    ['total', killed, 'over'],
    ['maxGap', { ...killed, firstTokenMs: 100, maxGapMs: 500 }, 'over'],
    ['maxGap', killed, null],
    ['firstToken', killed, 'over'],
    ['firstToken', { ...killed, firstTokenMs: 100 }, 'within'],
    ['firstToken', { ...killed, stream: false }, null],
    ['firstContent', { ...killed, firstTokenMs: 100 }, 'over'],
    ['queue', { ...killed, queueMs: 10 }, 'within'],
    ['queue', { ...killed, queueMs: 900 }, 'over'],
    ['total', { ...killed, outcome: 'client_closed' }, 'over'],
    ['total', { ...killed, outcome: 'ok' }, 'within'],
    ['total', { ...killed, stalls: [] }, null],
    ['total', { ...killed, timed: false }, null],
    ['firstToken', { firstTokenMs: 100, committedMs: 6000 }, 'over'],
    ['firstContent', { firstContentMs: 100, committedMs: 6000 }, 'over'],
    ['total', { committedMs: 6000 }, 'within'],
  ])('%s of %j is %s', (measure, fields, standing) => {
    expect(standingOf(requestRecord(fields), p95(measure, 5000))).toBe(standing);
  });

  test.each(['rank', 'linear'])('sorts above all others, by %s', (method) => {
    const judged = (count) =>
      buildReport(
        requests(100, (index) => (index < count ? killed : { totalMs: 1000 + index })),
        { budgets: [chat([p95('total', 5000)])], method },
      );
    expect(judged(4).verdicts[0]).toMatchObject({ verdict: 'ok', atLeast: false });
    expect(judged(4).verdicts[0].value).toBeGreaterThan(1098);
    const report = judged(10);
    expect(report.verdicts[0]).toMatchObject({ verdict: 'over', atLeast: true, value: 900, overBy: null });
    expect(renderCheck(report, gateOf(report))).toMatch(/≥ 900 ms +5 s +over: never finished/);
  });

  test('makes its task over too', () => {
    const lines = requests(30, (index) => ({
      task: `t${index}`,
      taskSource: 'header',
      ...(index < 5 && killed),
    }));
    const { verdicts } = buildReport(lines, { budgets: [chat([p95('task', 5000)])] });
    expect(verdicts).toMatchObject([{ verdict: 'over', atLeast: true }]);
  });

  test('counts under a filter, and under a budget that its proxy did not have, by its stall line', () => {
    const names = { upstream: 'fleet', api: 'openai.chat', app: 'support' };
    const lost = (id, app) => ({
      type: 'stall',
      id,
      at: atMs(5000),
      budget: 'default',
      ...stalls[0],
      ...names,
      app,
    });
    const lines = [...requests(30, () => names), lost('a', 'support'), lost('b', 'batch')];
    const budgets = [chat([], { stalled: 0.01 })];
    const { shares } = buildReport(lines, { budgets, filter: { app: 'support', upstream: 'fleet' } });
    expect(shares).toMatchObject([{ n: 31, verdict: 'over' }]);
  });

  test('counts when only its stall line is left', () => {
    const lost = Array.from({ length: 5 }, (_, index) => ({
      type: 'stall',
      id: `lost-${index}`,
      at: atMs(5000),
      budget: 'chat',
      ...stalls[0],
    }));
    const budgets = [chat([p95('firstToken', 500), p95('total', 5000)], { failed: 0.1, stalled: 0.1 })];
    const report = buildReport([...requests(30, () => ({ firstTokenMs: 100 })), ...lost], { budgets });
    expect([...report.verdicts, ...report.shares].map(({ n, verdict }) => `${n} ${verdict}`)).toEqual([
      '30 ok',
      '35 over',
      '30 ok',
      '35 over',
    ]);
  });
});

describe('a share', () => {
  test.each([
    [19, 19, 0.01, 'thin'],
    [20, 1, 0.01, 'over'],
    [99, 0, 0.01, 'thin'],
    [100, 1, 0.01, 'ok'],
    [100, 2, 0.01, 'over'],
    [100, 7, 0.07, 'ok'],
    [20, 0, 0.5, 'ok'],
  ])('of %i with %i failed, against %d, is %s', (n, failed, limit, verdict) => {
    const lines = requests(n, (index) => (index < failed ? { outcome: 'upstream_error', totalMs: 5 } : {}));
    const report = buildReport(lines, { budgets: [chat([], { failed: limit })] });
    expect(report.shares).toEqual([
      { budget: 'chat', measure: 'failed', n, value: failed / n, limit, verdict },
    ]);
    expect(gateOf(report).result).toBe(verdict);
  });

  test.each([
    [{ outcome: 'client_closed' }, false, false],
    [{ outcome: 'client_closed', stalls }, true, true],
    [{ stalls }, false, true],
    [{ outcome: 'rejected' }, true, false],
    [{ outcome: 'upstream_error', api: 'other' }, null, null],
  ])('takes %j as failed: %s, stalled: %s', (fields, ...expected) => {
    expect(['failed', 'stalled'].map((measure) => shareSampleOf(requestRecord(fields), measure))).toEqual(
      expected,
    );
  });
});

test('a call that generates nothing is in no latency figure', () => {
  const untimed = { timed: false, totalMs: 5, firstTokenMs: 5, tokensPerSecond: 9 };
  const [group] = buildReport([requestRecord(), requestRecord(untimed)]).groups;
  expect(group).toMatchObject({
    requests: 2,
    measures: { total: { n: 1 } },
    tokensPerSecond: null,
    wait: null,
  });
});

test('a filter cuts no task short, and leaves out the budgets of other traffic', () => {
  const lines = requests(60, (index) => ({ task: `t${index >> 1}`, model: index % 2 ? 'big' : 'small' }));
  const budgets = [chat([p95('task', 5000)], {}, { model: 'small' }), chat([p95('total', 1)])];
  const report = buildReport(lines, { budgets, filter: { model: 'sm*' } });
  expect(report).toMatchObject({ requests: 30, verdicts: [{ n: 30, value: 2000 }] });
  expect(gateOf(report).result).toBe('ok');
  expect(gateOf(buildReport(lines, { budgets, filter: { app: 'none' } })).result).toBe('thin');
});

test('first content counts as a regression of its own only where it differs from the first token', () => {
  const run = (firstTokenMs, firstContentMs) => requests(50, () => ({ firstTokenMs, firstContentMs }));
  const worse = (lines) =>
    buildReport(lines, { baseline: buildReport(run(100, 100)) })
      .differences.filter(({ change, quantile }) => change === 'worse' && quantile === 'p50')
      .map(({ measure }) => measure);
  expect(worse(run(300, 300))).toEqual(['firstToken']);
  expect(worse(run(100, 300))).toEqual(['firstContent']);
});

test('hedges are counted, with what the losers cost', () => {
  const attempt = (fields) => ({
    sent: true,
    won: false,
    outcome: 'cancelled',
    firstTokenMs: null,
    tokensSoFar: 0,
    ...fields,
  });
  const winner = attempt({ won: true, outcome: 'ok' });
  const lines = [
    [attempt({ firstTokenMs: 50, tokensSoFar: 30 }), winner],
    [winner, attempt()],
    [attempt({ outcome: 'upstream_error' }), winner],
    [attempt({ outcome: 'unreachable', sent: false }), winner],
    undefined,
  ].map((attempts) => requestRecord({ attempts, inputTokens: 1000 }));
  const report = buildReport(lines);
  expect(report.hedges).toEqual({ hedged: 3, secondWon: 2, loserTokens: { input: 2000, output: 30 } });
  expect(renderReport(report)).toMatch(
    /Hedged 3 requests \(60%\), and the second attempt won 2\. The losers cost about 2,000 input/,
  );
});
