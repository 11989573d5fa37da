import { expect, test } from 'vitest';
import { awsEvent, chatChunk, decodeReply, events, lines } from '../support/decoding.ts';

const AWS = 'application/vnd.amazon.eventstream';
const invoked = (payload) =>
  awsEvent('chunk', { bytes: Buffer.from(JSON.stringify(payload)).toString('base64') });
const last = (members) => events({ ...chatChunk({}, 'stop'), ...members });

test.each([
  ['Groq', {}, last({ x_groq: { usage: { queue_time: 0.28, total_time: 0.06351 } } }), 343.5],
  ['Cerebras', {}, last({ time_info: { queue_time: 0.004, total_time: 0.0262 } }), 26.2],
  ['llama.cpp', {}, last({ timings: { prompt_ms: 30.25, predicted_ms: 100 } }), 130.3],
  ['Ollama', { path: '/api/chat' }, lines({ done: true, total_duration: 1_897_385_625 }), 1897.4],
  [
    'Converse',
    { path: '/model/m/converse-stream', type: AWS },
    awsEvent('metadata', { metrics: { latencyMs: 753 } }),
    753,
  ],
  [
    'Invoke',
    { path: '/model/m/invoke-with-response-stream', type: AWS },
    invoked({ 'amazon-bedrock-invocationMetrics': { invocationLatency: 910, firstByteLatency: 300 } }),
    910,
  ],
  ['a server that sends an instant', {}, last({ time_info: { total_time: 1_780_977_002 } }), undefined],
  ['a server that sends a word', {}, last({ timings: { prompt_ms: 'fast' } }), undefined],
])("the server's own time is read from %s", async (_, options, body, providerMs) => {
  expect((await decodeReply(body, options)).providerMs).toBe(providerMs);
});

const response = (type, service_tier) => ({ type, response: { service_tier } });
const GEMINI = { path: '/v1/models/m:streamGenerateContent' };

test.each([
  ['chat', {}, last({ service_tier: 'flex' }), 'flex'],
  ['Mistral', {}, last({ usage: { service_tier: 'standard' } }), 'standard'],
  [
    'Responses',
    { path: '/v1/responses' },
    events(response('response.created', 'priority'), response('response.completed', 'default')),
    'default',
  ],
  [
    'Responses, not yet chosen',
    { path: '/v1/responses' },
    events(response('response.created', 'auto')),
    undefined,
  ],
  [
    'Anthropic',
    { path: '/v1/messages' },
    events({ type: 'message_start', message: { usage: { service_tier: 'priority' } } }),
    'priority',
  ],
  ['Gemini', GEMINI, events({ usageMetadata: { serviceTier: 'standard' } }), 'standard'],
  ['Vertex', GEMINI, events({ usageMetadata: { trafficType: 'ON_DEMAND' } }), 'ON_DEMAND'],
  [
    'Converse',
    { path: '/model/m/converse-stream', type: AWS },
    awsEvent('metadata', { serviceTier: { type: 'flex' } }),
    'flex',
  ],
  ['a sentence', {}, last({ service_tier: 'what the user wrote' }), undefined],
])('the tier is read from %s', async (_, options, body, serviceTier) => {
  expect((await decodeReply(body, options)).serviceTier).toBe(serviceTier);
});

test.each([
  ['/v1/chat/completions', last({ id: 'r1' })],
  ['/v1/responses', events({ type: 'response.created', response: { id: 'r1' } })],
  ['/v1/messages', events({ type: 'message_start', message: { id: 'r1' } })],
  [GEMINI.path, events({ candidates: [], responseId: 'r1' })],
  ['/v2/chat', events({ type: 'message-start', id: 'r1' })],
  ['/v1/chat', events({ event_type: 'stream-end', response: { response_id: 'r1' } })],
])("the reply's own id is read from %s", async (path, body) => {
  expect((await decodeReply(body, { path })).references).toEqual([['response', 'r1']]);
});

const VLLM = { metrics: { queue_time_ms: 12, time_to_first_token_ms: 85 } };

test.each([
  ['vLLM', {}, last(VLLM), [12, 85]],
  [
    "vLLM's Responses",
    { path: '/v1/responses' },
    events({ type: 'response.completed', response: VLLM }),
    [12, 85],
  ],
  ['Groq', {}, last({ x_groq: { usage: { queue_time: 0.25, prompt_time: 0.5 } } }), [250, 500]],
  ['Cerebras', {}, last({ time_info: { queue_time: 0.25, prompt_time: 0.5 } }), [250, 500]],
  ['llama.cpp', {}, last({ timings: { prompt_ms: 30 } }), [undefined, 30]],
  ['Ollama', { path: '/api/chat' }, lines({ done: true, prompt_eval_duration: 2e9 }), [undefined, 2000]],
])("the server's queue and prefill are read from %s", async (_, options, body, expected) => {
  const { serverQueueMs, prefillMs } = await decodeReply(body, options);
  expect([serverQueueMs, prefillMs]).toEqual(expected);
});
