import type { Turn } from '../../core/conversation.ts';
import type { Dialect } from './dialect.ts';
import { modelInPath, TurnCollector } from './prompt.ts';
import type { ReplyTracker } from './reply-tracker.ts';
import { count, durationMs, type Fields, fields, isFields, list, sum } from './values.ts';

const EXCEPTIONS: Record<number, string> = { 404: 'ResourceNotFoundException', 429: 'ThrottlingException' };

export const bedrockErrors = {
  errorBody: ({ message }) => ({ message }),
  errorHeaders: ({ status }) => ({
    'x-amzn-errortype':
      EXCEPTIONS[status] ?? (status >= 500 ? 'ServiceUnavailableException' : 'ValidationException'),
  }),
} satisfies Partial<Dialect>;

/** An id can be an ARN with slashes, encoded or not. */
export function bedrockModel(path: string): string | null {
  return modelInPath(path, /\/model\/(.+)\/[\w-]+\/?$/);
}

export const bedrockConverse: Dialect = {
  ...bedrockErrors,
  api: 'bedrock.converse',
  path: /\/model\/.+\/converse(?:-stream)?$/,
  request: (body, path) => ({
    model: bedrockModel(path),
    stream: /-stream\/?$/.test(path),
    turns: turnsOf(body),
  }),
  event(payload, reply, name) {
    switch (name) {
      case 'contentBlockDelta':
        readBlock(fields(payload.delta), reply);
        // Reasoning has no start event, and may have no text.
        if (fields(payload.delta).reasoningContent) reply.open(payload.contentBlockIndex);
        return true;
      case 'contentBlockStart':
        startBlock(fields(payload.start), payload.contentBlockIndex, reply);
        return true;
      case 'contentBlockStop':
        reply.close(payload.contentBlockIndex);
        return true;
      case 'messageStop':
        reply.finish(payload.stopReason);
        return true;
      case 'metadata':
        readMetadata(payload, reply);
        if (reply.finished) reply.terminal();
        return true;
      default:
        return name === 'messageStart';
    }
  },
  whole(body, reply) {
    for (const block of list(fields(fields(body.output).message).content)) readBlock(fields(block), reply);
    readMetadata(body, reply);
    reply.finish(body.stopReason);
    // Other formats have an `output` too, with other things in it.
    const { output } = body;
    const own =
      output === null || (isFields(output) && Object.keys(output).every((name) => name === 'message'));
    return own || 'stopReason' in body;
  },
};

function startBlock(start: Fields, index: unknown, reply: ReplyTracker): void {
  readBlock(start, reply);
  if (start.toolResult || start.image) reply.open(index);
  // A tool that the provider runs is open from its call until its own result.
  const call = fields(start.toolUse);
  if (call.type === 'server_tool_use') reply.open(call.toolUseId);
  else if (isFields(start.toolResult)) reply.close(start.toolResult.toolUseId);
}

function readBlock(block: Fields, reply: ReplyTracker): void {
  const reasoning = fields(block.reasoningContent);
  const { type, toolUseId, name, input } = fields(block.toolUse);
  reply.output('reasoning', reasoning.text ?? fields(reasoning.reasoningText).text);
  reply.output('answer', block.text);
  for (const part of list(fields(block.citationsContent).content)) reply.output('answer', fields(part).text);
  reply.output('audio', fields(fields(block.image).source).bytes);
  if (type !== 'server_tool_use') reply.expectResult(toolUseId, name);
  reply.toolOutput(name, input);
  if (block.toolResult) reply.progress();
}

function readMetadata(metadata: Fields, reply: ReplyTracker): void {
  const usage = fields(metadata.usage);
  reply.took(durationMs(fields(metadata.metrics).latencyMs));
  reply.tier(fields(metadata.serviceTier).type);
  const cachedTokens = count(usage.cacheReadInputTokens ?? usage.cacheReadInputTokenCount);
  const cacheWriteTokens = count(usage.cacheWriteInputTokens ?? usage.cacheWriteInputTokenCount);
  reply.usage({
    inputTokens: sum(count(usage.inputTokens), cachedTokens, cacheWriteTokens),
    outputTokens: count(usage.outputTokens),
    cachedTokens,
    cacheWriteTokens,
  });
}

function turnsOf(body: Fields): Turn[] {
  const prompt = new TurnCollector(fields(body.toolConfig).tools).begin('system').content(body.system);
  for (const message of list(body.messages)) {
    prompt.begin(fields(message).role);
    for (const block of list(fields(message).content)) {
      const { toolUse, toolResult } = fields(block);
      if (isFields(toolUse)) prompt.toolCall(toolUse.toolUseId, toolUse.name, toolUse.input);
      else if (isFields(toolResult)) prompt.toolResult(toolResult.content);
      else prompt.content(block);
    }
  }
  return prompt.turns;
}
