import type { TaskSource } from '../../core/record.ts';
import { idleMsAfter } from '../../core/task.ts';
import type { MeterServices } from '../services.ts';
import type { ConversationPrint } from './conversation-print.ts';
import type { ConversationKeys, EarlierReply, ReplyMarks } from './task-linker.ts';

/** One request's place in an agent task. */
export class RequestTask {
  id: string | null = null;
  source: TaskSource | null = null;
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
    this.#services.tasks.callOpened(id);
  }

  /** Unless a header has named the task: joins the one that the request continues, or starts one. */
  infer(
    print: ConversationPrint,
    previousResponseId: string | null,
    request: { id: string; app: string | null; receivedAt: number },
  ): void {
    const { settings, linker } = this.#services;
    if (this.id !== null || !settings().tasks.infer) return;
    const conversation = { print, previousResponseId, app: request.app };
    const { task, keys } = linker.link(conversation, request.receivedAt);
    this.#keys = keys;
    this.#join(task ?? request.id, 'inferred');
  }

  /** The reply is over, so a later request may continue it. Saying so again moves its end. */
  replied(marks: ReplyMarks, at: number): void {
    if (this.#keys === null || this.id === null) return;
    const { linker, settings } = this.#services;
    this.#reply ??= linker.remember(
      this.#keys,
      this.id,
      marks,
      at,
      idleMsAfter(marks.tools, settings().tasks.idleMs),
    );
    this.#reply.endedAt = at;
  }
}
