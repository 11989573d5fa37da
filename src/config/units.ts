import { badFlag } from '../core/errors.ts';

const DECIMAL = String.raw`(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)`;
const NUMBER = new RegExp(String.raw`^\+?${DECIMAL}(?:e[+-]?\d+)?$`, 'i');
const AMOUNT = new RegExp(String.raw`(${DECIMAL})\s*([a-z]+)\s*`, 'giy');

type Units = readonly (readonly [spelling: RegExp, size: number])[];

const DURATION_UNITS: Units = [
  [/^(ms|msecs?|millis|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, 1000],
  [/^(mins?|minutes?)$/i, 60_000],
  // Lower case only: a capital M is a month in Grafana and elsewhere.
  [/^m$/, 60_000],
  [/^(h|hrs?|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, 86_400_000],
  [/^(w|weeks?)$/i, 604_800_000],
];

const SIZE_UNITS: Units = [
  [/^(b|bytes?)$/i, 1],
  ...[...'kmgt'].flatMap(
    (letter, index): Units => [
      [new RegExp(`^${letter}b?$`, 'i'), 1000 ** (index + 1)],
      [new RegExp(`^${letter}ib?$`, 'i'), 1024 ** (index + 1)],
    ],
  ),
];

export const DURATION_EXAMPLES = 'such as 250ms, 5s, 2m or 1h30m';

/** A plain decimal number that is not negative, or null. */
export function readNumber(text: string): number | null {
  const value = NUMBER.test(text) ? Number(text.replaceAll('_', '')) : Number.NaN;
  return Number.isFinite(value) ? value : null;
}

/** Milliseconds, or null. Only zero needs no unit. */
export function readDuration(text: string): number | null {
  return text.trim() === '0' ? 0 : sumOfAmounts(text.trim(), DURATION_UNITS);
}

/** Bytes, or null. KB is 1000 bytes and KiB is 1024. */
export function readSize(text: string): number | null {
  const bytes = sumOfAmounts(text.trim(), SIZE_UNITS);
  return bytes === null ? null : Math.round(bytes);
}

/** Milliseconds, for a flag's value. */
export function durationFlag(flag: string, text: string): number {
  const ms = readDuration(text);
  if (ms) return ms;
  throw badFlag(flag, `a duration above zero with a unit, ${DURATION_EXAMPLES}`, text);
}

/** Reads `1h30m`. Units must fall from left to right, since `1m1m` is more likely a slip than a sum. */
function sumOfAmounts(text: string, units: Units): number | null {
  let sum = 0;
  let consumed = 0;
  let previousSize = Number.POSITIVE_INFINITY;
  for (const [whole, amount = '', unit = ''] of text.matchAll(AMOUNT)) {
    const size = units.find(([spelling]) => spelling.test(unit))?.[1];
    if (size === undefined || size >= previousSize) return null;
    sum += Number(amount.replaceAll('_', '')) * size;
    consumed += whole.length;
    previousSize = size;
  }
  if (consumed === 0 || consumed < text.length || sum > Number.MAX_SAFE_INTEGER) return null;
  // In binary, 1.1 * 3600000 is not a whole number.
  return Number(sum.toPrecision(15));
}
