import type { Turn } from '../../core/conversation.ts';
import { codeOf } from '../../core/text.ts';
import type { Dialect, ProxyError } from './dialect.ts';
import { chatTurns, toolCallsIn } from './openai-chat.ts';
import { flatten, TurnCollector } from './prompt.ts';
import type { ReplyTracker } from './reply-tracker.ts';
import { count, type Fields, fields, isFields, list, oneOrMany, text } from './values.ts';

const V2_EVENT = /^(?:message|content|tool-plan|tool-call|citation)-(?:start|delta|end)$/;

export const cohereChat: Dialect = {
  api: 'cohere.chat',
  path: /\/v[12]\/chat$/,
  request: (body) => ({ turns: body.messages ? chatTurns(body) : v1Turns(body) }),
  event(payload, reply, name) {
    if ('event_type' in payload) return readV1Event(payload, reply);
    const type = text(payload.type) || name;
    const delta = fields(payload.delta);
    reply.identify(payload.id, null);
    readMessage(fields(delta.message), reply);
    if (fields(fields(delta.message).content).type === 'thinking') reply.open(payload.index);
    if (type === 'tool-call-end' || type === 'content-end') reply.close(payload.index);
    if (type === 'message-end') {
      if (delta.error) reply.error(codeOf(delta.finish_reason));
      readEnding(delta.usage, delta.finish_reason, reply);
      reply.terminal();
    }
    return V2_EVENT.test(type);
  },
  whole(body, reply) {
    reply.identify(body.id ?? body.response_id, null);
    readMessage(fields(body.message), reply);
    reply.output('answer', body.text);
    readV1Calls(body, reply);
    readEnding(body.usage ?? body.meta, body.finish_reason, reply);
    return isFields(body.message) || 'text' in body || 'finish_reason' in body;
  },
  errorBody: cohereErrorBody,
  // Cohere's client hands an ending in `ERROR` to the app like any other, and raises nothing.
  missesErrorEvents: () => true,
};

export function cohereErrorBody({ message }: ProxyError): Fields {
  return { message };
}

function readMessage(message: Fields, reply: ReplyTracker): void {
  for (const part of oneOrMany(message.content)) {
    reply.output('reasoning', fields(part).thinking);
    reply.output('answer', fields(part).text);
  }
  reply.output('other', message.tool_plan);
  for (const call of toolCallsIn(message)) {
    reply.toolCall(call.id, fields(call.function).name, fields(call.function).arguments);
  }
}

function readV1Event(payload: Fields, reply: ReplyTracker): true {
  if (payload.event_type === 'text-generation') {
    reply.output('answer', payload.text);
  } else if (payload.event_type === 'tool-calls-chunk') {
    const call = fields(payload.tool_call_delta);
    reply.output('other', payload.text ?? call.text);
    reply.toolCall(null, call.name, call.parameters);
  } else if (payload.event_type === 'tool-calls-generation') {
    if (!reply.gave('tool')) readV1Calls(payload, reply);
  } else if (text(payload.event_type).startsWith('search-')) {
    reply.open(null);
  } else if (payload.event_type === 'stream-end') {
    if (!reply.answered) reply.output('answer', fields(payload.response).text);
    reply.identify(fields(payload.response).response_id, null);
    readEnding(fields(payload.response).meta, payload.finish_reason, reply);
    reply.terminal();
  }
  return true;
}

function readV1Calls(holder: Fields, reply: ReplyTracker): void {
  for (const call of list(holder.tool_calls))
    reply.toolCall(null, fields(call).name, fields(call).parameters);
}

function readEnding(usage: unknown, reason: unknown, reply: ReplyTracker): void {
  readCohereUsage(usage, reply);
  reply.finish(reason);
}

/** `tokens` is what the model processed; `billed_units` can be far less. */
export function readCohereUsage(usage: unknown, reply: ReplyTracker): void {
  const { tokens, billed_units, cached_tokens } = fields(usage);
  const counts = { ...fields(billed_units), ...fields(tokens) };
  reply.usage({
    inputTokens: count(counts.input_tokens),
    outputTokens: count(counts.output_tokens),
    reasoningTokens: count(counts.reasoning_tokens),
    cachedTokens: count(cached_tokens),
  });
}

function v1Turns(body: Fields): Turn[] {
  const prompt = new TurnCollector(body.tools).begin('system').content(body.preamble);
  for (const entry of list(body.chat_history))
    prompt.begin(fields(entry).role).content(fields(entry).message);
  prompt.begin('user').content(body.message).context(flatten(body.documents));
  if (body.tool_results) prompt.toolResult(flatten(body.tool_results));
  return prompt.turns;
}
