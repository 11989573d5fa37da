import type { Fields } from '../protocols/dialects/values.ts';
import { SWITCHING_PROTOCOLS } from '../protocols/framing.ts';
import type { SocketTurn } from '../protocols/websocket/protocol.ts';
import type { Ending } from './observation.ts';
import type { RequestMeter } from './request-meter.ts';

/** What a turn needs of its socket. */
export interface TurnContext {
  /** When the message that is being read arrived. */
  readonly messageAt: number;
  readonly clientBlocked: boolean;
  /** Runs `action` after `delayMs`. Returns what cancels it. */
  later(delayMs: number, action: () => void): () => void;
  onTurnFinished(turn: TurnMeter): void;
}

/** Tells a turn's `RequestMeter` what its socket's protocol makes of the messages. */
export class TurnMeter implements SocketTurn {
  readonly lane: string;
  readonly request: RequestMeter;
  readonly #socket: TurnContext;
  /** `unsent`: the reply is over, but the client has yet to take it. */
  #state: 'asked' | 'answered' | 'unsent' | 'finished' = 'asked';
  /** When its reply was over, if it is only waiting for its usage. */
  #stoppedAt: number | null = null;
  #cancelWait: (() => void) | null = null;

  constructor(request: RequestMeter, lane: string, socket: TurnContext) {
    this.request = request;
    this.lane = lane;
    this.#socket = socket;
  }

  get ended(): boolean {
    return this.#state === 'unsent' || this.#state === 'finished';
  }

  get hasStalled(): boolean {
    return this.request.attempt.stalls.length > 0;
  }

  read(message: Fields): void {
    const at = this.#socket.messageAt;
    if (this.#state === 'asked') {
      this.#state = 'answered';
      // The server's first word on a turn stands for a reply's head. The handshake's headers are the socket's own.
      this.request.observe({ type: 'replyHead', status: SWITCHING_PROTOCOLS, header: () => undefined }, at);
    }
    if (this.#state === 'answered') this.request.observe({ type: 'replyMessage', message }, at);
  }

  suspend(): void {
    this.request.observe({ type: 'turnSuspended' }, this.#socket.messageAt);
  }

  proceed(): void {
    this.request.observe({ type: 'turnProceeds' }, this.#socket.messageAt);
  }

  awaitUsage(limitMs: number): void {
    if (this.#state !== 'answered') return;
    this.#stoppedAt ??= this.#socket.messageAt;
    this.#cancelWait?.();
    this.#cancelWait = this.#socket.later(limitMs, () => this.end());
  }

  end(): void {
    if (this.ended) return;
    this.request.observe({ type: 'replyEnd' }, this.#socket.messageAt);
    if (this.#socket.clientBlocked && this.#stoppedAt === null) this.#state = 'unsent';
    else this.finish('delivered', null, this.#socket.messageAt);
  }

  withdraw(): void {
    this.dismiss('interrupted', this.#socket.messageAt);
  }

  /** Ends a turn of which there is nothing to judge. */
  dismiss(reason: 'interrupted' | 'unmeasured', at: number): void {
    if (this.#stoppedAt === null) this.request.observe({ type: 'turnDismissed', reason }, at);
    this.finish('delivered', null, at);
  }

  /** The server has closed the socket with `code`, in an API where that is how it reports an error. */
  fail(code: string): void {
    if (this.#stoppedAt === null) this.read({ error: { code } });
  }

  onClientBlocked(blocked: boolean, at: number): void {
    if (this.#stoppedAt !== null) return;
    this.request.observe({ type: blocked ? 'clientBlocked' : 'clientResumed' }, at);
    if (!blocked && this.#state === 'unsent') this.finish('delivered', null, at);
  }

  finish(ending: Ending, error: string | null, at: number): void {
    if (this.#state === 'finished') return;
    this.#state = 'finished';
    this.#cancelWait?.();
    // What becomes of the socket after a reply was whole does not count against it.
    if (this.#stoppedAt === null) this.request.observe({ type: 'finished', ending, error }, at);
    else this.request.observe({ type: 'finished', ending: 'delivered', error: null }, this.#stoppedAt);
    this.#socket.onTurnFinished(this);
  }
}
