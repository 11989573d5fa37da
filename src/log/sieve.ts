// Looking at a line's text costs a small part of what parsing it does. A sieve drops only what it is sure of.
import { FILTER_KEYS, isBounded, type LogFilter, type TimeRange } from './filter.ts';

/** False for a line that cannot be wanted. */
export type Sieve = (line: string) => boolean;

/** The line's own `at`, if it is written in UTC and before any nested object. */
const AT = /^\{[^{]*?"at": ?"(\d{4}-\d\d-\d\dT[\d:.]+Z)"/;
const TOTAL = /"totalMs": ?([\d.e+]+)/;
/** For more texts than this, looking for each in each line costs more than parsing the line. */
const MAX_TEXTS_SOUGHT = 50;

export function sieveOf(filter: LogFilter): Sieve {
  const { types, written = {}, outcomes, stalled, tasks, id } = filter;
  // An attempt has these fields as well, so a line with attempts is always looked at.
  const lacks = (line: string, field: string): boolean =>
    !line.includes(field) || line.includes('"attempts"');
  const sieves = [
    isBounded(filter) && rangeSieve(filter),
    isBounded(written) && rangeSieve(written),
    types && ((line: string) => types.some((type) => line.includes(`"${type}"`))),
    stalled && ((line: string) => lacks(line, '"stalls":[]')),
    filter.rescued && ((line: string) => line.includes('"attempts"')),
    outcomes && !outcomes.includes('ok') && ((line: string) => lacks(line, '"outcome":"ok"')),
    ...FILTER_KEYS.map((key) => filter[key] !== undefined && mentionSieve([filter[key]])),
    tasks && tasks.length <= MAX_TEXTS_SOUGHT && mentionSieve(tasks),
    id && mentionSieve(id.spellings),
  ].filter((sieve) => typeof sieve === 'function');
  // A torn line stays, so that it is reported.
  return (line) => !line.endsWith('}') || sieves.every((sieve) => sieve(line));
}

/** Keeps whatever was under way at some time in the range, and every later client timing. */
function rangeSieve({ sinceEpochMs = -Infinity, untilEpochMs = Infinity }: TimeRange): Sieve {
  return (line) => {
    const atEpochMs = Date.parse(AT.exec(line)?.[1] ?? '');
    if (atEpochMs >= untilEpochMs) return line.includes('"client"');
    if (Number.isNaN(atEpochMs) || atEpochMs >= sinceEpochMs) return true;
    return atEpochMs + (Number(TOTAL.exec(line)?.[1]) || 0) >= sinceEpochMs;
  };
}

/** Keeps the lines that may hold one of these texts or globs, in any case. */
function mentionSieve(texts: readonly string[]): Sieve {
  // Only letters, digits and dashes, which no writer escapes and no pattern takes for more.
  const plainRuns = texts.map((text) => text.split(/[^\w-]+/).sort((a, b) => b.length - a.length)[0]);
  const mention = new RegExp(plainRuns.join('|'), 'i');
  return (line) => mention.test(line);
}
