import type { RequestMeter } from '../measure/request-meter.ts';
import type { Sending } from './sending.ts';
import type { Placement, ReplicaSet } from './upstream/replica-set.ts';

/** A stored reply is fetched, cancelled or deleted by its id. */
const STORED_REPLY = /\/(?:responses|interactions)\/([^/:]+)/;

/**
 * Keeps a conversation on the replica that has its prompt cached, or its earlier replies stored.
 * It learns both from the meter, which may be a moment behind the bytes.
 */
export class Placer {
  readonly #meter: RequestMeter;
  readonly #replicas: ReplicaSet;
  readonly #onNews: () => void;
  #earlierReplies: 'unread' | 'awaited' | 'read' = 'unread';
  /** Lets go of the requests that wait for the id of this one's reply. */
  #onReplyRead: (() => void) | null = null;

  constructor(meter: RequestMeter, replicas: ReplicaSet, onNews: () => void) {
    this.#meter = meter;
    this.#replicas = replicas;
    this.#onNews = onNews;
  }

  /** Null while the meter has yet to read what decides it. Ask again when there is news. */
  place(bodyComplete: boolean): Placement | null {
    const { start, api, body, task } = this.#meter;
    const replicas = this.#replicas;
    // Listing models or holding a WebSocket open must not wait behind generations, or starve them.
    const placement: Placement = {
      needsSlot: start.method === 'POST',
      excluded: [],
      mayTest: api !== 'other',
    };
    if (!replicas.several || start.onNews === undefined) return placement;
    if (bodyComplete && body.undescribed) return null;
    const responseId = body.previousResponseId ?? STORED_REPLY.exec(start.path)?.[1];
    if (responseId !== undefined) {
      placement.required = replicas.byResponseId.get(responseId);
      if (placement.required === undefined && this.#awaitsEarlierReplies()) return null;
    }
    if (task.id !== null) placement.preferred = replicas.byTask.get(task.id);
    return placement;
  }

  /** Notes the replica that is answering the request. Safe to repeat as the meter learns more. */
  remember(sendings: readonly Sending[]): void {
    const { attempt, task } = this.#meter;
    const { status, reply, held } = attempt;
    const load = sendings.find(({ measured }) => measured === attempt)?.replica?.load;
    if (this.#replicas.several && load !== undefined && !held && status !== null && status < 400) {
      if (task.id !== null) this.#replicas.byTask.set(task.id, load);
      if (this.#storesReplies && reply.responseId !== null)
        this.#replicas.byResponseId.set(reply.responseId, load);
    }
    if (this.#meter.concluded) this.#onReplyRead?.();
  }

  /** The request is over, so the app may name its reply before the meter has read the id. */
  finish(): void {
    const { unreadReplies, several } = this.#replicas;
    if (!several || !this.#storesReplies || this.#meter.start.onNews === undefined) return;
    const read = new Promise<void>((resolve) => {
      this.#onReplyRead = resolve;
    });
    unreadReplies.add(read);
    void read.then(() => unreadReplies.delete(read));
  }

  get #storesReplies(): boolean {
    return this.#meter.api === 'openai.responses' || this.#meter.api === 'gemini.interactions';
  }

  #awaitsEarlierReplies(): boolean {
    const { unreadReplies } = this.#replicas;
    if (this.#earlierReplies === 'unread' && unreadReplies.size > 0) {
      this.#earlierReplies = 'awaited';
      void Promise.all(unreadReplies).then(() => {
        this.#earlierReplies = 'read';
        this.#onNews();
      });
    }
    return this.#earlierReplies === 'awaited';
  }
}
