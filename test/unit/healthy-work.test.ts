// On the default ceilings, work that the server shows or that the request asked to be slow is no stall.
import { describe, expect, test } from 'vitest';
import { reasonsUnasked } from '../../src/protocols/dialects/reasoning.ts';
import { events } from '../support/decoding.ts';
import { metered } from '../support/metered.ts';
import {
  GEMINI_PATH,
  gemini,
  JSON_TYPE,
  messages,
  played,
  responses,
  STREAMS,
  times,
} from '../support/played.ts';
import { CHAT, chat } from '../support/proxy.ts';

const MINUTE = 60_000;
const tools = [{ type: 'function', name: 'f' }];
/** Events over a certain size are read by another parser. */
const PADDINGS = [{}, { padding: 'x'.repeat(700) }];

/** The kind and the ceiling of each stall. */
async function stallsOf(steps, { body, ...options } = {}) {
  const { stalls } = await played(steps, { stall: {}, ...options, body: { ...CHAT, ...body } });
  return stalls.map(({ kind, limitMs }) => `${kind} ${limitMs / 1000}`);
}

describe.each(STREAMS)('$api', ({ call, text, end }) => {
  test('a request with tools gets the thinking ceiling', async () => {
    const options = { ...call, body: { tools } };
    expect(await stallsOf([65_000, text(), 35_000, text(), end()], options)).toEqual([]);
    expect(await stallsOf([text(), 241_000], options)).toEqual(['gap 240']);
  });

  test('the flex tier may start late, but not stop halfway', async () => {
    const options = { ...call, body: { service_tier: 'flex' } };
    expect(await stallsOf([5 * MINUTE, text(), 31_000, end()], options)).toEqual(['gap 30']);
  });
});

describe('tools', () => {
  const long = times(400, () => ({ role: 'user', content: 'word '.repeat(200) }));
  const added = { role: 'system', content: [{ type: 'tool_addition' }] };
  test.each([
    [{ functions: tools }, []],
    [{ toolConfig: { tools } }, []],
    [{ request: { tools } }, []],
    [{ mcp_servers: [{ url: 'u' }] }, []],
    [{ web_search_options: {} }, []],
    [{ input: [{ type: 'additional_tools', tools }] }, []],
    [{ messages: [added, ...long] }, []],
    [{ messages: long }, ['gap 30']],
    [{ tools: [] }, ['gap 30']],
    [{ tools, tool_choice: 'none' }, ['gap 30']],
    [{ tools, tool_choice: { type: 'none' } }, ['gap 30']],
    [{ tools, tool_config: { function_calling_config: { mode: 'NONE' } } }, ['gap 30']],
  ])('are found wherever a request declares them: %#', async (body, stalls) => {
    expect(await stallsOf([chat.token(), 35_000, chat.end()], { body })).toEqual(stalls);
  });
});

describe('a count that rises is progress', () => {
  test.each(PADDINGS)("Anthropic's thinking without its text: %#", async (padding) => {
    const thinking = (estimated_tokens) => [
      messages.block(0, { type: 'thinking', thinking: '' }),
      times(150, () => [
        2000,
        messages.delta({ type: 'thinking_delta', thinking: '', estimated_tokens, ...padding }),
      ]),
      messages.stop(0),
      messages.text(),
      messages.end(),
    ];
    expect(await stallsOf(thinking(100), { path: '/v1/messages' })).toEqual([]);
    expect(await stallsOf(thinking(null), { path: '/v1/messages' })).toEqual(['first_token 240']);
  });

  describe.each([
    ['chat', { choices: [{ delta: { role: 'assistant', content: null } }] }],
    ['completions', { choices: [{ text: '' }] }],
    ['Responses', { type: 'response.in_progress', response: {} }],
  ])("llama.cpp's reading of the prompt, in %s", (api, event) => {
    const { call, text, end } = STREAMS.find((stream) => stream.api === api);
    test.each(PADDINGS)('%#', async (padding) => {
      const reading = (step) =>
        times(33, (index) => [
          2000,
          events({ ...event, ...padding, prompt_progress: { processed: index * step } }),
        ]);
      expect(await stallsOf([reading(512), text(), end()], call)).toEqual([]);
      expect(await stallsOf([reading(512), 61_000], call)).toEqual(['first_token 60']);
      expect(await stallsOf([reading(0), text(), end()], call)).toEqual(['first_token 60']);
    });
  });

  test.each([
    ['chat', (count) => events({ choices: [{ delta: {} }], usage: { completion_tokens: count } })],
    ['Gemini', (count) => gemini([], undefined, { thoughtsTokenCount: count })],
  ])('the running usage of %s', async (api, usage) => {
    const { call, text, end } = STREAMS.find((stream) => stream.api === api);
    const reply = (step) => [text(), times(20, (index) => [2000, usage(1 + index * step)]), end()];
    expect(await stallsOf(reply(50), call)).toEqual([]);
    expect(await stallsOf(reply(0), call)).toEqual(['gap 30']);
  });
});

describe('a call that may be queued', () => {
  const late = [65_000, chat.token(), chat.end()];
  test.each([
    { body: { serviceTier: 'SERVICE_TIER_FLEX' } },
    { body: { serviceTier: { type: 'flex' } } },
    { body: { background: true } },
    { headers: { 'x-amzn-bedrock-service-tier': 'flex' } },
    { headers: { 'x-vertex-ai-llm-shared-request-type': 'flex' } },
    { replyHeaders: { 'x-gemini-service-tier': 'flex' } },
  ])('is known by %j', async (options) => {
    expect(await stallsOf(late, options)).toEqual([]);
  });

  test("is known by its reply's opening", async () => {
    const reply = (service_tier) => [responses.event('created', { response: { service_tier } }), 65_000];
    expect(await stallsOf(reply('flex'), { path: '/v1/responses' })).toEqual([]);
    expect(await stallsOf(reply('default'), { path: '/v1/responses' })).toEqual(['first_token 60']);
  });

  test('still has ceilings, and keeps one that was written', async () => {
    const body = { service_tier: 'flex' };
    expect(await stallsOf([31 * MINUTE], { body })).toEqual(['first_token 900', 'total 1800']);
    expect(await stallsOf(late, { body, stall: { firstTokenMs: 5000 } })).toEqual(['first_token 5']);
  });
});

describe('a model that reasons unasked', () => {
  test.each([
    'gpt-5',
    'openai/gpt-5.2-codex',
    'o3-mini-2025-01-31',
    'gemini-2.5-pro',
    'gemini-3-flash-preview',
    'grok-4',
    'us.anthropic.claude-opus-5',
    'claude-haiku-5-5',
    'deepseek-r1:8b',
    'Qwen/Qwen3-32B',
    'sonar-deep-research',
  ])('%s is one', (model) => expect(reasonsUnasked(model)).toBe(true));

  test.each([
    'gpt-4o',
    'gpt-4.1',
    'gpt-35-turbo',
    'gpt-5-chat-latest',
    'gemini-2.0-flash',
    'gemini-2.5-flash-lite',
    'grok-4-fast-non-reasoning',
    'claude-sonnet-4-5',
    'Qwen3-30B-A3B-Instruct-2507',
    'qwen-32b',
    'llama3.1',
  ])('%s is none', (model) => expect(reasonsUnasked(model)).toBe(false));

  test('has the thinking ceiling from its first call, unless it is told not to reason', async () => {
    const late = [65_000, chat.token(), chat.end()];
    const body = { model: 'gpt-5' };
    expect(await stallsOf(late, { body })).toEqual([]);
    expect(await stallsOf(late, { body: { ...body, include_reasoning: false } })).toEqual([]);
    expect(await stallsOf([241_000], { body })).toEqual(['first_token 240']);
    expect(await stallsOf(late, { body: { ...body, reasoning_effort: 'none' } })).toEqual(['first_token 60']);
    const path = GEMINI_PATH.replace('/m:', '/gemini-2.5-pro:');
    expect(await stallsOf([65_000, gemini([{ text: 'a' }], 'STOP')], { path })).toEqual([]);
  });

  test('behind an alias is known once a reply has named it', async () => {
    const { clock, open, meter, stalls } = metered();
    const first = open();
    first.write(events({ model: 'gpt-5', choices: [{ delta: { content: 'a' } }] }) + chat.end());
    first.end();
    await meter.idle();
    open();
    clock.advance(241_000);
    expect(stalls).toMatchObject([{ kind: 'first_token', limitMs: 240_000 }]);
  });
});

describe('a long reply', () => {
  const flowing = times(200, () => [5000, chat.token(' word'.repeat(40))]);
  test('passes no default ceiling while it flows, but a written one', async () => {
    expect(await stallsOf([flowing, chat.end()])).toEqual([]);
    expect(await stallsOf([flowing, chat.end()], { stall: { totalMs: 15 * MINUTE } })).toEqual(['total 900']);
  });

  test('passes the default total once it has stopped for that long', async () => {
    expect(await stallsOf([chat.token(), 16 * MINUTE], { stall: { gapMs: false } })).toEqual(['total 900']);
  });

  test('that is not streamed gains nothing by blanks', async () => {
    const blanks = times(16, () => [MINUTE, ' ']);
    expect(await stallsOf(blanks, { body: { stream: false }, type: JSON_TYPE })).toEqual(['total 900']);
  });
});

describe('when the whole machine sleeps', () => {
  const stall = { firstTokenMs: 1000, gapMs: 1000, totalMs: 5000, windowMs: 2000, action: 'abort' };

  test.each([0, 300])('a stream that goes on %d ms after each waking has not stalled', async (afterMs) => {
    const { clock, open, meter, records, aborts } = metered(stall);
    const stream = open();
    for (let sleeps = 0; sleeps < 4; sleeps++) {
      clock.advance(50);
      clock.freeze(3000);
      if (afterMs > 0) clock.advance(afterMs);
      stream.write(chat.token(' word'.repeat(3)));
    }
    clock.advance(200);
    stream.write(chat.end());
    stream.end();
    await meter.idle();
    expect([records, aborts]).toMatchObject([[{ outcome: 'ok', stalls: [] }], []]);
  });

  test('one that stays silent stalls a whole ceiling later', () => {
    const { clock, open, aborts } = metered(stall);
    open().write(chat.token());
    clock.freeze(3000);
    clock.advance(900);
    expect(aborts).toEqual([]);
    clock.advance(350);
    expect(aborts).toEqual(['gap']);
  });
});

describe('compaction', () => {
  const call = {
    path: '/v1/responses/compact',
    body: { model: 'm', input: 'Hello' },
    type: JSON_TYPE,
    stall: {},
  };
  const output = [
    { type: 'message', role: 'user', content: [{ type: 'input_text', text: 'Hello' }] },
    { type: 'compaction', encrypted_content: 'x'.repeat(700) },
  ];

  test('is a call to a model, with its counts and a ceiling', async () => {
    const usage = { input_tokens: 9000, output_tokens: 400 };
    expect(await played([70_000, { object: 'response.compaction', output, usage }], call)).toMatchObject({
      api: 'openai.responses',
      model: 'm',
      outcome: 'ok',
      inputTokens: 9000,
      outputTokens: 400,
      stalls: [],
    });
    expect((await played([16 * MINUTE], call)).kinds).toEqual(['total']);
  });

  test('has no output count where the server gives none', async () => {
    expect(await played({ output }, call)).toMatchObject({ outcome: 'ok', outputTokens: null });
  });
});
