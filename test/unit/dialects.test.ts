// What the recordings do not show. The shapes follow each provider's API reference.
import { describe, expect, test } from 'vitest';
import { errorReply } from '../../src/protocols/dialects/error-reply.ts';
import { dialectFor } from '../../src/protocols/dialects/registry.ts';
import {
  awsEvent,
  awsFrame,
  chatChunk,
  decodeReply,
  events,
  lines,
  namedEvents,
  openReply,
} from '../support/decoding.ts';

const JSON_TYPE = 'application/json';
const AWS_TYPE = 'application/vnd.amazon.eventstream';
const counts = (inputTokens, outputTokens, rest) => ({ usage: { inputTokens, outputTokens, ...rest } });

/** Whether the stream shows an open reasoning item or tool call after each event. */
function thinkingAfterEach(path, payloads, type = 'text/event-stream') {
  const { push, seen } = openReply({ path, type });
  return payloads.map((payload) => {
    push(type === AWS_TYPE ? payload : events(payload));
    return seen.thinking.at(-1) ?? false;
  });
}

test.each([
  ['/chat/completions/', 'openai.chat'],
  ['/openai/deployments/d/chat/completions', 'openai.chat'],
  ['/v1beta/openai/chat/completions', 'openai.chat'],
  ['/v1/projects/p/locations/l/publishers/mistralai/models/m:streamRawPredict', 'openai.chat'],
  ['/v1/fim/completions', 'openai.completions'],
  ['/backend-api/codex/responses', 'openai.responses'],
  ['/v1/audio/speech', 'openai.speech'],
  ['/v1/audio/translations', 'openai.transcription'],
  ['/anthropic/v1/messages', 'anthropic.messages'],
  ['/v1/projects/p/locations/l/publishers/anthropic/models/c@1:rawPredict', 'anthropic.messages'],
  ['/v1beta/tunedModels/t:generateContent', 'gemini.generate'],
  ['/model/arn:aws:bedrock:r:1:inference-profile/m/converse', 'bedrock.converse'],
  ['/v1/responses/compact', 'openai.responses'],
  ['/v1/messages/count_tokens', undefined],
  ['/v1/threads/t/messages', undefined],
  ['/v1/projects/p/locations/l/publishers/anthropic/models/count-tokens:rawPredict', undefined],
  ['/v1beta/models/m:countTokens', undefined],
  ['/api/embeddings', 'ollama.embed'],
  ['/api/v1/embeddings', 'openai.embeddings'],
  ['/v1beta/interactions', 'gemini.interactions'],
  ['/v1beta1/projects/p/locations/l/interactions', 'gemini.interactions'],
  ['/v1beta/interactions/i/cancel', undefined],
  ['/v1/projects/p/locations/l/publishers/google/models/imagen-4:predict', undefined],
  ['/v1internal:loadCodeAssist', undefined],
])('POST %s is %s', (path, api) => {
  expect(dialectFor('POST', path)?.api).toBe(api);
  expect(dialectFor('GET', path)).toBeNull();
});

test.each([
  ['/v1/models', { error: { message: 'Busy.', type: 'rate_limit_error', param: null, code: 'queue' } }],
  ['/v1/messages/count_tokens', { type: 'error', error: { type: 'rate_limit_error', message: 'Busy.' } }],
  ['/v1beta/models', { error: { code: 429, message: 'Busy.', status: 'RESOURCE_EXHAUSTED' } }],
  ['/api/tags', { error: 'Busy.' }],
  ['/model/m/converse', { message: 'Busy.' }],
])('our own error for %s has the shape that its client reads', (path, body) => {
  expect(
    JSON.parse(errorReply(null, path, { status: 429, code: 'queue', message: 'Busy.' }, {}).body),
  ).toEqual(body);
});

describe('OpenAI chat', () => {
  test('finishes with the last of its choices', () => {
    const { push, seen } = openReply({ choices: 2 });
    push(events(chatChunk({ content: 'a' }, 'length', 0), chatChunk({ content: 'b' }, null, 1)));
    expect(seen.finish).toBeUndefined();
    push(events(chatChunk({}, 'stop', 1)));
    expect(seen.finish).toBe('length');
  });

  test('is whole when a server ignored n', async () => {
    expect(await decodeReply(events(chatChunk({}, 'stop')), { choices: 3 })).toMatchObject({
      finish: 'stop',
    });
  });

  test('keeps the finish reason when a server numbers its chunks as choices', async () => {
    const body = events(chatChunk({ content: 'a' }, null, 0), chatChunk({}, 'length', 1), '[DONE]');
    expect((await decodeReply(body)).finish).toBe('length');
  });

  test('a message that repeats the deltas so far is not read again', async () => {
    const chunk = (content, soFar) => ({
      object: 'chat.completion',
      choices: [{ delta: { content }, message: { content: soFar } }],
    });
    const { outputs } = await decodeReply(events(chunk('a', 'a'), chunk('b', 'ab'), chunk('', 'ab')));
    expect(outputs.map(([, text]) => text)).toEqual(['a', 'b']);
  });

  test.each([
    [{ function_call: { name: 'f' } }, ['tool', 'f']],
    [{ tool_calls: [{ custom: { input: 'x' } }] }, ['tool', 'x']],
    [{ audio: { data: 'AAAA' } }, ['audio', '']],
    [{ reasoning_details: [{ type: 'reasoning.summary', summary: 's' }] }, ['reasoning', 's']],
    [{ reasoning: 'r', reasoning_content: 'r', reasoning_details: [{ text: 'r' }] }, ['reasoning', 'r']],
  ])('%j is one output', async (delta, output) => {
    expect((await decodeReply(events(chatChunk(delta)))).outputs).toEqual([output]);
  });

  test('a tool call is open until answer text or the finish', () => {
    const call = chatChunk({ tool_calls: [{ id: 'c', function: { name: 'f', arguments: '' } }] });
    const text = chatChunk({ content: 'a' });
    const payloads = [text, call, chatChunk({ content: '' }), text, call, chatChunk({}, 'tool_calls')];
    expect(thinkingAfterEach('/chat/completions', payloads)).toEqual([false, true, true, false, true, false]);
  });

  test('the finish reason "error" is an error', async () => {
    expect(await decodeReply(events(chatChunk({}, 'error'), '[DONE]'))).toMatchObject({ error: 'error' });
  });

  test('counts that cannot be true are null', async () => {
    const usage = '{"prompt_tokens":-1,"completion_tokens":1e999,"cached_tokens":"3","reasoning_tokens":[2]}';
    const reply = await decodeReply(events(`{"usage":${usage}}`));
    expect(Object.values(reply.usage)).toEqual([null, null, null, null]);
  });
});

describe('OpenAI Responses', () => {
  const path = '/v1/responses';

  test('items other than messages are open until the last is done', () => {
    const item = (step, output_index, type) => ({
      type: `response.output_item.${step}`,
      output_index,
      item: { type },
    });
    const payloads = [
      item('added', 0, 'reasoning'),
      item('added', 1, 'web_search_call'),
      item('done', 0),
      item('done', 1),
      item('added', 2, 'message'),
    ];
    expect(thinkingAfterEach(path, payloads)).toEqual([true, true, true, false, false]);
  });

  test('an incomplete response finishes with its reason', async () => {
    const response = { id: 'r', incomplete_details: { reason: 'max_output_tokens' } };
    expect(await decodeReply(events({ type: 'response.incomplete', response }), { path })).toMatchObject({
      finish: 'max_output_tokens',
      terminal: true,
      references: [['response', 'r']],
    });
  });

  test.each([
    [{ status: 'queued' }, undefined],
    [{ status: 'in_progress' }, undefined],
    [{ status: 'completed', incomplete_details: { reason: '' } }, 'completed'],
  ])('a plain reply with %j finishes with %s', async (body, finish) => {
    expect((await decodeReply(JSON.stringify(body), { path, type: JSON_TYPE })).finish).toBe(finish);
  });

  test('an error may have its code at the top level', async () => {
    expect((await decodeReply(events({ type: 'error', code: 'server_error' }), { path })).error).toBe(
      'server_error',
    );
  });
});

describe('OpenAI audio', () => {
  const usage = { input_tokens: 4, output_tokens: 9, total_tokens: 13 };

  test('each chunk of speech is an event, and only a clean end is its terminal', async () => {
    for (const clean of [true, false]) {
      const { push, end } = openReply({ path: '/v1/audio/speech', type: 'audio/mpeg' });
      push('ID3', 'data:');
      const reply = await end(clean);
      expect(reply).toMatchObject({ timed: true, times: [3, 8] });
      expect(reply.terminal ?? false).toBe(clean);
    }
  });

  test.each([
    ['speech', { type: 'speech.audio.delta', audio: 'AAAA' }, 'speech.audio.done', ['audio', '']],
    ['speech', { type: 'speech.audio.delta', audio_data: 'AAAA' }, 'speech.audio.done', ['audio', '']],
    [
      'transcriptions',
      { type: 'transcript.text.delta', delta: 'a' },
      'transcript.text.done',
      ['answer', 'a'],
    ],
  ])('events of %s', async (name, delta, type, output) => {
    const reply = await decodeReply(events(delta, { type, text: 'a', usage }), { path: `/v1/audio/${name}` });
    expect(reply).toMatchObject({ outputs: [output], terminal: true, ...counts(4, 9) });
  });
});

describe('Anthropic', () => {
  const path = '/v1/messages';
  const start = (index, type, rest = {}) => ({
    type: 'content_block_start',
    index,
    content_block: { type, ...rest },
  });
  const stop = (index) => ({ type: 'content_block_stop', index });

  test("thinking is open until its block stops, and a provider's tool until its result", () => {
    const payloads = [
      start(0, 'thinking'),
      { type: 'ping' },
      stop(0),
      start(1, 'server_tool_use'),
      stop(1),
      start(2, 'web_search_tool_result'),
      stop(2),
      start(3, 'text'),
    ];
    expect(thinkingAfterEach(path, payloads)).toEqual([true, true, false, true, true, true, false, false]);
  });

  test("one tool's result does not close another that is still running", () => {
    const call = (index, id) => [start(index, 'server_tool_use', { id }), stop(index)];
    const result = (index, tool_use_id) => [
      start(index, 'web_fetch_tool_result', { tool_use_id }),
      stop(index),
    ];
    const payloads = [...call(0, 'a'), ...call(1, 'b'), ...result(2, 'a'), ...result(3, 'b')];
    expect(thinkingAfterEach(path, payloads).indexOf(false)).toBe(payloads.length - 1);
  });

  test('the model that takes over is the one that served', async () => {
    const opening = { type: 'message_start', message: { model: 'first' } };
    const body = namedEvents(opening, start(0, 'fallback', { to: { model: 'second' } }));
    expect((await decodeReply(body, { path })).model).toBe('second');
  });

  test('the output count of message_start is not final', async () => {
    const opening = { type: 'message_start', message: { usage: { input_tokens: 3, output_tokens: 1 } } };
    expect(await decodeReply(namedEvents(opening), { path })).toMatchObject({
      final: false,
      ...counts(3, 1),
    });
  });

  test('JSON that is no message has not finished', async () => {
    expect(await decodeReply('{"ok":true}', { path, type: JSON_TYPE })).not.toHaveProperty('finish');
  });
});

describe('Gemini', () => {
  const path = '/v1beta/models/m:streamGenerateContent';

  test('a blocked prompt is a whole reply', async () => {
    const reply = await decodeReply(events({ promptFeedback: { blockReason: 'SAFETY' } }), { path });
    expect(reply).toMatchObject({ finish: 'SAFETY', terminal: true, outputs: [] });
  });

  test.each([
    [{ candidates: [{ finishReason: 1 }] }, 'STOP'],
    [{ candidates: [{ finishReason: 9 }] }, '9'],
    [{ promptFeedback: { blockReason: 1 } }, 'SAFETY'],
    [{ candidates: [{ finishReason: 0 }] }, undefined],
    [{ candidates: [{ finishReason: 'FINISH_REASON_UNSPECIFIED' }] }, undefined],
    [{ promptFeedback: { blockReason: 'BLOCKED_REASON_UNSPECIFIED' } }, undefined],
  ])('%j finishes with %s', async (payload, finish) => {
    expect((await decodeReply(JSON.stringify([payload]), { path, type: JSON_TYPE })).finish).toBe(finish);
  });

  test("a draft image and a provider's tool are open until answer text", () => {
    const parts = [
      { thought: true, inlineData: { data: 'AAAA' } },
      { text: 'a' },
      { toolCall: {} },
      { text: 'b' },
    ];
    const payloads = parts.map((part) => ({ candidates: [{ content: { parts: [part] } }] }));
    expect(thinkingAfterEach(path, payloads)).toEqual([true, false, true, false]);
  });

  test('an image of megabytes is output, and the usage behind it is read', async () => {
    const parts = [{ inlineData: { data: 'A'.repeat(5e6) } }];
    const usageMetadata = { promptTokenCount: 7, candidatesTokenCount: 1290 };
    const body = JSON.stringify([
      { candidates: [{ content: { parts }, finishReason: 'STOP' }], usageMetadata },
    ]);
    expect(await decodeReply(body, { path, type: JSON_TYPE })).toMatchObject({
      outputs: [['audio', '']],
      terminal: true,
      ...counts(7, 1290),
    });
  });
});

describe('Bedrock', () => {
  const invoke = { path: '/model/m/invoke-with-response-stream', type: AWS_TYPE };
  const chunk = (payload) =>
    awsEvent('chunk', { bytes: Buffer.from(JSON.stringify(payload)).toString('base64') });
  const metrics = { 'amazon-bedrock-invocationMetrics': { inputTokenCount: 7, outputTokenCount: 3 } };

  test.each([
    { generation: 'a', stop_reason: 'stop' },
    { outputs: [{ text: 'a', stop_reason: 'stop' }] },
    { completion: 'a', stop_reason: 'stop' },
    { choices: [{ text: 'a', stop_reason: 'stop' }] },
    { choices: [{ message: { content: 'a' }, stop_reason: 'stop' }] },
    { ...chatChunk({ content: 'a' }, 'stop'), metadata: {} },
  ])('invoke reads %j', async (payload) => {
    expect(await decodeReply(chunk({ ...payload, ...metrics }), invoke)).toMatchObject({
      outputs: [['answer', 'a']],
      finish: 'stop',
      terminal: true,
      ...counts(7, 3),
    });
  });

  test('a prompt that a guardrail blocked is a whole reply', async () => {
    const blocked = chunk({ outputText: 'No.', 'amazon-bedrock-guardrailAction': 'INTERVENED' });
    expect((await decodeReply(blocked, invoke)).finish).toBe('guardrail_intervened');
  });

  test("invoke reads Command R's events", async () => {
    const body = [
      { event_type: 'stream-start' },
      { event_type: 'text-generation', text: 'a' },
      { event_type: 'stream-end', finish_reason: 'COMPLETE', ...metrics },
    ];
    expect(await decodeReply(body.map(chunk), invoke)).toMatchObject({
      outputs: [['answer', 'a']],
      finish: 'COMPLETE',
      unmeasured: [],
      ...counts(7, 3),
    });
  });

  test("Converse's hidden reasoning is open until its block stops, and a provider's tool until its result", () => {
    const block = (step, contentBlockIndex, rest = {}) =>
      awsEvent(`contentBlock${step}`, { contentBlockIndex, ...rest });
    const frames = [
      block('Delta', 0, { delta: { reasoningContent: { redactedContent: 'AAAA' } } }),
      block('Stop', 0),
      block('Start', 1, { start: { toolUse: { toolUseId: 't', name: 'f', type: 'server_tool_use' } } }),
      block('Stop', 1),
      block('Start', 2, { start: { toolResult: { toolUseId: 't' } } }),
      block('Stop', 2),
    ];
    const open = thinkingAfterEach('/model/m/converse-stream', frames, AWS_TYPE);
    expect(open).toEqual([true, false, true, true, true, false]);
  });

  test("Bedrock's own count does not lose the cache", async () => {
    const usage = { input_tokens: 7, cache_read_input_tokens: 100 };
    const body = [
      chunk({ type: 'message_start', message: { usage } }),
      chunk({ type: 'message_stop', ...metrics }),
    ];
    expect(await decodeReply(body, invoke)).toMatchObject(counts(107, 3, { cachedTokens: 100 }));
  });

  test('a plain reply has its counts in headers', async () => {
    const headers = { 'x-amzn-bedrock-input-token-count': '7', 'x-amzn-bedrock-output-token-count': '3' };
    const options = { path: '/model/m/invoke', type: JSON_TYPE, headers };
    expect(await decodeReply('{"outputs":[{"text":"a"}]}', options)).toMatchObject(counts(7, 3));
  });

  test.each([
    { ':message-type': 'exception', ':exception-type': 'throttled' },
    { ':message-type': 'error', ':error-code': 'throttled' },
  ])('a frame with %j is an error', async (headers) => {
    expect((await decodeReply(awsFrame(headers, { message: 'm' }), invoke)).error).toBe('throttled');
  });
});

test('Ollama reasons and calls tools, and its last line needs no newline', async () => {
  const body = lines(
    { message: { content: '', thinking: 't' }, done: false },
    { message: { tool_calls: [{ function: { name: 'f', arguments: {} } }] }, done: false },
    { done: true, done_reason: 'stop', eval_count: 3 },
  );
  expect(
    await decodeReply(body.trimEnd(), { path: '/api/chat', type: 'application/x-ndjson' }),
  ).toMatchObject({
    outputs: [
      ['reasoning', 't'],
      ['tool', 'f'],
    ],
    references: [['toolCall', 'f']],
    finish: 'stop',
    ...counts(null, 3),
  });
});

test("Ollama's cached tokens are part of its prompt count", async () => {
  const body = lines({ done: true, prompt_eval_count: 9, prompt_eval_cached_count: 8, eval_count: 1 });
  expect(await decodeReply(body, { path: '/api/generate', type: 'application/x-ndjson' })).toMatchObject(
    counts(9, 1, { cachedTokens: 8 }),
  );
});

test('Cohere answers in one piece', async () => {
  const usage = { billed_units: { input_tokens: 1 }, tokens: { input_tokens: 70, output_tokens: 3 } };
  const body = JSON.stringify({ message: { content: [{ text: 'a' }] }, finish_reason: 'COMPLETE', usage });
  expect(await decodeReply(body, { path: '/v2/chat', type: JSON_TYPE })).toMatchObject({
    outputs: [['answer', 'a']],
    finish: 'COMPLETE',
    ...counts(70, 3),
  });
});
