import type { Turn } from '../../core/conversation.ts';
import type { EncodedText } from '../../core/encoded-text.ts';
import { hashSum, hashText } from './text-hash.ts';

/** How many turns a call may add to the one before it. */
const MAX_NEW_TURNS = 64;
const ROLE_NUMBERS = { system: 0, user: 1, assistant: 2, tool: 3 } as const;
/** Below the places of all other hashes. */
const FIRST_TOOL_PLACE = -100;
/** Claude Code's first block of `system`, which holds a value that changes with each call. */
const BILLING_LINE = /^x-anthropic-billing-header:.*\s*$/;
const MAX_BILLING_LINE_LENGTH = 512;

/** The sums of what stands before the dialogue. `system` is all of it that has no other name. */
export type Opening = Record<NonNullable<Turn['part']> | 'system' | 'billingLine', number>;

/** One of the last turns, with the sums of the conversation up to and including it. */
export interface PrintedTurn extends Pick<Turn, 'role' | 'answer' | 'toolCallId'> {
  system: number;
  dialogue: number;
}

/** What a later request would repeat of a conversation: hashes of it as it stood after each of its last turns. */
export class ConversationPrint {
  /** Oldest first. */
  readonly lastTurns: PrintedTurn[] = [];
  readonly opening: Opening = { tools: 0, instructions: 0, system: 0, billingLine: 0 };
  /** Instructions and tools are summed apart from the dialogue, since a hand-off to another agent changes only them. */
  #system = 0;
  #dialogue = 0;
  #dialogueTexts = 0;
  #toolTexts = 0;

  /** Adds the turns that come next. How they are cut into batches makes no difference to the sums. */
  add(turns: readonly Turn[]): void {
    let left = turns.length;
    for (const { role, part, texts, answer, toolCallId } of turns) {
      for (const text of texts) {
        const place = this.#dialogueTexts * 4 + ROLE_NUMBERS[role];
        const hash = place === 0 ? this.#addToOpening(text, part) : hashText(text, place);
        if (role === 'system') {
          this.#system = hashSum(this.#system, hash);
        } else {
          this.#dialogue = hashSum(this.#dialogue, hash);
          this.#dialogueTexts++;
        }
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
    const hashes = turns.flatMap(({ texts, part }) => texts.map((text) => this.#addToOpening(text, part)));
    const sum = hashes.reduce(hashSum, 0);
    for (const turn of this.lastTurns) turn.system = hashSum(turn.system, sum);
  }

  /** Returns what the text adds to the sum by which a conversation is known. */
  #addToOpening(text: string | EncodedText, part: Turn['part']): number {
    const name = part ?? (isBillingLine(text) ? 'billingLine' : 'system');
    // Tools in another order are another prompt to a cache.
    const hash = hashText(text, name === 'tools' ? FIRST_TOOL_PLACE - this.#toolTexts++ : 0);
    this.opening[name] = hashSum(this.opening[name], hash);
    return name === 'billingLine' ? 0 : hash;
  }
}

/** The last reply that a request quotes, which may come back as several turns. The earlier call's prompt ended with `before`. */
export function lastReplyIn(turns: readonly PrintedTurn[]): {
  before: PrintedTurn | undefined;
  toolCallId: string | null;
  answer: string;
} {
  const end = turns.findLastIndex(
    (turn, index) => turn.role === 'assistant' && (turns[index + 1] ?? turn).role !== 'assistant',
  );
  const start = turns.findLastIndex(({ role }, index) => index < end && role !== 'assistant');
  const reply = turns.slice(start + 1, end + 1);
  return {
    before: turns[start],
    toolCallId: reply.find((turn) => turn.toolCallId)?.toolCallId ?? null,
    answer: reply.find((turn) => turn.answer)?.answer ?? '',
  };
}

function isBillingLine(text: string | EncodedText): boolean {
  if (text.length > MAX_BILLING_LINE_LENGTH) return false;
  return BILLING_LINE.test(typeof text === 'string' ? text : text.decode());
}
