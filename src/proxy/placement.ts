import type { Api } from '../core/record.ts';
import type { Outgoing } from './sending.ts';
import type { ReplicaLoad } from './upstream/replica.ts';
import type { Placement, ReplicaSet } from './upstream/replica-set.ts';

/** A stored reply is fetched, cancelled or deleted by its id. */
const STORED_REPLY = /\/(?:responses|interactions)\/([^/:]+)/;
const STORING_APIS: readonly Api[] = ['openai.responses', 'gemini.interactions'];

/** Keeps a conversation on the replica that has its prompt cached, or its earlier replies stored. */
export class Placer {
  readonly #outgoing: Outgoing;
  readonly #replicas: ReplicaSet;
  #onReplyRead: (() => void) | null = null;

  constructor(outgoing: Outgoing) {
    this.#outgoing = outgoing;
    this.#replicas = outgoing.route.load.replicas;
  }

  /** Calls `send` at once, unless the request may name a compressed reply whose id we have yet to read. */
  place(send: (placement: Placement) => void): void {
    const { method, path, api, description } = this.#outgoing;
    const { byResponseId, byTask, unreadReplies } = this.#replicas;
    const responseId = description?.previousResponseId ?? STORED_REPLY.exec(path)?.[1];
    const task = description?.task;
    const placeNow = (): void =>
      send({
        // Listing models or holding a WebSocket open must not wait behind generations, or starve them.
        needsSlot: method === 'POST',
        required: responseId ? byResponseId.get(responseId) : undefined,
        preferred: task ? byTask.get(task) : undefined,
        excluded: [],
        mayTest: api !== 'other',
      });
    if (responseId && unreadReplies.size > 0 && byResponseId.get(responseId) === undefined)
      void Promise.all(unreadReplies).then(placeNow);
    else placeNow();
  }

  remember(load: ReplicaLoad, task: string | null, responseId: string | null): void {
    if (!this.#replicas.several) return;
    if (task !== null) this.#replicas.byTask.set(task, load);
    if (responseId !== null && STORING_APIS.includes(this.#outgoing.api))
      this.#replicas.byResponseId.set(responseId, load);
  }

  /** The app has the reply, and may name it before `noteReplyRead`. */
  noteReplySent(): void {
    const { unreadReplies } = this.#replicas;
    if (!STORING_APIS.includes(this.#outgoing.api)) return;
    const read = new Promise<void>((resolve) => {
      this.#onReplyRead = resolve;
    });
    unreadReplies.add(read);
    void read.then(() => unreadReplies.delete(read));
  }

  noteReplyRead(): void {
    this.#onReplyRead?.();
  }
}
