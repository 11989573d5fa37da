/** The error of a redirect, or of a success that holds no model's reply, such as a sign-in page. */
export const NOT_A_REPLY = 'not_a_reply';

/** Why a reply lacks its answer, where that is no error: it is only a receipt, or it says that it is not done. */
export type Unanswered = 'acknowledged' | 'unfinished';

/**
 * `answer` is text that a person sees. `preamble` comes in the answer's place, before it: blanks, and reasoning in
 * tags. `other` is a refusal, a tool plan and the like.
 */
export type OutputKind = 'answer' | 'preamble' | 'reasoning' | 'tool' | 'audio' | 'other';

/** Running totals in the record's meaning: input includes the cache, output includes reasoning. */
export interface Usage {
  inputTokens: number | null;
  outputTokens: number | null;
  reasoningTokens: number | null;
  cachedTokens: number | null;
  cacheWriteTokens: number | null;
}
