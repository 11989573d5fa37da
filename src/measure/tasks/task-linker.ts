// Infers agent tasks: a request joins the task of the earlier request whose conversation it extends.

import type { Journal } from '../../core/journal.ts';
import { RecentMap } from '../../core/recent-map.ts';
import { type ConversationPrint, lastReplyIn, type PrintedTurn } from './conversation-print.ts';
import { hashSum, hashText } from './text-hash.ts';

/** How much of an answer tells apart two replies to the same conversation. */
export const ANSWER_MARK_LENGTH = 48;
/** Later than this and without a tool result, a follow-up is a person's next message. */
export const FOLLOW_UP_MS = 2000;
/** Of two replies to the same conversation, one that is older by this much was most likely abandoned. */
const ABANDONED_MS = 2 * 60_000;
const MAX_REPLIES_PER_KEY = 64;
const KEYS_PER_REPLY = 4;
const MAX_REPLIES_PER_GENERATION = 12_500;
/** An id that no other call has. Some servers number their calls, and some give only the tool's name. */
export const UNIQUE_CALL_ID = /(?=[a-z]*\d|[a-z]*[A-Z][a-z]?[A-Z])[a-zA-Z\d]{8}/;

/** Sets the hashes of different things apart. */
const PLACES = { app: -1, previousResponse: -2, response: -3, toolCall: -4, answer: -5 };

/** An earlier reply that a later request may continue. */
export interface EarlierReply {
  task: string;
  endedAt: number;
  /** How long its task stays open after it. */
  idleMs: number;
  answerHash: number | null;
  toolCallHash: number | null;
  continued: boolean;
}

export interface ReplyMarks {
  answerStart: string;
  toolCallId: string | null;
  responseId: string | null;
  tools: readonly string[];
}

export interface Conversation {
  print: ConversationPrint;
  previousResponseId: string | null;
  app: string | null;
}

/** What the reply to a conversation is filed under. */
export interface ConversationKeys {
  whole: number;
  /** Without instructions and tools. */
  dialogue: number;
  app: number;
}

/** Replies under their keys: at least the latest `MAX_REPLIES_PER_GENERATION`, for as long as their tasks stay open. */
class ReplyStore {
  readonly #replies = new RecentMap<number, EarlierReply[]>(KEYS_PER_REPLY * MAX_REPLIES_PER_GENERATION);
  #recentCount = 0;
  #recentSince = 0;

  add(reply: EarlierReply, keys: readonly number[]): void {
    if (this.#recentCount >= MAX_REPLIES_PER_GENERATION || reply.endedAt - this.#recentSince > reply.idleMs) {
      this.#replies.age();
      this.#recentCount = 0;
      this.#recentSince = reply.endedAt;
    }
    this.#recentCount++;
    for (const key of keys) this.#replies.set(key, [...this.get(key), reply].slice(-MAX_REPLIES_PER_KEY));
  }

  get(key: number): readonly EarlierReply[] {
    return this.#replies.get(key) ?? [];
  }
}

interface FiledReply {
  reply: EarlierReply;
  filing: number[];
  calledTool: boolean;
}

export class TaskLinker {
  readonly #answers = new ReplyStore();
  /** Kept apart, so that busy chat traffic cannot push out a reply that waits for a slow tool. */
  readonly #toolCalls = new ReplyStore();
  readonly #share: ((filed: FiledReply, at: number) => void) | undefined;

  constructor(journal?: Journal) {
    this.#share = journal?.channel<FiledReply>('reply', (filed, endedAt) =>
      this.#file({ ...filed, reply: { ...filed.reply, endedAt } }),
    );
  }

  /** False if the request quotes a reply that we have not heard of. */
  knowsLastReply({ print, previousResponseId, app }: Conversation): boolean {
    if (previousResponseId !== null)
      return this.#filedUnder(hashOf(previousResponseId, 'response')).length > 0;
    const turns = print.lastTurns;
    const { before, toolCallId, answer } = lastReplyIn(turns);
    if (before === undefined) return true;
    const appKey = hashOf(app ?? '', 'app');
    const isQuoted = (reply: EarlierReply): boolean =>
      toolCallId === null
        ? reply.answerHash === answerHashOf(answer)
        : reply.toolCallHash === hashOf(toolCallId, 'toolCall');
    const replies = this.#filedUnder(wholeKey(appKey, before));
    return replies.some(isQuoted) || this.#handedOffBy(turns, appKey, appKey).length > 0;
  }

  /** The task that this request continues, if any, and the keys of its conversation for `remember`. */
  link(
    { print, previousResponseId, app }: Conversation,
    at: number,
  ): { task: string | null; keys: ConversationKeys } {
    const appKey = hashOf(app ?? '', 'app');
    const scope =
      previousResponseId === null ? appKey : hashSum(appKey, hashOf(previousResponseId, 'previousResponse'));
    const turns = print.lastTurns;

    let replies = previousResponseId === null ? [] : this.#filedUnder(hashOf(previousResponseId, 'response'));
    let known = replies.length > 0 ? 0 : turns.length;
    while (replies.length === 0 && known > 1) replies = this.#filedUnder(wholeKey(scope, turns[--known - 1]));
    const added = turns.slice(known);
    const allowedMs = added.some((turn) => turn.role === 'tool') ? Infinity : FOLLOW_UP_MS;
    const callers = madeToolCall(replies, added);
    const parent =
      likeliest(callers, at, allowedMs) ??
      likeliest(this.#handedOffBy(turns, scope, appKey), at, Infinity) ??
      (callers.length > 0 ? null : likeliest(gaveAnswer(replies, added), at, allowedMs));
    if (parent !== null) parent.continued = true;
    const last = turns.at(-1);
    return {
      task: parent?.task ?? null,
      keys: { whole: wholeKey(scope, last), dialogue: dialogueKey(scope, last), app: appKey },
    };
  }

  remember(
    keys: ConversationKeys,
    task: string,
    marks: ReplyMarks,
    at: number,
    idleMs: number,
  ): EarlierReply {
    const { answerStart, toolCallId, responseId } = marks;
    const toolCallHash = toolCallId === null ? null : hashOf(toolCallId, 'toolCall');
    const reply = {
      task,
      endedAt: at,
      idleMs,
      answerHash: answerHashOf(answerStart),
      toolCallHash,
      continued: false,
    };
    const filing = [keys.whole];
    if (responseId !== null) filing.push(hashOf(responseId, 'response'));
    if (toolCallHash !== null) filing.push(hashSum(keys.dialogue, toolCallHash));
    if (toolCallHash !== null && UNIQUE_CALL_ID.test(toolCallId ?? ''))
      filing.push(hashSum(keys.app, toolCallHash));
    const filed = { reply, filing, calledTool: marks.tools.length > 0 };
    this.#file(filed);
    this.#share?.(filed, at);
    return reply;
  }

  #file({ reply, filing, calledTool }: FiledReply): void {
    (calledTool ? this.#toolCalls : this.#answers).add(reply, filing);
  }

  /**
   * A hand-off to another agent changes the instructions and tools, but the request still answers the last reply's tool
   * call. That call is known by its id and the dialogue before it, or by an id that only one reply has had.
   */
  #handedOffBy(turns: readonly PrintedTurn[], scope: number, appKey: number): readonly EarlierReply[] {
    const last = turns.findLastIndex(({ role }) => role === 'assistant');
    if (!turns.some(({ role }, index) => index > last && role === 'tool')) return [];
    // One reply may come back as several turns.
    for (let index = last; turns[index]?.role === 'assistant'; index--) {
      const toolCallId = turns[index]?.toolCallId;
      if (toolCallId === undefined) continue;
      const toolCallHash = hashOf(toolCallId, 'toolCall');
      const before = turns.findLast(({ role }, earlier) => earlier < index && role !== 'assistant');
      const byDialogue = this.#filedUnder(hashSum(dialogueKey(scope, before), toolCallHash));
      if (byDialogue.length > 0) return byDialogue;
      const byId = this.#filedUnder(hashSum(appKey, toolCallHash));
      if (byId.length === 1) return byId;
    }
    return [];
  }

  /** Oldest first. */
  #filedUnder(key: number): readonly EarlierReply[] {
    const [answers, toolCalls] = [this.#answers.get(key), this.#toolCalls.get(key)];
    return toolCalls.length === 0
      ? answers
      : [...answers, ...toolCalls].sort((a, b) => a.endedAt - b.endedAt);
  }
}

// Chains that run side by side can share a whole conversation so far. The reply that the request quotes tells them apart.

function madeToolCall(
  replies: readonly EarlierReply[],
  added: readonly PrintedTurn[],
): readonly EarlierReply[] {
  const toolCallId = replies.length === 0 ? undefined : added.find((turn) => turn.toolCallId)?.toolCallId;
  if (toolCallId === undefined) return [];
  const toolCallHash = hashOf(toolCallId, 'toolCall');
  return replies.filter((reply) => reply.toolCallHash === toolCallHash);
}

/** All of them, if none did. */
function gaveAnswer(
  replies: readonly EarlierReply[],
  added: readonly PrintedTurn[],
): readonly EarlierReply[] {
  const answer = replies.length === 0 ? null : answerHashOf(added.find((turn) => turn.answer)?.answer ?? '');
  const quoted = replies.filter((reply) => answer !== null && reply.answerHash === answer);
  return quoted.length > 0 ? quoted : replies;
}

/** The oldest that nothing has continued. One already continued means a retry or a branch. */
function likeliest(replies: readonly EarlierReply[], at: number, allowedMs: number): EarlierReply | null {
  const inTime = replies.filter(({ endedAt, idleMs }) => at - endedAt <= Math.min(allowedMs, idleMs));
  const waiting = inTime.filter((reply) => !reply.continued);
  const latestAt = waiting.at(-1)?.endedAt ?? 0;
  return waiting.find(({ endedAt }) => latestAt - endedAt <= ABANDONED_MS) ?? inTime.at(-1) ?? null;
}

function wholeKey(scope: number, turn: PrintedTurn | undefined): number {
  return turn ? hashSum(scope, hashSum(turn.system, turn.dialogue)) : 0;
}

function dialogueKey(scope: number, turn: PrintedTurn | undefined): number {
  return turn ? hashSum(scope, turn.dialogue) : 0;
}

export function answerHashOf(answer: string): number | null {
  const mark = answer.trimStart().slice(0, ANSWER_MARK_LENGTH).trimEnd();
  return mark === '' ? null : hashOf(mark, 'answer');
}

function hashOf(text: string, kind: keyof typeof PLACES): number {
  return hashText(text, PLACES[kind]);
}
