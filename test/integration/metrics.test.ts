import { expect, test } from 'vitest';
import { METRICS } from '../../src/core/metrics.ts';
import { DEFAULT_SETTINGS } from '../../src/core/settings.ts';
import { describeWith } from '../support/needs.ts';
import { startProcess } from '../support/processes.ts';
import { answerChat, CHAT, chat, scrape, send, startProxy, startUpstream, until } from '../support/proxy.ts';
import { startScripted } from '../support/scripted.ts';

const FIRST_TOKEN = METRICS.firstToken.name;
const TOTAL = METRICS.total.name;
const p95 = (measure, limitMs) => ({ measure, quantile: 'p95', limitMs });

test('a stuck stream shows while it is open, and the stall counter was born at 0', async () => {
  const { proxy, clock, open } = await startScripted({ budget: { stall: { gapMs: 500 } } });
  const figures = async () => {
    const { sum } = await proxy.metrics();
    return {
      open: sum('tailspan_open_streams'),
      oldest: sum('tailspan_oldest_stream_seconds'),
      stalled: sum('tailspan_stalled_streams', { kind: 'gap' }),
      stalls: sum('tailspan_stalls_total', { budget: 'test', kind: 'gap' }),
      firstTokens: sum(`${FIRST_TOKEN}_count`),
      totalSeconds: sum(`${TOTAL}_sum`),
    };
  };
  expect(await figures()).toEqual({
    open: 0,
    oldest: 0,
    stalled: 0,
    stalls: 0,
    firstTokens: null,
    totalSeconds: null,
  });
  const { client, write } = await open();
  await write(100, chat.token());
  clock.advance(900);
  expect(await figures()).toEqual({
    open: 1,
    oldest: 1,
    stalled: 1,
    stalls: 1,
    firstTokens: 1,
    totalSeconds: null,
  });
  client.close();
  await proxy.nextRecord();
  expect(await figures()).toEqual({
    open: 0,
    oldest: 0,
    stalled: 0,
    stalls: 1,
    firstTokens: 1,
    totalSeconds: 1,
  });
});

test('one stream feeds every per-request metric under its labels', async () => {
  const { proxy, clock, open } = await startScripted({ settings: { tasks: { infer: true, idleMs: 1000 } } });
  const { write, upstream } = await open({
    headers: { 'x-tailspan-app': 'a"b\\', 'x-tailspan-task': 'job' },
  });
  for (const afterMs of [250, 100, 400]) await write(afterMs, chat.token());
  clock.advance(250);
  upstream.response.end(chat.end(40, 11));
  await proxy.nextRecord();
  clock.advance(2000);
  const { sum } = await proxy.metrics();
  const labels = {
    gen_ai_request_model: 'm',
    gen_ai_operation_name: 'chat',
    upstream: 'default',
    app: 'a\\"b\\\\',
    budget: 'test',
  };
  const expected = {
    firstToken: 0.25,
    firstContent: 0.25,
    total: 1,
    timePerToken: 0.05,
    gap: 0.5,
    maxGap: 0.4,
    flushDelay: 0.25,
    queue: 0,
    task: 1,
    inputTokens: 40,
    outputTokens: 11,
  };
  const sums = Object.keys(expected).map((key) => [key, sum(`${METRICS[key].name}_sum`, labels)]);
  expect(Object.fromEntries(sums)).toEqual(expected);
  expect(sum('tailspan_token_gap_seconds_count')).toBe(2);
  expect([0.2, 0.25].map((le) => sum(`${FIRST_TOKEN}_bucket`, { le: String(le) }))).toEqual([0, 1]);
  expect(sum('tailspan_requests_total', { ...labels, outcome: 'ok' })).toBe(1);
  expect(sum('tailspan_tokens_total', { type: 'output', source: 'reported' })).toBe(11);
});

test('a fast failure stays out of the tail, and one that passed its objective stays in', async () => {
  const objectives = [p95('firstToken', 1000), p95('total', 8000)];
  const { proxy, clock, open } = await startScripted({ budget: { objectives } });
  const fast = await open();
  fast.upstream.response.writeHead(500).end();
  await proxy.nextRecord();
  const abandoned = await open();
  clock.advance(5000);
  abandoned.client.close();
  await proxy.nextRecord();
  answerChat((await open()).upstream);
  await proxy.nextRecord();

  const { sum } = await proxy.metrics();
  expect([sum(`${FIRST_TOKEN}_count`), sum(`${FIRST_TOKEN}_sum`), sum(`${TOTAL}_count`)]).toEqual([2, 5, 1]);
  const judged = (measure) =>
    ['within', 'over'].map((result) =>
      sum('tailspan_objective_samples_total', { measure, result, percentile: '0.95' }),
    );
  expect([judged('firstToken'), judged('total')]).toEqual([
    [1, 1],
    [1, 0],
  ]);
  expect(sum('tailspan_objective_seconds', { budget: 'test', measure: 'total' })).toBe(8);
});

test('long waits land in finite buckets of their own', () => {
  const bucketOf = ({ buckets }, seconds) => buckets.findIndex((bound) => seconds <= bound);
  const found = [0.02, 45, 200].map((seconds) => bucketOf(METRICS.firstToken, seconds));
  expect(new Set(found).size).toBe(3);
  expect([...found, bucketOf(METRICS.gap, 330), bucketOf(METRICS.total, 3600)]).not.toContain(-1);
});

async function labelled(limits, requests) {
  const upstream = await startUpstream((call) =>
    JSON.parse(call.body).model.startsWith('made-up') ? call.response.writeHead(404).end() : answerChat(call),
  );
  const proxy = await startProxy(upstream.url, {
    settings: { limits: { ...DEFAULT_SETTINGS.limits, ...limits } },
  });
  for (const [model, app = ''] of requests) {
    await send(proxy.url, { body: { ...CHAT, model }, headers: { 'x-tailspan-app': app } }).done;
  }
  await until(() => proxy.records.length === requests.length);
  const { samples } = await proxy.metrics();
  return samples
    .filter(({ name }) => name === 'tailspan_requests_total')
    .map(({ labels, value }) => [labels.gen_ai_request_model, labels.app, value]);
}

test('refused names use up no place, and labels are bounded in number and length', async () => {
  const refused = Array.from({ length: 100 }, (_, index) => [`made-up-${index}`]);
  expect(
    await labelled({ models: 2 }, [...refused, ['real'], [`\n${'é'.repeat(5000)}`], ['one more']]),
  ).toEqual([
    ['other', '', 100],
    ['real', '', 1],
    [`\ufffd${'é'.repeat(62)}`, '', 1],
    ['other', '', 1],
  ]);
});

test('combinations are bounded too', async () => {
  const pairs = [
    ['a', 'x'],
    ['b', 'y'],
    ['a', 'y'],
    ['b', 'x'],
    ['a', 'x'],
  ];
  expect(await labelled({ labelSets: 2 }, pairs)).toEqual([
    ['a', 'x', 2],
    ['b', 'y', 1],
    ['other', 'other', 2],
  ]);
});

test('a sink that throws loses its own telemetry and nothing else', async () => {
  const fail = () => {
    throw new Error('broken');
  };
  const sinks = [
    { name: 'broken', onOpen: fail, onFirstToken: fail, onGap: fail, onRecord: fail, close: fail },
  ];
  const proxy = await startProxy((await startUpstream(answerChat)).url, { sinks });
  expect((await send(proxy.url).done).complete).toBe(true);
  expect((await proxy.nextRecord()).outcome).toBe('ok');
  expect((await proxy.metrics()).sum('tailspan_dropped_total', { sink: 'broken' })).toBe(4);
});

describeWith({ programs: ['promtool'] }, 'promtool', () => {
  test('finds nothing wrong with a scrape', async () => {
    const proxy = await startProxy((await startUpstream(answerChat)).url);
    await send(proxy.url, { body: { ...CHAT, model: 'a "quoted"\\\nname' } }).done;
    await proxy.nextRecord();
    const check = startProcess('promtool', ['check', 'metrics']);
    check.child.stdin.end((await scrape(proxy.adminUrl)).text);
    expect([await check.exited, check.stderr]).toEqual([0, '']);
  });
});
