// A seeded mix of everything that goes wrong. For a long run:
//   CHAOS_REQUESTS=100000 CHAOS_SEED=7 npm test -- chaos
import { Agent } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { seededRandom } from '../../src/core/random.ts';
import { tempDir } from '../support/processes.ts';
import {
  budget,
  CHAT,
  chat,
  readLog,
  SSE,
  send,
  startProxy,
  startUpstream,
  until,
} from '../support/proxy.ts';

const REQUESTS = Number(process.env.CHAOS_REQUESTS ?? 1500);
const SEED = Number(process.env.CHAOS_SEED ?? 1);
const CLIENTS = 48;

/** What request `index` does, which its client and the upstream each work out for themselves. */
function planOf(index) {
  const random = seededRandom(SEED * 1_000_003 + index);
  const below = (limit) => Math.floor(random() * limit);
  const pick = (...choices) => choices[below(choices.length)];
  const shape = pick(
    'stream',
    'stream',
    'stream',
    'noisy',
    'gzip',
    'garbage',
    'error',
    random() < 0.1 ? 'huge' : 'stream',
  );
  const garbage = Buffer.from(Array.from({ length: 1 + below(300) }, () => below(256)));
  const tokens = Buffer.from(
    chat.token(shape === 'huge' ? 'é'.repeat(200_000) : ' wörd').repeat(1 + below(20)),
  );
  const noise = shape === 'noisy' ? [Buffer.from('data: {'), garbage, Buffer.from('\n\n')] : [];
  const stream = Buffer.concat([tokens, ...noise, tokens, Buffer.from(chat.end())]);
  const body = { gzip: () => gzipSync(stream), garbage: () => garbage }[shape]?.() ?? stream;
  const ending = pick(
    'end',
    'end',
    'end',
    'end',
    'end',
    'reset',
    'close',
    'early end',
    random() < 0.3 ? 'hang' : 'end',
  );
  // A cut falls before the finish reason, so that only a whole reply can be `ok`.
  const length =
    ending === 'end'
      ? body.length
      : below(shape === 'gzip' ? 30 : Math.max(1, body.length - chat.end().length));
  const cuts = [0, ...Array.from({ length: below(6) }, () => below(length)).sort((a, b) => a - b), length];
  return {
    status: shape === 'error' ? pick(400, 429, 500) : 200,
    headers: shape === 'gzip' ? { ...SSE, 'content-encoding': 'gzip' } : SSE,
    sent: body.subarray(0, length),
    pieces: cuts.slice(1).map((to, at) => body.subarray(cuts[at], to)),
    ending,
    healthy: ending === 'end' && shape !== 'error' && shape !== 'garbage',
    client: pick('reads', 'reads', 'reads', 'reads', 'slow', 'leaves', 'leaves at once', 'uploads slowly'),
    delayMs: below(15),
  };
}

async function misbehave({ request, response }) {
  const { status, headers, pieces, ending } = planOf(Number(request.headers['x-index']));
  response.writeHead(status, headers);
  for (const piece of pieces) {
    if (piece.length > 0) response.write(piece);
    await new Promise(setImmediate);
  }
  if (ending === 'reset') response.socket?.destroyed || response.socket?.resetAndDestroy();
  else if (ending === 'close') response.socket?.end();
  else if (ending !== 'hang') response.end();
}

async function act(url, index, plan, agent) {
  const body = JSON.stringify({ ...CHAT, messages: [{ role: 'user', content: `request ${index}` }] });
  const headers = { 'x-index': index, 'x-tailspan-task': `t${index}` };
  const client = send(url, { headers, agent, body: null });
  // Nobody leaves before the proxy has the request, or there would rightly be no record.
  await new Promise((resolve) => client.request.write(body.slice(0, 20), resolve));
  if (plan.client === 'uploads slowly') await pause(plan.delayMs);
  if (plan.client === 'leaves at once') client.request.socket.end();
  else client.request.end(body.slice(20));
  if (plan.client === 'slow') {
    client.request.once('response', (response) =>
      pause(plan.delayMs, response.pause()).then(() => response.resume()),
    );
  }
  if (plan.client === 'leaves')
    void pause(plan.delayMs).then(() => client.response?.complete || client.close());
  return client.done;
}

function heapMegabytes() {
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  // Buffers are left out: the test's own, for the replies under way, swing by tens of megabytes.
  return Math.round(process.memoryUsage().heapUsed / 1e6);
}

test(`${REQUESTS} mixed requests each get their bytes and one record`, {
  timeout: 60_000 + 20 * REQUESTS,
}, async () => {
  const timers = new Set();
  const clock = {
    ...systemClock,
    after(delayMs, action) {
      const cancel = systemClock.after(delayMs, () => timers.delete(cancel) && action());
      timers.add(cancel);
      return () => timers.delete(cancel) && cancel();
    },
  };
  const upstream = await startUpstream(() => misbehave(upstream.calls.pop()));
  const waiting = new Map();
  const dir = tempDir();
  const proxy = await startProxy(
    { url: upstream.url, maxConcurrent: CLIENTS - 8, maxQueueWaitMs: 100 },
    {
      clock,
      sinks: [{ name: 'chaos', onRecord: (record) => waiting.get(record.task)?.(record) }],
      settings: {
        log: { dir, maxBytes: 1e9 },
        tasks: { infer: true, idleMs: 100 },
        budgets: [budget({ stall: { firstTokenMs: 300, gapMs: 300, totalMs: 1000, action: 'abort' } })],
      },
    },
  );

  const agent = new Agent({ keepAlive: true });
  const outcomes = {};
  const faults = [];
  const heap = [];
  let started = 0;
  async function runClient() {
    while (started < REQUESTS) {
      const index = started++;
      if (REQUESTS >= 20_000 && index % (REQUESTS / 10) === 0) heap.push(heapMegabytes());
      const plan = planOf(index);
      const recorded = new Promise((resolve) => waiting.set(`t${index}`, resolve));
      const client = await act(proxy.url, index, plan, agent);
      const record = await recorded;
      waiting.delete(record.task);
      proxy.records.length = proxy.stalls.length = 0;
      outcomes[record.outcome] = (outcomes[record.outcome] ?? 0) + 1;

      const ours = record.headersMs === null;
      const bytes = Buffer.from(
        client
          .bytes()
          .toString('latin1')
          .replace(/data: \{"error".*\n\n$/, ''),
        'latin1',
      );
      const stayed = !plan.client.startsWith('leaves');
      const check = (holds, rule) =>
        holds || faults.push({ rule, index, client: plan.client, ending: plan.ending, record });
      check(ours || bytes.equals(plan.sent.subarray(0, bytes.length)), 'the bytes are a prefix');
      check(
        !stayed || record.outcome !== 'ok' || (client.complete && bytes.equals(plan.sent)),
        'ok is whole',
      );
      check(
        !stayed || !plan.healthy || ['ok', 'rejected', 'aborted'].includes(record.outcome),
        'healthy is ok',
      );
      const broke = ['reset', 'close'].includes(plan.ending);
      check(ours || !broke || !client.complete || record.outcome === 'aborted', 'a break is passed on');
    }
  }
  await Promise.all(Array.from({ length: CLIENTS }, runClient));
  expect(faults.slice(0, 3)).toEqual([]);
  expect(Object.keys(outcomes)).toEqual(
    expect.arrayContaining(['ok', 'upstream_error', 'truncated', 'client_closed', 'aborted']),
  );

  agent.destroy();
  await until(() => upstream.sockets.size === 0 && timers.size === 0);
  const { sum } = await proxy.metrics();
  const gauges = ['open_streams', 'stalled_streams', 'queue_depth', 'oldest_stream_seconds', 'dropped_total'];
  expect(gauges.map((name) => sum(`tailspan_${name}`))).toEqual([0, 0, 0, 0, 0]);
  expect([sum('tailspan_requests_total'), sum('tailspan_unmeasured_total', { reason: 'internal' })]).toEqual([
    REQUESTS,
    0,
  ]);

  // Every slot is free again: a full house gets in without waiting.
  const { records } = proxy;
  const hanging = Array.from({ length: 1000 }, (_, index) => index).find(
    (index) => planOf(index).ending === 'hang',
  );
  const house = Array.from({ length: CLIENTS - 8 }, () =>
    send(proxy.url, { headers: { 'x-index': hanging } }),
  );
  await until(() => records.length === house.length);
  expect(records.filter(({ queueMs }) => queueMs !== 0)).toEqual([]);

  await proxy.app.stop();
  const tasks = readLog(dir).filter(({ type, taskSource }) => type === 'request' && taskSource === 'header');
  expect([tasks.length, new Set(tasks.map(({ task }) => task)).size]).toEqual([REQUESTS, REQUESTS]);
  if (heap.length > 0) {
    process.stderr.write(`outcomes: ${JSON.stringify(outcomes)}\nheap MB at each tenth: ${heap.join(' ')}\n`);
    expect(Math.min(...heap.slice(-3))).toBeLessThan(Math.min(...heap.slice(1, 4)) + 10);
  }
});
