// Carries the traffic that `run` does not read, directly or through the proxy that the command had before.

import { once } from 'node:events';
import { request as httpRequest, type IncomingMessage, type ServerResponse } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { isIP, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect as connectTls, type SecureContext } from 'node:tls';
import { portOf } from '../core/base-url.ts';
import { systemClock } from '../core/clock.ts';
import { bareHost } from '../core/hosts.ts';
import { without } from '../proxy/headers.ts';
import { ConnectionPool } from '../proxy/upstream/connections.ts';
import { outboundProxyFor, proxyHeaders } from '../proxy/upstream/outbound-proxy.ts';
import { addressOf } from './hosts.ts';

/** About when the system would give up for the command. */
const CONNECT_MS = 120_000;
/** How long a host's first call waits for a look at its certificate. */
const CHECK_MS = 2000;

export class WayOut {
  readonly #env: NodeJS.ProcessEnv;
  readonly #roots: SecureContext;

  constructor(env: NodeJS.ProcessEnv, roots: SecureContext) {
    this.#env = env;
    this.#roots = roots;
  }

  /** A bare connection, with no TLS of ours. The scheme of `target` only picks the outer proxy. */
  dial(target: URL): Promise<Socket> {
    const pool = new ConnectionPool({
      url: new URL(`http://${addressOf(target)}`),
      proxy: outboundProxyFor(target, this.#env),
      roots: this.#roots,
      connectTimeoutMs: CONNECT_MS,
      clock: systemClock,
    });
    return new Promise((resolve, reject) =>
      pool.dial(false, (result) =>
        result instanceof Error ? reject(result) : resolve(Object.assign(result, { allowHalfOpen: true })),
      ),
    );
  }

  /** Why we would refuse the certificate of `target`. Null if we accept it, or cannot reach the host to see. */
  certificateFault(target: URL): Promise<string | null> {
    const host = bareHost(target.hostname);
    const check = async (): Promise<string | null> => {
      const secure = connectTls({
        socket: await this.dial(target),
        host,
        servername: isIP(host) ? undefined : host,
        secureContext: this.#roots,
      });
      await once(secure, 'secureConnect').catch(() => {});
      secure.on('error', () => {}).destroy();
      return secure.authorizationError ? String(secure.authorizationError) : null;
    };
    return new Promise((resolve) => {
      setTimeout(resolve, CHECK_MS, null).unref();
      check().then(resolve, () => resolve(null));
    });
  }

  /** Passes on a request that came as a whole URL and not in a tunnel. `path` is as the client wrote it. */
  relay(target: URL, path: string, incoming: IncomingMessage, response: ServerResponse): void {
    const proxy = outboundProxyFor(target, this.#env);
    const headers = without(incoming.rawHeaders, 'proxy-authorization', 'proxy-connection');
    const next = proxy ?? target;
    const options = {
      host: bareHost(next.hostname),
      port: portOf(next),
      method: incoming.method,
      path: proxy === null ? path : incoming.url,
      headers: proxy === null ? headers : [...headers, ...proxyHeaders(proxy)],
      secureContext: this.#roots,
    };
    const request = (next.protocol === 'https:' ? httpsRequest : httpRequest)(options, (reply) => {
      response.sendDate = false;
      response.writeHead(reply.statusCode ?? 502, reply.statusMessage, reply.rawHeaders).flushHeaders();
      reply.on('error', () => response.destroy()).pipe(response);
    });
    request.on('upgrade', (reply, upstream, early) => {
      response.writeHead(101, reply.statusMessage, reply.rawHeaders).flushHeaders();
      upstream.unshift(early);
      splice(incoming.socket, upstream);
    });
    // A status of ours would pass for the server's.
    request.on('error', () => response.destroy());
    response.on('close', () => request.destroy());
    incoming.pipe(request);
  }
}

/** Joins two sockets. Each may finish sending before the other, and a failure of one ends both. */
export function splice(one: Duplex, other: Duplex): void {
  for (const [source, target] of [
    [one, other],
    [other, one],
  ] as const) {
    if (source.destroyed) target.destroy();
    source.on('error', () => target.destroy());
    source.on('close', () => target.end(() => target.destroy()));
    source.pipe(target);
  }
}
