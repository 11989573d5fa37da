import type { TaskSource } from '../../core/record.ts';
import { idleMsAfter } from '../../core/task.ts';
import type { MeterServices } from '../services.ts';
import type { ConversationPrint } from './conversation-print.ts';
import type { ConversationKeys, EarlierReply, ReplyMarks } from './task-linker.ts';

/** One request's place in an agent task. */
export class RequestTask {
  id: string | null = null;
  source: TaskSource | null = null;
  /** The same as `id`, except in a trace, whose calls may have nothing to do with each other. */
  conversation: string | null = null;
  readonly #services: MeterServices;
  #keys: ConversationKeys | null = null;
  #reply: EarlierReply | null = null;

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
    this.#services.tasks.callOpened(id);
  }

  /** Finds the conversation that the request continues, or starts one. That is its task too, unless it has one. */
  infer(
    print: ConversationPrint,
    previousResponseId: string | null,
    request: { id: string; app: string | null; receivedAt: number },
  ): void {
    const { settings, linker } = this.#services;
    if (this.conversation !== null || !settings().tasks.infer) return;
    const conversation = { print, previousResponseId, app: request.app };
    const { task, keys } = linker.link(conversation, request.receivedAt);
    this.#keys = keys;
    this.conversation = task ?? request.id;
    if (this.id === null) this.#join(this.conversation, 'inferred');
  }

  /** The reply is over, so a later request may continue it. Saying so again moves its end. */
  replied(marks: ReplyMarks, at: number): void {
    if (this.#keys === null || this.conversation === null) return;
    const { linker, settings } = this.#services;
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
