import { guarded } from '../core/guard.ts';
import type { UnmeasuredReason } from '../core/sink.ts';
import { isFields } from '../protocols/dialects/values.ts';
import { CLOSE_CODE, FrameReader, type FrameReaderListener } from '../protocols/websocket/frames.ts';
import { type MessageListener, MessageReader, type SocketSide } from '../protocols/websocket/messages.ts';
import type { TurnFollower, TurnOpener, TurnOpening } from '../protocols/websocket/protocol.ts';
import type { JsonDocument } from '../protocols/wire/json-reader.ts';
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
  readonly #messages: Record<SocketSide, MessageReader>;
  readonly #turns = new Set<TurnMeter>();
  /** Null when we do not or cannot follow the turns. */
  #follower: TurnFollower | null;
  #closing = false;
  #serverSpeaksJson = false;
  /** What it has of the memory that all sockets share. */
  #takenBytes = 0;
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
    this.#messages = { client: new MessageReader('client', this), server: new MessageReader('server', this) };
    this.#frames = {
      client: new FrameReader(this.#frameListener('client')),
      server: new FrameReader(this.#frameListener('server')),
    };
  }

  isIdle(): boolean {
    const quiet = this.#follower?.userSpeaks === false && this.#turns.size === 0;
    return quiet && this.betweenMessages('client') && this.betweenMessages('server');
  }

  betweenMessages(side: SocketSide): boolean {
    return this.#frames[side].betweenMessages;
  }

  observe(from: SocketSide, chunk: Buffer, at: number): void {
    this.messageAt = at;
    try {
      this.#frames[from].push(chunk);
    } catch {
      this.#frames[from].giveUp();
      this.failed('internal');
    }
    if (!this.#settleMemory()) this.failed('overload');
  }

  setClientBlocked(blocked: boolean): void {
    this.clientBlocked = blocked;
    for (const turn of this.#turns) turn.onClientBlocked(blocked, this.#now());
  }

  close(ending: Ending, error: string | null): void {
    // The app sees a connection that ends without a close frame as 1006. Between turns that does it no harm.
    const cut = ending === 'broken' && [...this.#turns].some((turn) => !turn.ended);
    const code = error ?? (cut ? 'close_1006' : null);
    if (!this.#closing && ending === 'broken' && code !== null) this.#options.onFailed(code);
    this.#close(ending, code, this.#now(), null);
  }

  message(from: SocketSide, { value, trimmed }: JsonDocument, beganAt: number): void {
    const { losses } = this.#handshake.services;
    if (this.#follower === null) return;
    this.#messageBeganAt = beganAt;
    if (trimmed) losses.unmeasured('oversized');
    if (!isFields(value)) {
      // Another API may live at the same path. Its silences are not ours to judge.
      if (from === 'server' && !this.#serverSpeaksJson) this.failed('malformed');
      else losses.unmeasured('malformed');
    } else if (from === 'client') {
      this.#follower.fromClient(value);
    } else {
      this.#serverSpeaksJson = true;
      this.#follower.fromServer(value);
    }
    if (this.#turns.size > MAX_OPEN_TURNS) this.failed('overload');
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
    const { protocol, inFlight, onAbort } = this.#options;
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
      },
      onAbort: (kind, budgetName) => onAbort(kind, budgetName, turn),
    });
    const turn: TurnMeter = new TurnMeter(request, lane, this);
    const listener = handshake.listener?.listenerOfTurn?.(request.api);
    if (listener) request.listen(listener);
    this.#turns.add(turn);
    request.observe({ type: 'bodyEnd', facts }, this.messageAt);
    // It goes where its socket went, and only once.
    const target = { replica: handshake.attempt.start?.replica ?? null, origin: handshake.origin ?? '' };
    request.observe({ type: 'attemptStart', reason: 'first', held: false, ...target }, this.messageAt);
    if (this.clientBlocked) turn.onClientBlocked(true, this.messageAt);
    this.#latestTask = request.task;
    return turn;
  }

  later(delayMs: number, action: () => void): () => void {
    return this.#handshake.services.clock.after(delayMs, () => {
      this.messageAt = this.#now();
      guarded(this.#handshake.services.losses, action);
    });
  }

  onTurnFinished(turn: TurnMeter): void {
    this.#turns.delete(turn);
    this.#settleMemory();
    this.#options.onQuiet();
  }

  /** Takes or gives back the difference between what it keeps and what it has. False if too little is left. */
  #settleMemory(): boolean {
    const { allowance } = this.#options;
    const { client, server } = this.#messages;
    const bytes = client.keptBytes + server.keptBytes + this.#turns.size * TURN_BYTES;
    if (bytes < this.#takenBytes) allowance.giveBack(this.#takenBytes - bytes);
    else if (!allowance.take(bytes - this.#takenBytes)) return false;
    this.#takenBytes = bytes;
    return true;
  }

  #frameListener(from: SocketSide): FrameReaderListener {
    return {
      piece: (piece) => {
        if (this.#follower !== null) this.#messages[from].push(piece, this.messageAt);
      },
      closeFrame: (code) => this.#onCloseFrame(from, code),
      lost: () => this.failed('malformed'),
    };
  }

  #onCloseFrame(from: SocketSide, code: number): void {
    if (this.#closing) return;
    if (from === 'client') {
      this.#close('client_closed', null, this.messageAt, null);
    } else {
      const error = `close_${code}`;
      const failed = !ORDERLY_CLOSE_CODES.includes(code);
      if (failed) this.#options.onFailed(error);
      this.#close(
        'broken',
        error,
        this.messageAt,
        failed && this.#options.protocol?.failsByClosing ? error : null,
      );
    }
  }

  /** `reported` is an error that the open turns take as their reply's own. */
  #close(ending: Ending, error: string | null, at: number, reported: string | null): void {
    if (this.#closing) return;
    this.#closing = true;
    this.messageAt = at;
    this.#stopFollowing();
    for (const turn of this.#turns) {
      if (reported !== null) turn.fail(reported);
      turn.finish(ending, error, at);
    }
  }

  #stopFollowing(): void {
    this.#follower = null;
    for (const reader of Object.values(this.#messages)) reader.stop();
    this.#settleMemory();
  }

  #now(): number {
    return this.#handshake.services.clock.now();
  }
}
