import type { Dialect, ProxyError } from './dialect.ts';
import { chatTurns, toolCallsIn } from './openai-chat.ts';
import { plainTurns } from './prompt.ts';
import type { ReplyTracker } from './reply-tracker.ts';
import { count, durationMs, type Fields, fields } from './values.ts';

const NANOSECOND_MS = 1e-6;

const replies = {
  body: 'sequence',
  event: readLine,
  whole(body, reply) {
    reply.pending = body.done === false;
    return readLine(body, reply);
  },
  errorBody: ollamaErrorBody,
} satisfies Partial<Dialect>;

export const ollamaChat: Dialect = {
  ...replies,
  api: 'ollama.chat',
  path: /\/api\/chat$/,
  request: (body) => ({
    stream: body.stream !== false,
    turns: chatTurns(body, nameOfCall),
  }),
};

export const ollamaGenerate: Dialect = {
  ...replies,
  api: 'ollama.generate',
  path: /\/api\/generate$/,
  request: (body) => ({
    stream: body.stream !== false,
    turns: plainTurns(body.system, body.prompt, body.suffix),
    conversational: false,
  }),
};

export function ollamaErrorBody({ message }: ProxyError): Fields {
  return { error: message };
}

export function readOllamaTime(payload: Fields, reply: ReplyTracker): void {
  reply.took(durationMs(payload.total_duration, NANOSECOND_MS));
}

/** Not every version gives a call an id, and not every client sends it back. */
function nameOfCall(call: Fields): unknown {
  return fields(call.function).name;
}

function readLine(payload: Fields, reply: ReplyTracker): boolean {
  const message = fields(payload.message);
  reply.identify(null, payload.model);
  reply.output('reasoning', message.thinking ?? payload.thinking);
  reply.output('answer', message.content ?? payload.response);
  reply.output('audio', payload.image);
  // An image model counts its steps.
  if (payload.completed) reply.open(0);
  for (const call of toolCallsIn(message)) {
    reply.toolCall(nameOfCall(call), nameOfCall(call), fields(call.function).arguments);
  }
  if (payload.done === true) {
    reply.usage({
      inputTokens: count(payload.prompt_eval_count),
      outputTokens: count(payload.eval_count),
      cachedTokens: count(payload.prompt_eval_cached_count),
    });
    readOllamaTime(payload, reply);
    reply.waited(null, durationMs(payload.prompt_eval_duration, NANOSECOND_MS));
    // A call with no prompt only loads the model, or unloads it.
    if (payload.done_reason === 'load' || payload.done_reason === 'unload') reply.lack = 'acknowledged';
    reply.answer();
    reply.finish(payload.done_reason);
    reply.terminal();
  }
  // Many an app's own route is `/api/chat` too, and has a `message` or a `response` of another shape.
  return 'done' in payload || typeof (message.content ?? payload.response) === 'string';
}
