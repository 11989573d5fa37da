import { expect, test } from 'vitest';
import { DEFAULT_HEDGE, DEFAULT_SETTINGS, DEFAULT_UPSTREAM } from '../../src/core/settings.ts';
import { LossTally } from '../../src/telemetry/loss-tally.ts';
import { MetricsSink } from '../../src/telemetry/metrics/metrics.ts';
import { fakeClock } from '../support/fake-clock.ts';

const RECORD = {
  ...Object.fromEntries(
    [
      'app',
      'replica',
      'committedMs',
      'firstContentMs',
      'maxGapMs',
      'flushMs',
      'inputTokens',
      'outputTokens',
      'cachedTokens',
      'reasoningTokens',
    ].map((field) => [field, null]),
  ),
  api: 'openai.chat',
  model: 'm',
  upstream: 'fleet',
  budget: 'chat',
  stream: true,
  status: 200,
  outcome: 'ok',
  timed: true,
  stalls: [],
  queueMs: 0,
  headersMs: 50,
  firstTokenMs: 100,
  totalMs: 400,
};

function startSink(budgetFields = {}) {
  const objectives = ['firstToken', 'total'].map((measure) => ({ measure, quantile: 'p95', limitMs: 1000 }));
  const budget = { name: 'chat', match: {}, stall: {}, objectives, ...budgetFields };
  const upstreams = [{ ...DEFAULT_UPSTREAM, name: 'fleet', url: 'http://a', furtherUrls: ['http://b'] }];
  const clock = fakeClock();
  const sink = new MetricsSink({
    clock,
    pushed: false,
    settings: () => ({ ...DEFAULT_SETTINGS, upstreams, budgets: [budget] }),
    openRequests: [],
    queueDepth: () => 0,
    replicas: () => ['a', 'b'].map((replica) => ({ upstream: 'fleet', replica, resting: replica === 'a' })),
    losses: new LossTally(clock, () => {}),
  });
  function finish(fields) {
    const record = { ...RECORD, ...fields };
    const request = { ...record, budget };
    if (record.firstTokenMs !== null) sink.onFirstToken(request, record.firstTokenMs);
    sink.onRecord(record, request);
  }
  /** The points of the metrics that match, leaving out zeros unless asked, by their label values. */
  async function read(pattern, withZeros = false) {
    const found = {};
    for await (const { name, points } of sink.collect()) {
      for (const { labels, value, count } of pattern.test(name) ? points : []) {
        if (withZeros || (value ?? count) > 0) found[Object.values(labels).join(' ')] = value ?? count;
      }
    }
    return found;
  }
  return { sink, budget, finish, read };
}

test('each attempt is counted as won, lost or failed, and a request that stayed in the queue has none', async () => {
  const { finish, read } = startSink();
  expect(await read(/attempts/, true)).toMatchObject({ 'fleet b slow won': 0 });
  const attempt = (replica, reason, outcome, won) => ({
    replica,
    reason,
    outcome,
    won,
    startMs: 0,
    firstTokenMs: null,
    stalls: [],
  });
  finish({ replica: 'a' });
  finish({ attempts: [attempt('a', 'first', 'cancelled', false), attempt('b', 'slow', 'ok', true)] });
  finish({
    attempts: [attempt('a', 'first', 'unreachable', false), attempt('b', 'failed', 'upstream_error', true)],
  });
  for (const outcome of ['rejected', 'client_closed'])
    finish({ outcome, queueMs: 400, headersMs: null, firstTokenMs: null });
  expect(await read(/attempts/)).toEqual({
    'fleet a first won': 1,
    'fleet a first lost': 1,
    'fleet a first failed': 1,
    'fleet b slow won': 1,
    'fleet b failed failed': 1,
  });
});

test('skipped hedges are born at 0, and each replica says whether it rests', async () => {
  const { sink, budget, read } = startSink();
  sink.onHedgeSkipped({ budget }, 'no_slot');
  expect(await read(/hedges_skipped/, true)).toMatchObject({ 'chat limit': 0, 'chat no_slot': 1 });
  expect(await read(/resting/, true)).toEqual({ 'fleet a': 1, 'fleet b': 0 });
});

test('a call that is not timed is counted, but is in no latency figure', async () => {
  const { finish, read } = startSink();
  finish({ timed: false, firstTokenMs: null, flushMs: 5, lastTokenMs: 4, tokensPerSecond: 9 });
  expect(await read(/^(gen_ai|tailspan_(queue|flush|objective_samples))/)).toEqual({});
  expect(await read(/^tailspan_requests/)).toEqual({ 'm chat fleet  chat ok': 1 });
});

test('a stalled request that never finished is over each objective that it had not met, however soon it ended', async () => {
  const { finish, read } = startSink();
  finish({ outcome: 'aborted', stalls: [{ kind: 'gap' }] });
  finish({ outcome: 'aborted', stalls: [{ kind: 'first_token' }], firstTokenMs: null });
  expect(await read(/objective_samples/)).toEqual({
    'chat firstToken 0.95 within': 1,
    'chat firstToken 0.95 over': 1,
    'chat total 0.95 over': 2,
  });
});

test('a held reply is judged, once, by when the app began to get it', async () => {
  const { finish, read } = startSink({ hedge: { ...DEFAULT_HEDGE, until: 'end' } });
  finish({ committedMs: 1500, totalMs: 1500 });
  expect(await read(/objective_samples/)).toEqual({
    'chat firstToken 0.95 over': 1,
    'chat total 0.95 over': 1,
  });
});
