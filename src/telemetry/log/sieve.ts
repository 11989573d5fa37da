// Looking at a line's bytes costs a small part of what parsing it does. A sieve drops only what it is sure of.

import { FILTER_KEYS, isBounded, type LogFilter, type TimeRange } from './filter.ts';

/** False for a line that cannot be wanted. */
export type Sieve = (line: Buffer) => boolean;

const NEWLINE = 0x0a;
const RETURN = 0x0d;
const SPACE = 0x20;
const QUOTE = 0x22;
const DOT = 0x2e;
const ZERO = 0x30;
const ZULU = 0x5a;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
const AT_KEY = Buffer.from('"at":');
const TOTAL_KEY = Buffer.from('"totalMs":');
const CLIENT = Buffer.from('"client"');
/** A `client` line is shorter than this, and nearly every request is longer. */
const SHORT_LINE_BYTES = 512;
const STAGE = Buffer.from('"stage"');
const IS_OK = Buffer.from('"outcome":"ok"');
const HAS_NO_STALL = Buffer.from('"stalls":[]');
const HAS_ATTEMPTS = Buffer.from('"attempts"');
/** For more texts than this, looking for each in each line costs more than parsing the line. */
const MAX_TEXTS_SOUGHT = 50;

export function sieveOf(filter: LogFilter): Sieve | undefined {
  const { types, written = {}, outcomes, stalled, tasks, id } = filter;
  // An attempt has these two fields as well, so a line with attempts is always looked at.
  const lacks =
    (field: Buffer): Sieve =>
    (line) =>
      !line.includes(field) || line.includes(HAS_ATTEMPTS);
  const sieves = [
    isBounded(filter) && rangeSieve(filter),
    isBounded(written) && rangeSieve(written),
    types?.every((type) => type === 'client' || type === 'stage') &&
      ((line: Buffer) => isClientLine(line) || (types.includes('stage') && line.includes(STAGE))),
    stalled && lacks(HAS_NO_STALL),
    outcomes && !outcomes.includes('ok') && lacks(IS_OK),
    ...FILTER_KEYS.map((key) => filter[key] !== undefined && mentionSieve([filter[key]])),
    tasks && tasks.length <= MAX_TEXTS_SOUGHT && mentionSieve(tasks),
    id && mentionSieve(id.spellings),
  ].filter((sieve) => typeof sieve === 'function');
  // A torn line stays, so that it is reported.
  const isTorn = (line: Buffer): boolean => line.at(-1) !== CLOSE_BRACE && line.at(-2) !== CLOSE_BRACE;
  return sieves.length === 0 ? undefined : (line) => sieves.every((sieve) => sieve(line)) || isTorn(line);
}

/** Empties the lines that the sieve drops, so that the rest keep their numbers. One cut by a chunk's edge stays. */
export function sift(chunk: Buffer, sieve: Sieve): Buffer {
  const firstEnd = chunk.indexOf(NEWLINE);
  if (firstEnd < 0) return chunk;
  const hasReturns = chunk.includes(RETURN);
  let kept = firstEnd + 1;
  let start = kept;
  for (let end = chunk.indexOf(NEWLINE, start); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
    const line = chunk.subarray(start, end);
    // A carriage return alone also ends a line, so this may be several.
    const several = hasReturns && line.subarray(0, -1).includes(RETURN);
    if (several || sieve(line)) kept += chunk.copy(chunk, kept, start, end);
    chunk[kept++] = NEWLINE;
    start = end + 1;
  }
  return chunk.subarray(0, kept + chunk.copy(chunk, kept, start));
}

/** Keeps whatever was under way at some time in the range, and every later client timing. */
function rangeSieve({ sinceEpochMs = -Infinity, untilEpochMs = Infinity }: TimeRange): Sieve {
  return (line) => {
    const secondEpochMs = secondOf(line);
    if (secondEpochMs === null) return true;
    if (secondEpochMs >= untilEpochMs) return isClientLine(line);
    const latestEpochMs = secondEpochMs + 1000;
    return latestEpochMs > sinceEpochMs || latestEpochMs + totalMsOf(line) > sinceEpochMs;
  };
}

function isClientLine(line: Buffer): boolean {
  return line.length < SHORT_LINE_BYTES && line.includes(CLIENT);
}

/** Keeps the lines that may hold one of these texts or globs, in any case. */
function mentionSieve(texts: readonly string[]): Sieve {
  // Only letters, digits and dashes, which no writer escapes and no pattern takes for more.
  const plainRuns = texts.map((text) => text.split(/[^\w-]+/).sort((a, b) => b.length - a.length)[0]);
  const mention = new RegExp(plainRuns.join('|'), 'i');
  return (line) => mention.test(line.toString('latin1'));
}

/** When a line was written, to the second: a request's is written at its end. Null if its bytes do not tell. */
export function writtenSecondOf(line: Buffer): number | null {
  const secondEpochMs = secondOf(line);
  if (secondEpochMs === null) return null;
  return line.includes('"type":"request"') ? secondEpochMs + totalMsOf(line) : secondEpochMs;
}

/** The line's own `at`, rounded down to the second, if it is written in UTC and before any nested object. */
function secondOf(line: Buffer): number | null {
  const from = timeOffset(line);
  if (from < 0) return null;
  let zoneAt = from + 19;
  while (line[zoneAt] === DOT || !Number.isNaN(digits(line, zoneAt, 1))) zoneAt++;
  if (line[zoneAt] !== ZULU) return null;
  const dayEpochMs = Date.UTC(
    digits(line, from, 4),
    digits(line, from + 5, 2) - 1,
    digits(line, from + 8, 2),
  );
  const seconds =
    digits(line, from + 11, 2) * 3600 + digits(line, from + 14, 2) * 60 + digits(line, from + 17, 2);
  const epochMs = dayEpochMs + seconds * 1000;
  return Number.isNaN(epochMs) ? null : epochMs;
}

/** Where the text of `at` begins, or -1. */
function timeOffset(line: Buffer): number {
  for (let index = 1; index < line.length && line[index] !== OPEN_BRACE; index++) {
    let matched = 0;
    while (matched < AT_KEY.length && line[index + matched] === AT_KEY[matched]) matched++;
    if (matched < AT_KEY.length) continue;
    const valueAt = index + matched + (line[index + matched] === SPACE ? 1 : 0);
    return line[valueAt] === QUOTE ? valueAt + 1 : -1;
  }
  return -1;
}

function digits(line: Buffer, from: number, count: number): number {
  let value = 0;
  for (let index = from; index < from + count; index++) {
    const digit = (line[index] ?? 0) - ZERO;
    if (digit < 0 || digit > 9) return Number.NaN;
    value = value * 10 + digit;
  }
  return value;
}

function totalMsOf(line: Buffer): number {
  const keyAt = line.indexOf(TOTAL_KEY);
  if (keyAt < 0) return 0;
  const from = keyAt + TOTAL_KEY.length;
  return Number.parseFloat(line.toString('latin1', from, from + 24)) || 0;
}
