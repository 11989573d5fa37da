// What a record says of the provider's prompt cache. Sentences and reports judge by the same rules.
import type { RequestRecord } from './record.ts';

/** The shortest time for which providers keep a prompt. After a longer pause, a miss is no fault. */
export const CACHE_LIFE_MS = 5 * 60_000;
/** Providers do not cache a shorter prompt. */
export const MIN_CACHED_TOKENS = 1024;

type CacheField = 'api' | 'model' | 'inputTokens' | 'cachedTokens' | 'cacheWriteTokens' | 'tokenSource';
type CacheUsage = { readonly [Field in CacheField]?: RequestRecord[Field] | null };

/** Null where the usage does not tell. Gemini leaves out a count of 0. */
export function cachedTokensOf({ api, cachedTokens, tokenSource }: CacheUsage): number | null {
  return cachedTokens ?? (api === 'gemini.generate' && tokenSource === 'reported' ? 0 : null);
}

/** A `miss` found under half of its prompt in the cache. `unused` had nothing to lose. */
export type CacheResult = 'hit' | 'miss' | 'unused' | 'unknown';

export function cacheResultOf(usage: CacheUsage): CacheResult {
  const { inputTokens, cacheWriteTokens, model } = usage;
  const cachedTokens = cachedTokensOf(usage);
  if (inputTokens == null) return 'unknown';
  if (inputTokens < MIN_CACHED_TOKENS) return 'unused';
  if (cachedTokens === null) return 'unknown';
  // Claude caches only on request, and then it writes what it did not find.
  if (isClaude(model) && cachedTokens === 0 && cacheWriteTokens === 0) return 'unused';
  return cachedTokens < inputTokens / 2 ? 'miss' : 'hit';
}

export function isClaude(model: string | null | undefined): boolean {
  return /claude/i.test(model ?? '');
}
