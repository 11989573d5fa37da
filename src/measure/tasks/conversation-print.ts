import type { Turn } from '../../core/conversation.ts';
import { hashSum, hashText } from './text-hash.ts';

/** How many turns a call may add to the one before it. */
const MAX_NEW_TURNS = 64;
const ROLE_NUMBERS = { system: 0, user: 1, assistant: 2, tool: 3 } as const;

/** One of the last turns, with the sums of the conversation up to and including it. */
export interface PrintedTurn extends Pick<Turn, 'role' | 'answer' | 'toolCallId'> {
  system: number;
  dialogue: number;
}

/** What a later request would repeat of a conversation: hashes of it as it stood after each of its last turns. */
export class ConversationPrint {
  /** Oldest first. */
  readonly lastTurns: PrintedTurn[] = [];
  /** Instructions and tools are summed apart from the dialogue, since a hand-off to another agent changes only them. */
  #system = 0;
  #dialogue = 0;
  #dialogueTexts = 0;

  /** Adds the turns that come next. How they are cut into batches makes no difference to the sums. */
  add(turns: readonly Turn[]): void {
    let left = turns.length;
    for (const { role, texts, answer, toolCallId } of turns) {
      for (const text of texts) {
        if (role === 'system') this.#system = hashSum(this.#system, hashText(text, this.#dialogueTexts * 4));
        else
          this.#dialogue = hashSum(
            this.#dialogue,
            hashText(text, this.#dialogueTexts++ * 4 + ROLE_NUMBERS[role]),
          );
      }
      if (--left > MAX_NEW_TURNS) continue;
      this.lastTurns.push({ role, answer, toolCallId, system: this.#system, dialogue: this.#dialogue });
    }
    const surplus = this.lastTurns.length - MAX_NEW_TURNS - 1;
    if (surplus > 0) this.lastTurns.splice(0, surplus);
  }

  /** Adds the turns that stand before all others. A body may well have its tools after its messages. */
  addOpening(turns: readonly Turn[]): void {
    if (this.lastTurns.length === 0) {
      this.add(turns);
      return;
    }
    const opening = turns.flatMap(({ texts }) => texts.map((text) => hashText(text, 0))).reduce(hashSum, 0);
    for (const turn of this.lastTurns) turn.system = hashSum(turn.system, opening);
  }
}
