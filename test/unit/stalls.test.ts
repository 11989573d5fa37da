import { describe, expect, test } from 'vitest';
import { metered } from '../support/metered.ts';
import { CHAT, chat, event } from '../support/proxy.ts';

const REASONING = { ...CHAT, reasoning_effort: 'high' };
const MESSAGES = { path: '/v1/messages' };
const named = (payload) => `event: ${payload.type}\n${event(payload)}`;
const anthropic = {
  start: named({ type: 'message_start', message: { usage: { input_tokens: 3, output_tokens: 1 } } }),
  ping: named({ type: 'ping' }),
  text: named({ type: 'content_block_delta', index: 1, delta: { type: 'text_delta', text: 'hi' } }),
  think: named({ type: 'content_block_start', index: 0, content_block: { type: 'thinking', thinking: '' } }),
  stop: named({ type: 'content_block_stop', index: 0 }),
};
const TOOL_START = chat.delta({
  tool_calls: [{ index: 0, id: 'c', function: { name: 'f', arguments: '' } }],
});

function expectOnly(stream, kind, ceilingMs) {
  const flags = stream.flags();
  expect(flags.map((flag) => flag.kind)).toEqual([kind]);
  expect(flags[0].atMs).toBeGreaterThanOrEqual(ceilingMs);
  expect(flags[0].atMs).toBeLessThan(ceilingMs + 250);
}

function emit(clock, stream, count, everyMs, text = chat.token()) {
  for (let index = 0; index < count; index++) {
    clock.advance(everyMs);
    stream.write(text);
  }
}

describe('each kind is flagged by the timer within 250 ms of its default ceiling', () => {
  test('first_token, though a role chunk came', () => {
    const { clock, open } = metered();
    const stream = open();
    stream.write(chat.delta({ role: 'assistant', content: '' }));
    clock.advance(100_000);
    expectOnly(stream, 'first_token', 60_000);
  });

  test('gap, once however often it recurs', () => {
    const { clock, open } = metered({ minTokensPerSecond: false });
    const stream = open();
    emit(clock, stream, 1, 100);
    emit(clock, stream, 3, 40_000);
    expectOnly(stream, 'gap', 30_100);
  });

  test('trickle', () => {
    const { clock, open } = metered();
    const stream = open();
    emit(clock, stream, 60, 500);
    expectOnly(stream, 'trickle', 21_000);
  });

  test('total, the only ceiling of a reply that is not streamed', () => {
    const { clock, open } = metered();
    const stream = open({ ...CHAT, stream: false });
    clock.advance(1_000_000);
    expectOnly(stream, 'total', 900_000);
  });

  test('client, while gap and trickle stand still', async () => {
    const { clock, open, records } = metered();
    const stream = open();
    emit(clock, stream, 10, 10);
    stream.call.observe({ type: 'clientBlocked' });
    clock.advance(100_000);
    stream.call.observe({ type: 'clientResumed' });
    emit(clock, stream, 10, 10);
    expectOnly(stream, 'client', 30_100);
    stream.write(chat.end());
    stream.end();
    expect(records[0]).toMatchObject({ maxGapMs: 10, clientBlockedMs: 100_000, outcome: 'ok' });
  });
});

test.each([
  ['comments', {}, chat.token(), ': keep-alive\n\n'],
  ['empty deltas', {}, chat.token(), chat.delta({ content: '' })],
  ['pings', MESSAGES, anthropic.start + anthropic.text, anthropic.ping],
])('%s are not progress', (_name, options, token, heartbeat) => {
  const { clock, open } = metered({ gapMs: 500 });
  const stream = open(CHAT, options);
  emit(clock, stream, 1, 100, token);
  emit(clock, stream, 20, 100, heartbeat);
  expectOnly(stream, 'gap', 600);
});

test('a stream is stalled now only until it recovers', () => {
  const { clock, open } = metered({ gapMs: 500 });
  const stream = open();
  emit(clock, stream, 1, 100);
  clock.advance(1000);
  expect(stream.call.stalledNow).toEqual(['gap']);
  stream.write(chat.token());
  expect(stream.call.stalledNow).toEqual([]);
  expect(stream.flags()).toHaveLength(1);
});

describe('trickle', () => {
  test('is caught with a short window, where no gap is long', () => {
    const { clock, open } = metered({ gapMs: 500, windowMs: 2000 });
    const stream = open();
    emit(clock, stream, 11, 400);
    expectOnly(stream, 'trickle', 2800);
  });

  test('is caught when tokens are further apart than the window', () => {
    const { clock, open } = metered();
    const stream = open();
    emit(clock, stream, 4, 25_000);
    expectOnly(stream, 'trickle', 70_000);
  });

  test('is caught after a long healthy start, and clears when the pace returns', () => {
    const { clock, open } = metered();
    const stream = open();
    emit(clock, stream, 3000, 20);
    expect(stream.flags()).toEqual([]);
    emit(clock, stream, 22, 1000);
    expect(stream.call.stalledNow).toEqual(['trickle']);
    emit(clock, stream, 100, 20);
    expect(stream.call.stalledNow).toEqual([]);
  });

  test.each([
    [
      'one long pause',
      [
        [5, 100],
        [1, 29_000],
        [50, 100],
      ],
    ],
    ['a pace just over the floor', [[300, 320]]],
    ['a few large chunks', [[8, 9000, chat.token('word '.repeat(100))]]],
    ['Chinese text', [[40, 1000, chat.token('你好世界')]]],
  ])('is not %s', (_name, runs) => {
    const { clock, open } = metered();
    const stream = open();
    for (const run of runs) emit(clock, stream, ...run);
    expect(stream.flags()).toEqual([]);
  });
});

describe('the thinking allowance', () => {
  test.each([
    ['replaces the default', {}, 240_000],
    ['leaves a written ceiling alone', { firstTokenMs: 500 }, 500],
    ['lengthens a written ceiling when it is written too', { firstTokenMs: 500, thinkingMs: 5000 }, 5000],
    ['never shortens a ceiling', { thinkingMs: 5000 }, 60_000],
    ['can be turned off', { thinkingMs: false }, 60_000],
  ])('%s', (_name, rules, ceilingMs) => {
    const { clock, open } = metered(rules);
    const stream = open(REASONING);
    clock.advance(300_000);
    expectOnly(stream, 'first_token', ceilingMs);
  });

  test('ends with the first token of a reasoning request', () => {
    const { clock, open } = metered();
    const stream = open(REASONING);
    emit(clock, stream, 1, 100_000);
    clock.advance(60_000);
    expectOnly(stream, 'gap', 130_000);
  });

  test('goes to a model that has reported reasoning tokens, and to no other', () => {
    const { clock, open } = metered();
    const earlier = open();
    const usage = {
      prompt_tokens: 1,
      completion_tokens: 9,
      completion_tokens_details: { reasoning_tokens: 8 },
    };
    earlier.write(chat.token() + chat.finish + event({ choices: [], usage }));
    earlier.end();
    const [same, different] = [open(), open({ ...CHAT, model: 'plain' })];
    clock.advance(100_000);
    expect(same.flags()).toEqual([]);
    expectOnly(different, 'first_token', 60_000);
  });

  test('covers a tool call whose arguments are held back', () => {
    const { clock, open } = metered();
    const stream = open();
    stream.write(chat.token() + TOOL_START);
    clock.advance(300_000);
    expectOnly(stream, 'gap', 240_000);
  });

  test.each([
    ['before the first token', '', 'first_token', 60_000],
    ['between tokens', anthropic.text, 'gap', 30_000],
  ])(
    'covers an open thinking block %s, and the plain ceiling restarts when it closes',
    (_name, before, kind, plainMs) => {
      const { clock, open } = metered();
      const stream = open(CHAT, MESSAGES);
      stream.write(anthropic.start + before + anthropic.think);
      emit(clock, stream, 10, 10_000, anthropic.ping);
      stream.write(anthropic.stop);
      clock.advance(100_000);
      expectOnly(stream, kind, 100_000 + plainMs);
    },
  );
});

describe('nothing is flagged', () => {
  test('for a pause of our own event loop', () => {
    const { clock, open } = metered({ gapMs: 500, firstTokenMs: 500 });
    const [flowing, waiting] = [open(), open()];
    emit(clock, flowing, 3, 20);
    clock.freeze(5000);
    // Timers run first, and only then are the tokens read that came meanwhile.
    clock.advance(0);
    flowing.write(chat.token());
    clock.advance(200);
    expect([flowing.flags(), waiting.flags()]).toEqual([[], []]);
    expect(flowing.call.snapshot().loopLagMs).toBeGreaterThan(4950);
  });

  test('while connecting, which has its own limit', () => {
    const { clock, open } = metered({ firstTokenMs: 500 });
    const stream = open();
    stream.call.observe({ type: 'connecting' });
    clock.advance(1000);
    expect(stream.flags()).toEqual([]);
  });

  test.each([
    ['after the terminal event', (stream) => stream.write(chat.token() + chat.end())],
    ['after an error event', (stream) => stream.write(chat.token() + event({ error: { code: 'x' } }))],
    ['for a plain reply to a streamed request', (stream) => stream.write('{', 'application/json')],
  ])('%s', (_name, act) => {
    const { clock, open } = metered();
    const stream = open();
    act(stream);
    clock.advance(100_000);
    expect(stream.flags()).toEqual([]);
  });

  test('for a request that is no LLM call, or a ceiling that is off', () => {
    const { clock, open, stalls } = metered({ firstTokenMs: false, totalMs: 200_000 });
    open(CHAT, { path: '/v1/files' });
    const stream = open();
    clock.advance(300_000);
    expect(stalls).toMatchObject([{ id: stream.call.id, kind: 'total' }]);
  });
});

test.each([
  [{ action: 'abort', gapMs: 500 }, ['gap']],
  [{ action: 'abort', firstTokenMs: 500 }, []],
  [{ action: 'abort', totalMs: 50_000 }, ['total']],
  [{ action: 'flag', gapMs: 500 }, []],
])('%j aborts a silent stream only at a written ceiling', (rules, expected) => {
  const { clock, open, aborts } = metered(rules);
  open().write(chat.token());
  clock.advance(100_000);
  expect(aborts).toEqual(expected);
});

test('one timer serves every stream, and none is left at the end', () => {
  const { clock, open } = metered({}, { infer: false, idleMs: 1000 });
  const streams = Array.from({ length: 50 }, () => open());
  for (const stream of streams) emit(clock, stream, 5, 1);
  expect(clock.pendingTimers()).toBe(1);
  for (const stream of streams) stream.end();
  clock.advance(100);
  expect(clock.pendingTimers()).toBe(0);
});
