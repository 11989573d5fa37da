// Invented models, and how one reply of theirs unfolds in time.
import type { Random } from '../core/random.ts';

/** Medians, which each reply varies by `spread`. */
export interface SimModel {
  name: string;
  firstTokenMs: number;
  tokenMs: number;
  answerTokens: number;
  reasoningTokens: number;
  /** Sigma of the log-normal noise, which also sets how often a start is slow. */
  spread: number;
  /** One reply in this many hangs before its first token. */
  hangsEvery?: number;
}

const FLAKY = {
  firstTokenMs: 150,
  tokenMs: 10,
  answerTokens: 24,
  reasoningTokens: 0,
  spread: 0.2,
  hangsEvery: 8,
};

/**
 * The hare starts first and the tortoise finishes first; the owl reasons before it answers.
 * The last two are one sick model under two names, so that the demo can hedge one of them.
 */
export const SIM_MODELS = [
  { name: 'sim-hare', firstTokenMs: 110, tokenMs: 34, answerTokens: 32, reasoningTokens: 0, spread: 0.3 },
  { name: 'sim-tortoise', firstTokenMs: 330, tokenMs: 8, answerTokens: 32, reasoningTokens: 0, spread: 0.2 },
  { name: 'sim-owl', firstTokenMs: 420, tokenMs: 14, answerTokens: 45, reasoningTokens: 25, spread: 0.25 },
  { name: 'sim-flaky', ...FLAKY },
  { name: 'sim-flaky-hedged', ...FLAKY },
] as const satisfies readonly SimModel[];

/** A request asks for one of these in this header. The first three recover; `cut` resets the connection. */
export const FAULT_HEADER = 'x-sim-fault';
export const FAULTS = ['first_token', 'gap', 'trickle', 'cut', 'overloaded'] as const;
export type SimFault = (typeof FAULTS)[number];

/** A chat reply ends with a call to the tool that this header names. */
export const TOOL_HEADER = 'x-sim-tool';

interface SimToken {
  /** Since the token before, or since generation began. */
  waitMs: number;
  text: string;
  reasoning: boolean;
}

const PREFILL_MS_PER_TOKEN = 0.02;
const SLOW_START = { chancePerSpread: 0.15, factor: 2.5 };
const PAUSE_MS = 6000;
const TRICKLE = { tokens: 12, waitMs: 650 };
const TOKENS_BEFORE_FAULT = 6;
const WORDS =
  'the a and of to we it is on each slow fast tail wait path line call step plan time late soon next last'.split(
    ' ',
  );

/** `inputTokens` are those that were not cached. */
export function writeScript(
  model: SimModel,
  inputTokens: number,
  fault: SimFault | null,
  random: Random,
): SimToken[] {
  const vary = (median: number): number => median * Math.exp(model.spread * normal(random));
  const reasoningTokens = Math.round(vary(model.reasoningTokens));
  const shortest = fault === null ? 1 : TOKENS_BEFORE_FAULT + 2 * TRICKLE.tokens;
  const length = Math.max(shortest, reasoningTokens + Math.round(vary(model.answerTokens)));
  const slowStart = random() < model.spread * SLOW_START.chancePerSpread ? SLOW_START.factor : 1;
  const startMs = vary(model.firstTokenMs) * slowStart + inputTokens * PREFILL_MS_PER_TOKEN;
  const tokenMs = vary(model.tokenMs);
  const tokens = Array.from({ length }, (_, index) => ({
    waitMs: (index === 0 ? startMs : vary(tokenMs)) + faultDelayMs(fault, index),
    text: ` ${WORDS[Math.floor(random() * WORDS.length)]}`,
    reasoning: index < reasoningTokens,
  }));
  return fault === 'cut' ? tokens.slice(0, TOKENS_BEFORE_FAULT) : tokens;
}

function faultDelayMs(fault: SimFault | null, index: number): number {
  const sinceFault = index - TOKENS_BEFORE_FAULT;
  if (fault === 'first_token' && index === 0) return PAUSE_MS;
  if (fault === 'gap' && sinceFault === 0) return PAUSE_MS;
  if (fault === 'trickle' && sinceFault >= 0 && sinceFault < TRICKLE.tokens) return TRICKLE.waitMs;
  return 0;
}

/** A standard normal deviate (Box-Muller). */
function normal(random: Random): number {
  return Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
}
