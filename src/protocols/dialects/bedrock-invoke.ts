// Invoke carries each model family's own format, so most of it is handed to other dialects.
import type { RequestFacts } from '../../core/conversation.ts';
import { anthropicMessages } from './anthropic.ts';
import { bedrockConverse, bedrockErrors, bedrockModel } from './bedrock-converse.ts';
import { cohereChat } from './cohere.ts';
import type { Dialect } from './dialect.ts';
import { chatTurns, readChunk, readCompletion } from './openai-chat.ts';
import { plainTurns } from './prompt.ts';
import type { ReplyTracker } from './reply-tracker.ts';
import { count, durationMs, type Fields, fields, isFields, list, sum } from './values.ts';

const OTHER_ANSWERS = [
  'embedding',
  'embeddings',
  'embeddingsByType',
  'images',
  'artifacts',
  'results',
  'data',
];

export const bedrockInvoke: Dialect = {
  ...bedrockErrors,
  api: 'bedrock.invoke',
  path: /\/model\/.+\/invoke(?:-with-response-stream)?$/,
  request: (body, path) => ({
    ...promptOf(body, path),
    model: bedrockModel(path),
    stream: /-stream\/?$/.test(path),
  }),
  event(payload, reply) {
    const known = readEvent(payload, reply);
    // A blocked prompt gets one chunk, with neither a finish reason nor metrics. The reason is Converse's.
    if (payload['amazon-bedrock-guardrailAction'] === 'INTERVENED') reply.finish('guardrail_intervened');
    const metrics = payload['amazon-bedrock-invocationMetrics'];
    if (!isFields(metrics)) return known;
    readMetrics(metrics, reply);
    reply.terminal();
    return true;
  },
  whole(body, reply, header) {
    const counted = (name: string): number =>
      Number.parseInt(header(`x-amzn-bedrock-${name}-token-count`) ?? '', 10);
    let known = true;
    if (body.type === 'message') anthropicMessages.whole(body, reply, header);
    else if (isFields(body.output)) known = bedrockConverse.whole(body, reply, header);
    else if ('choices' in body) readCompletion(body, reply);
    else known = readText(body, reply);
    // Embedding, image and rerank models are invoked here too.
    if (!known && OTHER_ANSWERS.some((name) => body[name])) reply.answer();
    if (body['amazon-bedrock-guardrailAction'] === 'INTERVENED') reply.finish('guardrail_intervened');
    const metrics = {
      inputTokenCount: counted('input'),
      outputTokenCount: counted('output'),
      cacheReadInputTokenCount: counted('cache-read-input'),
      cacheWriteInputTokenCount: counted('cache-write-input'),
    };
    readMetrics(metrics, reply);
    return known;
  },
};

function promptOf(body: Fields, path: string): Partial<RequestFacts> {
  if (!body.messages) {
    return {
      turns: plainTurns(body.prompt, body.inputText, body.message, body.texts),
      conversational: false,
    };
  }
  // A batch of messages comes without the version, and then only its blocks tell whose format it is.
  if (body.anthropic_version || list(body.messages).some(hasAnthropicBlock))
    return anthropicMessages.request(body, path);
  return path.includes('nova')
    ? { turns: bedrockConverse.request(body, path).turns }
    : { turns: chatTurns(body) };
}

function hasAnthropicBlock(message: unknown): boolean {
  return list(fields(message).content)
    .map(fields)
    .some(({ type }) => type === 'tool_use' || type === 'tool_result' || type === 'document');
}

function readEvent(payload: Fields, reply: ReplyTracker): boolean {
  if ('choices' in payload) return readChunk(payload, reply);
  if ('event_type' in payload) return cohereChat.event(payload, reply, '');
  return (
    anthropicMessages.event(payload, reply, '') || readNovaEvent(payload, reply) || readText(payload, reply)
  );
}

/** Nova sends Converse's events, each wrapped in its name. */
function readNovaEvent(payload: Fields, reply: ReplyTracker): boolean {
  return Object.entries(payload).some(
    ([name, event]) => isFields(event) && bedrockConverse.event(event, reply, name),
  );
}

/** Titan, Llama, Mistral, Command and the first Claude models, which differ only in their names for things. */
function readText(payload: Fields, reply: ReplyTracker): boolean {
  const result = fields(list(payload.results ?? payload.outputs ?? payload.generations)[0] ?? payload);
  const output = result.outputText ?? result.generation ?? result.completion ?? result.text;
  const reason = result.completionReason ?? result.stop_reason ?? result.finish_reason;
  reply.output('answer', output);
  reply.usage({
    inputTokens: count(payload.inputTextTokenCount ?? payload.prompt_token_count),
    outputTokens: count(
      result.totalOutputTextTokenCount ?? result.tokenCount ?? result.generation_token_count,
    ),
  });
  reply.finish(reason);
  return output !== undefined || reason !== undefined;
}

/** Bedrock's own counts, which leave out the cache. Where they don't give its share, Anthropic's events did. */
function readMetrics(metrics: Fields, reply: ReplyTracker): void {
  reply.took(durationMs(metrics.invocationLatency));
  const input = count(metrics.inputTokenCount);
  const cachedTokens = count(metrics.cacheReadInputTokenCount) ?? reply.latest({}, 'cache_read_input_tokens');
  const cacheWriteTokens =
    count(metrics.cacheWriteInputTokenCount) ?? reply.latest({}, 'cache_creation_input_tokens');
  reply.usage({
    inputTokens: input === null ? null : sum(input, cachedTokens, cacheWriteTokens),
    outputTokens: count(metrics.outputTokenCount),
    cachedTokens,
    cacheWriteTokens,
  });
}
