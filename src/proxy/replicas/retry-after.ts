import type { HeaderLookup } from '../../measure/observation.ts';

/** A wrong header must not keep a replica idle for hours. */
const LONGEST_MS = 60_000;

/** How long a reply asks us to stay away; 0 if it does not. */
export function retryAfterMs(header: HeaderLookup, epochMs: number): number {
  const text = header('retry-after') ?? '';
  const ms =
    Number(header('retry-after-ms')) ||
    (Number.isNaN(Number(text)) ? Date.parse(text) - epochMs : 1000 * Number(text));
  return ms > 0 ? Math.min(ms, LONGEST_MS) : 0;
}
