// Headers travel as flat lists of name and value, which keeps their order, case and repeats.
import type { IncomingMessage } from 'node:http';
import type { TraceContext } from '../measure/measurement.ts';

const HOP_BY_HOP = [
  'connection',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
];

const OUR_HEADERS = ['x-tailspan-app', 'x-tailspan-task'];

/** We answer `Expect` ourselves, and undici writes the upstream's `Host`. */
const NOT_FOR_UPSTREAM: ReadonlySet<string> = new Set([...HOP_BY_HOP, 'host', 'expect', ...OUR_HEADERS]);

const NOT_FOR_CLIENT: ReadonlySet<string> = new Set([...HOP_BY_HOP, 'x-tailspan-id']);

/** Leaves out the `dropped` names, and those that the message's own `Connection` header lists. */
function forwardable(raw: readonly string[], dropped: ReadonlySet<string>, connection?: string): string[] {
  const listed = connection && connection !== 'keep-alive' ? connection.toLowerCase().split(/\s*,\s*/) : null;
  const kept: string[] = [];
  for (let index = 0; index < raw.length; index += 2) {
    const name = raw[index] ?? '';
    const lower = name.toLowerCase();
    if (!dropped.has(lower) && !listed?.includes(lower)) kept.push(name, raw[index + 1] ?? '');
  }
  return kept;
}

export function without(headers: readonly string[], ...names: string[]): string[] {
  return forwardable(headers, new Set(names));
}

/** The names of the headers that AWS's signature covers, or null if the request has none. */
export function signedHeadersOf({ headers, url }: IncomingMessage): string[] | null {
  const listed =
    /^AWS4-.*SignedHeaders=([^,]*)/.exec(headers.authorization ?? '') ??
    /[?&]X-Amz-SignedHeaders=([^&]*)/.exec(url ?? '');
  return listed?.[1]?.split(/;|%3B/) ?? null;
}

/** A request's headers as the upstream gets them. `authorization` is sent if the request has none of its own. */
export function upstreamHeaders(
  incoming: IncomingMessage,
  authorization: string | null,
  askedForUsage: boolean,
): string[] {
  const headers = forwardable(incoming.rawHeaders, NOT_FOR_UPSTREAM, incoming.headers.connection);
  for (const name of signedHeadersOf(incoming) ?? []) {
    // The signature would not hold without it.
    const value = OUR_HEADERS.includes(name) ? headerValue(incoming.headers, name) : undefined;
    if (value !== undefined) headers.push(name, value);
  }
  if (authorization !== null && !incoming.headers.authorization) headers.push('authorization', authorization);
  // The extra chunk can be taken out only of a reply that is not compressed.
  return askedForUsage
    ? [...without(headers, 'content-length', 'accept-encoding'), 'accept-encoding', 'identity']
    : headers;
}

/** W3C's flag for a trace id that was made at random. It is the only one beside `sampled` that may be passed on. */
const RANDOM_TRACE_ID = 2;

/** For `propagate`: makes the request's own span the upstream's parent. With no span to name, nothing changes. */
export function withOwnTraceParent(headers: string[], { traceId, parent, span }: TraceContext): string[] {
  if (span === undefined) return headers;
  const flags = ((parent?.flags ?? 0) & RANDOM_TRACE_ID) | Number(span.sampled);
  // A tracestate that came with no valid traceparent belongs to no trace.
  const kept =
    parent === null ? without(headers, 'traceparent', 'tracestate') : without(headers, 'traceparent');
  return [...kept, 'traceparent', `00-${traceId}-${span.id}-0${flags}`];
}

/** An upstream's headers as the client gets them. */
export function replyHeaders(raw: readonly string[], parsed: ParsedHeaders): string[] {
  const headers = forwardable(raw, NOT_FOR_CLIENT, headerValue(parsed, 'connection'));
  const length = headerValue(parsed, 'content-length');
  if (length === undefined || parsed['content-disposition'] === undefined) return headers;
  // Node re-encodes a Content-Disposition that comes after the length, which mangles a file name.
  return [...without(headers, 'content-length'), 'Content-Length', length];
}

export type ParsedHeaders = Record<string, string | string[] | undefined>;

export function headerValue(headers: ParsedHeaders, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value.join(', ') : value;
}
