import { describe, expect, test } from 'vitest';
import { buildReport } from '../../src/analysis/report.ts';
import { atMs, LOG_START, requestRecord, requests } from '../support/log-lines.ts';

const budget = (name, match, ...objectives) => ({
  name,
  match,
  stall: {},
  objectives: objectives.map(([measure, quantile, limitMs]) => ({ measure, quantile, limitMs })),
});
const stalls = [{ kind: 'gap', atMs: 30_000 }];
const stage = (totalMs, task = null) => ({
  v: 1,
  type: 'stage',
  at: atMs(0),
  stage: 'retrieval',
  totalMs,
  task,
  app: null,
  budget: 'default',
});

describe('groups', () => {
  test('are ranked worst first, by several keys', () => {
    const lines = [
      requestRecord({ model: 'a', app: 'x', totalMs: 10 }),
      requestRecord({ model: 'a', totalMs: 30, at: atMs(3_600_000) }),
      requestRecord({ model: 'b', app: 'x', totalMs: 20 }),
    ];
    expect(buildReport(lines, { by: ['model', 'app', 'hour'] }).groups.map(({ key }) => key)).toEqual([
      { model: 'a', app: null, hour: '2026-07-27T09:00Z' },
      { model: 'b', app: 'x', hour: '2026-07-27T08:00Z' },
      { model: 'a', app: 'x', hour: '2026-07-27T08:00Z' },
    ]);
  });

  test('leave out fast errors and other requests, but not a stream that hung', () => {
    const [group] = buildReport([
      requestRecord({ totalMs: 1000 }),
      requestRecord({ outcome: 'upstream_error', totalMs: 5 }),
      requestRecord({ api: 'other', totalMs: 7 }),
      requestRecord({ outcome: 'client_closed', totalMs: 90_000, stalls }),
    ]).groups;
    expect(group).toMatchObject({
      requests: 4,
      stalled: 1,
      outcomes: { ok: 2, upstream_error: 1, client_closed: 1 },
    });
    expect(group.measures.total).toMatchObject({ n: 2, avg: 45_500 });
    expect(group.measures.firstToken).toMatchObject({ n: 1, max: 90_000 });
  });

  test('keep the stored budget unless there is a config', () => {
    const lines = [requestRecord({ budget: 'old' })];
    const nameWith = (budgets) => buildReport(lines, { by: ['budget'], budgets }).groups[0].key.budget;
    expect([undefined, [], [budget('new', { model: 'm' })]].map(nameWith)).toEqual(['old', 'default', 'new']);
  });

  test('past the limit are counted together', () => {
    const { groups } = buildReport(
      requests(10_050, (index) => ({ model: `m${index}` })),
      { findings: false },
    );
    expect(groups).toHaveLength(10_001);
    expect(groups.find(({ key }) => key.model === '(other)').requests).toBe(50);
  });

  test('a flagged request without a record is counted apart', () => {
    const stall = (id) => ({ v: 1, type: 'stall', at: atMs(0), id, kind: 'gap' });
    const lines = [stall('ended'), stall('open'), stall('open'), requestRecord({ id: 'ended', stalls })];
    expect(buildReport(lines)).toMatchObject({ requests: 1, unfinishedStalls: 1 });
  });

  test('a flagged request has finished once it has a record, even one that lists no stall', () => {
    const [record] = requests(1, () => ({ stalls: [] }));
    const stall = { type: 'stall', id: record.id, at: record.at, kind: 'gap' };
    expect(buildReport([stall, record]).unfinishedStalls).toBe(0);
  });
});

describe('verdicts', () => {
  const budgets = [budget('chat', {}, ['total', 'p95', 2000])];
  const verdictOf = (lines) => buildReport(lines, { budgets }).verdicts[0];

  test('with a window judge the latest by time, whatever the order of the lines', () => {
    const lines = requests(1000, (index) => ({ totalMs: index < 800 ? 9000 : 2000 }));
    const { verdicts } = buildReport(lines.reverse(), { budgets, window: 200 });
    expect(verdicts[0]).toMatchObject({ n: 200, value: 2000, verdict: 'ok', overBy: null });
  });

  test('are thin under 20 samples, and say by how much they are over', () => {
    const slow = (count) => requests(count, () => ({ totalMs: 2500 }));
    expect(verdictOf([])).toMatchObject({ n: 0, value: null, verdict: 'thin' });
    expect(verdictOf(slow(19)).verdict).toBe('thin');
    expect(verdictOf(slow(20))).toMatchObject({ verdict: 'over', overBy: 500 });
  });

  test("count a failure once it has passed the verdict's own limit", () => {
    const report = buildReport([requestRecord({ outcome: 'client_closed', totalMs: 1500 })], {
      budgets: [budget('chat', {}, ['total', 'p50', 1000], ['total', 'p95', 2000])],
    });
    expect(report.verdicts.map(({ n }) => n)).toEqual([1, 0]);
    expect(report.groups[0].measures.total).toBeUndefined();
  });
});

describe('tasks', () => {
  const call = (task, startMs, fields = {}) =>
    requestRecord({ task, taskSource: 'inferred', at: atMs(startMs), ...fields });
  const taskOf = (lines, options) => buildReport(lines, options).groups[0].measures.task;

  test('run from the first request to the end of the last, with overlaps and pauses', () => {
    expect(taskOf([call('t', 5000), call('t', 0), call('t', 500)])).toMatchObject({ n: 1, max: 6000 });
  });

  test('split after the idle time', () => {
    const lines = [0, 2000, 14_000, 17_000].map((startMs) => call('t', startMs));
    expect(taskOf(lines, { taskIdleMs: 10_000 })).toMatchObject({ n: 2, avg: 3500 });
    expect(taskOf(lines)).toMatchObject({ n: 1, max: 18_000 });
  });

  test('take a lone call only when a header named it', () => {
    const lines = [call('a', 0), call('b', 0, { taskSource: 'header', totalMs: 7 })];
    expect(taskOf(lines)).toMatchObject({ n: 1, max: 7 });
  });

  test('are never cut short by a time range', () => {
    const lines = [0, 2000, 4000].map((startMs) => call('t', startMs));
    expect(taskOf(lines, { untilEpochMs: LOG_START + 3000 })).toMatchObject({ max: 5000 });
    expect(taskOf(lines, { sinceEpochMs: LOG_START + 1000 })).toBeUndefined();
  });

  test('stay whole in a long log, and are judged on the latest', () => {
    const lines = requests(10_000, (index) => ({
      task: `t${index >> 1}`,
      totalMs: index < 9600 ? 900 : 100,
    }));
    const report = buildReport(lines, { window: 200, budgets: [budget('agent', {}, ['task', 'p99', 1100])] });
    expect(report.groups[0].measures.task.n).toBe(5000);
    expect(report.verdicts[0]).toMatchObject({ n: 200, value: 1100, verdict: 'ok' });
  });
});

describe("the rest of the user's wait", () => {
  const timed = { queueMs: 10, firstTokenMs: 110, lastTokenMs: 510, flushMs: 515, totalMs: 515 };
  const client = (id, totalMs) => ({ v: 1, type: 'client', at: atMs(0), id, firstTokenMs: 150, totalMs });

  test("a client's timing joins its request, and the parts add up to it", () => {
    const [group] = buildReport([
      client('a', 600),
      requestRecord({ id: 'a', ...timed }),
      requestRecord({ id: 'b', ...timed, queueMs: 30 }),
      client('of no request', 9999),
    ]).groups;
    expect(group.clientWait).toEqual({
      n: 1,
      queue: 10,
      firstToken: 100,
      generation: 400,
      flush: 5,
      network: 85,
    });
    expect(group.wait).toMatchObject({ n: 2, queue: 20, network: null });
    expect(group.measures).toMatchObject({ clientTotal: { n: 1, max: 600 }, clientFirstToken: { max: 150 } });
  });

  test('a client that saw less than the proxy gives no network time', () => {
    const [group] = buildReport([requestRecord({ id: 'a', ...timed }), client('a', 400)]).groups;
    expect([group.measures.network, group.clientWait]).toEqual([undefined, null]);
  });

  test('stages have their own figures and budgets, and stay out of the requests', () => {
    const lines = [requestRecord(), stage(40, 't'), stage(60, 't'), stage(80)];
    const budgets = [
      budget('llm', {}, ['total', 'p95', 1]),
      budget('rag', { stage: 'ret*' }, ['total', 'p95', 1]),
    ];
    const report = buildReport(lines, { budgets });
    expect(report.groups).toMatchObject([{ requests: 1 }]);
    expect(report.stages).toMatchObject([
      { stage: 'retrieval', total: { n: 3 }, perTask: { n: 1, max: 100 } },
    ]);
    expect(report.verdicts.map(({ value }) => value)).toEqual([1000, 80]);
    expect(buildReport(lines, { by: ['stage'] }).groups[1]).toMatchObject({
      key: { stage: 'retrieval' },
      measures: { total: { p50: 60 } },
    });
  });
});
