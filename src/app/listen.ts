// Opening the two ports, which the process that we replace may still hold.
import { once } from 'node:events';
import type { Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Server as TlsServer } from 'node:tls';
import { Client } from 'undici';
import { EXIT, explainCode, UserError } from '../core/errors.ts';
import { formatDuration } from '../core/format.ts';
import { isWildcard } from '../core/hosts.ts';
import type { Address } from '../core/settings.ts';
import { errorCode } from '../core/text.ts';
import { BACKLOG } from '../proxy/server.ts';

/** A process that was signalled just before we started may need a moment to close its proxy port. */
const CLOSING_MS = 1000;
const STANDBY_MS = 60_000;
/** Calls are refused until the next try, so the proxy port is tried as often as a timer can. */
const PROXY_RETRY_MS = 1;
const ADMIN_RETRY_MS = 100;
const PROBE_LIMIT_MS = 3000;

interface PortOptions {
  notice(message: string): void;
  /** Ends the wait for a port. */
  stopping: AbortSignal;
}

/** Opens the proxy port, and returns the URL at which this machine reaches it. */
export async function openProxyPort(
  server: Server,
  address: Address,
  { standby, notice }: Pick<PortOptions, 'notice'> & { standby: boolean },
): Promise<string> {
  const giveUpAt = performance.now() + (standby ? STANDBY_MS : CLOSING_MS);
  let failure = await tryListening(server, address);
  if (standby && failure === 'EADDRINUSE')
    notice(
      `standing by for port ${address.port}, for up to ${formatDuration(STANDBY_MS)}. Stop the old process.`,
    );
  while (failure === 'EADDRINUSE' && performance.now() < giveUpAt) {
    await sleep(PROXY_RETRY_MS);
    failure = await tryListening(server, address);
  }
  if (failure !== null) throw cannotListen(address, failure, '--listen');
  return urlOf(server, address);
}

/** Likewise for the admin port. If a draining tailspan holds it, this returns at once, and the port opens when it is free. */
export async function openAdminPort(server: Server, address: Address, options: PortOptions): Promise<string> {
  const url = urlOf(server, address);
  let failure = await tryListening(server, address);
  if (failure === 'EADDRINUSE') {
    if (await isDrainingTailspan(url)) {
      options.notice('a tailspan that is stopping holds the admin port; this one takes it when it is free.');
      void takeWhenFree(server, address, options);
      return url;
    }
    // It may have exited while we asked.
    failure = await tryListening(server, address);
  }
  if (failure !== null) throw cannotListen(address, failure, '--admin');
  return urlOf(server, address);
}

async function takeWhenFree(
  server: Server,
  address: Address,
  { notice, stopping }: PortOptions,
): Promise<void> {
  do {
    await sleep(ADMIN_RETRY_MS);
    if (stopping.aborted) return;
  } while ((await tryListening(server, address)) !== null);
  notice('took over the admin port.');
}

/** Every release answers its probes in these words, and asks for no token there. */
async function isDrainingTailspan(url: string): Promise<boolean> {
  const client = new Client(url, { maxResponseSize: 1024 });
  const signal = AbortSignal.timeout(PROBE_LIMIT_MS);
  const answer = async (path: string): Promise<string> => {
    const { statusCode, body } = await client.request({ method: 'GET', path, signal });
    return `${statusCode} ${await body.text()}`;
  };
  try {
    return (await answer('/readyz')) === '503 not ready\n' && (await answer('/healthz')) === '200 ok\n';
  } catch {
    return false;
  } finally {
    await client.destroy();
  }
}

/** Returns the error's code, or null once the server listens. */
async function tryListening(server: Server, { host, port }: Address): Promise<string | null> {
  try {
    await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
    return null;
  } catch (error) {
    return errorCode(error);
  }
}

function cannotListen({ host, port }: Address, code: string, flag: string): UserError {
  return new UserError(
    `cannot listen on ${bracketed(host)}:${port} because ${explainCode(code)}; choose another address with ${flag}.`,
    EXIT.failure,
  );
}

function urlOf(server: Server, { host, port }: Address): string {
  // A server that listens on TCP always has this kind of address.
  const bound = server.address() as AddressInfo | null;
  const scheme = server instanceof TlsServer ? 'https' : 'http';
  return `${scheme}://${bracketed(isWildcard(host) ? '127.0.0.1' : host)}:${bound?.port ?? port}`;
}

function bracketed(host: string): string {
  return isIPv6(host) ? `[${host}]` : host;
}
