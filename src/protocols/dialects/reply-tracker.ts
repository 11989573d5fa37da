import { roundTenth } from '../../core/format.ts';
import type { OutputKind, Unanswered, Usage } from '../../core/signals.ts';
import { OTHER_TOOL } from '../../core/task.ts';
import { codeOf, nameOf } from '../../core/text.ts';
import { AnswerOpening } from './answer-opening.ts';
import { failureIn } from './finish-reasons.ts';
import { ItemLedger } from './item-ledger.ts';
import { ANSWER_START_LENGTH, flatten } from './prompt.ts';
import { count, type Fields, fields } from './values.ts';

/** Choices, and open items, that one reply keeps track of. */
const MAX_TRACKED = 128;
const VISIBLE = /\S/;
const MAX_TOOLS = 8;
const TOOL_NAME = /^[\w.:-]{1,64}$/;

/** Told of what moves a stream's timeline, while the event that brings it is read. */
export interface OutputListener {
  /** Output that is not empty. For `audio`, which stands for any media, `text` is ''. */
  onOutput(kind: OutputKind, text: string): void;
  /** A reasoning item or tool call has opened, or the last open one has closed. Silence is normal in between. */
  onThinking?(open: boolean): void;
  /** A sign of work that shows no token, such as a search that has moved on. */
  onProgress?(): void;
  /** Output follows what had passed for the terminal event. */
  onReopen?(): void;
}

/** The code in an error object of any API. Never its message, and so never an error that is only a string. */
export function errorCodeIn(error: unknown): string | null {
  const { code, type, status, __type } = fields(error);
  const named = [code, type, status, __type].find((value) => typeof value === 'string' && value !== 'error');
  return codeOf(named) ?? codeOf(code);
}

export function isReasoning(kind: OutputKind): boolean {
  return kind === 'reasoning' || kind === 'preamble';
}

function isReason(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}

/** What one reply has said so far. Its dialect gives it unchecked values, and it keeps those that are valid. */
export class ReplyTracker {
  expectedChoices = 1;
  /** When the chunk arrived that completed the latest event, and whether that event has given output yet. */
  eventAt = 0;
  eventHasOutput = false;
  readonly reported: Usage = {
    inputTokens: null,
    outputTokens: null,
    reasoningTokens: null,
    cachedTokens: null,
    cacheWriteTokens: null,
  };
  outputCountIsFinal = false;
  responseModel: string | null = null;
  responseId: string | null = null;
  providerMs: number | null = null;
  serverQueueMs: number | null = null;
  prefillMs: number | null = null;
  serviceTier: string | null = null;
  /** That of its first call, which a later request may quote. */
  toolCallId: string | null = null;
  /** Each name once, in the order of the calls. */
  tools: readonly string[] = [];
  answerStart = '';
  /** Generation is over, by a finish reason or the terminal event. Usage or an error may still follow. */
  finished = false;
  finishReason: string | null = null;
  /** The stream's last event has come: nothing more is due. */
  ended = false;
  errorCode: string | null = null;
  /** Why there is no whole answer, where that is no error. */
  lack: Unanswered | null = null;
  sawText = false;
  sawAudio = false;
  sawResult = false;
  /** Reasoning text, or a sign of work that showed no token. */
  sawWork = false;
  /** It holds output, a finish reason or whatever else its API answers with. */
  answered = false;
  /** A reply in one piece says that it is not done. */
  pending = false;
  /** A whole message that follows can then only repeat it. */
  outputCameInDeltas = false;
  readonly #listener: OutputListener;
  /** For each choice seen, whether it has finished. */
  #choices: Map<unknown, boolean> | null = null;
  #reason: string | null = null;
  #openItems: Set<unknown> | null = null;
  #thinking = false;
  #counts: Map<string, number> | null = null;
  #tier: unknown = null;
  readonly #opening = new AnswerOpening();
  readonly #kindsGiven = new Set<OutputKind>();
  #latestKind: OutputKind | null = null;
  #items: ItemLedger | null = null;
  /** There has been output since the last call of `choice`, which tells whose it was. */
  #outputIsFresh = false;

  constructor(listener: OutputListener) {
    this.#listener = listener;
  }

  /** Comes before all that an event tells. */
  event(arrivedAt: number): void {
    this.eventAt = arrivedAt;
    this.eventHasOutput = false;
  }

  /** Reasoning and tool calls count as open until other output follows, or the dialect closes them. */
  output(kind: OutputKind, text: unknown): void {
    if (typeof text !== 'string' || text === '') return;
    const part = kind === 'answer' && !this.#opening.begun ? this.#opening.read(text) : null;
    const blank = kind !== 'audio' && !VISIBLE.test(text);
    if (!blank) this.#outputIsFresh = true;
    if (!blank && this.finished) this.#reopen();
    this.answered = true;
    this.#kindsGiven.add(part === 'thought' ? 'reasoning' : kind);
    this.#latestKind = part === null || part === 'answer' ? kind : 'preamble';
    if (kind === 'audio') this.sawAudio = true;
    else this.sawText = true;
    if (!blank && isReasoning(this.#latestKind)) this.sawWork = true;
    // An app sends a preamble back with the answer, of which it was a part on the wire.
    if (kind === 'answer' && this.answerStart.length < ANSWER_START_LENGTH)
      this.answerStart = (this.answerStart + text.slice(0, ANSWER_START_LENGTH)).trimStart();
    this.#listener.onOutput(this.#latestKind, kind === 'audio' ? '' : text);
    this.eventHasOutput = true;
    // Blanks part reasoning from what follows it, and that may be a tool call which is still being written.
    const parting = part === 'undecided' && this.#kindsGiven.has('reasoning');
    if (kind === 'reasoning' || kind === 'tool' || part === 'thought' || parting) this.#think(true);
    else if (!blank && part !== 'undecided') this.#think(false);
  }

  /** Whether there has been output of this kind, for an ending that may repeat it. */
  gave(kind: OutputKind): boolean {
    return this.#kindsGiven.has(kind);
  }

  get gaveOutput(): boolean {
    return this.#kindsGiven.size > 0;
  }

  get items(): ItemLedger {
    this.#items ??= new ItemLedger();
    return this.#items;
  }

  /** An answer that is neither output nor a finish reason, such as a vector. */
  answer(): void {
    this.answered = this.sawResult = true;
  }

  progress(): void {
    // A tool call that follows text hides tokens too, but those were made after the first one that we saw.
    if (this.#latestKind !== 'tool' || this.answerStart === '') this.sawWork = true;
    this.#listener.onProgress?.();
  }

  /** How far the server says that it has read the prompt. Only a change shows work. */
  prefill(tokens: unknown): void {
    if (this.latest({}, 'prefill') !== this.latest({ prefill: tokens }, 'prefill')) this.progress();
  }

  /** Any part of a call to a tool that the app runs. */
  toolCall(id: unknown, name: unknown, input?: unknown): void {
    this.expectResult(id, name);
    this.toolOutput(name, input);
  }

  /** The app is to run this tool, and bring its result in a later request. */
  expectResult(id: unknown, name: unknown): void {
    this.toolCallId ??= nameOf(id);
    if (typeof name !== 'string' || name === '') return;
    const kept = TOOL_NAME.test(name) ? name : OTHER_TOOL;
    if (this.tools.length < MAX_TOOLS && !this.tools.includes(kept)) this.tools = [...this.tools, kept];
  }

  /** Of any tool, also one that the provider runs. `input` is a piece of JSON text, or the parsed arguments. */
  toolOutput(name: unknown, input?: unknown): void {
    this.output('tool', name);
    this.output('tool', flatten(input));
  }

  /** An item, by its index or id, during which silence is normal. */
  open(item: unknown): void {
    this.#openItems ??= new Set();
    if (this.#openItems.size < MAX_TRACKED) this.#openItems.add(count(item) ?? nameOf(item));
    this.#think(true);
    this.progress();
  }

  close(item: unknown): void {
    if (this.#openItems?.delete(count(item) ?? nameOf(item))) this.progress();
    if (!this.#openItems?.size) this.#think(false);
  }

  identify(id: unknown, model: unknown): void {
    if (model !== this.responseModel) this.responseModel = nameOf(model) ?? this.responseModel;
    this.responseId ??= nameOf(id);
  }

  /** The server's own account of the whole call, its queue included. */
  took(providerMs: number | null): void {
    if (providerMs !== null) this.providerMs = roundTenth(providerMs);
  }

  /** The server's own account of the wait in its queue, and of reading the prompt. */
  waited(serverQueueMs: number | null, prefillMs: number | null): void {
    this.serverQueueMs = serverQueueMs ?? this.serverQueueMs;
    this.prefillMs = prefillMs ?? this.prefillMs;
  }

  tier(name: unknown): void {
    if (name === undefined || name === this.#tier) return;
    this.#tier = name;
    const tier = codeOf(name);
    // `auto` repeats what was asked for, before a tier has been chosen.
    if (tier !== null && !/^auto$|unspecified$/i.test(tier)) this.serviceTier = tier;
  }

  /** The last value reported for a field, for totals whose parts come in different events. */
  latest(usage: Fields, field: string): number | null {
    this.#counts ??= new Map();
    const value = count(usage[field]);
    if (value !== null) this.#counts.set(field, value);
    return this.#counts.get(field) ?? null;
  }

  /** A count that is given replaces the one before. `final` is false for an early output count. */
  usage(usage: Partial<Usage>, final = true): void {
    const { inputTokens = null, outputTokens = null, reasoningTokens = null, cachedTokens = null } = usage;
    if ((inputTokens ?? outputTokens ?? reasoningTokens ?? cachedTokens) === null) return;
    // Hidden reasoning can use up a whole reply.
    if (reasoningTokens) this.answered = true;
    const { reported } = this;
    // Servers that do not count send zeros. No prompt is that short, and no reply takes back its tokens.
    if (!inputTokens && !outputTokens && (reported.inputTokens || reported.outputTokens)) return;
    // A running count that rises in an event with no output tells of tokens that the server keeps back.
    if (!this.eventHasOutput && (outputTokens ?? 0) > (reported.outputTokens ?? Number.POSITIVE_INFINITY))
      this.#listener.onProgress?.();
    reported.inputTokens = inputTokens || (reported.inputTokens ?? inputTokens);
    reported.outputTokens = outputTokens || (reported.outputTokens ?? outputTokens);
    reported.reasoningTokens = reasoningTokens ?? reported.reasoningTokens;
    reported.cachedTokens = cachedTokens ?? reported.cachedTokens;
    reported.cacheWriteTokens = usage.cacheWriteTokens ?? reported.cacheWriteTokens;
    if (outputTokens === reported.outputTokens && outputTokens !== null) this.outputCountIsFinal = final;
  }

  /** One of several choices, with its finish reason if it has one. The reply finishes with the last of them. */
  choice(index: unknown, reason: unknown): void {
    this.#choices ??= new Map();
    const choices = this.#choices;
    const key = count(index) ?? 0;
    const over = isReason(reason);
    if (choices.has(key) ? over || this.#outputIsFresh : choices.size < MAX_TRACKED) choices.set(key, over);
    this.#outputIsFresh = false;
    if (!over) return;
    this.failOn(reason);
    if (key === 0 || this.#reason === null) this.#reason = reason;
    if (choices.size >= this.expectedChoices) this.settle();
  }

  /** Finishes if every choice seen has. Called at the end too, since a server may give fewer than were asked for. */
  settle(): void {
    if (this.#choices && ![...this.#choices.values()].includes(false)) this.finish(this.#reason);
  }

  /** Does nothing without a reason. */
  finish(reason: unknown): void {
    if (!isReason(reason)) return;
    this.failOn(reason);
    if (this.finishReason !== null) return;
    this.#think(false);
    this.finished = this.answered = true;
    this.finishReason = codeOf(reason);
    if (this.lack === 'unfinished') this.lack = null;
  }

  /** Fails if this finish reason says that the server gave up. */
  failOn(reason: unknown): void {
    const code = failureIn(reason);
    if (code !== null) this.error(code);
  }

  terminal(): void {
    if (this.ended) return;
    // Some servers number the parts of one choice as if they were several, and finish only the last.
    this.finish(this.#reason);
    this.#think(false);
    this.finished = this.ended = true;
  }

  /** The first error is the cause; later ones repeat it. */
  error(code: string | null): void {
    this.errorCode ??= codeOf(code) ?? 'error';
  }

  /** Output follows a finish or the terminal event, so neither holds. */
  #reopen(): void {
    if (this.ended) this.#listener.onReopen?.();
    this.finished = this.ended = false;
    this.finishReason = null;
  }

  #think(open: boolean): void {
    if (open === this.#thinking) return;
    this.#thinking = open;
    if (!open) this.#openItems?.clear();
    this.#listener.onThinking?.(open);
  }
}
