// Credentials in our config are for the apps that we serve. A web page that the user visits can reach this port too.
import type { IncomingMessage } from 'node:http';
import { TLSSocket } from 'node:tls';
import { bareHost, isLoopback, isPublicName } from '../core/hosts.ts';
import type { Settings } from '../core/settings.ts';

export type Site = Pick<Settings, 'listen' | 'publicUrl'>;

const KEY_HEADER = /^authorization$|api-?key$/;
const KEY_PARAMETER = /key|token|secret|sig|auth|pass|pwd|credential|jwt|^code$/i;

/** False for a request that somebody else's web page may have made. */
export function mayBorrowCredentials(
  { headers, socket }: IncomingMessage,
  { listen, publicUrl }: Site,
  replicas: readonly { origin: string }[],
): boolean {
  const { origin, host = '' } = headers;
  const asked = hostOf(`http://${host}`);
  const ours = publicUrl && hostOf(publicUrl);
  // A page can point its own name at this machine. But that name is in no certificate of ours, and is not the
  // upstream's, which a command under `run` asks for.
  const mayBeRebound =
    isPublicName(asked) &&
    asked !== ours &&
    !(socket instanceof TLSSocket) &&
    !replicas.some((replica) => hostOf(replica.origin) === asked);
  // A port that listens beyond loopback is meant to be reached by name.
  if (mayBeRebound && isLoopback(listen.host)) return false;
  // A page's GET, as for an image, need carry no origin.
  if (origin === undefined) return headers['sec-fetch-site'] !== 'cross-site';
  // Other schemes are those of installed apps and extensions. Any page can make its origin `null`.
  if (!/^https?:/i.test(origin)) return origin !== 'null';
  const page = hostOf(origin);
  return isLoopback(page) || page === ours || (page === asked && !mayBeRebound);
}

/** Whether a request can do without our credentials. A browser's preflight never has a key. */
export function needsNoCredentials({ method, headers }: IncomingMessage, query: string): boolean {
  return (
    method === 'OPTIONS' ||
    Object.keys(headers).some((name) => KEY_HEADER.test(name)) ||
    query.slice(1).split('&').some(isCredential) ||
    // A browser cannot set a WebSocket's headers, so OpenAI takes the key as a subprotocol.
    /api-key/.test(headers['sec-websocket-protocol'] ?? '')
  );
}

/** All that a request offers as a key, in its headers and its query. */
export function keysOf({ headers }: IncomingMessage, query: string): string[] {
  const inHeaders = Object.entries(headers).flatMap(([name, value]) =>
    KEY_HEADER.test(name) ? String(value).replace(/^bearer +/i, '') : [],
  );
  const inQuery = [...new URLSearchParams(query)].flatMap(([name, value]) =>
    isCredential(name) ? value : [],
  );
  return [...inHeaders, ...inQuery];
}

/** `pair` is a query's `name=value`. */
export function isCredential(pair: string): boolean {
  return KEY_PARAMETER.test(parameterOf(pair));
}

/** The name in a query's `name=value`. */
export function parameterOf(pair: string): string {
  return pair.split('=', 1)[0] ?? '';
}

function hostOf(url: string): string {
  return bareHost(URL.parse(url)?.hostname ?? '');
}
