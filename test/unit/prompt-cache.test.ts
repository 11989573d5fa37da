import { describe, expect, test } from 'vitest';
import { whyOf } from '../../src/explain/why.ts';
import { requestRecord } from '../support/log-lines.ts';
import { metered } from '../support/metered.ts';

const TRACE = { traceparent: `00-${'ab'.repeat(16)}-${'cd'.repeat(8)}-01` };
const NAMINGS = [
  ['no name', {}],
  ['a trace id', TRACE],
  ['a header', { 'x-tailspan-task': 'job' }],
];
const LONG = 'Follow the rules. '.repeat(5000);

/** `texts` are the user's and the model's in turn. */
const turns = (texts, turn) => texts.map((text, index) => turn(text, index % 2 === 1));
const messages = (texts) => turns(texts, (content, own) => ({ role: own ? 'assistant' : 'user', content }));

/** Each reply says that 2,000 tokens were read and, where its API can, written to the cache. */
const APIS = {
  chat: {
    ask: ({ model, system, tools, texts }) => [
      '/v1/chat/completions',
      {
        model,
        messages: [{ role: 'system', content: system }, ...messages(texts)],
        tools: tools.map((name) => ({ type: 'function', function: { name } })),
      },
    ],
    reply: (content) => ({
      choices: [{ message: { content }, finish_reason: 'stop' }],
      usage: {
        prompt_tokens: 2000,
        completion_tokens: 1,
        prompt_tokens_details: { cached_tokens: 0, cache_write_tokens: 2000 },
      },
    }),
  },
  responses: {
    ask: ({ model, system, tools, texts, previous }) => [
      '/v1/responses',
      {
        model,
        input: messages(texts),
        instructions: system,
        tools: tools.map((name) => ({ type: 'function', name })),
        previous_response_id: previous,
      },
    ],
    reply: (text) => ({
      id: `resp_${text}`,
      object: 'response',
      status: 'completed',
      output: [{ type: 'message', content: [{ type: 'output_text', text }] }],
      usage: {
        input_tokens: 2000,
        output_tokens: 1,
        input_tokens_details: { cached_tokens: 0, cache_write_tokens: 2000 },
      },
    }),
  },
  anthropic: {
    ask: ({ model, system, tools, texts }) => [
      '/v1/messages',
      { model, system, messages: messages(texts), tools: tools.map((name) => ({ name })) },
    ],
    reply: (text, model) => ({
      type: 'message',
      model,
      content: [{ type: 'text', text }],
      stop_reason: 'end_turn',
      usage: {
        input_tokens: 0,
        cache_read_input_tokens: 0,
        cache_creation_input_tokens: 2000,
        output_tokens: 1,
      },
    }),
  },
  bedrock: {
    ask: ({ model, system, tools, texts }) => [
      `/model/${model}/converse`,
      {
        system: [{ text: system }],
        messages: turns(texts, (text, own) => ({ role: own ? 'assistant' : 'user', content: [{ text }] })),
        toolConfig: { tools: tools.map((name) => ({ toolSpec: { name } })) },
      },
    ],
    reply: (text) => ({
      output: { message: { content: [{ text }] } },
      stopReason: 'end_turn',
      usage: { inputTokens: 0, cacheReadInputTokens: 0, cacheWriteInputTokens: 2000, outputTokens: 1 },
    }),
  },
  gemini: {
    ask: ({ model, system, tools, texts }) => [
      `/v1beta/models/${model}:generateContent`,
      {
        contents: turns(texts, (text, own) => ({ role: own ? 'model' : 'user', parts: [{ text }] })),
        systemInstruction: { parts: [{ text: system }] },
        tools: [{ functionDeclarations: tools.map((name) => ({ name })) }],
      },
    ],
    reply: (text) => ({
      candidates: [{ content: { parts: [{ text }] }, finishReason: 'STOP' }],
      usageMetadata: { promptTokenCount: 2000, candidatesTokenCount: 1 },
    }),
  },
};

function setUp(api, headers = {}) {
  const { open, clock, records, meter } = metered();
  /** One call of 2 s. Returns its record. */
  async function call(texts, { answer = 'A1', servedBy, ...prompt } = {}) {
    const [path, body] = APIS[api].ask({ model: 'm', system: LONG, tools: ['f', 'g'], texts, ...prompt });
    const stream = open(body, { path, headers, chunkBytes: 16_384 });
    clock.advance(2000);
    stream.write(JSON.stringify(APIS[api].reply(answer, servedBy)), 'application/json');
    stream.end();
    await meter.idle();
    return records.at(-1);
  }
  return { call, clock };
}

describe.each(Object.keys(APIS))('in the %s API', (api) => {
  test.each(NAMINGS)('a timestamp in the system prompt is named, in a task with %s', async (_, headers) => {
    const { call } = setUp(api, headers);
    const first = await call(['Q1'], { system: `It is 10:00:00. ${LONG}` });
    const second = await call(['Q1', 'A1', 'Q2'], { system: `It is 10:00:02. ${LONG}` });
    expect(first).not.toHaveProperty('promptChange');
    expect(second).toMatchObject({ promptChange: 'system', task: first.task });
    expect(second.cacheWriteTokens).toBe(api === 'gemini' ? undefined : 2000);
    expect(whyOf(second)).toEqual({
      cause: 'request',
      text: "It took 2 s. The system prompt differs from the task's last call, so 2,000 tokens were read without the cache.",
    });
  });

  test.each([
    [undefined, {}],
    ['model', { model: 'other', tools: [], system: 'New.' }],
    ['tools', { tools: ['f'], system: 'New.' }],
    ['tools', { tools: ['g', 'f'] }],
  ])('the first part that differs is %s after %j', async (part, change) => {
    const { call } = setUp(api);
    await call(['Q1']);
    expect((await call(['Q1', 'A1', 'Q2'], change)).promptChange).toBe(part);
  });
});

test('a rewritten history is a change of the messages, and an unrelated call of the trace is none', async () => {
  const { call } = setUp('chat', TRACE);
  await call(['Q1']);
  expect((await call(['Summary', 'A1', 'Q2'], { answer: 'A2' })).promptChange).toBe('messages');
  expect((await call(['Give it a title'], { system: 'Be brief.' })).promptChange).toBeUndefined();
});

test('users who open alike under prompts of their own have changed nothing', async () => {
  const { call } = setUp('chat');
  for (const system of ['Ann', 'Bo']) await call(['Hi'], { system, answer: 'Hello' });
  expect((await call(['Hi', 'Hello', 'Q2'], { system: 'Ann' })).promptChange).toBeUndefined();
  expect((await call(['Hi', 'Hello, Cy', 'Q2'], { system: 'Cy' })).promptChange).toBeUndefined();
});

test('a call with previous_response_id has to repeat only its instructions and tools', async () => {
  const { call } = setUp('responses');
  await call(['Q1']);
  expect((await call(['Q2'], { previous: 'resp_A1', answer: 'A2' })).promptChange).toBeUndefined();
  expect((await call(['Q3'], { previous: 'resp_A2', system: 'New.' })).promptChange).toBe('system');
});

test.each([
  ['claude-sonnet-4-5', undefined],
  ['qwen3-coder', 'system'],
])("Claude Code's billing line, served by %s, is the change %s", async (servedBy, part) => {
  const { call } = setUp('anthropic');
  const prompt = (value) => ({
    model: 'claude-sonnet-4-5',
    servedBy,
    system: [`x-anthropic-billing-header: cc_version=2.1.0; cch=${value};`, LONG].map((text) => ({ text })),
  });
  await call(['Q1'], prompt('1a2b3'));
  expect((await call(['Q1', 'A1', 'Q2'], prompt('4c5d6'))).promptChange).toBe(part);
});

test.each([
  [{}, "The cache had probably expired in the 10 min since the task's last call, so 2,000 tokens"],
  [{ system: 'New.' }, 'last call, but the cache had probably expired in the 10 min since then'],
])('a miss after a long pause is not blamed on the request %j', async (change, words) => {
  const { call, clock } = setUp('chat');
  await call(['Q1']);
  clock.advance(600_000);
  const why = whyOf(await call(['Q1', 'A1', 'Q2'], change));
  expect(why).toEqual({ cause: null, text: expect.stringContaining(words) });
});

describe('after a change', () => {
  const stall = { kind: 'first_token', atMs: 5000, limitMs: 5000, cause: 'provider' };
  const slow = { promptChange: 'system', firstTokenMs: 9000, totalMs: 9500, stalls: [stall] };
  const missed = { ...slow, inputTokens: 125_946, cachedTokens: 0, tokenSource: 'reported' };

  test.each([
    ['a miss', 'request', {}, 'so 125,946 tokens were read without the cache.'],
    ['a hit', 'provider', { cachedTokens: 120_000 }, 'but 95% of the input still came from the cache.'],
    ['no usage', 'provider', { cachedTokens: null, tokenSource: 'estimated' }, "task's last call."],
    ['a cache never asked for', 'provider', { model: 'claude-x', cacheWriteTokens: 0 }, "task's last call."],
    ['a prompt too short for the wait', 'provider', { inputTokens: 1500 }, 'without the cache.'],
    ["a wait in the server's queue", 'provider', { serverQueueMs: 8000 }, 'without the cache.'],
    ['a wait in our queue', 'queue', { queueMs: 8000 }, 'without the cache.'],
    ['hidden reasoning', 'provider', { reasoningTokens: 800 }, 'without the cache.'],
    ['a quick first token', null, { firstTokenMs: 300, stalls: [] }, 'without the cache.'],
  ])('%s has the cause %s', (_, cause, fields, words) => {
    expect(whyOf(requestRecord({ ...missed, ...fields }))).toEqual({
      cause,
      text: expect.stringContaining(words),
    });
  });
});

test.each([
  [{ status: 400 }, 'request'],
  [{ status: 401 }, 'request'],
  [{ status: 408 }, 'provider'],
  [{ status: 429 }, 'provider'],
  [{ status: 500 }, 'provider'],
  [{ status: 401, replica: 'fallback' }, 'provider'],
  [{ status: 404, replica: 'gpu-2:8000', replicaSick: true }, 'provider'],
])('the refusal %j has the cause %s', (fields, cause) => {
  expect(whyOf(requestRecord({ outcome: 'upstream_error', ...fields })).cause).toBe(cause);
});
