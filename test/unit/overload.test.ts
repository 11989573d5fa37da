import { setImmediate as nextTurn } from 'node:timers/promises';
import { constants, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { UploadTurns } from '../../src/proxy/upload-turns.ts';
import { HangUps } from '../../src/proxy/upstream/hang-ups.ts';
import { chunksOf } from '../support/decoding.ts';
import { metered } from '../support/metered.ts';
import { CHAT, chat, event } from '../support/proxy.ts';

const KB = 1024;
const GZIP = { 'content-encoding': 'gzip' };
const user = (content) => ({ role: 'user', content });
const agent = (kilobytes) => ({
  messages: Array.from({ length: kilobytes }, (_, index) => user(`${index} `.padEnd(KB, 'word '))),
  model: 'm',
  stream: true,
});

function setUp(stall, options) {
  const rig = metered(stall, undefined, options);
  /** Has one request take so long that nothing else is measured before the next turn of the event loop. */
  const useUpTurn = () => {
    const slow = rig.open({ ...CHAT, model: 'slow' }, { headers: { 'x-tailspan-task': 'slow' } });
    rig.cost.firstTokenMs = 1e6;
    slow.write(chat.token() + chat.end());
    rig.cost.firstTokenMs = 0;
    slow.end();
    rig.clock.advance(100);
  };
  const call = (body, reply = chat.token() + chat.end(), options = {}) => {
    const stream = rig.open(body, options);
    for (const chunk of [reply].flat()) stream.write(chunk);
    stream.end();
    return stream.call;
  };
  const recorded = async () => {
    await rig.meter.idle();
    return rig.records.filter(({ model }) => model !== 'slow');
  };
  return { ...rig, useUpTurn, call, recorded };
}

describe('past the time for one turn', () => {
  test('measuring waits for the next, and loses nothing', async () => {
    const { open, clock, useUpTurn, recorded, unmeasured, stalls } = setUp({ firstTokenMs: 50, gapMs: 50 });
    useUpTurn();
    const stream = open();
    for (let index = 0; index < 10; index++) {
      clock.advance(30);
      stream.write(chat.token());
    }
    stream.write(chat.end());
    stream.end();
    clock.advance(300);
    expect(stream.call.model).toBeNull();

    expect(await recorded()).toMatchObject([
      { model: 'm', outcome: 'ok', firstTokenMs: 30, maxGapMs: 30, totalMs: 300 },
    ]);
    expect([unmeasured, stalls.filter(({ model }) => model === 'm')]).toEqual([[], []]);
  });

  test('time for which another process had the core does not count', () => {
    const { open, clock, useUpTurn } = setUp();
    clock.cpuMs = () => 0;
    useUpTurn();
    expect(open().call.model).toBe('m');
    clock.cpuMs = () => 10;
    expect(open().call.model).toBeNull();
  });

  test('a real stall is still flagged', async () => {
    const { open, clock, useUpTurn } = setUp({ gapMs: 50 });
    useUpTurn();
    const stream = open();
    stream.write(chat.token());
    clock.advance(300);
    await nextTurn();
    expect(stream.flags()).toMatchObject([{ kind: 'gap' }]);
  });

  test('a call still joins the task of one that has yet to be read', async () => {
    const { useUpTurn, call, recorded } = setUp();
    useUpTurn();
    const first = agent(300);
    call(first, chunksOf(chat.token('x'.repeat(300 * KB)) + chat.end(), 64 * KB));
    call({ ...first, messages: [...first.messages, { role: 'assistant', content: 'x' }, user('on')] });
    const [earlier, later] = await recorded();
    expect(later.task).toBe(earlier.id);
  });
});

test('tokens that are still with the decompressor are no silence', async () => {
  const { open, clock, stalls } = setUp({ firstTokenMs: 200 });
  const stream = open(CHAT, { replyHeaders: GZIP });
  stream.write(gzipSync(chat.token(), { finishFlush: constants.Z_SYNC_FLUSH }));
  clock.advance(900);
  expect(stalls).toEqual([]);
  await expect.poll(() => stream.call.snapshot().firstTokenMs).toBe(0);
});

describe('past the bound on memory', () => {
  test('samples for estimates are cut down first, which counts only where one is needed', async () => {
    const { open, recorded, unmeasured } = setUp({}, { maxHeldBytes: 200 * KB });
    const streams = Array.from({ length: 30 }, () => open(agent(30)));
    for (const [index, stream] of streams.entries()) {
      stream.write(chat.token() + (index === 0 ? chat.finish + chat.done : chat.end()));
      stream.end();
    }
    expect((await recorded()).filter(({ task }) => task !== null)).toHaveLength(30);
    expect(unmeasured).toEqual(['overload']);
  });

  test('the heaviest request gives up its conversation, and keeps its model, times and counts', async () => {
    const { useUpTurn, call, recorded, unmeasured } = setUp({}, { maxHeldBytes: 1000 * KB });
    useUpTurn();
    const [light, heavy] = [call(agent(300)), call(agent(900))];
    const records = await recorded();
    const common = { model: 'm', stream: true, outcome: 'ok', firstTokenMs: 0, inputTokens: 7 };
    expect(records.find(({ id }) => id === light.id)).toMatchObject({ ...common, task: light.id });
    expect(records.find(({ id }) => id === heavy.id)).toMatchObject({ ...common, task: null });
    expect([light.body.repeatable, heavy.body.repeatable]).toEqual([true, false]);
    expect(unmeasured).toEqual(['overload']);
  });

  test.each([
    ['ok', chat.end(7, 3000), 3000],
    ['upstream_error', event({ error: { code: 'overloaded' } }), null],
    ['truncated', '', null],
  ])('a stream gives up the events in its middle, and is still %s', async (outcome, ending, outputTokens) => {
    const property = fc.asyncProperty(fc.integer({ min: 5000, max: 70_000 }), async (size) => {
      const { useUpTurn, call, recorded, unmeasured } = setUp({}, { maxHeldBytes: 100 * KB, estimate: 1 });
      useUpTurn();
      const meter = call(CHAT, chunksOf(chat.token().repeat(3000) + ending, size));
      expect(await recorded()).toMatchObject([
        { model: 'm', outcome, outputTokens, firstTokenMs: 0, tokensPerSecond: null },
      ]);
      expect(meter.attempt.reply.roughTokens).toBeLessThan(3000);
      expect([meter.attempt.unreadable, unmeasured]).toEqual([true, ['overload']]);
    });
    await fc.assert(property, { seed: 1, numRuns: 8 });
  });

  test('a plain reply is read at once, and keeps its counts', async () => {
    const { open, useUpTurn, recorded, unmeasured } = setUp({}, { maxHeldBytes: 100 * KB });
    useUpTurn();
    const stream = open({ model: 'm', input: 'a' }, { path: '/v1/embeddings' });
    const reply = { data: [{ embedding: Array(1e5).fill(0.125) }], usage: { prompt_tokens: 9 } };
    for (const chunk of chunksOf(JSON.stringify(reply), 64 * KB)) stream.write(chunk, 'application/json');
    stream.end();
    expect(await recorded()).toMatchObject([{ model: 'm', outcome: 'ok', inputTokens: 9 }]);
    expect(unmeasured).toEqual([]);
  });

  test('a reply that cannot be held even so goes unread, and has no figure that we did not measure', async () => {
    const { call, recorded, unmeasured } = setUp({}, { maxHeldBytes: 100 * KB });
    call(CHAT, [chat.token(), ...chunksOf(chat.token('x'.repeat(900 * KB)) + chat.end(), 64 * KB)]);
    expect(await recorded()).toMatchObject([
      { model: 'm', outcome: 'ok', firstTokenMs: 0, lastTokenMs: null, outputTokens: null },
    ]);
    expect(new Set(unmeasured)).toEqual(new Set(['overload']));
  });

  test('a silent reply that goes unread is judged anew at its next check', () => {
    const { open, clock } = setUp({ firstTokenMs: 60_000, gapMs: 500 }, { maxHeldBytes: 300 * KB });
    const begunEvent = (kilobytes) => chunksOf(`data: {"x":"${'x'.repeat(kilobytes * KB)}`, 20 * KB);
    const silent = open();
    for (const chunk of begunEvent(120)) {
      clock.advance(1);
      silent.write(chunk);
    }
    clock.advance(1300);
    expect([silent.call.attempt.unreadable, silent.flags()]).toEqual([false, []]);

    for (const other of [open(), open(), open(), open()])
      for (const chunk of begunEvent(60)) other.write(chunk);
    clock.advance(200);
    expect([silent.call.attempt.unreadable, silent.flags()]).toMatchObject([true, [{ kind: 'gap' }]]);
  });
});

test('a compressed request that is read too slowly is not waited for, and still has its model', async () => {
  const { open, clock, recorded, unmeasured } = setUp();
  const stream = open(gzipSync(JSON.stringify(agent(2000))), { headers: GZIP });
  expect(stream.call.body.reading).toBe(true);
  clock.advance(1200);
  expect(stream.call.body).toMatchObject({ reading: false, repeatable: false });
  stream.write(chat.token() + chat.end());
  stream.end();
  expect(await recorded()).toMatchObject([{ model: 'm', outcome: 'ok', task: null }]);
  expect(unmeasured).toEqual(['overload']);
});

test('uploads share one limit for a turn, take turns in order, and make way for new connections', async () => {
  const turns = new UploadTurns();
  const resumed = [];
  const allowed = Array.from({ length: 50 }, () => turns.spend(64 * KB)).filter(Boolean);
  for (let index = 0; index < 20; index++) turns.wait(() => resumed.push(index));
  expect(allowed).toHaveLength(7);
  await nextTurn();
  expect(resumed).toEqual([0, 1, 2, 3]);
  turns.noteConnection();
  await nextTurn();
  expect(resumed).toHaveLength(5);
  await expect.poll(() => resumed.length).toBe(20);
});

test('a thousand hang-ups are spread over turns, and all happen', async () => {
  const hangUps = new HangUps();
  let count = 0;
  for (let index = 0; index < 1000; index++) hangUps.run(() => count++);
  expect(count).toBe(64);
  await nextTurn();
  expect(count).toBe(128);
  await expect.poll(() => count).toBe(1000);
});
