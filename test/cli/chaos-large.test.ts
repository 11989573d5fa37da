// Large and compressed calls, many at once, through a proxy whose heap could hold only a few of them.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { brotliCompressSync, constants, deflateSync, gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import { seededRandom } from '../../src/core/random.ts';
import { chat, event, listenOnLoopback, SSE, send, startServe } from '../support/proxy.ts';

const SEED = Number(process.env.CHAOS_SEED ?? 1);
const LONG = { timeout: 180_000 };
const MEGA = 1_000_000;
const hashOf = (bytes) => createHash('md5').update(bytes).digest('hex');

/** Tool calls and results of 1.2 KB. The model comes last, so only a reader that gets through it all finds it. */
function agent(bytes) {
  const call = { id: 'call_1', type: 'function', function: { name: 'read', arguments: '{"path":"a.js"}' } };
  const step = JSON.stringify([
    { role: 'assistant', content: null, tool_calls: [call] },
    { role: 'tool', tool_call_id: call.id, content: 'const é = "word";\n'.repeat(55) },
  ]).slice(1, -1);
  return Buffer.from(
    `{"messages":[${Array(Math.ceil(bytes / step.length)).fill(step)}],"model":"m","stream":true}`,
  );
}

const quickly = { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } };
const makeRequests = () => ({
  small: { body: agent(2000) },
  large: { body: agent(4 * MEGA) },
  packed: { body: gzipSync(agent(7 * MEGA)), encoding: 'gzip' },
  bomb: { body: gzipSync(agent(19 * MEGA)), encoding: 'gzip', unread: true },
  deflated: { body: deflateSync(agent(MEGA)), encoding: 'deflate' },
  brotli: { body: brotliCompressSync(agent(MEGA), quickly), encoding: 'br' },
  dense: { body: Buffer.from(`{"messages":[${'{},'.repeat(MEGA / 2)}{}],"model":"m","stream":true}`) },
  image: {
    body: Buffer.from(`{"messages":[{"content":"${'A'.repeat(4 * MEGA)}"}],"model":"m","stream":true}`),
  },
});

const long = chat.token().repeat(5000);
const REPLIES = {
  short: { body: chat.token() + chat.end(), outcome: 'ok' },
  long: { body: long + chat.end(), outcome: 'ok' },
  zipped: { body: gzipSync(long + chat.end()), encoding: 'gzip', outcome: 'ok' },
  failing: { body: long + event({ error: { code: 'overloaded' } }), outcome: 'upstream_error' },
  cut: { body: long, outcome: 'truncated' },
};

let requests;
let serve;
beforeAll(async () => {
  requests = makeRequests();
  for (const request of Object.values(requests)) request.hash = hashOf(request.body);
  // This upstream keeps no body, and tells the client what it got.
  const upstream = createServer((request, response) => {
    const hash = createHash('md5');
    const { body, encoding } = REPLIES[request.headers['x-reply']];
    request.on('data', (chunk) => hash.update(chunk));
    request.on('end', () => {
      const headers = {
        ...SSE,
        'x-got': hash.digest('hex'),
        ...(encoding && { 'content-encoding': encoding }),
      };
      response.writeHead(200, headers).end(body);
    });
  });
  upstream.keepAliveTimeout = 120_000;
  serve = await startServe(['--upstream', (await listenOnLoopback(upstream)).url], {
    env: { NODE_OPTIONS: '--max-old-space-size=128' },
  });
}, 60_000);

/** Sends all at once. Each that stays must pass unchanged, and each must have one record. */
async function sendAll(plans) {
  const before = serve.records().length;
  const clients = await Promise.all(
    plans.map(({ request, reply, leaves }) => {
      const { body, encoding } = requests[request];
      const headers = { 'x-reply': reply, ...(encoding && { 'content-encoding': encoding }) };
      const client = send(serve.url, { body, headers });
      if (leaves) client.request.once('response', () => client.close());
      return client.done;
    }),
  );
  const settled = () => serve.child.exitCode !== null || serve.records().length >= before + plans.length;
  await expect.poll(settled, { timeout: 150_000, interval: 200 }).toBe(true);
  const records = new Map(serve.records().map((record) => [record.id, record]));
  expect(records.size).toBe(before + plans.length);
  for (const [index, { request, reply, leaves }] of plans.entries()) {
    const { headers, bytes } = clients[index];
    const record = records.get(headers['x-tailspan-id']);
    expect([headers['x-got'], record.model, record.stalls], request).toEqual([
      requests[request].hash,
      requests[request].unread ? null : 'm',
      [],
    ]);
    if (!leaves)
      expect([hashOf(bytes()), record.outcome]).toEqual([
        hashOf(REPLIES[reply].body),
        REPLIES[reply].outcome,
      ]);
  }
}

test('80 requests of 4 MB at once are all answered and recorded', LONG, async () => {
  await sendAll(Array(80).fill({ request: 'large', reply: 'short' }));
});

test('so are 60 small bodies that inflate to 19 MB each', LONG, async () => {
  await sendAll(Array(60).fill({ request: 'bomb', reply: 'short' }));
});

test('so is a seeded mix of large calls, failures and clients that leave', LONG, async () => {
  const random = seededRandom(SEED);
  const pick = (choices) => Object.keys(choices)[Math.floor(random() * Object.keys(choices).length)];
  await sendAll(
    Array.from({ length: 70 }, () => ({
      request: pick(requests),
      reply: pick(REPLIES),
      leaves: random() < 0.15,
    })),
  );
  expect((await serve.metrics()).sum('tailspan_unmeasured_total', { reason: 'internal' }) ?? 0).toBe(0);
});

test.runIf(process.platform === 'linux')(
  'the process never took half of the 1 GiB that its manifest allows',
  () => {
    const [, peakKb] = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${serve.child.pid}/status`, 'utf8'));
    expect(Number(peakKb)).toBeLessThan(512 * 1024);
  },
);
