import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { metered } from '../support/metered.ts';
import { CHAT, chat } from '../support/proxy.ts';

test('a reply that ends before its compressed request is decoded still has its model', async () => {
  const { open, meter, records } = metered();
  const stream = open(gzipSync(JSON.stringify(CHAT)), { headers: { 'content-encoding': 'gzip' } });
  stream.write(chat.token() + chat.end());
  stream.end();
  await meter.idle();
  expect(records).toMatchObject([{ model: 'm', outcome: 'ok', outputTokens: 2 }]);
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
