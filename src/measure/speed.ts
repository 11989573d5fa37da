// Tokens a second. Only tokens that were made between two arrivals count; docs/record.md gives the rules.
import { roundTenth } from '../core/format.ts';
import type { OutputKind } from '../core/signals.ts';
import { isReasoning } from '../protocols/dialects/reply-tracker.ts';
import { OutputSampler } from './tokens/sample.ts';

/** Reasoning text that is shorter than this share of its count is a summary. */
const FULL_REASONING_SHARE = 0.8;
/** A first event of up to this many tokens, by its length, may be one long token. */
const ONE_TOKEN_AT_MOST = 4;
/** Judged by its length, a text can be this far under its true count: so many times, and so many tokens more. */
const ROUGH_FACTOR = 2;
const ROUGH_SLACK = 20;
/** No pace shows in less. */
const MIN_WINDOW_MS = 10;
/** Output that is faster than this, and over in a moment or in a small part of its wait, was made earlier and buffered. */
const BURST_PER_SECOND = 1000;
const BURST_MS = 100;
const BURST_SHARE_OF_WAIT = 0.1;

/** When some of a reply's output arrived, and how many tokens it was by its length. */
class OutputSpan {
  firstAt: number | null = null;
  lastAt = 0;
  tokens = 0;
  /** Those that came with the first arrival, and so were made before it. */
  firstTokens = 0;

  add(arrivedAt: number, tokens: number): void {
    this.firstAt ??= arrivedAt;
    this.lastAt = arrivedAt;
    this.tokens += tokens;
    if (arrivedAt === this.firstAt) this.firstTokens += tokens;
  }
}

const FIRST_CJK_CODE = 0x2e80;

/** How much output a reply has given, and when. */
export class OutputTally {
  readonly all = new OutputSpan();
  readonly withoutReasoning = new OutputSpan();
  readonly text = new OutputSampler();
  /** Some of it was skipped under overload, so its text gives neither a count nor a speed. */
  partlyRead = false;

  /** Returns its tokens: about four characters each, or one in Chinese, Japanese and Korean. Cheap enough for every event. */
  add(arrivedAt: number, kind: OutputKind, text: string): number {
    const dense = text.charCodeAt(text.length >> 1) >= FIRST_CJK_CODE;
    const tokens = Math.max(1, dense ? text.length : Math.round(text.length / 4));
    this.text.add(text);
    this.all.add(arrivedAt, tokens);
    if (!isReasoning(kind)) this.withoutReasoning.add(arrivedAt, tokens);
    return tokens;
  }
}

interface Counted {
  firstTokenMs: number | null;
  outputTokens: number | null;
  reasoningTokens: number | null;
}

/** `sawWork` says that the reply reasoned, or did something else that may have used tokens which we never saw. */
export function speedOf(
  { firstTokenMs, outputTokens, reasoningTokens }: Counted,
  { all, withoutReasoning }: OutputTally,
  sawWork: boolean,
): number | null {
  if (firstTokenMs === null || outputTokens === null) return null;
  // Hidden reasoning that has no count of its own cannot be left out.
  if (reasoningTokens === null && sawWork && outputTokens > ROUGH_FACTOR * all.tokens + ROUGH_SLACK)
    return null;
  const hidden =
    reasoningTokens !== null && all.tokens - withoutReasoning.tokens < FULL_REASONING_SHARE * reasoningTokens;
  const span = hidden ? withoutReasoning : all;
  const tokens = outputTokens - (hidden ? reasoningTokens : 0);
  const windowMs = span.lastAt - (span.firstAt ?? span.lastAt);
  if (tokens < 2 || windowMs < MIN_WINDOW_MS) return null;

  const before = span.firstTokens <= ONE_TOKEN_AT_MOST ? 1 : (tokens * span.firstTokens) / span.tokens;
  const perSecond = ((tokens - before) * 1000) / windowMs;
  const waitedMs = firstTokenMs + (span.firstAt ?? 0) - (all.firstAt ?? 0);
  if (perSecond > BURST_PER_SECOND && windowMs < Math.max(BURST_MS, BURST_SHARE_OF_WAIT * waitedMs))
    return null;
  return perSecond < 10 ? Number(perSecond.toPrecision(3)) : roundTenth(perSecond);
}
