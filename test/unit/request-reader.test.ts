import zlib from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { dialectFor } from '../../src/protocols/dialects/registry.ts';
import { RequestReader } from '../../src/protocols/request-reader.ts';
import { CHAT, chunksOf, countLosses, decodeRequest } from '../support/decoding.ts';

const GEMINI = '/v1beta/models/g:streamGenerateContent';
const user = (content) => ({ role: 'user', content });
const assistant = (content) => ({ role: 'assistant', content });

test.each([
  [
    CHAT,
    {
      messages: [
        { role: 'developer', content: 'S' },
        user('Q'),
        { ...assistant('A'), tool_calls: [{ id: 'f', function: { name: 'f' } }] },
        { role: 'tool', content: 'R' },
      ],
    },
  ],
  [
    '/v1/responses',
    {
      instructions: 'S',
      input: [
        user([
          { type: 'input_text', text: 'Q' },
          { type: 'input_image', image_url: 'data:' },
        ]),
        { type: 'reasoning', content: [{ text: 'T' }] },
        assistant([{ text: 'A' }]),
        { type: 'function_call', call_id: 'f', name: 'f' },
        { type: 'function_call_output', output: 'R' },
      ],
    },
  ],
  [
    '/v1/messages',
    {
      system: [{ text: 'S' }],
      messages: [
        user('Q'),
        assistant([
          { type: 'thinking', thinking: 'T' },
          { text: 'A' },
          { type: 'tool_use', id: 'f', name: 'f', input: {} },
        ]),
        user([{ type: 'tool_result', content: [{ text: 'R' }] }]),
      ],
    },
  ],
  [
    GEMINI,
    {
      system_instruction: { parts: { text: 'S' } },
      contents: [
        { parts: [{ text: 'Q' }] },
        { role: 'model', parts: [{ text: 'T', thought: true }, { text: 'A' }] },
        { role: 'model', parts: [{ functionCall: { name: 'f' } }] },
        { role: 'user', parts: [{ functionResponse: { response: 'R' } }] },
      ],
    },
  ],
  [
    '/model/m/converse',
    {
      system: [{ text: 'S' }, { cachePoint: {} }],
      messages: [
        user([{ text: 'Q' }]),
        assistant([{ text: 'A' }, { toolUse: { toolUseId: 'f', name: 'f' } }]),
        user([{ toolResult: { content: [{ text: 'R' }] } }]),
      ],
    },
  ],
  [
    '/api/chat',
    {
      messages: [
        { role: 'system', content: 'S' },
        user('Q'),
        { ...assistant('A'), tool_calls: [{ function: { name: 'f' } }] },
        { role: 'tool', content: 'R' },
      ],
    },
  ],
])('a conversation gives the same turns on %s', async (path, body) => {
  expect((await decodeRequest(body, { path })).turns).toEqual([
    { role: 'system', texts: ['S'], part: body.instructions && 'instructions' },
    { role: 'user', texts: ['Q'] },
    { role: 'assistant', texts: ['A', 'f'], answer: 'A', toolCallId: 'f' },
    { role: 'tool', texts: ['R'] },
  ]);
});

test('cache markers and the spelling of content do not change a turn', async () => {
  const marker = { cache_control: { type: 'ephemeral' } };
  const tool = { name: 'f', input_schema: { type: 'object' } };
  const path = '/v1/messages';
  const marked = await decodeRequest(
    { tools: [{ ...tool, ...marker }], messages: [user([{ text: 'Q', ...marker }])] },
    { path },
  );
  const plain = await decodeRequest({ tools: [tool], messages: [user('Q')] }, { path });

  const textsOf = ({ turns }) => turns.map(({ texts }) => texts.map((text) => text.decode?.() ?? text));
  expect(textsOf(marked)).toEqual(textsOf(plain));
  expect(plain.turns.map(({ role }) => role)).toEqual(['system', 'user']);
});

test.each([
  [CHAT, { reasoning_effort: 'high', n: 3 }, { reasoning: true, choices: 3, stream: false }],
  [
    CHAT,
    { reasoning_effort: 'none', stream: 'yes', model: 5 },
    { reasoning: false, stream: false, model: null },
  ],
  [CHAT, { chat_template_kwargs: { enable_thinking: true } }, { reasoning: true }],
  ['/openai/deployments/d%201/chat/completions', {}, { model: 'd 1' }],
  ['/v1/completions', { prompt: ['a', 'b'], n: 2 }, { choices: 4, conversational: false }],
  [
    '/v1/responses',
    { reasoning: { effort: 'low' }, previous_response_id: 'r' },
    { reasoning: true, previousResponseId: 'r' },
  ],
  ['/v1/responses', { reasoning: null }, { reasoning: false }],
  ['/v1/messages', { thinking: { type: 'adaptive' } }, { reasoning: true }],
  ['/v1/messages', { thinking: { type: 'disabled' } }, { reasoning: false }],
  ['/v1/publishers/anthropic/models/c@1:streamRawPredict', {}, { model: 'c@1', stream: true }],
  [GEMINI, { generationConfig: { thinkingConfig: { thinkingBudget: 0 } } }, { reasoning: false }],
  [GEMINI, { generation_config: { thinking_config: { thinking_level: 'HIGH' } } }, { reasoning: true }],
  [
    '/model/m%zz/converse',
    { additionalModelRequestFields: { thinking: { type: 'enabled' } } },
    { model: 'm%zz', reasoning: true },
  ],
  ['/api/generate', { think: true }, { stream: true, reasoning: true }],
])('%s with %j asks for %j', async (path, body, facts) => {
  expect(await decodeRequest(body, { path })).toMatchObject(facts);
});

test.each([
  ['/v1/responses', { reasoning: { mode: 'pro' } }, true],
  ['/v1/responses', { reasoning: { effort: 'none', summary: 'auto' } }, false],
  ['/v1/responses', { reasoning: { effort: null, summary: null } }, false],
  [CHAT, { reasoning: { exclude: true } }, true],
  [CHAT, { reasoning: { enabled: true, effort: 'none' } }, false],
  [CHAT, { reasoning: 'off', thinking_budget: 0, think: false }, false],
  [CHAT, { thinking_budget: 512 }, true],
  [CHAT, { chat_template_kwargs: { reasoning_effort: 'high' } }, true],
  [CHAT, { extra_body: { google: { thinking_config: { thinking_budget: -1 } } } }, true],
  [CHAT, { extra_body: { google: { thinking_config: { thinking_budget: 0 } } } }, false],
  ['/v1/messages', { output_config: { effort: 'max' } }, true],
  ['/v1/messages', { output_config: { effort: 'max' }, thinking: { type: 'disabled' } }, false],
  ['/v2/chat', { thinking: { token_budget: 500 } }, true],
  ['/model/nova/invoke', { inferenceConfig: { reasoningConfig: { type: 'enabled' } } }, true],
])('whether %s with %j asks for reasoning: %s', async (path, body, reasoning) => {
  expect(await decodeRequest(body, { path })).toMatchObject({ reasoning });
});

test('model and stream are found behind more values than are kept', async () => {
  const messages = [user(Array(40_000).fill({ type: 'text', text: 'x' }))];
  const facts = await decodeRequest({ messages, model: 'm', stream: true });

  expect(facts).toMatchObject({ model: 'm', stream: true, unmeasured: ['oversized'] });
  expect(facts.repeatable).toBeFalsy();
});

test.each([
  ['malformed', {}],
  ['encoding', { 'content-encoding': 'gzip' }],
  ['encoding', { 'content-encoding': 'gzip, br' }],
])('an unreadable body (%s, %j) leaves what the path says', async (reason, headers) => {
  const facts = await decodeRequest(['{"contents":'], { path: GEMINI, headers });
  expect(facts).toMatchObject({ model: 'g', stream: true, turns: [], unmeasured: [reason] });
});

test('a byte order mark is no fault', async () => {
  expect((await decodeRequest(chunksOf('\ufeff{"model":"m"}', 1))).model).toBe('m');
});

test.each([
  ['plain', {}, '{"model":"m","messages":[{"con', 'm'],
  ['compressed', { 'content-encoding': 'gzip' }, zlib.gzipSync('{"model":"m"}'), 'm'],
])('a %s request that is abandoned gives the facts that came', (_, headers, start, model) => {
  const losses = countLosses();
  const header = (name) => headers[name];
  const reader = new RequestReader({
    dialect: dialectFor('POST', CHAT),
    path: CHAT,
    header,
    losses,
  });
  reader.push(Buffer.from(start));
  expect(reader.take(false).model).toBe(model);
  expect(losses.reasons).toEqual([]);
});

describe('a form upload', () => {
  test.each([1, 5, 65_536])(
    'gives its fields from either side of the file, in chunks of %i',
    async (size) => {
      const form = new FormData();
      form.set('stream', 'true');
      form.set(
        'file',
        new Blob(['\r\n--\r\nContent-Disposition: form-data; name="model"\r\n\r\nno'.repeat(50)]),
        'model',
      );
      form.set('model', 'whisper-é');
      const request = new Response(form);
      const headers = { 'content-type': request.headers.get('content-type') };
      const body = chunksOf(await request.arrayBuffer(), size);

      const facts = await decodeRequest(body, { path: '/v1/audio/transcriptions', headers });
      expect(facts).toMatchObject({ model: 'whisper-é', stream: true, unmeasured: [] });
    },
  );
});
