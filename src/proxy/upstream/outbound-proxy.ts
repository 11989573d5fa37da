// Reaching an upstream through the forward proxy that HTTPS_PROXY or HTTP_PROXY names.

import { request as httpRequest } from 'node:http';
import { BlockList, isIP, type Socket } from 'node:net';
import { portOf } from '../../core/base-url.ts';
import { UserError } from '../../core/errors.ts';
import { bareHost, isLoopback, isWildcard } from '../../core/hosts.ts';
import { percentDecoded } from '../../core/text.ts';

/** The proxy that the environment names for `target`, or null for a direct connection. */
export function outboundProxyFor(target: URL, env: NodeJS.ProcessEnv): URL | null {
  const host = bareHost(target.hostname);
  // A forward proxy would read the key and the prompt, and then reach its own machine in place of ours.
  if (isLoopback(host) || isWildcard(host)) return null;
  const name = target.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const value = env[name.toLowerCase()] || env[name];
  const exceptions = (env.no_proxy || env.NO_PROXY || '').toLowerCase().split(/[\s,]+/);
  if (!value || exceptions.some((exception) => covers(exception, target))) return null;
  const text = value.includes('://') ? value : `http://${value}`;
  if (!URL.canParse(text) || !/^https?:/i.test(text))
    throw new UserError(`${name} must be an http or https URL.`);
  return new URL(text);
}

/** A NO_PROXY entry is `*`, a CIDR range, or a host with its subdomains and an optional port. */
function covers(exception: string, target: URL): boolean {
  if (exception === '*') return true;
  const host = bareHost(target.hostname);
  const [network = '', bits] = exception.split('/');
  if (bits !== undefined) {
    const version = isIP(network);
    if (version === 0 || version !== isIP(host) || !/^\d+$/.test(bits)) return false;
    const family = version === 4 ? 'ipv4' : 'ipv6';
    const range = new BlockList();
    range.addSubnet(network, Math.min(Number(bits), version === 4 ? 32 : 128), family);
    return range.check(host, family);
  }
  const [, name = exception, port] = (isIP(exception) === 0 && /^(.+):(\d+)$/.exec(exception)) || [];
  const domain = bareHost(name).replace(/^\*?\./, '');
  return (
    domain !== '' && (host === domain || host.endsWith(`.${domain}`)) && (!port || port === portOf(target))
  );
}

/** What a request to the forward proxy itself carries, as alternating names and values. */
export function proxyHeaders(proxy: URL): string[] {
  const credentials = basicCredentials(proxy);
  return credentials === null ? [] : ['proxy-authorization', credentials];
}

export function proxyRefusal(status: number): Error {
  return Object.assign(new Error('The forward proxy refused'), { code: `PROXY_${status}` });
}

/** Turns `socket`, a connection to `proxy`, into a tunnel to `target`. `done` is called once. Returns a function that gives up. */
export function openTunnel(
  socket: Socket,
  proxy: URL,
  target: URL,
  done: (result: Socket | Error) => void,
): () => void {
  const path = `${target.hostname}:${portOf(target)}`;
  // Node would ask the proxy to close the connection.
  const headers = ['host', path, 'connection', 'keep-alive', ...proxyHeaders(proxy)];
  httpRequest({ method: 'CONNECT', path, headers, createConnection: () => socket })
    .on('error', done)
    .on('connect', ({ statusCode = 0 }) =>
      done(statusCode >= 200 && statusCode < 300 ? socket : proxyRefusal(statusCode)),
    )
    .end();
  return () => socket.destroy();
}

/** The user and password in a URL, as the value of an authorization header. */
export function basicCredentials({ username, password }: URL): string | null {
  if (username === '' && password === '') return null;
  const decoded = percentDecoded(`${username}:${password}`);
  return `Basic ${Buffer.from(decoded, 'latin1').toString('base64')}`;
}
