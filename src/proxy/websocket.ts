// A WebSocket after its handshake. Each read is stamped, written on unchanged, and only then shown to the meter.
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Clock } from '../core/clock.ts';
import type { StallKind } from '../core/record.ts';
import { errorCode } from '../core/text.ts';
import { limitLinger, whenFull } from '../internals/client-socket.ts';
import type { Measurement, SocketMeasurement } from '../measure/measurement.ts';
import type { Ending } from '../measure/observation.ts';
import type { ProxyError } from '../protocols/dialects/dialect.ts';
import { CLOSE_CODE, closeFrame, textFrame } from '../protocols/websocket/frames.ts';
import type { SocketSide } from '../protocols/websocket/messages.ts';
import type { SocketProtocol, SocketTurn } from '../protocols/websocket/protocol.ts';
import { socketProtocolFor } from '../protocols/websocket/registry.ts';
import type { ByteAllowance } from './byte-allowance.ts';
import { SHUTTING_DOWN, stalled } from './refusals.ts';

/** How long a drain waits for a client to take its close frame. */
const FAREWELL_MS = 1000;

export interface TunnelContext {
  clock: Clock;
  /** What measuring may hold for all WebSockets together. */
  socketBytes: ByteAllowance;
}

export interface TunnelEnds {
  client: Socket;
  upstream: Duplex;
  /** Those of the upstream's 101. */
  headers: readonly string[];
  handshake: Measurement;
  upstreamPath: string;
  query: string;
  inFlight(): number | null;
  /** Called once, with how the socket ended. */
  onEnded(ending: Ending, error: string | null): void;
}

/** Completes the handshake and carries bytes both ways until either side closes. */
export class Tunnel {
  readonly #ends: TunnelEnds;
  readonly #clock: Clock;
  readonly #protocol: SocketProtocol | null;
  readonly #meter: SocketMeasurement;
  #failure: string | null = null;
  #draining = false;
  /** We have closed our ends, and whatever either side still sends is dropped. */
  #hungUp = false;
  #ended = false;

  constructor(ends: TunnelEnds, { clock, socketBytes }: TunnelContext) {
    const { client, upstream, headers, handshake, query, inFlight } = ends;
    this.#ends = ends;
    this.#clock = clock;
    this.#protocol = socketProtocolFor(ends.upstreamPath);
    this.#meter = handshake.openSocket({
      protocol: this.#protocol,
      query,
      allowance: socketBytes,
      inFlight,
      onAbort: (kind, budgetName, turn) => this.#abort(kind, budgetName, turn),
      onFailed: (code) => {
        this.#failure = code;
      },
      // The meter may be in the middle of a read, whose other frames are on their way already.
      onQuiet: () => this.#draining && process.nextTick(() => this.#closeIfIdle()),
    });
    let head = 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n';
    for (let index = 0; index < headers.length; index += 2)
      head += `${headers[index]}: ${headers[index + 1]}\r\n`;
    client.write(`${head}x-tailspan-id: ${handshake.id}\r\n\r\n`, 'latin1');
    this.#relay('client', client, upstream);
    this.#relay('server', upstream, client);
    upstream.on('error', (error) => this.#meter.close('broken', errorCode(error)));
    upstream.on('close', () => {
      this.#meter.close('broken', null);
      if (!this.#hungUp) client.destroySoon();
    });
    client.on('close', () => {
      const failure = this.#failure;
      this.#meter.close('client_closed', null);
      if (!this.#hungUp) this.#letGo(upstream.once('finish', () => upstream.destroy()));
      if (upstream.writableFinished) upstream.destroy();
      this.#hungUp = true;
      this.#end(failure === null ? 'delivered' : 'broken', failure);
    });
  }

  /** Closes it as soon as no turn is open. One whose turns we do not follow stays open. */
  drain(): void {
    this.#draining = true;
    this.#closeIfIdle();
  }

  shutDown(): void {
    if (this.#hungUp) this.#end('delivered', null);
    this.#hangUp(CLOSE_CODE.goingAway, SHUTTING_DOWN, null);
    this.#meter.close('shutdown', SHUTTING_DOWN.code);
    this.#end('shutdown', SHUTTING_DOWN.code);
  }

  #relay(side: SocketSide, source: Duplex, target: Duplex): void {
    const client = side === 'server' ? this.#ends.client : null;
    // A large write reports a full buffer even when the kernel then takes all of it.
    const waiting = (): boolean =>
      !source.isPaused() && target.writableNeedDrain && target.writableLength > 0;
    const block = (): void => {
      source.pause();
      if (client) this.#meter.setClientBlocked(true);
      target.once('drain', () => {
        if (client) this.#meter.setClientBlocked(false);
        source.resume();
      });
    };
    source.on('data', (chunk: Buffer) => {
      if (this.#hungUp) return;
      const at = this.#clock.now();
      if (target.writable && !target.write(chunk)) whenFull(client, waiting, block);
      this.#meter.observe(side, chunk, at);
      if (this.#draining) this.#closeIfIdle();
    });
    source.on('end', () => {
      this.#meter.close(side === 'client' ? 'client_closed' : 'broken', null);
      target.end();
    });
    source.resume();
  }

  #closeIfIdle(): void {
    if (this.#hungUp || !this.#meter.isIdle()) return;
    this.#hangUp(CLOSE_CODE.goingAway, SHUTTING_DOWN, null);
    this.#meter.close('shutdown', SHUTTING_DOWN.code);
    // The process may exit once this has ended, which would reset a client that is still sending sound.
    this.#ends.client.once(
      'close',
      this.#clock.after(FAREWELL_MS, () => this.#end('delivered', null)),
    );
  }

  #abort(kind: StallKind, budgetName: string, turn: SocketTurn): void {
    const error = stalled(kind, budgetName);
    this.#hangUp(CLOSE_CODE.internalError, error, this.#protocol?.errorMessage?.(error, turn));
    // A client that reads nothing would not read an error either.
    if (kind === 'client') this.#ends.client.destroy();
    this.#meter.close('aborted', error.code);
    this.#end('aborted', error.code);
  }

  /** Says why to each side that is between two messages. Inside one, our bytes would be taken for a part of it. */
  #hangUp(code: number, error: ProxyError, message: unknown): void {
    const { client, upstream } = this.#ends;
    if (this.#hungUp) return;
    this.#hungUp = true;
    if (client.writable && this.#meter.betweenMessages('server')) {
      if (message) client.write(textFrame(JSON.stringify(message)));
      client.write(closeFrame(code, `tailspan: ${error.code}`, 'server'));
    }
    if (upstream.writable && this.#meter.betweenMessages('client'))
      upstream.write(closeFrame(CLOSE_CODE.goingAway, '', 'client'));
    this.#letGo(client);
    this.#letGo(upstream);
  }

  /** Sends what is left. Closing a socket that has bytes unread would reset it, and the reset could overtake them. */
  #letGo(socket: Duplex): void {
    if (!socket.destroyed) limitLinger(socket.end().resume(), this.#clock);
  }

  #end(ending: Ending, error: string | null): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#ends.onEnded(ending, error);
  }
}
