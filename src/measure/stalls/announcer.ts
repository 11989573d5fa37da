import type { StallKind } from '../../core/record.ts';
import type { AttemptContext, AttemptMeter } from '../attempt-meter.ts';
import type { ReplicaResult, ReplyStage, TurnListener } from '../measurement.ts';
import { retryOf } from './evidence.ts';

const RATE_LIMIT = /rate.?limit|resource.?exhausted|throttl|too.?many.?requests|^429$/i;

/** What the listener last heard of an attempt. */
interface Heard {
  stage: ReplyStage;
  stalled: string;
  fatal: StallKind | null;
  answer: { conversation: string | null; responseId: string | null } | null;
  judged: boolean;
}

/** Turns what a request's meter knows into events, each as it changes. A listener may observe more while it hears one. */
export class Announcer {
  readonly #request: AttemptContext;
  readonly #listener: TurnListener;
  readonly #heard: Heard[] = [];
  #described = false;
  #unhurried = false;

  constructor(request: AttemptContext, listener: TurnListener) {
    this.#request = request;
    this.#listener = listener;
  }

  announceChanges(): void {
    const request = this.#request;
    const { body, budget, task } = request;
    if (!this.#unhurried && request.attempt.unhurried) {
      this.#unhurried = true;
      this.#listener.onUnhurried?.();
    }
    if (!this.#described && !body.undescribed) {
      const { stream, repeatable = false, storedState = null, previousResponseId } = body.asked;
      this.#described = true;
      const isRetry = (retryOf(request.start.header) ?? 0) > 0;
      this.#listener.onDescribed?.({
        budget,
        model: request.model,
        stream,
        repeatable,
        storedState,
        get conversation() {
          return task.thread;
        },
        isLinking: task.isLinking,
        isRetry,
        previousResponseId,
      });
    }
    for (const [index, attempt] of request.attempts.entries()) this.#announceAttempt(index, attempt);
  }

  #announceAttempt(index: number, attempt: AttemptMeter): void {
    this.#heard[index] ??= { stage: 'waiting', stalled: '', fatal: null, answer: null, judged: false };
    const heard = this.#heard[index];
    const { stalledNow, fatalStall, status, held, reply } = attempt;

    const stage = stageOf(attempt);
    if (stage !== heard.stage) {
      heard.stage = stage;
      this.#listener.onReplyStage?.(index, stage);
    }
    if (stalledNow.join() !== heard.stalled || fatalStall !== heard.fatal) {
      heard.stalled = stalledNow.join();
      heard.fatal = fatalStall;
      this.#listener.onStalled?.(index, stalledNow, fatalStall);
    }
    const conversation = this.#request.task.thread;
    const answers = attempt === this.#request.attempt && !held && status !== null && status < 400;
    if (
      answers &&
      (heard.answer?.conversation !== conversation || heard.answer.responseId !== reply.responseId)
    ) {
      heard.answer = { conversation, responseId: reply.responseId };
      this.#listener.onAnswering(index, conversation, reply.responseId);
    }
    const result =
      heard.judged || this.#request.api === 'other' ? undefined : replicaResultOf(attempt, this.#request);
    if (result !== undefined) {
      heard.judged = true;
      this.#listener.onReplicaJudged(index, result);
    }
  }
}

function stageOf(attempt: AttemptMeter): ReplyStage {
  const { reply, result, timeline } = attempt;
  if (reply.errorCode !== null) return RATE_LIMIT.test(reply.errorCode) ? 'throttled' : 'failed';
  const complete = showsNothing(attempt) ? 'empty' : 'complete';
  if (result !== null) return result.outcome === 'ok' ? complete : 'failed';
  if (attempt.unreadable) return 'unreadable';
  // A server may keep the connection open after its last event.
  if (reply.ended) return attempt.judge('delivered', null).outcome === 'ok' ? complete : 'failed';
  return timeline.firstTokenMs === null ? 'waiting' : 'begun';
}

function showsNothing({ reply, unreadable }: AttemptMeter): boolean {
  return !reply.sawText && !reply.sawAudio && !reply.sawResult && !unreadable;
}

/** Undefined until there is something to go by. The relay has judged a refusal already, by its status. */
function replicaResultOf(attempt: AttemptMeter, request: AttemptContext): ReplicaResult | undefined {
  const { stalls, result, reply, leftOverdue } = attempt;
  if (leftOverdue) return 'bad';
  // A stall in our queue, or of the client's making, is not the replica's.
  if (stalls.some(({ cause }) => cause === 'provider' || cause === 'connect')) return 'bad';
  const isEmpty = showsNothing(attempt);
  if (leftOverdue === false) return isEmpty ? 'doubtful' : null;
  if (request.start.turn !== undefined) {
    if (!request.concluded) return undefined;
    if (reply.lack === 'acknowledged') return null;
    // A turn has no status to say whose fault an error is.
    return reply.errorCode === null && !isEmpty ? 'good' : 'doubtful';
  }
  if (result === null || result.outcome === 'cancelled') return undefined;
  if (result.outcome !== 'ok') return 'bad';
  return isEmpty && reply.lack === null ? 'doubtful' : 'good';
}
