// One request, from its arrival to its end: what the app sent, and what it gets.

import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { extended } from '../core/extended.ts';
import type { StallKind } from '../core/record.ts';
import type { Losses } from '../core/sink.ts';
import { outlastUpload, whenWritten } from '../internals/client-socket.ts';
import type { Measurement, MeasurementOpener } from '../measure/measurement.ts';
import type { Ending, RequestStart } from '../measure/observation.ts';
import type { ProxyError } from '../protocols/dialects/dialect.ts';
import { errorReply } from '../protocols/dialects/error-reply.ts';
import { dialectFor } from '../protocols/dialects/registry.ts';
import { type ClientListener, ClientWriter } from './client-writer.ts';
import { mayBorrowCredentials, needsNoCredentials, type Site } from './credentials.ts';
import { OUT_OF_DESCRIPTORS } from './descriptors.ts';
import { Forwarder } from './forwarder.ts';
import { headerValue } from './headers.ts';
import type { RaceListener } from './hedge/race.ts';
import { busy, FOREIGN_ORIGIN, NO_DESCRIPTOR, SHUTTING_DOWN, stalled, unreachable } from './refusals.ts';
import { QUEUE_REFUSALS } from './replicas/slot-queue.ts';
import type { Route } from './routes.ts';
import type { OutgoingContext } from './sending.ts';
import type { ReplyEnd, ReplyHead } from './upstream/attempt.ts';
import { Tunnel, type TunnelContext } from './websocket.ts';

export interface RequestContext extends OutgoingContext, TunnelContext {
  meter: MeasurementOpener;
  losses: Losses;
  site: Site;
  draining: boolean;
  /** The app believes that it talks to the provider itself, so it expects a failed connection where we would send a 502. */
  transparent: boolean;
  onFinished(request: ProxiedRequest, socket: Socket): void;
}

export interface Arrival {
  incoming: IncomingMessage;
  response: ServerResponse;
  path: string;
  /** With its `?`, or empty. */
  query: string;
  route: Route | undefined;
  websocket: boolean;
}

/** docs/architecture.md draws these. */
type RequestState = 'awaitingReply' | 'delivering' | 'tunnelled' | 'finished';

export class ProxiedRequest implements RaceListener, ClientListener {
  readonly #context: RequestContext;
  readonly #arrival: Arrival;
  readonly #start: RequestStart;
  readonly #meter: Measurement;
  readonly #client: ClientWriter;
  #forwarder: Forwarder | null = null;
  #tunnel: Tunnel | null = null;
  #state: RequestState = 'awaitingReply';

  constructor(arrival: Arrival, context: RequestContext) {
    const { incoming, response, path, route, websocket } = arrival;
    const method = incoming.method ?? 'GET';
    const upstreamPath = route?.upstreamPath(path) ?? path;
    this.#context = context;
    this.#arrival = arrival;
    this.#start = {
      method,
      path,
      upstreamPath,
      dialect: websocket ? null : dialectFor(method, upstreamPath),
      upstream: route?.upstream.name ?? null,
      origin: route?.origin ?? null,
      inFlight: route === undefined ? null : ++route.load.open,
      header: (name) => headerValue(incoming.headers, name),
      transport: websocket && method === 'GET' ? 'websocket' : 'http',
      onAbort: (kind, budgetName) => this.abort(kind, budgetName),
    };
    this.#meter = context.meter.open(this.#start);
    this.#client = new ClientWriter(response, this.#meter.id, context.clock, this);
    // A pipelined request has no socket of its own yet, and would never hear that the client left.
    (response.socket === null ? incoming.socket.setMaxListeners(0) : response).on(
      'close',
      this.#onClientClosed,
    );
    if (!response.shouldKeepAlive) outlastUpload(incoming, context.clock);
  }

  get id(): string {
    return this.#meter.id;
  }

  forward(route: Route): void {
    const { incoming, query } = this.#arrival;
    const replicas = route.load.replicas.all;
    const mayBorrow = mayBorrowCredentials(incoming, this.#context.site, replicas);
    const wouldBorrow =
      replicas.some(({ hasCredentials }) => hasCredentials) && !needsNoCredentials(incoming, query);
    if (wouldBorrow && !mayBorrow) {
      this.refuse(FOREIGN_ORIGIN);
      return;
    }
    const { method, dialect } = this.#start;
    const request = extended(this.#arrival, { method, dialect, mayBorrow, route, meter: this.#meter });
    this.#forwarder = new Forwarder(request, this.#context, this);
    this.#forwarder.read();
  }

  /** Answers with an error of our own, in the shape of the API that was called. */
  refuse(error: ProxyError, ending: Ending = 'rejected', extraHeaders: Record<string, string> = {}): void {
    const { dialect, upstreamPath } = this.#start;
    this.#client.writeError(
      error.status,
      errorReply(dialect, upstreamPath, error, this.#context.losses),
      extraHeaders,
    );
    this.#finish(ending, error.code, error.status);
  }

  /** A drain has begun. A request ends by itself, but a WebSocket has to be closed between two turns. */
  drain(): void {
    this.#tunnel?.drain();
  }

  shutDown(): void {
    if (this.#tunnel === null) this.#interrupt(SHUTTING_DOWN, 'shutdown');
    else this.#tunnel.shutDown();
  }

  onHead(head: ReplyHead): void {
    const body = this.#forwarder?.body;
    this.#client.writeHead(head, body?.askedForUsage ?? false, this.#meter.replyIsTimed());
    body?.dropCopy();
    this.#state = 'delivering';
  }

  onData(chunks: readonly Buffer[], end: ReplyEnd | null): void {
    this.#client.write(chunks, end);
  }

  onEnd({ failure }: ReplyEnd): void {
    if (failure === null || this.#state === 'finished') return;
    if (this.#state === 'delivering') {
      this.#client.endWith(null);
      this.#finish('broken', failure);
    } else if (QUEUE_REFUSALS.includes(failure)) {
      const { name = '', maxQueueWaitMs = 0 } = this.#arrival.route?.upstream ?? {};
      // Official SDKs ignore a Retry-After of a minute or more.
      const retryAfter = Math.min(30, Math.max(1, Math.ceil(maxQueueWaitMs / 1000)));
      this.refuse(busy(name, failure), 'rejected', { 'retry-after': String(retryAfter) });
    } else if (OUT_OF_DESCRIPTORS.includes(failure)) {
      // Closing the client's connection frees a descriptor.
      this.#arrival.response.shouldKeepAlive = false;
      outlastUpload(this.#arrival.incoming, this.#context.clock);
      this.refuse(NO_DESCRIPTOR, 'rejected', { 'retry-after': '1' });
    } else if (this.#context.transparent) {
      this.#finish('unreachable', failure);
      this.#arrival.response.destroy();
    } else {
      this.refuse(unreachable(this.#start.upstream ?? '', failure), 'unreachable');
    }
  }

  onUpgrade(headers: string[], upstream: Duplex): void {
    this.#state = 'tunnelled';
    const { incoming, query, route } = this.#arrival;
    this.#tunnel = new Tunnel(
      {
        client: incoming.socket,
        upstream,
        headers,
        handshake: this.#meter,
        upstreamPath: this.#start.upstreamPath,
        query,
        inFlight: () => route?.load.open ?? null,
        onEnded: (ending, error) => this.#finish(ending, error),
      },
      this.#context,
    );
    if (this.#context.draining) this.drain();
  }

  whenWritten(done: () => void): void {
    whenWritten(this.#arrival.response, done);
  }

  onClientBlocked(): void {
    this.#forwarder?.pause();
    this.#meter.observe({ type: 'clientBlocked' });
  }

  onClientResumed(): void {
    this.#meter.observe({ type: 'clientResumed' });
    this.#forwarder?.resume();
  }

  onDelivered(): void {
    this.#finish('delivered');
  }

  readonly #onClientClosed = (): void => {
    if (this.#state !== 'tunnelled') this.#finish('client_closed');
  };

  abort(kind: StallKind, budgetName: string): void {
    const error = stalled(kind, budgetName);
    if (kind === 'client') {
      // A client that has stopped would not read an error either.
      this.#arrival.response.destroy();
      this.#finish('aborted', error.code);
    } else this.#interrupt(error, 'aborted');
  }

  /** Ends a request that is under way so that the app's SDK raises an error, never with a clean half answer. */
  #interrupt(error: ProxyError, ending: Ending): void {
    if (this.#state === 'finished') return;
    if (this.#state === 'delivering') this.#client.endWith(this.#meter.errorEvent(error));
    else this.refuse(error, ending);
    this.#finish(ending, error.code);
  }

  /** Every way out comes here, and only the first counts. */
  #finish(ending: Ending, error: string | null = null, status?: number): void {
    if (this.#state === 'finished') return;
    this.#state = 'finished';
    const { incoming, route } = this.#arrival;
    incoming.socket.off('close', this.#onClientClosed);
    this.#forwarder?.cancel();
    if (route !== undefined) route.load.open--;
    this.#context.onFinished(this, incoming.socket);
    this.#meter.observe({ type: 'finished', ending, error, status });
  }
}
