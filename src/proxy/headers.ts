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

export const NOT_FOR_CLIENT: ReadonlySet<string> = new Set([...HOP_BY_HOP, 'x-tailspan-id']);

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

/** undici's raw headers as text. Latin-1 gives each byte back unchanged when it is written. */
export function rawToText(raw: unknown): string[] {
  return Array.isArray(raw) ? raw.map((part: Buffer | string) => part.toString('latin1')) : [];
}

export type ParsedHeaders = Record<string, string | string[] | undefined>;

export function headerValue(headers: ParsedHeaders, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value.join(', ') : value;
}
