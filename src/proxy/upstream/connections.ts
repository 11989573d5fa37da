// Keep-alive connections to one upstream. undici's own pool cannot say which request paid for a connect,
// cancel one, or stay constant-time with thousands open, so each request here has an undici Client to itself.

import type { LookupFunction, Socket } from 'node:net';
import type { SecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { buildConnector, Client, type Dispatcher, errors } from 'undici';
import { portOf } from '../../core/base-url.ts';
import type { Clock } from '../../core/clock.ts';
import { errorCode } from '../../core/text.ts';
import { readBeforeFailing, startConnect, tolerateContinue } from '../../internals/upstream-socket.ts';
import type { Descriptors } from '../descriptors.ts';
import { ClosingHabit, COOLING_MS } from './closing-habit.ts';
import { openTunnel, proxyHeaders } from './outbound-proxy.ts';

export const MAX_HEADER_BYTES = 128 * 1024;
export const CONNECT_TIMEOUT = 'CONNECT_TIMEOUT';

const CLIENT_OPTIONS = {
  // A reply may take as long as it likes; undici would end it after five minutes.
  headersTimeout: 0,
  bodyTimeout: 0,
  // Under the five seconds after which many servers close an idle socket without having said so.
  keepAliveTimeout: 4000,
  maxHeaderSize: MAX_HEADER_BYTES,
} satisfies Client.Options;

/** Node's 250 ms for each address of a host is too little for a provider on another continent. */
const ADDRESS_ATTEMPT_MS = 2000;

/** A timer that is this late was delayed by a pause of the whole process. */
const PAUSED_MS = 1000;

/** undici would make an error for each connection that we close, and its stack trace is most of the cost. */
const HUNG_UP = new errors.ClientDestroyedError();

export interface ReplyHandler extends Dispatcher.DispatchHandler {
  /** The request needs a new connection. */
  onConnecting(): void;
  onConnected(connectMs: number): void;
}

export interface OutboundRequest extends Dispatcher.DispatchOptions {
  /** A list has alternating names and values. */
  headers?: string[] | Record<string, string>;
}

export interface PoolOptions {
  /** Only its origin is used. */
  url: URL;
  proxy: URL | null;
  connectTimeoutMs: number;
  clock: Clock;
  lookup?: LookupFunction;
  /** In place of Node's own. */
  roots?: SecureContext;
  descriptors?: Descriptors;
}

/** The code of a failed attempt. undici has its own name for what Node calls a reset. */
export function failureCode(error: unknown): string {
  const code = errorCode(error);
  return code === 'UND_ERR_SOCKET' ? 'ECONNRESET' : code;
}

/** Holds no more idle connections than were once in use together, and sets no cap on those. */
export class ConnectionPool {
  readonly #options: PoolOptions;
  readonly #connector: buildConnector.connector;
  /** The most recently used is last and taken first, so that spare ones expire. */
  readonly #idle: Connection[] = [];
  readonly habit = new ClosingHabit();
  #closed = false;

  constructor(options: PoolOptions) {
    this.#options = options;
    this.#connector = buildConnector({
      timeout: 0,
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: Math.ceil(
        Math.max(10, Math.min(ADDRESS_ATTEMPT_MS, options.connectTimeoutMs / 2)),
      ),
      lookup: options.lookup,
      secureContext: options.roots,
    });
  }

  /** A pool that reaches the same server in the same way, and shares no connection with this one. */
  sibling(): ConnectionPool {
    return new ConnectionPool(this.#options);
  }

  /** Sends one request, once. The caller then releases or destroys the connection. */
  send(request: OutboundRequest, handler: ReplyHandler): Connection {
    const { url, proxy } = this.#options;
    // Many forward proxies tunnel only to port 443, but few carry a WebSocket in any other way.
    const relay = url.protocol === 'http:' && !request.upgrade ? proxy : null;
    const index = this.#idle.findLastIndex(
      (idle) => idle.relay === relay && (!this.habit.suspected || idle.cooled),
    );
    const [connection = new Connection(this, this.#options, relay)] =
      index < 0 ? [] : this.#idle.splice(index, 1);
    connection.send(request, handler);
    return connection;
  }

  /** Closes idle connections now, and the others when their requests end. */
  close(): void {
    this.#closed = true;
    for (const connection of this.#idle.splice(0)) connection.destroy();
  }

  keep(connection: Connection): void {
    if (this.#closed) connection.destroy();
    else this.#idle.push(connection);
  }

  forget(connection: Connection): void {
    const index = this.#idle.indexOf(connection);
    if (index >= 0) this.#idle.splice(index, 1);
  }

  /** Connects within the time limit, calling `done` exactly once. Returns a function that gives up. */
  dial(relayed: boolean, done: (result: Socket | Error) => void): () => void {
    const { url, proxy, clock, connectTimeoutMs, descriptors } = this.#options;
    if (descriptors?.take() === false) {
      process.nextTick(done, Object.assign(new Error('No descriptor is left'), { code: 'EMFILE' }));
      return () => {};
    }
    let settled = false;
    let abandon = (): void => {};
    const settle = (result: Socket | Error): void => {
      if (settled) return;
      settled = true;
      cancelTimer();
      if (result instanceof Error) {
        abandon();
        descriptors?.giveBack();
      } else if (descriptors !== undefined) {
        result.on('close', descriptors.giveBack);
      }
      done(result);
    };
    const giveUp = (): void =>
      settle(Object.assign(new Error('Connect timed out'), { code: CONNECT_TIMEOUT }));
    // The time in which we stood still says nothing of the upstream.
    const startTimer = (): (() => void) => {
      const dueAt = clock.now() + connectTimeoutMs;
      return clock.after(connectTimeoutMs, () => {
        if (clock.now() - dueAt < PAUSED_MS) giveUp();
        else cancelTimer = startTimer();
      });
    };
    let cancelTimer = startTimer();
    const connect = (to: URL, then: (socket: Socket) => void, httpSocket?: Socket): void => {
      const { host, protocol } = to;
      const { hostname } = urlToHttpOptions(to);
      const target = { host, hostname: hostname ?? '', protocol, port: portOf(to), httpSocket };
      abandon = startConnect(this.#connector, target, (...[error, socket]) =>
        error === null ? then(socket) : settle(error),
      );
    };
    if (proxy === null || relayed) connect(proxy ?? url, settle);
    else {
      connect(proxy, (socket) => {
        abandon = openTunnel(socket, proxy, url, (tunnel) =>
          tunnel instanceof Error || url.protocol === 'http:' ? settle(tunnel) : connect(url, settle, tunnel),
        );
      });
    }
    return giveUp;
  }
}

export class Connection {
  /** The forward proxy that reads each request and sends it on. Null for a direct connection or a tunnel. */
  readonly relay: URL | null;
  readonly #origin: string;
  readonly #pool: ConnectionPool;
  readonly #clock: Clock;
  readonly #client: Client;
  #socket: Socket | null = null;
  #handler: ReplyHandler | null = null;
  #stopDialling: (() => void) | null = null;
  #releasedAt = Number.NEGATIVE_INFINITY;

  constructor(pool: ConnectionPool, { url, clock }: PoolOptions, relay: URL | null) {
    this.relay = relay;
    this.#origin = url.origin;
    this.#pool = pool;
    this.#clock = clock;
    this.#client = new Client(url.origin, {
      ...CLIENT_OPTIONS,
      connect: (_target, callback) => this.#connect(callback),
    });
  }

  get wasReset(): boolean {
    return errorCode(this.#socket?.errored) === 'ECONNRESET';
  }

  get cooled(): boolean {
    return this.#clock.now() - this.#releasedAt >= COOLING_MS;
  }

  send(request: OutboundRequest, handler: ReplyHandler): void {
    this.#handler = handler;
    if (this.#socket !== null) tolerateContinue(this.#socket);
    if (this.relay !== null) {
      const { headers = [] } = request;
      const listed = Array.isArray(headers) ? headers : Object.entries(headers).flat();
      request.path = this.#origin + request.path;
      request.headers = [...listed, ...proxyHeaders(this.relay)];
    }
    this.#client.dispatch(request, handler);
  }

  /** The reply is complete, so the connection may serve another request. `server` is the reply's header. */
  release(server: string | undefined): void {
    this.#handler = null;
    this.#pool.habit.noteReply(server, this.#releasedAt > Number.NEGATIVE_INFINITY);
    this.#releasedAt = this.#clock.now();
    if (this.#socket?.destroyed === false) this.#pool.keep(this);
    else this.destroy();
  }

  /** Closes the socket, which cancels the request at the upstream. A socket handed over by an upgrade stays open. */
  destroy(): void {
    this.#handler = null;
    this.#client.destroy(HUNG_UP, () => {});
    this.#stopDialling?.();
  }

  #connect(callback: buildConnector.Callback): void {
    const startedAt = this.#clock.now();
    const { generation } = this.#pool.habit;
    this.#handler?.onConnecting();
    this.#stopDialling = this.#pool.dial(this.relay !== null, (result) => {
      this.#stopDialling = null;
      if (result instanceof Error) {
        callback(result, null);
        return;
      }
      this.#socket = result.on('close', () => {
        const byUpstream = result.readableEnded || this.wasReset;
        if (byUpstream && !this.cooled) this.#pool.habit.noteClosedAfterReply(generation);
        if (this.#handler === null) this.#pool.forget(this);
      });
      readBeforeFailing(result);
      tolerateContinue(result);
      this.#handler?.onConnected(this.#clock.now() - startedAt);
      callback(null, result);
    });
  }
}
