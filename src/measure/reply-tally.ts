import type { OutputKind, ReplyListener, Unanswered, Usage } from '../core/signals.ts';
import { OTHER_TOOL } from '../core/task.ts';
import { codeOf, nameOf } from '../core/text.ts';
import { OutputSpans } from './speed.ts';
import { ANSWER_MARK_LENGTH } from './tasks/task-linker.ts';
import { OutputSampler } from './tokens/sample.ts';

const MAX_TOOLS = 8;
const TOOL_NAME = /^[\w.:-]{1,64}$/;

/** Told of what moves a stream's timeline. */
export interface OutputListener {
  /** `newEvent` is false for further output in an event that has already been counted. */
  onOutput(arrivedAt: number, kind: OutputKind, tokens: number, newEvent: boolean): void;
  onThinking(arrivedAt: number, open: boolean): void;
  onProgress?(arrivedAt: number): void;
  /** Output follows what had passed for the terminal event. */
  onReopen?(arrivedAt: number): void;
}

/** Adds up what a reply's signals say. */
export class ReplyTally implements ReplyListener {
  readonly reported: Usage = {
    inputTokens: null,
    outputTokens: null,
    reasoningTokens: null,
    cachedTokens: null,
    cacheWriteTokens: null,
  };
  readonly text = new OutputSampler();
  outputCountIsFinal = false;
  /** Some of it was skipped under overload, so its text gives neither a count nor a speed. */
  partlyRead = false;
  responseModel: string | null = null;
  responseId: string | null = null;
  providerMs: number | null = null;
  serverQueueMs: number | null = null;
  prefillMs: number | null = null;
  serviceTier: string | null = null;
  toolCallId: string | null = null;
  /** Each name once, in the order of the calls. */
  tools: readonly string[] = [];
  answerStart = '';
  finishReason: string | null = null;
  errorCode: string | null = null;
  /** Generation is over, by a finish reason or the terminal event. */
  finished = false;
  sawTerminal = false;
  /** Why there is no whole answer, where that is no error. */
  lack: Unanswered | null = null;
  sawText = false;
  sawAudio = false;
  sawResult = false;
  /** Reasoning text, or a sign of work that showed no token. */
  sawWork = false;
  readonly spans = new OutputSpans();
  roughTokens = 0;
  readonly #listener: OutputListener;
  #arrivedAt = 0;
  #newEvent = true;
  #latestKind: OutputKind | null = null;

  constructor(listener: OutputListener) {
    this.#listener = listener;
  }

  event(arrivedAt: number): void {
    this.#arrivedAt = arrivedAt;
    this.#newEvent = true;
  }

  output(kind: OutputKind, text: string): void {
    if (kind === 'audio') {
      this.sawAudio = true;
    } else {
      this.sawText = true;
      this.text.add(text);
    }
    this.#latestKind = kind;
    const reasoning = kind === 'reasoning' || kind === 'preamble';
    if (reasoning && text.trim() !== '') this.sawWork = true;
    // An app sends a preamble back with the answer, of which it was a part on the wire.
    if ((kind === 'answer' || kind === 'preamble') && this.answerStart.length < ANSWER_MARK_LENGTH) {
      this.answerStart = (this.answerStart + text.slice(0, ANSWER_MARK_LENGTH)).trimStart();
    }
    const tokens = roughTokenCount(text);
    this.roughTokens += tokens;
    this.spans.add(this.#arrivedAt, tokens, reasoning);
    this.#listener.onOutput(this.#arrivedAt, kind, tokens, this.#newEvent);
    this.#newEvent = false;
  }

  result(): void {
    this.sawResult = true;
  }

  thinking(open: boolean): void {
    this.#listener.onThinking(this.#arrivedAt, open);
  }

  progress(): void {
    // A tool call that follows text hides tokens too, but those were made after the first one that we saw.
    if (this.#latestKind !== 'tool' || this.answerStart === '') this.sawWork = true;
    this.#listener.onProgress?.(this.#arrivedAt);
  }

  /** Servers that do not count send zeros. No prompt is that short, and no reply takes back its tokens. */
  usage(usage: Usage, final: boolean): void {
    const { reported } = this;
    if (!usage.inputTokens && !usage.outputTokens && (reported.inputTokens || reported.outputTokens)) return;
    // A running count that rises in an event with no output tells of tokens that the server keeps back.
    if (this.#newEvent && (usage.outputTokens ?? 0) > (reported.outputTokens ?? Number.POSITIVE_INFINITY))
      this.#listener.onProgress?.(this.#arrivedAt);
    reported.inputTokens = usage.inputTokens || (reported.inputTokens ?? usage.inputTokens);
    reported.outputTokens = usage.outputTokens || (reported.outputTokens ?? usage.outputTokens);
    reported.reasoningTokens = usage.reasoningTokens ?? reported.reasoningTokens;
    reported.cachedTokens = usage.cachedTokens ?? reported.cachedTokens;
    reported.cacheWriteTokens = usage.cacheWriteTokens ?? reported.cacheWriteTokens;
    if (usage.outputTokens === reported.outputTokens && usage.outputTokens !== null)
      this.outputCountIsFinal = final;
  }

  model(name: string): void {
    this.responseModel = nameOf(name) ?? this.responseModel;
  }

  reference(kind: 'response' | 'toolCall', id: string): void {
    if (kind === 'response') this.responseId ??= nameOf(id);
    else this.toolCallId ??= nameOf(id);
  }

  tool(name: string): void {
    const kept = TOOL_NAME.test(name) ? name : OTHER_TOOL;
    if (this.tools.length < MAX_TOOLS && !this.tools.includes(kept)) this.tools = [...this.tools, kept];
  }

  served(providerMs: number | null, serviceTier: string | null): void {
    this.providerMs = providerMs ?? this.providerMs;
    this.serviceTier = serviceTier ?? this.serviceTier;
  }

  waited(serverQueueMs: number | null, prefillMs: number | null): void {
    this.serverQueueMs = serverQueueMs ?? this.serverQueueMs;
    this.prefillMs = prefillMs ?? this.prefillMs;
  }

  finish(reason: string | null): void {
    if (this.lack === 'unfinished') this.lack = null;
    this.finished = true;
    this.finishReason = codeOf(reason) ?? this.finishReason;
  }

  terminal(): void {
    this.finished = true;
    this.sawTerminal = true;
  }

  reopen(): void {
    if (this.sawTerminal) this.#listener.onReopen?.(this.#arrivedAt);
    this.finished = false;
    this.sawTerminal = false;
    this.finishReason = null;
  }

  unanswered(why: Unanswered): void {
    this.lack = why;
  }

  error(code: string): void {
    this.errorCode ??= codeOf(code) ?? 'error';
  }
}

const FIRST_CJK_CODE = 0x2e80;

/** About four characters a token, or one in Chinese, Japanese and Korean. Cheap enough for every event. */
function roughTokenCount(text: string): number {
  const dense = text.charCodeAt(text.length >> 1) >= FIRST_CJK_CODE;
  return Math.max(1, dense ? text.length : Math.round(text.length / 4));
}
