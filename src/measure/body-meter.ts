import { type Asked, NOTHING_ASKED, type RequestFacts, type Turn } from '../core/conversation.ts';
import { extended } from '../core/extended.ts';
import type { Losses } from '../core/sink.ts';
import { RequestReader } from '../protocols/request-reader.ts';
import { type Detail, UNCOUNTED_BYTES } from './memory-bound.ts';
import type { RequestStart } from './observation.ts';
import { ConversationPrint } from './tasks/conversation-print.ts';
import { PromptSampler } from './tokens/prompt-sampler.ts';

/** Reads a copy of a request's body, and keeps the little that the rest of the measurement needs. */
export class BodyMeter {
  readonly asked: Asked = extended(NOTHING_ASKED, {});
  /** Null for a request with no prompt that we could read. */
  prompt: PromptSampler | null = null;
  #print: ConversationPrint | null = null;
  /** Null once the facts are known, and for a request that is no LLM call. */
  #reader: RequestReader | null = null;

  /** The facts are still to come. */
  get undescribed(): boolean {
    return this.#reader !== null;
  }

  get keptBytes(): number {
    return (this.#reader?.keptBytes ?? 0) + (this.prompt?.keptBytes ?? 0);
  }

  shed(detail: Detail): void {
    if (detail === 'sample') this.prompt?.shrink();
    else if ((this.#reader?.keptBytes ?? 0) > UNCOUNTED_BYTES) this.#reader?.shed();
    if (this.#reader?.skimming) this.prompt = this.#print = null;
  }

  start({ dialect, upstreamPath: path, header }: RequestStart, losses: Losses): void {
    const onTurns = (turns: Turn[]): unknown => turns.length > 0 && this.#sample(turns).add(turns);
    if (dialect !== null) this.#reader = new RequestReader({ dialect, path, header, losses, onTurns });
  }

  push(chunk: Buffer, at: number): void {
    this.#reader?.push(chunk, at);
  }

  /** Gives the facts once, and lets go of the prompt. A body that has not `ended` gives those of what came. */
  takeFacts(ended: boolean): RequestFacts | null {
    const reader = this.#reader;
    this.#reader = null;
    return reader?.take(ended) ?? null;
  }

  /** Returns what a later request would repeat of this one, if it is a conversation. */
  describe({ turns, ...facts }: RequestFacts, modelReasons: boolean): ConversationPrint | null {
    Object.assign(this.asked, facts);
    this.asked.reasoning ||= modelReasons;
    // Texts that came in batches are missing from the facts, so that a call to embed them seems to have no input.
    this.asked.answerOptional &&= facts.conversational || this.prompt === null;
    this.asked.unread = facts.model === null && facts.repeatable === undefined;
    if (turns.length > 0) this.#sample(turns).addOpening(turns);
    const print = facts.conversational ? this.#print : null;
    this.#print = null;
    if (this.prompt) this.prompt.chat = facts.conversational;
    return print;
  }

  giveUp(): void {
    this.#reader = null;
  }

  /** Samples the turns, and returns the print that they belong to. */
  #sample(turns: readonly Turn[]): ConversationPrint {
    this.prompt ??= new PromptSampler();
    this.prompt.add(turns);
    this.#print ??= new ConversationPrint();
    return this.#print;
  }
}
