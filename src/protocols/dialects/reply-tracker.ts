import { roundTenth } from '../../core/format.ts';
import type { OutputKind, Signals, Usage } from '../../core/signals.ts';
import { codeOf, nameOf } from '../../core/text.ts';
import { AnswerOpening } from './answer-opening.ts';
import { failureIn } from './finish-reasons.ts';
import { ItemLedger } from './item-ledger.ts';
import { count, type Fields, fields, flatten } from './values.ts';

/** Choices, and open items, that one reply keeps track of. */
const MAX_TRACKED = 128;
const VISIBLE = /\S/;

/** The code in an error object of any API. Never its message, and so never an error that is only a string. */
export function errorCodeIn(error: unknown): string | null {
  const { code, type, status, __type } = fields(error);
  const named = [code, type, status, __type].find((value) => typeof value === 'string' && value !== 'error');
  return codeOf(named) ?? codeOf(code);
}

function isReason(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}

/** What a dialect tells of one reply. Takes unchecked values, and passes on only what is valid and new. */
export class ReplyTracker {
  finished = false;
  finishReason: string | null = null;
  ended = false;
  failed = false;
  /** It holds output, a finish reason or whatever else its API answers with. */
  answered = false;
  /** A reply in one piece says that it is not done. */
  pending = false;
  /** A whole message that follows can then only repeat it. */
  outputCameInDeltas = false;
  readonly #signals: Signals;
  readonly #expectedChoices: number;
  /** For each choice seen, whether it has finished. */
  #choices: Map<unknown, boolean> | null = null;
  #reason: string | null = null;
  #openItems: Set<unknown> | null = null;
  #thinking = false;
  #counts: Map<string, number> | null = null;
  #model: string | null = null;
  #tier: unknown = null;
  #identified = false;
  readonly #opening = new AnswerOpening();
  readonly #kindsGiven = new Set<OutputKind>();
  #items: ItemLedger | null = null;
  /** There has been output since the last call of `choice`, which tells whose it was. */
  #outputIsFresh = false;

  constructor(signals: Signals, expectedChoices = 1) {
    this.#signals = signals;
    this.#expectedChoices = expectedChoices;
  }

  /** Reasoning and tool calls count as open until other output follows, or the dialect closes them. */
  output(kind: OutputKind, text: unknown): void {
    if (typeof text !== 'string' || text === '') return;
    const part = kind === 'answer' && !this.#opening.begun ? this.#opening.read(text) : null;
    const blank = kind !== 'audio' && !VISIBLE.test(text);
    if (!blank) this.#outputIsFresh = true;
    if (!blank && (this.finished || this.ended)) this.#reopen();
    this.answered = true;
    this.#kindsGiven.add(part === 'thought' ? 'reasoning' : kind);
    this.#signals.output(
      part === null || part === 'answer' ? kind : 'preamble',
      kind === 'audio' ? '' : text,
    );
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
    this.#signals.result();
    this.answered = true;
  }

  /** The call generates nothing, and was not meant to. */
  acknowledge(): void {
    this.#signals.unanswered('acknowledged');
  }

  progress(): void {
    this.#signals.progress();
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
    const reference = nameOf(id);
    if (reference !== null) this.#signals.reference('toolCall', reference);
    if (typeof name === 'string' && name !== '') this.#signals.tool(name);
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
    const name = model === this.#model ? null : nameOf(model);
    if (name !== null) {
      this.#model = name;
      this.#signals.model(name);
    }
    const reference = this.#identified ? null : nameOf(id);
    if (reference !== null) {
      this.#identified = true;
      this.#signals.reference('response', reference);
    }
  }

  /** The server's own account of the whole call, its queue included. */
  took(providerMs: number | null): void {
    if (providerMs !== null) this.#signals.served(roundTenth(providerMs), null);
  }

  /** The server's own account of the wait in its queue, and of reading the prompt. */
  waited(serverQueueMs: number | null, prefillMs: number | null): void {
    if ((serverQueueMs ?? prefillMs) !== null) this.#signals.waited(serverQueueMs, prefillMs);
  }

  tier(name: unknown): void {
    if (name === undefined || name === this.#tier) return;
    this.#tier = name;
    const tier = codeOf(name);
    // `auto` repeats what was asked for, before a tier has been chosen.
    if (tier !== null && !/^auto$|unspecified$/i.test(tier)) this.#signals.served(null, tier);
  }

  /** The last value reported for a field, for totals whose parts come in different events. */
  latest(usage: Fields, field: string): number | null {
    this.#counts ??= new Map();
    const value = count(usage[field]);
    if (value !== null) this.#counts.set(field, value);
    return this.#counts.get(field) ?? null;
  }

  usage(usage: Partial<Usage>, final = true): void {
    const { inputTokens = null, outputTokens = null, reasoningTokens = null, cachedTokens = null } = usage;
    if ((inputTokens ?? outputTokens ?? reasoningTokens ?? cachedTokens) === null) return;
    // Hidden reasoning can use up a whole reply.
    if (reasoningTokens) this.answered = true;
    const { cacheWriteTokens = null } = usage;
    this.#signals.usage(
      { inputTokens, outputTokens, reasoningTokens, cachedTokens, cacheWriteTokens },
      final,
    );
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
    if (choices.size >= this.#expectedChoices) this.settle();
  }

  /** Finishes if every choice seen has. Called at the end too, since a server may give fewer than were asked for. */
  settle(): void {
    if (this.#choices && ![...this.#choices.values()].includes(false)) this.finish(this.#reason);
  }

  /** Does nothing without a reason. */
  finish(reason: unknown): void {
    if (!isReason(reason)) return;
    this.failOn(reason);
    if (this.finished) return;
    this.#think(false);
    this.finished = true;
    this.finishReason = reason;
    this.answered = true;
    this.#signals.finish(codeOf(reason));
  }

  /** Fails if this finish reason says that the server gave up. */
  failOn(reason: unknown): void {
    const code = failureIn(reason);
    if (code !== null) this.error(codeOf(code));
  }

  terminal(): void {
    if (this.ended) return;
    // Some servers number the parts of one choice as if they were several, and finish only the last.
    this.finish(this.#reason);
    this.#think(false);
    this.ended = true;
    this.#signals.terminal();
  }

  /** The first error is the cause; later ones repeat it. */
  error(code: string | null): void {
    if (this.failed) return;
    this.failed = true;
    this.#signals.error(code ?? 'error');
  }

  #reopen(): void {
    this.finished = false;
    this.ended = false;
    this.#signals.reopen();
  }

  #think(open: boolean): void {
    if (open === this.#thinking) return;
    this.#thinking = open;
    if (!open) this.#openItems?.clear();
    this.#signals.thinking(open);
  }
}
