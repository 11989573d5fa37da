import type { Turn } from '../../core/conversation.ts';
import { nameOf } from '../../core/text.ts';
import type { Dialect } from './dialect.ts';
import { openaiErrorBody, openaiModel, readOpenaiUsage, readVllmMetrics } from './openai.ts';
import { readItemEvent, readUnstreamed } from './openai-response-items.ts';
import { TurnCollector } from './prompt.ts';
import { errorCodeIn, type ReplyTracker } from './reply-tracker.ts';
import { type Fields, fields, isFields, oneOrMany, text } from './values.ts';

const TERMINAL = /^response\.(?:completed|incomplete|failed|cancelled|done)$/;

export const openaiResponses: Dialect = {
  api: 'openai.responses',
  path: /\/responses$/,
  request: (body, path) => ({
    model: openaiModel(body, path),
    turns: turnsOf(body),
    previousResponseId: nameOf(body.previous_response_id),
    answerOptional: body.background === true,
  }),
  event(payload, reply, name) {
    const type = text(payload.type) || name;
    if (!type.startsWith('response.')) return false;
    if (TERMINAL.test(type)) {
      const response = fields(payload.response);
      readUnstreamed(response, reply);
      readEnding(response, type.slice('response.'.length), reply);
      reply.terminal();
    } else if (type === 'response.error') {
      reply.error(errorCodeIn(payload));
    } else if (isFields(payload.response)) {
      reply.identify(payload.response.id, payload.response.model);
      reply.tier(payload.response.service_tier);
    } else {
      readItemEvent(type, payload, reply);
    }
    return true;
  },
  whole(body, reply) {
    readUnstreamed(body, reply);
    readEnding(body, text(body.status), reply);
    reply.pending = isUnderWay(body.status);
    return body.object === 'response' || body.output === null || Array.isArray(body.output);
  },
  errorBody: openaiErrorBody,
  errorEvent(error, eventsSoFar) {
    // The documentation has the code at the top level, while the client looks for `error`.
    const { code, message } = error;
    const documented = { type: 'error', sequence_number: eventsSoFar, code, message, param: null };
    return { name: 'error', data: { ...documented, ...openaiErrorBody(error) } };
  },
};

/** The model sums a conversation up, in an item that only the provider can read. */
export const openaiCompaction: Dialect = {
  ...openaiResponses,
  path: /\/responses\/compact$/,
  request: (body, path) => ({ ...openaiResponses.request(body, path), wholeOutput: true }),
  whole(body, reply) {
    // The other items repeat the request's own messages, and are no output.
    if (Array.isArray(body.output)) reply.answer();
    readEnding(body, text(body.status), reply);
    return body.object === 'response.compaction' || Array.isArray(body.output);
  },
};

function isUnderWay(status: unknown): boolean {
  return status === 'queued' || status === 'in_progress';
}

/** There is no finish reason in this API, so the status stands in for one. */
function readEnding(response: Fields, status: string, reply: ReplyTracker): void {
  reply.identify(response.id, response.model);
  reply.tier(response.service_tier);
  readOpenaiUsage(response.usage, reply);
  readVllmMetrics(response.metrics, reply);
  if (status === 'failed' || response.status === 'failed')
    reply.error(errorCodeIn(response.error) ?? 'failed');
  else if (!isUnderWay(status)) reply.finish(fields(response.incomplete_details).reason || status);
}

function turnsOf(body: Fields): Turn[] {
  const prompt = new TurnCollector(body.tools)
    .begin('system', 'instructions')
    .content(body.instructions)
    .begin('user');
  for (const entry of oneOrMany(body.input)) {
    const item = isFields(entry) ? entry : { role: 'user', content: entry };
    const type = text(item.type);
    const role = type.endsWith('_output') ? 'tool' : (item.role ?? 'assistant');
    // One reply comes back as several items, which make one turn.
    if (role !== 'assistant' || prompt.role !== 'assistant') prompt.begin(role);
    if (role === 'tool') prompt.toolResult(item.output);
    else if (type.endsWith('_call')) prompt.toolCall(item.call_id, item.name, item.arguments ?? item.input);
    else if (type !== 'reasoning') prompt.content(item.content);
  }
  return prompt.turns;
}
