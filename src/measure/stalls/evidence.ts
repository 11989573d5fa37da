// What headers say about a call: the id that its provider's support asks for, its own timing, and retries.
import { roundTenth } from '../../core/format.ts';
import { codeOf, nameInHeader } from '../../core/text.ts';
import type { HeaderLookup } from '../observation.ts';

/** In order of preference. Azure sends the first two, with different values, and asks for the first. */
const REQUEST_ID_HEADERS = [
  'apim-request-id',
  'x-request-id',
  'request-id',
  'x-amzn-requestid',
  'x-amzn-request-id',
  'x-amz-request-id',
  'mistral-correlation-id',
  'x-generation-id',
  'x-ds-trace-id',
  'x-cloudaicompanion-trace-id',
  'x-debug-trace-id',
];

/** Each with the milliseconds in its unit. The server's own word comes before that of a gateway in front of it. */
const TIME_HEADERS = [
  ['openai-processing-ms', 1],
  ['x-amzn-bedrock-invocation-latency', 1],
  ['fireworks-server-processing-time', 1000],
  ['fireworks-server-time-to-first-token', 1000],
  ['x-envoy-upstream-service-time', 1],
  ['x-kong-upstream-latency', 1],
] as const;

const GOOGLE_TIME = /\bgfet4t7; ?dur=([\d.]+)/;
const AWS_ATTEMPT = /\battempt=([1-9]\d{0,5})\b/;

export function providerRequestIdOf(header: HeaderLookup): string | null {
  return nameInHeader(REQUEST_ID_HEADERS.map((name) => header(name)).find(Boolean));
}

export function serviceTierOf(header: HeaderLookup): string | null {
  return codeOf(header('x-gemini-service-tier') ?? header('x-amzn-bedrock-service-tier'));
}

/** Null if none of them came. */
export function chosenHeaders(
  header: HeaderLookup,
  names: readonly string[] = [],
): Record<string, string> | null {
  const chosen = names.flatMap((name) => {
    const value = header(name);
    return typeof value === 'string' ? [[name, nameInHeader(value) ?? '']] : [];
  });
  return chosen.length > 0 ? Object.fromEntries(chosen) : null;
}

/** How many times the app's SDK says that it has tried before, from the request's headers. */
export function retryOf(header: HeaderLookup): number | null {
  const count = header('x-stainless-retry-count');
  if (count !== undefined) return /^\d{1,6}$/.test(count) ? Number(count) : null;
  const [, attempt] = AWS_ATTEMPT.exec(header('amz-sdk-request') ?? '') ?? [];
  return attempt === undefined ? null : Number(attempt) - 1;
}

/** Headers leave before the body, so on a stream this covers only the time until they left. */
export function providerMsOf(header: HeaderLookup): number | null {
  for (const [name, unitMs] of TIME_HEADERS) {
    const ms = durationMs(header(name), unitMs);
    if (ms !== null) return ms;
  }
  return durationMs(GOOGLE_TIME.exec(header('server-timing') ?? '')?.[1], 1);
}

function durationMs(text: string | undefined, unitMs: number): number | null {
  return text !== undefined && /^\d{1,8}(\.\d+)?$/.test(text) ? roundTenth(Number(text) * unitMs) : null;
}
