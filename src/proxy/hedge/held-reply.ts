import type { AttemptReason } from '../../core/record.ts';
import type { HedgePolicy } from '../../core/settings.ts';
import { isServerTrouble } from '../../core/status.ts';
import { errorCode } from '../../core/text.ts';
import type { Placement } from '../replicas/replica-set.ts';
import { type Outgoing, Sending, type SendingListener } from '../sending.ts';
import type { ReplyEnd, ReplyHead } from '../upstream/attempt.ts';

/** A `refused` request would be refused a second time too. An `empty` reply has ended well, with no output. */
export type ReplyStanding = 'waiting' | 'ready' | 'empty' | 'refused' | 'failed' | 'unreadable';

export interface HeldReplyListener {
  onSent(): void;
  onHeldHead(reply: HeldReply): void;
  onHeldData(chunks: readonly Buffer[]): void;
  decideSoon(): void;
}

/** Keeps what one sending brings back until it commits. From then on it only passes it along. */
export class HeldReply implements SendingListener {
  readonly sending: Sending;
  head: ReplyHead | null = null;
  readonly #race: HeldReplyListener;
  #chunks: Buffer[] = [];
  #end: ReplyEnd | null = null;
  #app: SendingListener | null = null;

  constructor(outgoing: Outgoing, reason: AttemptReason, placement: Placement, race: HeldReplyListener) {
    this.sending = new Sending(outgoing, reason, placement, this);
    this.#race = race;
  }

  /** It is over a ceiling right now, and not through the client's doing. */
  get stalled(): boolean {
    return this.sending.stalls.kinds.some((kind) => kind !== 'client');
  }

  /** The server said when to come back, or that it gets too many requests. */
  get askedToWait(): boolean {
    const { head } = this;
    const wait = head?.header('retry-after') ?? head?.header('retry-after-ms');
    return head?.status === 429 || wait !== undefined || this.sending.stage === 'throttled';
  }

  /** That says nothing of what the upstream would answer. */
  get refusedByFallback(): boolean {
    const status = this.head?.status ?? 0;
    return this.sending.atFallback && status >= 300 && !isServerTrouble(status);
  }

  /** Its redirects, and what it says of its own credentials, are not for the app. */
  get fallbackBlamesRequest(): boolean {
    const status = this.head?.status ?? 0;
    return this.refusedByFallback && status >= 400 && status !== 401 && status !== 403;
  }

  /** The status is judged first, and then what the meter has made of the body. */
  standing(until: HedgePolicy['until']): ReplyStanding {
    const { head } = this;
    const { stage } = this.sending;
    if (head === null) return this.#end === null ? 'waiting' : 'failed';
    const mayPass = isServerTrouble(head.status) && head.header('x-should-retry') !== 'false';
    if (head.status >= 300) return mayPass || this.refusedByFallback ? 'failed' : 'refused';
    if (stage === 'throttled') return 'failed';
    if (stage === 'begun') return until === 'firstToken' ? 'ready' : 'waiting';
    return stage === 'complete' ? 'ready' : stage;
  }

  /** Gives the app all that has come so far, and whatever follows. */
  commit(app: SendingListener): void {
    const chunks = this.#chunks.length > 1 ? [Buffer.concat(this.#chunks)] : this.#chunks;
    this.#chunks = [];
    this.#app = app;
    // One that never left the queue made no attempt, though the fallback's may have.
    if (this.sending.replica !== null) this.sending.observe({ type: 'committed' });
    if (this.head !== null) {
      try {
        app.onHead(this.head);
      } catch (error) {
        // Node refuses to write some headers that undici has read.
        app.onEnd({ failure: errorCode(error) });
        return;
      }
      app.onData(chunks, this.#end);
    }
    if (this.#end !== null) app.onEnd(this.#end);
  }

  discard(): void {
    this.sending.cancel();
    this.#chunks = [];
  }

  onSent(): void {
    // The attempt that had committed could not connect, and this one takes its place.
    if (this.#app !== null) this.sending.observe({ type: 'committed' });
    this.#race.onSent();
  }

  onHead(head: ReplyHead): void {
    this.head = head;
    if (this.#app === null) this.#race.onHeldHead(this);
    else this.#app.onHead(head);
  }

  onData(chunks: readonly Buffer[], end: ReplyEnd | null): void {
    if (this.#app !== null) {
      this.#app.onData(chunks, end);
      return;
    }
    for (const chunk of chunks) this.#chunks.push(chunk);
    this.#race.onHeldData(chunks);
  }

  onEnd(end: ReplyEnd): void {
    this.#end = end;
    if (this.#app === null) this.#race.decideSoon();
    else this.#app.onEnd(end);
  }
}
