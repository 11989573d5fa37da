// One try at one upstream, for the proxy and the sweep alike. This is the path of every token: no promises, timers or streams.

import type { Duplex } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { Clock } from '../../core/clock.ts';
import { rawHeadersOf } from '../../internals/upstream-socket.ts';
import type { AttemptObservation, HeaderLookup } from '../../measure/observation.ts';
import { headerValue, type ParsedHeaders, replyHeaders } from '../headers.ts';
import {
  type Connection,
  type ConnectionPool,
  failureCode,
  type OutboundRequest,
  type ReplyHandler,
} from './connections.ts';
import { proxyRefusal } from './outbound-proxy.ts';

export interface ReplyHead {
  status: number;
  statusText: string;
  /** Alternating names and values, without those that concern only the upstream's connection. */
  headers: string[];
  header: HeaderLookup;
  /** The length of the body, where it is declared. */
  length: number | null;
}

export interface ReplyEnd {
  /** The code of what broke the attempt, or null if the upstream sent its whole reply. */
  failure: string | null;
  trailers?: ParsedHeaders;
}

export interface AttemptListener {
  /** If this throws, the attempt fails. */
  onHead(head: ReplyHead): void;
  /** What one read of the socket brought, before the meter sees it. It may be only the head, or only the end. */
  onData(chunks: readonly Buffer[], end: ReplyEnd | null): void;
  /** Comes last and once, unless the attempt is cancelled. Its connection has been let go. */
  onEnd(end: ReplyEnd): void;
  onUpgrade?(headers: string[], upstream: Duplex): void;
}

interface AttemptObserver {
  observe(observation: AttemptObservation, at?: number): void;
}

/**
 * undici's callbacks only collect what one socket read brought. `#flush` follows in the same round of the event loop:
 * the listener can write all of it with one system call, and only then does the meter see it.
 */
export class Attempt implements ReplyHandler {
  /** It is waiting for a connection, so nothing has been sent. */
  connecting = false;
  readonly #clock: Clock;
  readonly #meter: AttemptObserver;
  readonly #listener: AttemptListener;
  #state: 'awaitingHead' | 'streaming' | 'over' = 'awaitingHead';
  #connection: Connection | null = null;
  #controller: Dispatcher.DispatchController | null = null;
  #chunks: Buffer[] = [];
  #end: ReplyEnd | null = null;
  /** When the read that waits for `#flush` arrived, or null if none does. */
  #arrivedAt: number | null = null;
  /** Bytes still to come of a reply whose length is declared. */
  #remaining: number | null = null;
  #server: string | undefined;
  #endsByClosing = false;
  #paused = false;

  constructor(clock: Clock, meter: AttemptObserver, listener: AttemptListener) {
    this.#clock = clock;
    this.#meter = meter;
    this.#listener = listener;
  }

  send(pool: ConnectionPool, request: OutboundRequest): void {
    // undici must never send a request again by itself: it may have been billed.
    request.idempotent = false;
    this.#connection = pool.send(request, this);
  }

  /** Stops reading from the upstream, at its next chunk. */
  pause(): void {
    this.#paused = true;
  }

  resume(): void {
    this.#paused = false;
    this.#controller?.resume();
  }

  /** Hangs up, unless the attempt is over. The listener hears nothing more. */
  cancel(): void {
    this.#state = 'over';
    this.#connection?.destroy();
    this.#connection = null;
  }

  onConnecting(): void {
    this.connecting = true;
    this.#meter.observe({ type: 'connecting' });
  }

  onConnected(connectMs: number): void {
    this.connecting = false;
    this.#meter.observe({ type: 'connected', connectMs });
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
  }

  onRequestUpgrade(
    controller: Dispatcher.DispatchController,
    status: number,
    parsed: ParsedHeaders,
    socket: Duplex,
  ): void {
    this.#meter.observe({ type: 'replyHead', status, header: (name) => headerValue(parsed, name) });
    this.#listener.onUpgrade?.(replyHeaders(rawHeadersOf(controller), parsed), socket);
  }

  onResponseStart(
    controller: Dispatcher.DispatchController,
    status: number,
    parsed: ParsedHeaders,
    statusText = '',
  ): void {
    if (status < 200 || this.#state === 'over') return;
    // It is our password that the forward proxy wants, which the app could not give.
    if (status === 407 && this.#connection?.relay) throw proxyRefusal(status);
    const arrivedAt = this.#scheduleFlush();
    const header: HeaderLookup = (name) => headerValue(parsed, name);
    const declared = status === 204 || status === 304 ? '0' : header('content-length');
    const length = declared === undefined ? null : Number(declared);
    this.#endsByClosing = length === null && !header('transfer-encoding');
    this.#server = header('server');
    this.#remaining = length;
    this.#meter.observe({ type: 'replyHead', status, header }, arrivedAt);
    const headers = replyHeaders(rawHeadersOf(controller), parsed);
    this.#listener.onHead({ status, statusText, headers, header, length });
    if (this.#state === 'awaitingHead') this.#state = 'streaming';
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (chunk.length === 0) return;
    this.#scheduleFlush();
    this.#chunks.push(chunk);
    if (this.#remaining !== null) this.#remaining -= chunk.length;
    // Pausing on the last byte would keep undici from seeing that the reply is complete.
    if (this.#paused && this.#remaining !== 0) controller.pause();
  }

  onResponseEnd(_controller: Dispatcher.DispatchController, trailers: ParsedHeaders): void {
    this.#scheduleFlush();
    // undici takes a reset for the end of a body that has no framing.
    const wasReset = this.#endsByClosing && this.#connection?.wasReset;
    this.#end = { failure: wasReset ? 'ECONNRESET' : null, trailers };
  }

  onResponseError(_controller: Dispatcher.DispatchController, error: Error): void {
    this.#scheduleFlush();
    // undici takes the Content-Length of a 304 for a body that never came.
    const whole = this.#state === 'streaming' && this.#remaining === 0;
    this.#end = { failure: whole ? null : failureCode(error) };
  }

  #scheduleFlush(): number {
    if (this.#arrivedAt === null) {
      this.#arrivedAt = this.#clock.now();
      process.nextTick(this.#flush, this.#arrivedAt);
    }
    return this.#arrivedAt;
  }

  readonly #flush = (arrivedAt: number): void => {
    const chunks = this.#chunks;
    const end = this.#end;
    this.#chunks = [];
    this.#arrivedAt = null;
    if (this.#state === 'over') return;
    if (this.#state === 'streaming') this.#listener.onData(chunks, end);
    for (const chunk of chunks) this.#meter.observe({ type: 'replyData', chunk }, arrivedAt);
    if (end !== null) this.#finish(end);
  };

  #finish(end: ReplyEnd): void {
    // What the listener or the meter made of the last chunks may have cancelled the attempt.
    if (this.#state === 'over') return;
    if (end.failure === null) {
      this.#meter.observe({ type: 'replyEnd' });
      this.#connection?.release(this.#server);
      this.#connection = null;
    }
    this.cancel();
    this.#listener.onEnd(end);
  }
}
