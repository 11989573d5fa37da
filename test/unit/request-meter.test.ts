import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { metered } from '../support/metered.ts';
import { CHAT, chat } from '../support/proxy.ts';

test('a compressed request has its model', async () => {
  const { open, meter, records } = metered();
  const stream = open(gzipSync(JSON.stringify(CHAT)), { headers: { 'content-encoding': 'gzip' } });
  stream.write(chat.token() + chat.end());
  stream.end();
  await meter.idle();
  expect(records).toMatchObject([{ model: 'm', outcome: 'ok', outputTokens: 2 }]);
});

test('JSON-RPC at a path that ends in /messages is no call to a model', async () => {
  const { open, meter, records, unmeasured, clock, stalls } = metered();
  const call = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'search' } };
  const stream = open(call, { path: '/messages', headers: { 'x-tailspan-task': 't' } });
  clock.advance(70_000);
  stream.write('event: message\ndata: {"jsonrpc":"2.0","id":1,"result":{}}\n\n');
  stream.end();
  await meter.idle();
  expect(records).toMatchObject([
    { api: 'other', outcome: 'ok', model: null, task: null, inputTokens: null },
  ]);
  expect([unmeasured, stalls]).toEqual([[], []]);
});

test('tokens keep their own times, and a snapshot sees them all', () => {
  const { open, clock } = metered();
  const stream = open();
  for (const afterMs of [1, 2, 7, 3]) {
    clock.advance(afterMs);
    stream.write(chat.token());
  }
  expect(stream.call.snapshot()).toMatchObject({
    lastTokenMs: 13,
    maxGapMs: 7,
    maxGapAtMs: 3,
    tokensSoFar: 4,
  });
});

test('time for which the client is blocked is no part of a gap', () => {
  const { open, clock } = metered();
  const stream = open();
  stream.write(chat.token());
  clock.freeze(10);
  stream.write(chat.token());
  clock.freeze(2);
  stream.call.observe({ type: 'clientBlocked' });
  expect(stream.call.attempt.timeline.lastTokenMs).toBe(10);
  clock.freeze(5);
  stream.call.observe({ type: 'clientResumed' });
  expect(stream.call.snapshot()).toMatchObject({ maxGapMs: 10, clientBlockedMs: 5 });
});
