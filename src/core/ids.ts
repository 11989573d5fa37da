import { randomFillSync } from 'node:crypto';
import type { TraceParent } from './sink.ts';

const CROCKFORD = '0123456789ABCDEFGHJKMNPQRSTVWXYZ';

// Asking the system once for each id would cost more than the rest of the id.
const pool = Buffer.alloc(4096);
let used = pool.length;

/** They are valid until the next call. */
function randomBytes(count: number): Buffer {
  if (used + count > pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  used += count;
  return pool.subarray(used - count, used);
}

/** A ULID: ids sort by time. */
export function newRequestId(epochMs: number): string {
  let id = '';
  for (let place = 9; place >= 0; place--) id += CROCKFORD[Math.floor(epochMs / 32 ** place) % 32];
  for (const byte of randomBytes(16)) id += CROCKFORD[byte % 32];
  return id;
}

/** The time in one of our request ids, or null for any other text. */
export function epochMsOfId(id: string): number | null {
  if (!/^[0-7][\dA-HJKMNP-TV-Z]{25}$/.test(id)) return null;
  return [...id.slice(0, 10)].reduce((epochMs, letter) => epochMs * 32 + CROCKFORD.indexOf(letter), 0);
}

export function newTraceId(): string {
  return randomBytes(16).toString('hex');
}

export function newSpanId(): string {
  return randomBytes(8).toString('hex');
}

const TRACEPARENT = /^(?!ff)([\da-f]{2})-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(-.*)?$/;

/** Reads a W3C `traceparent`. An invalid one is no parent, as the standard asks. */
export function parseTraceParent(
  traceparent: string | undefined,
  state: string | undefined,
): TraceParent | null {
  const [, version, traceId, spanId, flags, extension] = (traceparent && TRACEPARENT.exec(traceparent)) || [];
  if (!traceId || !spanId || !flags || (version === '00' && extension)) return null;
  return { traceId, spanId, flags: Number.parseInt(flags, 16), state: state ?? null };
}
