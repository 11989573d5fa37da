// Finds the call that a request continues, whatever its task, and tells what of that call's prompt it has changed.
import { RecentMap } from '../../core/recent-map.ts';
import type { PromptPart } from '../../core/record.ts';
import type { Opening, PrintedTurn } from './conversation-print.ts';
import { answerHashOf, type Conversation, type ReplyMarks, UNIQUE_CALL_ID } from './task-linker.ts';
import { hashSum, hashText } from './text-hash.ts';

const KEYS_PER_CALL = 4;
const MAX_CALLS_PER_GENERATION = 12_500;
/** Sets the hashes of different things apart. */
const PLACES = { app: -11, model: -12, task: -13, response: -14, toolCall: -15 };

/** A call's prompt, as hashes. */
export interface PromptPrint extends Opening {
  app: number;
  model: number;
  /** The sums up to the last turn that is not the model's. Null where the provider keeps the earlier turns. */
  sums: Pick<PrintedTurn, 'system' | 'dialogue'> | null;
}

export interface EarlierCall {
  prompt: PromptPrint;
  /** The task that the app named, and the conversation that we inferred. */
  task: string | null;
  conversation: string | null;
  /** Of its reply's first tool call, or else of its answer's start. */
  replyHash: number | null;
  endedAt: number;
}

export interface Continuation {
  earlier: EarlierCall;
  /** The first part that differs, if any does. */
  change: PromptPart | null;
}

export class PromptHistory {
  readonly #calls = new RecentMap<number, EarlierCall>(KEYS_PER_CALL * MAX_CALLS_PER_GENERATION);

  /** `task` is one that the app has named. */
  find(conversation: Conversation, prompt: PromptPrint, task: string | null): Continuation | null {
    const { print, previousResponseId } = conversation;
    if (previousResponseId !== null) {
      const earlier = this.#calls.get(hashText(previousResponseId, PLACES.response));
      // A system message among the turns is kept by the provider, so only the instructions have to be repeated.
      return earlier ? { earlier, change: changeIn(earlier.prompt, prompt, ['instructions'], true) } : null;
    }
    // The earlier call's prompt ends where the last reply begins, which may come back as several turns.
    const turns = print.lastTurns;
    const end = turns.findLastIndex(
      (turn, index) => turn.role === 'assistant' && (turns[index + 1] ?? turn).role !== 'assistant',
    );
    const start = turns.findLastIndex(({ role }, index) => index < end && role !== 'assistant');
    const sums = turns[start];
    if (sums === undefined) return null;
    const same = this.#calls.get(wholeKey(prompt, sums));
    if (same) return { earlier: same, change: null };

    const reply = turns.slice(start + 1, end + 1);
    const toolCallId = reply.find((turn) => turn.toolCallId)?.toolCallId ?? null;
    const replyHash = replyHashOf(toolCallId, reply.find((turn) => turn.answer)?.answer ?? '');
    const alike = this.#calls.get(hashSum(prompt.app, sums.dialogue));
    // Many conversations open with the same words, so one of a single message needs a further sign.
    const certain =
      turns.some(({ role }, index) => index < start && role === 'assistant') ||
      (replyHash !== null && alike?.replyHash === replyHash) ||
      (task !== null && alike?.task === task);
    const key = replyKey(prompt, task, toolCallId, replyHash);
    const earlier = (certain ? alike : undefined) ?? (key === null ? undefined : this.#calls.get(key));
    if (earlier === undefined) return null;
    const before = earlier.prompt.sums;
    const repeated = before?.dialogue === sums.dialogue && before.system === sums.system;
    return { earlier, change: changeIn(earlier.prompt, prompt, ['instructions', 'system'], repeated) };
  }

  remember(
    prompt: PromptPrint,
    { task, conversation }: Pick<EarlierCall, 'task' | 'conversation'>,
    marks: ReplyMarks,
    at: number,
  ): EarlierCall {
    const { toolCallId, answerStart, responseId } = marks;
    const call = { prompt, task, conversation, replyHash: replyHashOf(toolCallId, answerStart), endedAt: at };
    if (responseId !== null) this.#calls.set(hashText(responseId, PLACES.response), call);
    if (prompt.sums === null) return call;
    this.#calls.set(wholeKey(prompt, prompt.sums), call);
    this.#calls.set(hashSum(prompt.app, prompt.sums.dialogue), call);
    const key = replyKey(prompt, task, toolCallId, call.replyHash);
    if (key !== null) this.#calls.set(key, call);
    return call;
  }
}

export function promptOf(
  { print, previousResponseId, app }: Conversation,
  model: string | null,
): PromptPrint {
  const last = print.lastTurns.findLast(({ role }) => role !== 'assistant');
  const { tools, instructions, system, billingLine } = print.opening;
  return {
    app: hashText(app ?? '', PLACES.app),
    model: hashText(model ?? '', PLACES.model),
    tools,
    instructions,
    system,
    billingLine,
    sums: last && previousResponseId === null ? { system: last.system, dialogue: last.dialogue } : null,
  };
}

function changeIn(
  before: PromptPrint,
  now: PromptPrint,
  systemParts: readonly (keyof Opening)[],
  messagesRepeated: boolean,
): PromptPart | null {
  if (before.model !== now.model) return 'model';
  if (before.tools !== now.tools) return 'tools';
  if (systemParts.some((part) => before[part] !== now[part])) return 'system';
  return messagesRepeated ? null : 'messages';
}

function wholeKey(
  { app, model }: PromptPrint,
  { system, dialogue }: NonNullable<PromptPrint['sums']>,
): number {
  return hashSum(hashSum(app, model), hashSum(system, dialogue));
}

/** A reply alone tells its call only by an id that no other has, or within a named task. */
function replyKey(
  { app }: PromptPrint,
  task: string | null,
  toolCallId: string | null,
  replyHash: number | null,
): number | null {
  if (replyHash === null) return null;
  if (UNIQUE_CALL_ID.test(toolCallId ?? '')) return hashSum(app, replyHash);
  return task === null ? null : hashSum(hashText(task, PLACES.task), replyHash);
}

function replyHashOf(toolCallId: string | null, answer: string): number | null {
  return toolCallId === null ? answerHashOf(answer) : hashText(toolCallId, PLACES.toolCall);
}
