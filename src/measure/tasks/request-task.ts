import { guarded } from '../../core/guard.ts';
import { isClaude } from '../../core/prompt-cache.ts';
import type { PromptPart, TaskSource } from '../../core/record.ts';
import { idleMsAfter } from '../../core/task.ts';
import type { MeterServices } from '../services.ts';
import { type ConversationPrint, lastReplyIn } from './conversation-print.ts';
import { type Continuation, type EarlierCall, type PromptPrint, promptOf } from './prompt-history.ts';
import {
  type Conversation,
  type ConversationKeys,
  type EarlierReply,
  FOLLOW_UP_MS,
  type ReplyMarks,
} from './task-linker.ts';

/** How long a record, but never its request, waits to hear from another instance of the call before it. */
const MAX_LINK_WAIT_MS = 1000;

interface InferredRequest {
  id: string;
  app: string | null;
  model: string | null;
  receivedAt: number;
}

/** One request's place in an agent task, and after the call whose conversation it continues. */
export class RequestTask {
  id: string | null = null;
  source: TaskSource | null = null;
  /** The same as `id`, except in a trace, whose calls may have nothing to do with each other. */
  conversation: string | null = null;
  /** The calls of one thread stay on one replica. Unlike an inferred task, it outlasts a person's pause. */
  thread: string | null = null;
  /** From the end of the call that it continues. 0 if there is none. */
  sinceLastCallMs = 0;
  readonly #services: MeterServices;
  #keys: ConversationKeys | null = null;
  #reply: EarlierReply | null = null;
  #prompt: PromptPrint | null = null;
  #continuation: Continuation | null = null;
  #call: EarlierCall | null = null;
  /** Null unless we wait to hear of the call that it continues. */
  #onLinked: (() => void)[] | null = null;

  constructor(services: MeterServices) {
    this.#services = services;
  }

  /** A header may name the task. Failing that, the requests of one trace are one. */
  joinNamed(named: string | null, traceId: string | null): void {
    if (named !== null) this.#join(named, 'header');
    else if (traceId !== null) this.#join(traceId, 'trace');
  }

  /** Unless a header has named the task: joins one that was found without a prompt, as a spoken turn's is. */
  joinInferred(id: string): void {
    if (this.id === null && this.#services.settings().tasks.infer) this.#join(id, 'inferred');
  }

  #join(id: string, source: TaskSource): void {
    this.id = id;
    this.source = source;
    if (source !== 'trace') this.conversation = id;
    if (source !== 'trace') this.thread ??= id;
    this.#services.tasks.callOpened(id);
  }

  /** Finds the conversation that the request continues, or starts one. That is its task too, unless it has one. */
  infer(print: ConversationPrint, previousResponseId: string | null, request: InferredRequest): void {
    const { settings, linker, prompts, journal, losses } = this.#services;
    const conversation = { print, previousResponseId, app: request.app };
    const isKnown = (): boolean =>
      this.conversation === null && settings().tasks.infer
        ? linker.knowsLastReply(conversation)
        : (previousResponseId === null && lastReplyIn(print.lastTurns).before === undefined) ||
          prompts.find(conversation, promptOf(conversation, request.model), this.id) !== null;
    if (journal === undefined || isKnown()) {
      this.#link(conversation, request);
      return;
    }
    const waiting = [() => this.#link(conversation, request)];
    this.#onLinked = waiting;
    journal.catchUp(isKnown, MAX_LINK_WAIT_MS, () => {
      this.#onLinked = null;
      for (const then of waiting) guarded(losses, then);
    });
  }

  get isLinking(): boolean {
    return this.#onLinked !== null;
  }

  whenLinked(then: () => void): void {
    if (this.#onLinked === null) then();
    else this.#onLinked.push(then);
  }

  #link(conversation: Conversation, request: InferredRequest): void {
    const { settings, linker, prompts } = this.#services;
    this.#prompt = promptOf(conversation, request.model);
    this.#continuation = prompts.find(conversation, this.#prompt, this.id);
    const earlier = this.#continuation?.earlier;
    if (earlier) this.sinceLastCallMs = request.receivedAt - earlier.endedAt;
    const { infer, idleMs } = settings().tasks;
    // A trace's calls need their conversations to stay on a replica, whether or not tasks are inferred.
    if (this.conversation !== null || (!infer && this.id === null)) return;
    const { task, keys } = linker.link(conversation, request.receivedAt);
    this.#keys = keys;
    // The linker follows a changed prompt only through a tool call.
    const followsUp = this.sinceLastCallMs <= Math.min(FOLLOW_UP_MS, idleMsAfter([], idleMs));
    this.conversation = task ?? (followsUp ? earlier?.conversation : null) ?? request.id;
    this.thread = earlier?.thread ?? this.conversation;
    if (this.id === null) this.#join(this.conversation, 'inferred');
  }

  /** Claude's own servers keep Claude Code's billing line out of their cache, and all others take it as text. */
  promptChange(servedModel: string | null): PromptPart | null {
    if (this.#continuation === null) return null;
    const { earlier, change } = this.#continuation;
    const billingCounts = earlier.prompt.billingLine !== this.#prompt?.billingLine && !isClaude(servedModel);
    return billingCounts && (change === null || change === 'messages') ? 'system' : change;
  }

  /** The reply is over, so a later request may continue it. Saying so again moves its end. */
  replied(marks: ReplyMarks, at: number): void {
    if (this.#prompt === null) return;
    const { linker, prompts, settings } = this.#services;
    const task = this.source === 'inferred' ? null : this.id;
    const conversation = this.#keys === null ? null : this.conversation;
    this.#call ??= prompts.remember(this.#prompt, { task, conversation, thread: this.thread }, marks, at);
    this.#call.endedAt = at;
    if (this.#keys === null || this.conversation === null) return;
    this.#reply ??= linker.remember(
      this.#keys,
      this.conversation,
      marks,
      at,
      idleMsAfter(marks.tools, settings().tasks.idleMs),
    );
    this.#reply.endedAt = at;
  }
}
