import type { Turn } from '../../core/conversation.ts';
import { nameOf } from '../../core/text.ts';
import type { Dialect, ProxyError } from './dialect.ts';
import { modelInPath, TurnCollector } from './prompt.ts';
import type { ReplyTracker } from './reply-tracker.ts';
import { count, type Fields, fields, isFields, list, oneOrMany, sum, text } from './values.ts';

const ERROR_TYPES: Record<number, string> = {
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  504: 'timeout_error',
};

const INPUT_COUNTS = ['input_tokens', 'cache_read_input_tokens', 'cache_creation_input_tokens'];

export const anthropicMessages: Dialect = {
  api: 'anthropic.messages',
  path: /(?:^|\/v1)\/messages$|\/publishers\/anthropic\/models\/(?!count-tokens:)[^/]+:(?:streamR|r)awPredict$/,
  request: (body, path) => ({
    model: modelInPath(path, /\/publishers\/anthropic\/models\/([^/]+):/) ?? nameOf(body.model),
    stream: body.stream === true || path.includes(':streamRawPredict'),
    turns: turnsOf(body),
  }),
  event(payload, reply, name) {
    switch (payload.type ?? name) {
      case 'content_block_delta': {
        const delta = fields(payload.delta);
        readText(delta, reply);
        // A signature, a citation or a kind that is new to us shows work, though no token.
        if ((delta.text ?? delta.thinking ?? delta.partial_json ?? delta.content) === undefined && delta.type)
          reply.progress();
        // Thinking that is left out of the reply comes as counts.
        if (!delta.thinking && count(delta.estimated_tokens)) reply.open(payload.index);
        return true;
      }
      case 'content_block_start':
        startBlock(fields(payload.content_block), payload.index, reply);
        return true;
      case 'content_block_stop':
        reply.close(payload.index);
        return true;
      case 'message_start':
        readMessage(fields(payload.message), Boolean(fields(payload.message).stop_reason), reply);
        return true;
      case 'message_delta':
        readUsage(payload.usage, true, reply);
        reply.finish(fields(payload.delta).stop_reason);
        return true;
      case 'message_stop':
        reply.terminal();
        return true;
      default:
        return false;
    }
  },
  whole(body, reply) {
    readMessage(body, true, reply);
    return body.type === 'message' || 'stop_reason' in body || Array.isArray(body.content);
  },
  errorBody,
  errorEvent: (error) => ({ name: 'error', data: errorBody(error) }),
};

function errorBody({ status, message }: ProxyError): Fields {
  const type = ERROR_TYPES[status] ?? (status >= 500 ? 'api_error' : 'invalid_request_error');
  return { type: 'error', error: { type, message } };
}

function readMessage(message: Fields, complete: boolean, reply: ReplyTracker): void {
  reply.identify(message.id, message.model);
  for (const block of list(message.content)) readBlock(fields(block), reply);
  readUsage(message.usage, complete, reply);
  reply.finish(message.stop_reason);
}

function startBlock(block: Fields, index: unknown, reply: ReplyTracker): void {
  const type = text(block.type);
  readBlock(block, reply);
  if (type !== 'text') reply.open(index);
  // A tool that the provider runs is open from its call until its own result.
  if (type.endsWith('_tool_use')) reply.open(block.id);
  else if (type.endsWith('_tool_result')) reply.close(block.tool_use_id);
  else if (type === 'fallback') reply.identify(null, fields(block.to).model);
}

function readBlock(block: Fields, reply: ReplyTracker): void {
  if (block.type === 'tool_use') reply.toolCall(block.id, block.name, block.input);
  else if (text(block.type).endsWith('tool_use')) reply.toolOutput(block.name, block.input);
  else readText(block, reply);
}

/** A block and its deltas name their text alike. */
function readText(part: Fields, reply: ReplyTracker): void {
  reply.output('answer', part.text);
  reply.output('reasoning', part.thinking);
  reply.output('tool', part.partial_json);
  if (part.type === 'compaction_delta' || part.type === 'compaction') reply.output('other', part.content);
}

function readUsage(usage: unknown, final: boolean, reply: ReplyTracker): void {
  if (!isFields(usage)) return;
  reply.tier(usage.service_tier);
  // The top level leaves out what compaction used.
  const compactions = list(usage.iterations).filter((entry) => fields(entry).type === 'compaction');
  // Bridges put zeros where they have no input count, and these must not replace a real one.
  const inputIsKnown = INPUT_COUNTS.some((field) => usage[field]);
  const total = (field: string): number | null =>
    compactions.reduce<number | null>(
      (soFar, entry) => sum(soFar, count(fields(entry)[field])),
      reply.latest(inputIsKnown || field === 'output_tokens' ? usage : {}, field),
    );
  const cachedTokens = total('cache_read_input_tokens');
  const cacheWriteTokens = total('cache_creation_input_tokens');
  reply.usage(
    {
      inputTokens: sum(total('input_tokens'), cachedTokens, cacheWriteTokens),
      outputTokens: total('output_tokens'),
      reasoningTokens: count(fields(usage.output_tokens_details).thinking_tokens),
      cachedTokens,
      cacheWriteTokens,
    },
    final && count(usage.output_tokens) !== null,
  );
}

function turnsOf(body: Fields): Turn[] {
  const prompt = new TurnCollector(body.tools).begin('system').content(body.system);
  for (const message of list(body.messages)) {
    prompt.begin(fields(message).role);
    for (const part of oneOrMany(fields(message).content)) {
      const block = fields(part);
      if (block.type === 'tool_use') prompt.toolCall(block.id, block.name, block.input);
      else if (block.type === 'tool_result') prompt.toolResult(block.content);
      else if (fields(block.source).type === 'text') prompt.context(fields(block.source).data);
      else prompt.content(part);
    }
  }
  return prompt.turns;
}
