import type { IncomingMessage, RequestListener, Server, ServerResponse } from 'node:http';
import { setImmediate as nextRound } from 'node:timers/promises';
import type { Clock } from '../core/clock.ts';
import type { Losses } from '../core/sink.ts';
import { TransientSet } from '../core/transient-set.ts';
import { stopAccepting } from '../internals/client-socket.ts';
import { IncomingRequest, responseOn } from '../internals/incoming-request.ts';
import type { MeasurementOpener } from '../measure/measurement.ts';
import { takeAppFromPath } from './app-path.ts';
import { ByteAllowance } from './byte-allowance.ts';
import type { Certificate } from './certificate.ts';
import type { Site } from './credentials.ts';
import type { Hedging } from './hedge/hedging.ts';
import { isSafePath, isUnder } from './paths.ts';
import { createPort } from './port.ts';
import { BAD_TARGET, NO_UPSTREAM, NO_WEBSOCKET, OVERLOADED } from './refusals.ts';
import { ProxiedRequest, type RequestContext } from './request.ts';
import type { Route, Routes } from './routes.ts';
import { UploadBrake } from './upload-brake.ts';
import { MAX_HEADER_BYTES } from './upstream/connections.ts';

const MAX_OPEN_REQUESTS = 10_000;
/** What all requests together may hold beyond their read-ahead. */
const MAX_BUFFERED_BYTES_IN_ALL = 256 * 1024 * 1024;
/** Thousands of streams can start at once. The kernel lowers this to its own limit on queued connections. */
export const BACKLOG = 4096;
/** What measuring may hold for all WebSockets together. */
const MAX_SOCKET_BYTES_IN_ALL = 256 * 1024 * 1024;
const HEADERS_TIMEOUT_MS = 60_000;
/** Longer than clients and load balancers keep an idle connection, so that they always close first. */
const KEEP_ALIVE_MS = 620_000;

export interface ProxyOptions {
  clock: Clock;
  meter: MeasurementOpener;
  losses: Losses;
  routes: Routes;
  hedging: Hedging;
  site: Site;
  /** Picks each request's route, in place of its path's prefix. */
  routeFor?(incoming: IncomingMessage, path: string, routes: Routes): Route | undefined;
  /** Serves `/_tailspan/*`. */
  ownRoutes: RequestListener;
  maxOpenRequests?: number;
  /** With one, the port speaks HTTPS. */
  certificate: Certificate | null;
}

/** The proxy port. */
export class ProxyServer {
  readonly server: Server;
  readonly #options: ProxyOptions;
  readonly #context: RequestContext;
  readonly #open = new TransientSet<ProxiedRequest>();
  #accepted = 0;
  #onDrained: (() => void) | null = null;

  constructor(options: ProxyOptions) {
    const { descriptors } = options.routes;
    this.#options = options;
    this.#context = {
      ...options,
      uploadBrake: new UploadBrake(),
      bufferBytes: new ByteAllowance(MAX_BUFFERED_BYTES_IN_ALL),
      socketBytes: new ByteAllowance(MAX_SOCKET_BYTES_IN_ALL),
      draining: false,
      transparent: options.routeFor !== undefined,
      onFinished: (request, socket) => {
        descriptors.noteIdle(socket);
        this.#open.delete(request);
        if (this.#open.size === 0) this.#onDrained?.();
      },
    };
    this.server = createPort(
      {
        IncomingMessage: IncomingRequest,
        maxHeaderSize: MAX_HEADER_BYTES,
        headersTimeout: HEADERS_TIMEOUT_MS,
        keepAliveTimeout: KEEP_ALIVE_MS,
        // An upload may take as long as it likes. TCP keep-alive finds a client that has vanished.
        requestTimeout: 0,
        keepAlive: true,
        keepAliveInitialDelay: 60_000,
      },
      options.certificate,
      (incoming, response) => this.#accept(incoming, response, false),
    );
    // Node would silently drop headers past its default count; their size is limit enough.
    this.server.maxHeadersCount = 0;
    this.server.on('connection', (socket) => {
      this.#accepted++;
      this.#context.uploadBrake.noteConnection();
      descriptors.accept(socket);
    });
    for (const event of ['upgrade', 'connect']) {
      this.server.on(event, (incoming: IncomingMessage, socket: IncomingMessage['socket'], early: Buffer) => {
        // A handshake pipelined behind an unfinished reply cannot have the socket.
        try {
          this.#accept(incoming, responseOn(incoming, early), true);
        } catch {
          socket.destroy();
        }
      });
    }
  }

  /** Takes no new connections and lets open requests finish. After `limitMs` it ends those that are left. */
  async drain(limitMs: number): Promise<void> {
    const { clock, hedging } = this.#options;
    this.#context.draining = hedging.draining = true;
    let late = false;
    const shutDown = (): void => {
      late = true;
      // Newest first, so that no queued request is sent in place of one that was just ended.
      for (const request of [...this.#open].reverse()) request.shutDown();
    };
    const cancel = clock.after(limitMs, shutDown);
    // Closing the port would reset the connections that the kernel has queued, and Node accepts one of them a round.
    for (
      let before = -1, last = this.#accepted + BACKLOG;
      !late && before < this.#accepted && this.#accepted < last;
    ) {
      before = this.#accepted;
      await socketsRead();
    }
    stopAccepting(this.server);
    // Only from here on can a WebSocket's client not connect to us again.
    for (const request of [...this.#open]) request.drain();
    // Reading the sockets once more brings in the requests that were sent, and lets the last error replies out.
    for (await socketsRead(); this.#open.size > 0; await socketsRead()) {
      if (late) shutDown();
      else
        await new Promise<void>((resolve) => {
          this.#onDrained = resolve;
        });
    }
    cancel();
    this.server.close().closeAllConnections();
  }

  #accept(incoming: IncomingMessage, response: ServerResponse, websocket: boolean): void {
    const { routes, routeFor, ownRoutes, maxOpenRequests = MAX_OPEN_REQUESTS } = this.#options;
    routes.descriptors.noteBusy(incoming.socket);
    const target = incoming.url ?? '';
    const queryAt = target.indexOf('?');
    const query = queryAt < 0 ? '' : target.slice(queryAt);
    const asWritten = queryAt < 0 ? target : target.slice(0, queryAt);
    const safe = incoming.method !== 'CONNECT' && isSafePath(asWritten);
    // A target that is a whole URL can hold a password, so it is not kept.
    const kept = asWritten.startsWith('/') ? asWritten : '';
    const path = safe ? takeAppFromPath(incoming, kept, query) : kept;
    // During a drain, a connection that is still open serves this last request, and is then closed.
    if (this.#context.draining) response.shouldKeepAlive = false;
    if (safe && isUnder(path, '/_tailspan')) {
      response.once('close', () => routes.descriptors.noteIdle(incoming.socket));
      ownRoutes(incoming, response);
      return;
    }

    let route: Route | undefined;
    if (safe) route = routeFor ? routeFor(incoming, path, routes) : routes.find(path, query);
    const request = new ProxiedRequest({ incoming, response, path, query, route, websocket }, this.#context);
    this.#open.add(request);
    if (!safe) request.refuse(BAD_TARGET);
    else if (route === undefined) request.refuse(NO_UPSTREAM);
    else if (this.#open.size > maxOpenRequests)
      request.refuse(OVERLOADED, 'rejected', { 'retry-after': '1' });
    else if (websocket && !route.upstream.websocket) request.refuse(NO_WEBSOCKET);
    else request.forward(route);
  }
}

/** Settles after a whole round of the event loop, in which every socket has been looked at. */
async function socketsRead(): Promise<void> {
  await nextRound();
  await nextRound();
}
