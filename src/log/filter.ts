// Which lines a reader wants, wherever they are: open, in memory or in a log.
import { matchesGlob } from '../core/budget.ts';
import type { Outcome } from '../core/record.ts';
import { shareSampleOf } from '../core/samples.ts';
import { idTest, type SoughtId } from './id-match.ts';
import type { LoggedLine, LoggedRequest } from './logged-line.ts';

export interface TimeRange {
  sinceEpochMs?: number;
  /** Exclusive. */
  untilEpochMs?: number;
}

export const FILTER_KEYS = ['model', 'app', 'upstream'] as const;
type FilterKey = (typeof FILTER_KEYS)[number];

/** Globs, as in a budget's `match`. */
export interface NameFilter extends Partial<Record<FilterKey, string>> {
  /** `*` and `?` stand for themselves. */
  exactNames?: boolean;
}

/**
 * Plain data, so that it can go to a thread or become SQL. A line has to pass every part that is given.
 * The range is that of its `at`, but has no end for a client's timing, which comes after its request.
 */
export interface LogFilter extends TimeRange, NameFilter {
  types?: readonly LoggedLine['type'][];
  /** When the line was written, which for a request is its end. */
  written?: TimeRange;
  outcomes?: readonly (Outcome | 'failed')[];
  /** A `stall` line has stalled too. */
  stalled?: boolean;
  /** It went well, but only thanks to an attempt after the first. */
  rescued?: boolean;
  tasks?: readonly string[];
  /** A request's kept headers have these values. The names are in lower case. */
  headers?: Record<string, string>;
  id?: SoughtId;
}

export function lineTest(filter: LogFilter): (line: LoggedLine) => boolean {
  const { types, written, outcomes, stalled, sinceEpochMs } = filter;
  const tasks = filter.tasks && new Set<string | null>(filter.tasks);
  const headers = Object.entries(filter.headers ?? {});
  const hasId = filter.id && idTest(filter.id);
  const isInTime = (line: LoggedLine): boolean =>
    line.type === 'client'
      ? line.at === '' || inRange({ sinceEpochMs }, Date.parse(line.at))
      : inRange(filter, line.at === '' ? null : Date.parse(line.at));
  const hasOutcome = (line: LoggedLine): boolean =>
    line.type === 'request' &&
    !!outcomes?.some((outcome) => (outcome === 'failed' ? hasFailed(line) : outcome === line.outcome));
  const hasStalled = (line: LoggedLine): boolean =>
    line.type === 'stall' || (line.type === 'request' && line.stalls.length > 0);
  return (line) =>
    (!types || types.includes(line.type)) &&
    (!isBounded(filter) || isInTime(line)) &&
    (!written || line.at === '' || inRange(written, writtenEpochMs(line))) &&
    passesFilter(filter, line.type === 'client' ? {} : line) &&
    (!outcomes || hasOutcome(line)) &&
    (stalled === undefined || stalled === hasStalled(line)) &&
    (!filter.rescued || wasRescued(line)) &&
    (!tasks || ('task' in line && tasks.has(line.task))) &&
    headers.every(([name, value]) => line.type === 'request' && line.headers?.[name] === value) &&
    (!hasId || hasId(line));
}

/** As `max.failed` counts. A call that is in no share, such as a listing of models, can still have failed. */
export function hasFailed({ outcome, stalls }: Pick<LoggedRequest, 'outcome' | 'stalls'>): boolean {
  return shareSampleOf({ api: null, outcome, stalls }, 'failed') === true;
}

function wasRescued(line: LoggedLine): boolean {
  return line.type === 'request' && line.outcome === 'ok' && !!line.attempts?.slice(1).some(({ won }) => won);
}

export function writtenEpochMs(line: LoggedLine): number {
  return Date.parse(line.at) + (line.type === 'request' ? (line.totalMs ?? 0) : 0);
}

export function isBounded({ sinceEpochMs, untilEpochMs }: TimeRange): boolean {
  return sinceEpochMs !== undefined || untilEpochMs !== undefined;
}

/** What has no time is in no range but the whole log. */
export function inRange(range: TimeRange, at: number | null): boolean {
  if (at === null) return !isBounded(range);
  return at >= (range.sinceEpochMs ?? at) && at < (range.untilEpochMs ?? at + 1);
}

export function passesFilter(filter: NameFilter, names: Partial<Record<FilterKey, string | null>>): boolean {
  return FILTER_KEYS.every((key) => {
    const wanted = filter[key];
    if (wanted === undefined) return true;
    return filter.exactNames ? wanted === names[key] : matchesGlob(wanted, names[key] ?? '');
  });
}
