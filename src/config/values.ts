// The kinds of single value that the file, the flags and the variables hold.
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { matchesGlob } from '../core/budget.ts';
import { APIS } from '../core/record.ts';
import { type Address, DEFAULT_SETTINGS, type HedgeQuantile } from '../core/settings.ts';
import { nameOf, printable } from '../core/text.ts';
import { quote } from './problem.ts';
import { DURATION_EXAMPLES, readDuration, readNumber, readSize } from './units.ts';

export interface ValueKind<Value> {
  /** Completes "expected …". */
  expected: string;
  /** Null when the text is not of this kind. */
  read(text: string): Value | null;
  /** The JSON Schemas that an editor accepts for it. */
  forms: readonly object[];
  /** Never repeated in a message. */
  secret?: boolean;
  /** An empty string is a value, not a key left out. */
  keepsEmpty?: boolean;
}

/** Says what was expected. `written` is the text before variables are filled in, so their values stay unseen. */
export function mismatch(kind: ValueKind<unknown>, written: string): string {
  return `expected ${kind.expected}${kind.secret ? '' : `, but got ${quote(written)}`}`;
}

const positive = (value: number | null): number | null => (value !== null && value > 0 ? value : null);
const ANY_SCALAR = [{ type: 'string' }, { type: 'number' }];
const WITH_UNITS = { type: 'string', pattern: String.raw`^\s*([0-9._]+\s*[A-Za-z]+\s*)+$` };

export const DURATION: ValueKind<number> = {
  expected: `a duration above zero with a unit, ${DURATION_EXAMPLES}`,
  read: (text) => positive(readDuration(text)),
  forms: [WITH_UNITS],
};

export const DURATION_OR_ZERO: ValueKind<number> = {
  expected: `a duration with a unit, ${DURATION_EXAMPLES}`,
  read: readDuration,
  forms: [WITH_UNITS, { const: 0 }],
};

export const SIZE: ValueKind<number> = {
  expected: 'a size above zero with a unit, such as 500MB or 2GiB',
  read: (text) => positive(readSize(text)),
  forms: [WITH_UNITS],
};

export const RATE: ValueKind<number> = {
  expected: 'a number above zero',
  read: (text) => positive(readNumber(text)),
  forms: [{ type: 'number', exclusiveMinimum: 0 }],
};

export const COUNT: ValueKind<number> = {
  expected: 'a whole number above zero',
  read(text) {
    const count = RATE.read(text);
    return Number.isSafeInteger(count) ? count : null;
  },
  forms: [{ type: 'integer', minimum: 1 }],
};

export const SWITCH: ValueKind<boolean> = {
  expected: 'true or false',
  read(text) {
    if (/^(true|yes|on)$/i.test(text)) return true;
    return /^(false|no|off)$/i.test(text) ? false : null;
  },
  forms: [{ type: 'boolean' }],
};

export function orOff<Value>(kind: ValueKind<Value>): ValueKind<Value | false> {
  return {
    expected: `${kind.expected}, or false`,
    read: (text) => (SWITCH.read(text) === false ? false : kind.read(text)),
    forms: [...kind.forms, { const: false }],
  };
}

export function oneOf<const Word extends string>(...words: Word[]): ValueKind<Word> {
  return {
    expected: words.join(' or '),
    read: (text) => words.find((word) => word.toLowerCase() === text.toLowerCase()) ?? null,
    forms: [{ enum: words }],
  };
}

export const SHARE: ValueKind<number> = {
  expected: 'a share above 0% and up to 100%, such as 1% or 0.5%',
  read(text) {
    const percent = text.endsWith('%') ? positive(readNumber(text.slice(0, -1).trim())) : null;
    // In binary, 0.7 / 100 is not 0.007.
    return percent === null || percent > 100 ? null : Number((percent / 100).toPrecision(15));
  },
  forms: [{ type: 'string', pattern: '^[0-9._]+ *%$' }],
};

const HEDGE_QUANTILE = oneOf<HedgeQuantile>('p90', 'p95', 'p99');

export const HEDGE_DELAY: ValueKind<number | HedgeQuantile> = {
  expected: 'a duration such as 800ms, or p90, p95 or p99',
  read: (text) => HEDGE_QUANTILE.read(text) ?? DURATION.read(text),
  forms: [...DURATION.forms, ...HEDGE_QUANTILE.forms],
};

/** `x-ratelimit-remaining-tokens` is no credential, so `token` counts only as a whole word in the singular. */
const SECRET_HEADER =
  /authoriz|authentica|cookie|secret|passw|credential|signature|api-?key|(?:^|[-_])(?:auth|key|token|jwt|bearer|session)(?:$|[-_])/;
const MODEL_TOKEN = /(?:first|per|output)-token$|token-count$/;

export const HEADER_NAME: ValueKind<string> = {
  expected: 'the name of a header that carries no credential or cookie, such as x-served-by',
  read(text) {
    const name = text.toLowerCase();
    return /^[\w.-]{1,64}$/.test(name) && !SECRET_HEADER.test(name.replace(MODEL_TOKEN, '')) ? name : null;
  },
  forms: [{ type: 'string' }],
};

export const SECRET: ValueKind<string> = {
  expected: 'one line of ASCII text',
  read: (text) => (/^[ -~]+$/.test(text) ? text : null),
  forms: ANY_SCALAR,
  secret: true,
};

/** A browser sends its key as a WebSocket's subprotocol, and a load balancer its user's sign-in under `oidc`. */
const SECRET_REQUEST_HEADER = /websocket-protocol|oidc|token(?!s)|key$/i;

export const REQUEST_HEADER_NAME: ValueKind<string> = {
  ...HEADER_NAME,
  expected: 'the name of a header that carries no credential or cookie, such as x-customer-id',
  read: (text) => (SECRET_REQUEST_HEADER.test(text) ? null : HEADER_NAME.read(text)),
};

export const NAME: ValueKind<string> = {
  expected: 'a name of up to 256 printable characters',
  read: (text) => (nameOf(text) === printable(text) ? text : null),
  forms: ANY_SCALAR,
};

export const GLOB: ValueKind<string> = {
  expected: 'one glob, such as "gpt-4o*"',
  read: (text) => (text === printable(text) ? text : null),
  forms: ANY_SCALAR,
  keepsEmpty: true,
};

export const API_GLOB: ValueKind<string> = {
  expected: `a glob that matches one of ${APIS.join(', ')}`,
  read: (text) => (APIS.some((api) => matchesGlob(text, api)) ? text : null),
  forms: [{ enum: APIS }, { type: 'string', pattern: '[*?]' }],
};

export const FILE_PATH: ValueKind<string> = {
  expected: 'a path',
  read: (text) => (text !== '' && text === printable(text) ? text.replace(/^~(?=\/|$)/, homedir) : null),
  forms: ANY_SCALAR,
};

export const ADDRESS: ValueKind<Address> = {
  expected: 'HOST:PORT, such as 127.0.0.1:4080, 0.0.0.0:4080 or "[::1]:4080", or a port up to 65535',
  read(text) {
    const [, ipv6, name, port] = /^(?:\[(.+)\]:|([\w.-]+):)?(\d{1,5})$/.exec(text) ?? [];
    if (port === undefined || Number(port) > 65_535 || (ipv6 !== undefined && !isIPv6(ipv6))) return null;
    return { host: ipv6 ?? name ?? DEFAULT_SETTINGS.listen.host, port: Number(port) };
  },
  forms: [
    { type: 'string', pattern: '^(.+:)?[0-9]+$' },
    { type: 'integer', minimum: 0, maximum: 65_535 },
  ],
};

/** Replicas are a YAML list. Joined by commas, they would pass for one URL with an odd path. */
const SEVERAL_URLS = /^[^?]*[,;](?:dns\+)?https?:\/\//i;

export const UPSTREAM_URL: ValueKind<string> = {
  expected:
    'a URL that starts with http:// or https:// and has no spaces or #, such as http://localhost:8000/v1',
  read: (text) =>
    /^https?:\/\/[^\s#/][^\s#]*$/i.test(text) && URL.canParse(text) && !SEVERAL_URLS.test(text) ? text : null,
  forms: [{ type: 'string', pattern: '^https?://' }],
  secret: true,
};

export const DNS_SCHEME = /^dns\+/i;

/** With `dns+` before it, it stands for each address of its name. */
export const REPLICA_URL: ValueKind<string> = {
  ...UPSTREAM_URL,
  read: (text) => (UPSTREAM_URL.read(text.replace(DNS_SCHEME, '')) === null ? null : text),
  forms: [{ type: 'string', pattern: '^(dns\\+)?https?://' }],
};

export const WEBHOOK_URL: ValueKind<string> = {
  ...UPSTREAM_URL,
  expected: 'a URL that starts with http:// or https:// and has no spaces or #',
};

/** An `@` after the host shows a password that was not encoded, parts of which would pass for the host and the name. */
const POSTGRES_URL = /^postgres(?:ql)?:\/\/[^\s#/?]*(?:[/?][^\s#@]*)?$/;

export const DATABASE_URL: ValueKind<string> = {
  expected:
    'a URL that starts with postgres:// and has any space, /, ?, # or @ in its password percent-encoded',
  // A URL for a Unix socket has a user and no host.
  read: (text) => (POSTGRES_URL.test(text) && URL.canParse(text.replace('@/', '@host/')) ? text : null),
  forms: [{ type: 'string', pattern: '^postgres(ql)?://' }],
  secret: true,
};

export const PUBLIC_URL: ValueKind<string> = {
  ...UPSTREAM_URL,
  expected: 'a URL with no password, query or #, such as https://tailspan.example.com',
  read: (text) => (UPSTREAM_URL.read(text) === null || /[?@]/.test(text) ? null : text.replace(/\/+$/, '')),
};

export const METRICS_PATH: ValueKind<string | false> = {
  expected: 'true, false or a path such as /prometheus/metrics',
  read(text) {
    const on = SWITCH.read(text);
    if (on !== null) return on && '/metrics';
    return /^\/(?!\/)[\w.~%@:+/-]*$/.test(text) ? text : null;
  },
  forms: [...SWITCH.forms, { type: 'string', pattern: '^/' }],
  // A URL that is written here by mistake may hold credentials.
  secret: true,
};

export const PREFIX: ValueKind<string> = {
  expected: 'a plain URL path, such as /openai, that is not under /_tailspan',
  read(text) {
    const segments = text.split('/').filter((segment) => segment !== '');
    const plain = segments.every((segment) => /^(?!\.\.?$)[\w.~%@:+-]+$/.test(segment));
    if (!plain || text.includes('//') || segments[0] === '_tailspan') return null;
    return segments.map((segment) => `/${segment}`).join('');
  },
  forms: ANY_SCALAR,
};
