import { guarded } from '../core/guard.ts';
import type { UnmeasuredReason } from '../core/sink.ts';
import { isFields } from '../protocols/dialects/values.ts';
import { CLOSE_CODE, FrameReader, type FrameReaderListener } from '../protocols/websocket/frames.ts';
import {
  type MessageListener,
  MessageReader,
  type SocketMessage,
  type SocketSide,
} from '../protocols/websocket/messages.ts';
import type { TurnFollower, TurnOpener, TurnOpening } from '../protocols/websocket/protocol.ts';
import type { SocketMeasurement, SocketStart } from './measurement.ts';
import type { Ending, RequestStart } from './observation.ts';
import type { RequestMeter } from './request-meter.ts';
import type { RequestTask } from './tasks/request-task.ts';
import { type TurnContext, TurnMeter } from './turn-meter.ts';

/** Twice the lanes that a Responses socket may have. */
const MAX_OPEN_TURNS = 64;
/** What an open turn's meter is reckoned to take. */
const TURN_BYTES = 16 * 1024;
const ORDERLY_CLOSE_CODES: readonly number[] = [CLOSE_CODE.normal, CLOSE_CODE.goingAway, CLOSE_CODE.none];

/** Measures one WebSocket from copies of its bytes, by opening a `RequestMeter` for each turn. */
export class SocketMeter implements SocketMeasurement, TurnOpener, TurnContext, MessageListener {
  messageAt = 0;
  clientBlocked = false;
  /** The meter of the socket's own record, whose handshake its turns share. */
  readonly #handshake: RequestMeter;
  readonly #openTurn: (start: RequestStart) => RequestMeter;
  readonly #options: SocketStart;
  readonly #frames: Record<SocketSide, FrameReader>;
  readonly #messages: MessageReader;
  readonly #turns = new Set<TurnMeter>();
  /** Those that found the shared memory used up. */
  readonly #unpaid = new Set<TurnMeter>();
  /** Null when we do not or cannot follow the turns. */
  #follower: TurnFollower | null;
  #closing = false;
  #serverSpeaksJson = false;
  #chunkAt = 0;
  #messageBeganAt = 0;
  #latestTask: RequestTask | null = null;

  constructor(
    handshake: RequestMeter,
    options: SocketStart,
    openTurn: (start: RequestStart) => RequestMeter,
  ) {
    this.#handshake = handshake;
    this.#openTurn = openTurn;
    this.#options = options;
    this.#follower = options.protocol?.follow(this, new URLSearchParams(options.query)) ?? null;
    this.#messages = new MessageReader(options.allowance, this);
    this.#frames = {
      client: new FrameReader(this.#frameListener('client')),
      server: new FrameReader(this.#frameListener('server')),
    };
  }

  isIdle(): boolean {
    const quiet = this.#follower?.userSpeaks === false && this.#turns.size === 0;
    const caughtUp = this.#messages.unreadSince === null;
    return quiet && caughtUp && this.betweenMessages('client') && this.betweenMessages('server');
  }

  betweenMessages(side: SocketSide): boolean {
    return this.#frames[side].betweenMessages;
  }

  observe(from: SocketSide, chunk: Buffer, at: number): void {
    this.#chunkAt = at;
    try {
      this.#frames[from].push(chunk);
    } catch {
      this.#frames[from].giveUp();
      this.failed('internal');
    }
  }

  setClientBlocked(blocked: boolean): void {
    this.#inOrder(this.#now(), (at) => {
      this.clientBlocked = blocked;
      for (const turn of this.#turns) turn.onClientBlocked(blocked, at);
    });
  }

  close(ending: Ending, error: string | null): void {
    // The app sees a connection that ends without a close frame as 1006. Between turns that does it no harm.
    const cut = ending === 'broken' && [...this.#turns].some((turn) => !turn.ended);
    const code = error ?? (cut ? 'close_1006' : null);
    if (!this.#closing && ending === 'broken' && code !== null) this.#options.onFailed(code);
    this.#close(ending, code, this.#now(), null);
  }

  message({ from, document, beganAt, arrivedAt }: SocketMessage): void {
    const { losses } = this.#handshake.services;
    const { value, trimmed } = document;
    this.messageAt = arrivedAt;
    this.#messageBeganAt = beganAt;
    if (trimmed) losses.unmeasured('oversized');
    if (!isFields(value)) {
      // Another API may live at the same path. Its silences are not ours to judge.
      if (from === 'server' && !this.#serverSpeaksJson) this.failed('malformed');
      else losses.unmeasured('malformed');
    } else if (from === 'client') {
      this.#follower?.fromClient(value);
    } else {
      this.#serverSpeaksJson = true;
      this.#follower?.fromServer(value);
    }
    if (this.#turns.size > MAX_OPEN_TURNS || this.#unpaid.size > 0) this.failed('overload');
  }

  caughtUp(): void {
    this.#options.onQuiet();
  }

  /** With a message lost, no later one can be matched to its turn, so the rest of the socket passes unmeasured. */
  failed(reason: UnmeasuredReason): void {
    const { losses } = this.#handshake.services;
    if (this.#follower === null) return;
    losses.unmeasured(reason);
    this.#stopFollowing();
    for (const turn of this.#turns) guarded(losses, () => turn.dismiss('unmeasured', this.#now()));
  }

  open({ facts, lane = '', continuesTask, ...opening }: TurnOpening): TurnMeter {
    const handshake = this.#handshake;
    const { protocol, allowance, inFlight, onAbort } = this.#options;
    const { method, path, upstreamPath, upstream, header } = handshake.start;
    const request = this.#openTurn({
      method,
      path,
      upstreamPath,
      upstream,
      header,
      origin: handshake.origin,
      dialect: protocol?.dialect ?? null,
      inFlight: inFlight(),
      transport: 'websocket',
      turn: {
        ...opening,
        socketId: handshake.id,
        beganAt: this.#messageBeganAt,
        task: continuesTask ? (this.#latestTask?.id ?? null) : null,
        unreadSince: () => this.#messages.unreadSince,
      },
      onAbort: (kind, budgetName) => onAbort(kind, budgetName, turn),
    });
    const turn: TurnMeter = new TurnMeter(request, lane, this);
    const listener = handshake.listener?.listenerOfTurn?.(request.api);
    if (listener) request.listen(listener);
    this.#turns.add(turn);
    if (!allowance.take(TURN_BYTES)) this.#unpaid.add(turn);
    request.observe({ type: 'turnAsked', facts }, this.messageAt);
    // It goes where its socket went, and only once.
    const target = { replica: handshake.attempt.start?.replica ?? null, origin: handshake.origin ?? '' };
    request.observe({ type: 'attemptStart', reason: 'first', held: false, ...target }, this.messageAt);
    if (this.clientBlocked) turn.onClientBlocked(true, this.messageAt);
    this.#latestTask = request.task;
    return turn;
  }

  later(delayMs: number, action: () => void): () => void {
    return this.#handshake.services.clock.after(delayMs, () => this.#inOrder(this.#now(), action));
  }

  onTurnFinished(turn: TurnMeter): void {
    this.#turns.delete(turn);
    if (!this.#unpaid.delete(turn)) this.#options.allowance.giveBack(TURN_BYTES);
  }

  #frameListener(from: SocketSide): FrameReaderListener {
    return {
      piece: (piece) => {
        if (this.#follower !== null && !this.#closing) this.#messages.push(from, piece, this.#chunkAt);
      },
      closeFrame: (code) => this.#onCloseFrame(from, code),
      lost: () => this.failed('malformed'),
    };
  }

  #onCloseFrame(from: SocketSide, code: number): void {
    if (this.#closing) return;
    if (from === 'client') {
      this.#close('client_closed', null, this.#chunkAt, null);
    } else {
      const error = `close_${code}`;
      const failed = !ORDERLY_CLOSE_CODES.includes(code);
      if (failed) this.#options.onFailed(error);
      this.#close(
        'broken',
        error,
        this.#chunkAt,
        failed && this.#options.protocol?.failsByClosing ? error : null,
      );
    }
  }

  /** `reported` is an error that the open turns take as their reply's own. */
  #close(ending: Ending, error: string | null, at: number, reported: string | null): void {
    if (this.#closing) return;
    this.#closing = true;
    this.#inOrder(at, () => {
      this.#stopFollowing();
      for (const turn of this.#turns) {
        if (reported !== null) turn.fail(reported);
        turn.finish(ending, error, at);
      }
    });
  }

  #inOrder(at: number, action: (at: number) => void): void {
    this.#messages.afterwards(() => {
      this.messageAt = at;
      action(at);
    }, at);
  }

  #stopFollowing(): void {
    this.#follower = null;
    this.#messages.stop();
  }

  #now(): number {
    return this.#handshake.services.clock.now();
  }
}
