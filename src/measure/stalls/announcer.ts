import type { StallKind } from '../../core/record.ts';
import { isServerTrouble } from '../../core/status.ts';
import type { AttemptContext, AttemptMeter } from '../attempt-meter.ts';
import type { MeterListener, ReplicaResult, ReplyStage } from '../measurement.ts';

interface AnnouncedRequest extends AttemptContext {
  readonly task: { readonly id: string | null };
  readonly concluded: boolean;
}

/** What the listener last heard of an attempt. */
interface Heard {
  stage: ReplyStage;
  stalled: string;
  fatal: StallKind | null;
  answer: { task: string | null; responseId: string | null } | null;
  judged: boolean;
}

/** Turns what a request's meter knows into events, each as it changes. A listener may observe more while it hears one. */
export class Announcer {
  readonly #request: AnnouncedRequest;
  readonly #listener: MeterListener;
  readonly #heard: Heard[] = [];
  #described = false;
  #unhurried = false;
  #concluded = false;

  constructor(request: AnnouncedRequest, listener: MeterListener) {
    this.#request = request;
    this.#listener = listener;
  }

  announceChanges(): void {
    const request = this.#request;
    const { body, budget, task } = request;
    if (!this.#unhurried && request.attempt.unhurried) {
      this.#unhurried = true;
      this.#listener.onUnhurried();
    }
    if (!this.#described && !body.undescribed) {
      const { repeatable, previousResponseId } = body;
      this.#described = true;
      this.#listener.onDescribed({ budget, repeatable, task: task.id, previousResponseId });
    }
    for (const [index, attempt] of request.attempts.entries()) this.#announceAttempt(index, attempt);
    if (!this.#concluded && request.concluded) {
      this.#concluded = true;
      this.#listener.onConcluded();
    }
  }

  #announceAttempt(index: number, attempt: AttemptMeter): void {
    this.#heard[index] ??= { stage: 'waiting', stalled: '', fatal: null, answer: null, judged: false };
    const heard = this.#heard[index];
    const { stalledNow, fatalStall, status, held, reply } = attempt;

    const stage = stageOf(attempt);
    if (stage !== heard.stage) {
      heard.stage = stage;
      this.#listener.onReplyStage(index, stage);
    }
    if (stalledNow.join() !== heard.stalled || fatalStall !== heard.fatal) {
      heard.stalled = stalledNow.join();
      heard.fatal = fatalStall;
      this.#listener.onStalled(index, stalledNow, fatalStall);
    }
    const task = this.#request.task.id;
    const answers = attempt === this.#request.attempt && !held && status !== null && status < 400;
    if (answers && (heard.answer?.task !== task || heard.answer.responseId !== reply.responseId)) {
      heard.answer = { task, responseId: reply.responseId };
      this.#listener.onAnswering(index, task, reply.responseId);
    }
    const result = heard.judged || this.#request.api === 'other' ? undefined : replicaResultOf(attempt);
    if (result !== undefined) {
      heard.judged = true;
      this.#listener.onReplicaJudged(index, result);
    }
  }
}

function stageOf(attempt: AttemptMeter): ReplyStage {
  const { reply, result, timeline } = attempt;
  if (result !== null) return result.outcome === 'ok' ? 'complete' : 'failed';
  if (reply.errorCode !== null) return 'failed';
  if (attempt.unreadable) return 'unreadable';
  // Its last bytes are still with the decompressor.
  if (attempt.endedMs !== null) return 'waiting';
  // A server may keep the connection open after its last event.
  if (reply.sawTerminal) return attempt.judge('delivered', null).outcome === 'ok' ? 'complete' : 'failed';
  return timeline.firstTokenMs === null ? 'waiting' : 'begun';
}

/** Undefined until there is something to go by. */
function replicaResultOf({ stalls, result, status, leftOverdue }: AttemptMeter): ReplicaResult | undefined {
  if (leftOverdue !== null) return leftOverdue ? 'bad' : null;
  // A stall in our queue, or of the client's making, is not the replica's.
  if (stalls.some(({ cause }) => cause === 'provider' || cause === 'connect')) return 'bad';
  if (result === null || result.outcome === 'cancelled') return undefined;
  if (result.outcome === 'ok') return 'good';
  return status !== null && status >= 400 && !isServerTrouble(status) ? null : 'bad';
}
