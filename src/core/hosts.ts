// What a host's name or address alone says about where it is.
import { isIP } from 'node:net';

const LOOPBACK_ADDRESS = /^(127\.|::1$|::ffff:(127\.|7f..:))/;
/** Nobody can register a name under these. */
const PRIVATE_SUFFIX = /\.(localhost|local|internal)$/;

/** A URL's host name without the brackets of an IPv6 address, or a closing dot. */
export function bareHost(hostname: string): string {
  return hostname.replace(/^\[(.*)\]$/, '$1').replace(/\.$/, '');
}

export function isLoopback(host: string): boolean {
  return isIP(host) === 0 ? /(^|\.)localhost$/.test(host) : LOOPBACK_ADDRESS.test(host);
}

/** A server listens there on every interface, and a client that connects there stays on this machine. */
export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

/** Whoever owns such a name can point it at any address, this machine's too (DNS rebinding). */
export function isPublicName(host: string): boolean {
  return host.includes('.') && isIP(host) === 0 && !PRIVATE_SUFFIX.test(host);
}
