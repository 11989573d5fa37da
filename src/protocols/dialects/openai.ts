// What OpenAI's APIs, and the servers that imitate them, have in common.
import type { RequestFacts } from '../../core/conversation.ts';
import type { Usage } from '../../core/signals.ts';
import { nameOf } from '../../core/text.ts';
import type { ProxyError } from './dialect.ts';
import { modelInPath } from './prompt.ts';
import type { ReplyTracker } from './reply-tracker.ts';
import { count, durationMs, type Fields, fields, isFields, sum, text } from './values.ts';

export function openaiErrorBody({ status, code, message }: ProxyError): { error: Fields } {
  const clientType = status === 429 ? 'rate_limit_error' : 'invalid_request_error';
  return { error: { message, type: status >= 500 ? 'server_error' : clientType, param: null, code } };
}

/** What stands between `models` and the operation. Azure's `/models/chat/completions` has nothing there. */
const MODEL_IN_PATH =
  /\/(?:deployments\/|models\/(?!chat\/|images\/))(.+?)(?::\w+|(?:\/v\d+)?\/(?:(?:chat|audio|images)\/)?\w+)\/?$/;

/** Azure needs no model in the body, since the path names a deployment. Vertex names it in the path too. */
export function openaiModel(body: Fields, path: string): string | null {
  return nameOf(body.model) ?? modelInPath(path, MODEL_IN_PATH);
}

/** A request that may be a form, which has only text. */
export function formRequest(body: Fields, path: string): Partial<RequestFacts> {
  const stream = body.stream === true || text(body.stream).toLowerCase() === 'true';
  return { model: openaiModel(body, path), stream, conversational: false };
}

/** Takes both spellings: `prompt_tokens` of the older APIs and `input_tokens` of the newer. */
export function readOpenaiUsage(usage: unknown, reply: ReplyTracker): void {
  if (!isFields(usage)) return;
  reply.tier(usage.service_tier);
  // Groq's total leaves out its queue.
  const workedMs = durationMs(usage.total_time, 1000);
  if (workedMs !== null) reply.took(sum(workedMs, durationMs(usage.queue_time, 1000)));
  reply.waited(durationMs(usage.queue_time, 1000), durationMs(usage.prompt_time, 1000));
  const inputDetails = fields(usage.prompt_tokens_details ?? usage.input_tokens_details);
  const outputDetails = fields(usage.completion_tokens_details ?? usage.output_tokens_details);
  const cached = inputDetails.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens;
  const written = inputDetails.cache_write_tokens ?? inputDetails.cache_creation_input_tokens;
  const counts = {
    inputTokens: count(usage.prompt_tokens ?? usage.input_tokens),
    outputTokens: count(usage.completion_tokens ?? usage.output_tokens),
    reasoningTokens: count(outputDetails.reasoning_tokens ?? usage.reasoning_tokens),
    cachedTokens: count(cached ?? usage.num_cached_tokens ?? usage.cache_read_input_tokens),
    cacheWriteTokens: count(written ?? usage.cache_creation_input_tokens),
  };
  reply.usage({ ...counts, ...leftOut(counts, usage) });
}

/** vLLM gives these beside the usage. Its time to the first token runs from the end of its queue. */
export function readVllmMetrics(metrics: unknown, reply: ReplyTracker): void {
  if (isFields(metrics))
    reply.waited(durationMs(metrics.queue_time_ms), durationMs(metrics.time_to_first_token_ms));
}

/** A total that is more than input and output gives away what one of them left out. */
function leftOut(
  { inputTokens, outputTokens, reasoningTokens, cachedTokens, cacheWriteTokens }: Usage,
  usage: Fields,
): Partial<Usage> {
  const excess = (count(usage.total_tokens) ?? 0) - (inputTokens ?? 0) - (outputTokens ?? 0);
  if (!inputTokens || excess <= 0) return {};
  // xAI lists its reasoning apart, and bridges to Anthropic list the cache apart.
  if (excess === reasoningTokens) return { outputTokens: sum(outputTokens, excess) };
  const cache = sum(cachedTokens, cacheWriteTokens);
  if (excess === cache) return { inputTokens: inputTokens + excess };
  if (outputTokens === null) return { outputTokens: excess };
  // Gemini's OpenAI endpoint shows its reasoning nowhere else.
  return reasoningTokens ? {} : { outputTokens: outputTokens + excess, reasoningTokens: excess };
}
