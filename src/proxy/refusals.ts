// The replies that the proxy writes itself. None quotes a URL, a header or an error's message.
import type { StallKind } from '../core/record.ts';
import type { ProxyError } from '../protocols/dialects/dialect.ts';
import { CONNECT_TIMEOUT } from './upstream/connections.ts';

const refusal = (status: number, code: string, message: string): ProxyError => ({
  status,
  code,
  message: `tailspan: ${message}`,
});

export const BAD_TARGET = refusal(
  400,
  'bad_target',
  'the request target must be a path, with no ".." segment.',
);
export const FOREIGN_ORIGIN = refusal(
  403,
  'foreign_origin',
  "the upstream's credentials are not lent to a web page or a public host name. Send a key of your own, or set publicUrl if the name is yours.",
);
export const NO_UPSTREAM = refusal(404, 'no_upstream', 'no upstream has a prefix that matches this path.');
export const NO_WEBSOCKET = refusal(
  426,
  'websocket_off',
  'WebSockets are turned off for this upstream. Use HTTP.',
);
export const OVERLOADED = refusal(503, 'too_many_open_requests', 'too many requests are open.');
export const NO_DESCRIPTOR = refusal(
  503,
  'too_many_open_files',
  'the proxy has run out of file descriptors; raise its limit (ulimit -n).',
);
export const SHUTTING_DOWN = refusal(503, 'shutting_down', 'the proxy is shutting down.');

export function busy(upstream: string, reason: string): ProxyError {
  return refusal(
    429,
    reason,
    `upstream "${upstream}" is at its concurrency cap and no slot came free in time.`,
  );
}

export function unreachable(upstream: string, code: string): ProxyError {
  if (code === CONNECT_TIMEOUT)
    return refusal(504, code, `connect timeout on the way to upstream "${upstream}".`);
  const what = code === 'ECONNRESET' ? 'reset the connection before it replied' : 'could not be reached';
  return refusal(502, code, `upstream "${upstream}" ${what} (${code}).`);
}

export function stalled(kind: StallKind, budget: string): ProxyError {
  return refusal(504, `stall_${kind}`, `the request stalled past the ${kind} ceiling of budget "${budget}".`);
}
