// The sentence for a prompt that changed, or that came back after its cache had expired.
import { counted, formatDuration, formatShare } from '../core/format.ts';
import { cachedTokensOf, cacheResultOf } from '../core/prompt-cache.ts';
import type { PromptPart } from '../core/record.ts';
import type { Explained } from './explained.ts';
import { serverWaitOf } from './server.ts';
import { firstWait } from './waits.ts';

/** A GPU reads a prompt faster. A wait that needs a slower pace than this has another reason. */
const SLOWEST_PREFILL_MS_PER_TOKEN = 2;
/** A usual pace of generation, by which to allow for output that came before the first that we saw. */
const USUAL_MS_PER_TOKEN = 10;

export const USAGE_HINT =
  'Replies with no usage have no cached share. For OpenAI-style streams, `requestUsage: true` on the upstream gets it.';

const DIFFERENCES: Record<PromptPart, string> = {
  model: 'The model differs',
  tools: 'The tool definitions differ',
  system: 'The system prompt differs',
  messages: 'The earlier messages differ',
};

/** Null unless the prompt changed, or missed the cache after a long pause. */
export function explainCache(record: Explained): string | null {
  const { promptChange, resumedAfterMs, inputTokens } = record;
  const result = cacheResultOf(record);
  const cachedTokens = cachedTokensOf(record) ?? 0;
  const read = `${counted((inputTokens ?? 0) - cachedTokens, 'token')} were read without`;
  const change =
    promptChange && `${DIFFERENCES[promptChange] ?? 'The prompt differs'} from the task's last call`;
  if (result === 'miss' && resumedAfterMs != null) {
    const expired = `had probably expired in the ${formatDuration(resumedAfterMs)} since`;
    return change
      ? `${change}, but the cache ${expired} then, and ${read} it.`
      : `The cache ${expired} the task's last call, so ${read} it.`;
  }
  if (!change) return null;
  if (result === 'miss') return `${change}, so ${read} the cache.`;
  if (result !== 'hit') return `${change}.`;
  return `${change}, but ${formatShare(cachedTokens / (inputTokens ?? 0))} of the input still came from the cache.`;
}

/** The wait for the first output, if reading a changed prompt anew accounts for most of it. Otherwise 0. */
export function waitAfterChange(record: Explained): number {
  const { promptChange, resumedAfterMs, firstTokenMs, firstContentMs, prefillMs } = record;
  if (!promptChange || resumedAfterMs != null || cacheResultOf(record) !== 'miss') return 0;
  if (serverWaitOf(record)?.part === 'queue') return 0;
  const waitMs = firstTokenMs ?? record.totalMs ?? 0;
  const hiddenReasoning = (firstContentMs ?? firstTokenMs) === firstTokenMs ? record.reasoningTokens : 0;
  const unseenTokens = (firstTokenMs == null ? record.outputTokens : hiddenReasoning) ?? 0;
  const readTokens = (record.inputTokens ?? 0) - (record.cachedTokens ?? 0);
  const leftMs = firstWait(record, waitMs, 0).provider - unseenTokens * USUAL_MS_PER_TOKEN;
  const readingMs = prefillMs ?? Math.min(leftMs, readTokens * SLOWEST_PREFILL_MS_PER_TOKEN);
  return readingMs > waitMs / 2 ? waitMs : 0;
}

/** `requestUsage` would have told what its change cost. */
export function lacksUsage({ api, stream, tokenSource, promptChange }: Explained): boolean {
  return Boolean(promptChange && stream && api === 'openai.chat' && tokenSource === 'estimated');
}
