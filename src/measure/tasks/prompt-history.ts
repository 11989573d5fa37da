// Finds the call that a request continues, whatever its task, and tells what of that call's prompt it has changed.
import type { Journal } from '../../core/journal.ts';
import { RecentMap } from '../../core/recent-map.ts';
import type { PromptPart } from '../../core/record.ts';
import { lastReplyIn, type Opening, type PrintedTurn } from './conversation-print.ts';
import { answerHashOf, type Conversation, type ReplyMarks, UNIQUE_CALL_ID } from './task-linker.ts';
import { hashSum, hashText } from './text-hash.ts';

const KEYS_PER_CALL = 4;
const MAX_CALLS_PER_GENERATION = 5000;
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
  thread: string | null;
  /** Of its reply's first tool call, or else of its answer's start. */
  replyHash: number | null;
  endedAt: number;
}

export interface Continuation {
  earlier: EarlierCall;
  /** The first part that differs, if any does. */
  change: PromptPart | null;
}

interface FiledCall {
  call: EarlierCall;
  keys: number[];
}

export class PromptHistory {
  readonly #calls = new RecentMap<number, EarlierCall>(KEYS_PER_CALL * MAX_CALLS_PER_GENERATION);
  readonly #share: ((filed: FiledCall, at: number) => void) | undefined;

  constructor(journal?: Journal) {
    this.#share = journal?.channel<FiledCall>('prompt', ({ call, keys }, endedAt) =>
      this.#file({ call: { ...call, endedAt }, keys }),
    );
  }

  /** `task` is one that the app has named. */
  find(conversation: Conversation, prompt: PromptPrint, task: string | null): Continuation | null {
    const { print, previousResponseId } = conversation;
    if (previousResponseId !== null) {
      const earlier = this.#calls.get(hashText(previousResponseId, PLACES.response));
      // A system message among the turns is kept by the provider, so only the instructions have to be repeated.
      return earlier ? { earlier, change: changeIn(earlier.prompt, prompt, ['instructions'], true) } : null;
    }
    const turns = print.lastTurns;
    const { before: sums, toolCallId, answer } = lastReplyIn(turns);
    if (sums === undefined) return null;
    const same = this.#calls.get(wholeKey(prompt, sums));
    if (same) return { earlier: same, change: null };

    const replyHash = replyHashOf(toolCallId, answer);
    const alike = this.#calls.get(hashSum(prompt.app, sums.dialogue));
    // Many conversations open with the same words, so one of a single message needs a further sign.
    const certain =
      turns.slice(0, turns.indexOf(sums)).some(({ role }) => role === 'assistant') ||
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
    belonging: Pick<EarlierCall, 'task' | 'conversation' | 'thread'>,
    marks: ReplyMarks,
    at: number,
  ): EarlierCall {
    const { toolCallId, answerStart, responseId } = marks;
    const call = { prompt, ...belonging, replyHash: replyHashOf(toolCallId, answerStart), endedAt: at };
    const keys = responseId === null ? [] : [hashText(responseId, PLACES.response)];
    if (prompt.sums !== null) {
      keys.push(wholeKey(prompt, prompt.sums), hashSum(prompt.app, prompt.sums.dialogue));
      const key = replyKey(prompt, call.task, toolCallId, call.replyHash);
      if (key !== null) keys.push(key);
    }
    this.#file({ call, keys });
    this.#share?.({ call, keys }, at);
    return call;
  }

  #file({ call, keys }: FiledCall): void {
    for (const key of keys) this.#calls.set(key, call);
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
