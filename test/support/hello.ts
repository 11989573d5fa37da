// The shortest whole stream that each API's clients accept. Its text is "Hello there".
import { chatChunk, events, namedEvents } from './decoding.ts';

const WORDS = ['Hello', ' there'];
const model = 'm';

const chat = events(
  ...[...WORDS.map((content) => chatChunk({ role: 'assistant', content })), chatChunk({}, 'stop')].map(
    (chunk) => ({ id: 'c', object: 'chat.completion.chunk', created: 1, model, ...chunk }),
  ),
  '[DONE]',
);

const response = { id: 'resp_1', object: 'response', created_at: 1, model, output: [] };
const item = { id: 'msg_1', type: 'message', role: 'assistant', content: [] };
const done = { ...item, content: [{ type: 'output_text', text: WORDS.join(''), annotations: [] }] };
const place = { item_id: item.id, output_index: 0, content_index: 0 };
const usage = { input_tokens: 5, output_tokens: 2, total_tokens: 7 };
export const RESPONSES_EVENTS = [
  { type: 'response.created', response },
  { type: 'response.output_item.added', output_index: 0, item },
  ...WORDS.map((delta) => ({ type: 'response.output_text.delta', ...place, delta })),
  { type: 'response.output_item.done', output_index: 0, item: done },
  { type: 'response.completed', response: { ...response, status: 'completed', output: [done], usage } },
];

const messages = namedEvents(
  { type: 'message_start', message: { ...item, model, usage: { input_tokens: 5, output_tokens: 0 } } },
  { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
  ...WORDS.map((text) => ({ type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } })),
  { type: 'content_block_stop', index: 0 },
  { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 2 } },
  { type: 'message_stop' },
);

const candidate = (text) => ({ content: { role: 'model', parts: [{ text }] } });
const gemini = events(
  { candidates: [candidate(WORDS[0])] },
  { candidates: [{ ...candidate(WORDS[1]), finishReason: 'STOP' }] },
);

const STREAMS = {
  '/chat/completions': chat,
  '/responses': namedEvents(...RESPONSES_EVENTS),
  '/v1/messages': messages,
  ':streamRawPredict': messages,
  ':streamGenerateContent': gemini,
};

/** Answers a call to a model in its API, Google's upload of a file in its two steps, and all else with 404. */
export function answerHello({ url, headers }, reply) {
  const [path] = url.split('?');
  const stream = Object.entries(STREAMS).find(([end]) => path.endsWith(end))?.[1];
  if (stream !== undefined) return reply.writeHead(200, { 'content-type': 'text/event-stream' }).end(stream);
  reply.setHeader('content-type', 'application/json');
  if (path !== '/upload/v1beta/files') return reply.writeHead(404).end('{}');
  const step =
    headers['x-goog-upload-command'] === 'start'
      ? { 'x-goog-upload-url': `https://generativelanguage.googleapis.com${path}?upload_id=1` }
      : { 'x-goog-upload-status': 'final' };
  reply.writeHead(200, step).end('{"file":{"name":"files/1"}}');
}
