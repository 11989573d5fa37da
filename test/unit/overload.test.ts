import { setImmediate as nextRound } from 'node:timers/promises';
import { constants, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { UploadBrake } from '../../src/proxy/upload-brake.ts';
import { chunksOf } from '../support/decoding.ts';
import { metered } from '../support/metered.ts';
import { CHAT, chat } from '../support/proxy.ts';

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
  const call = (body, reply = chat.token() + chat.end(), options = {}) => {
    const stream = rig.open(body, options);
    for (const chunk of [reply].flat()) stream.write(chunk);
    stream.end();
    return stream.call;
  };
  const recorded = async () => {
    await rig.meter.idle();
    return rig.records;
  };
  return { ...rig, call, recorded };
}

test("time that we spend on other requests is no stall of the provider's, and a real one is still flagged", () => {
  const { open, clock, cost } = setUp({ gapMs: 200 });
  const stream = open();
  stream.write(chat.token());
  cost.firstTokenMs = 5000;
  open().write(chat.token() + chat.end());
  clock.advance(100);
  stream.write(chat.token());
  expect(stream.flags()).toEqual([]);
  clock.advance(400);
  expect(stream.flags()).toMatchObject([{ kind: 'gap' }]);
});

test('a call joins the task of a large one that has only just ended', async () => {
  const { call, recorded } = setUp();
  const first = agent(300);
  call(first, chunksOf(chat.token('x'.repeat(300 * KB)) + chat.end(), 64 * KB));
  call({ ...first, messages: [...first.messages, { role: 'assistant', content: 'x' }, user('on')] });
  const [earlier, later] = await recorded();
  expect(later.task).toBe(earlier.id);
});

test('compressed tokens are no silence', async () => {
  const { open, clock, stalls } = setUp({ firstTokenMs: 200 });
  const stream = open(CHAT, { replyHeaders: GZIP });
  stream.write(gzipSync(chat.token(), { finishFlush: constants.Z_SYNC_FLUSH }));
  clock.advance(900);
  expect(stalls).toEqual([]);
  await expect.poll(() => stream.call.snapshot().firstTokenMs).toBe(0);
});

describe('past the bound on memory', () => {
  test('samples for estimates are cut down first, which counts only where one is needed', async () => {
    const { open, recorded, unmeasured } = setUp({}, { maxKeptBytes: 200 * KB });
    const streams = Array.from({ length: 30 }, () => open(agent(30)));
    for (const [index, stream] of streams.entries()) {
      stream.write(chat.token() + (index === 0 ? chat.finish + chat.done : chat.end()));
      stream.end();
    }
    expect((await recorded()).filter(({ task }) => task !== null)).toHaveLength(30);
    expect(unmeasured).toEqual(['overload']);
  });

  test('the heaviest request gives up its conversation, and keeps its model, times and counts', async () => {
    const { call, recorded, unmeasured } = setUp({}, { maxKeptBytes: 300 * KB });
    const longMessage = { ...agent(0), messages: [user('word '.repeat(400 * KB))] };
    const [light, heavy] = [agent(300), longMessage].map((body) =>
      call(body, undefined, { chunkBytes: 64 * KB }),
    );
    const records = await recorded();
    const common = { model: 'm', stream: true, outcome: 'ok', firstTokenMs: 0, inputTokens: 7 };
    expect(records.find(({ id }) => id === light.id)).toMatchObject({ ...common, task: light.id });
    expect(records.find(({ id }) => id === heavy.id)).toMatchObject({ ...common, task: null });
    expect([light, heavy].map(({ body }) => body.asked.repeatable === true)).toEqual([true, false]);
    expect(unmeasured).toEqual(['overload']);
  });

  test('a plain reply is read at once, and keeps its counts', async () => {
    const { open, recorded, unmeasured } = setUp({}, { maxKeptBytes: 100 * KB });
    const stream = open({ model: 'm', input: 'a' }, { path: '/v1/embeddings' });
    const reply = { data: [{ embedding: Array(1e5).fill(0.125) }], usage: { prompt_tokens: 9 } };
    for (const chunk of chunksOf(JSON.stringify(reply), 64 * KB)) stream.write(chunk, 'application/json');
    stream.end();
    expect(await recorded()).toMatchObject([{ model: 'm', outcome: 'ok', inputTokens: 9 }]);
    expect(unmeasured).toEqual([]);
  });

  test('a reply that cannot be held even so goes unread, and has no figure that we did not measure', async () => {
    const { call, recorded, unmeasured } = setUp({}, { maxKeptBytes: 100 * KB });
    call(CHAT, [chat.token(), ...chunksOf(chat.token('x'.repeat(900 * KB)) + chat.end(), 64 * KB)]);
    expect(await recorded()).toMatchObject([
      { model: 'm', outcome: 'ok', firstTokenMs: 0, lastTokenMs: null, outputTokens: null },
    ]);
    expect(new Set(unmeasured)).toEqual(new Set(['overload']));
  });

  test('a silent reply that goes unread is judged anew at its next check', () => {
    const { open, clock } = setUp({ firstTokenMs: 60_000, gapMs: 500 }, { maxKeptBytes: 300 * KB });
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

test('an upload that is alone gets one read in each round', async () => {
  const brake = new UploadBrake();
  for (let read = 0; read < 3; read++) {
    expect([brake.spend(KB), brake.spend(60 * KB)]).toEqual([true, false]);
    await new Promise((resume) => brake.wait(resume));
  }
});

test('uploads share one limit for a round, resume in order, and make way for new connections', async () => {
  const brake = new UploadBrake();
  const resumed = [];
  for (let index = 0; index < 20; index++) brake.wait(() => resumed.push(index));
  await nextRound();
  expect(resumed).toEqual([0, 1, 2, 3]);
  expect(Array.from({ length: 50 }, () => brake.spend(64 * KB)).filter(Boolean)).toHaveLength(7);
  brake.noteConnection();
  await nextRound();
  expect(resumed).toHaveLength(5);
  await expect.poll(() => resumed.length).toBe(20);
});
