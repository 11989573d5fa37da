// Headers travel as flat lists of name and value, which keeps their order, case and repeats.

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

/** We answer `Expect` ourselves, and undici writes the upstream's `Host`. */
export const NOT_FOR_UPSTREAM: ReadonlySet<string> = new Set([
  ...HOP_BY_HOP,
  'host',
  'expect',
  'x-tailspan-app',
  'x-tailspan-task',
]);

const NOT_FOR_CLIENT: ReadonlySet<string> = new Set([...HOP_BY_HOP, 'x-tailspan-id']);

/** Leaves out the `dropped` names, and those that the message's own `Connection` header lists. */
export function forwardable(
  raw: readonly string[],
  dropped: ReadonlySet<string>,
  connection?: string,
): string[] {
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

/** An upstream's headers as the client gets them. Latin-1 gives each byte back unchanged when it is written. */
export function replyHeaders(raw: unknown, parsed: ParsedHeaders): string[] {
  const texts = Array.isArray(raw) ? raw.map((part: Buffer | string) => part.toString('latin1')) : [];
  const headers = forwardable(texts, NOT_FOR_CLIENT, headerValue(parsed, 'connection'));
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
