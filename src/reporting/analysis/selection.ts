// Which of a log's requests a command looks at.
import { matchesGlob } from '../../core/budget.ts';

export interface TimeRange {
  sinceEpochMs?: number;
  /** Exclusive. */
  untilEpochMs?: number;
}

export const FILTER_KEYS = ['model', 'app', 'upstream'] as const;
type FilterKey = (typeof FILTER_KEYS)[number];

/** Globs, as in a budget's `match`. */
export type NameFilter = Partial<Record<FilterKey, string>>;

function isBounded({ sinceEpochMs, untilEpochMs }: TimeRange): boolean {
  return sinceEpochMs !== undefined || untilEpochMs !== undefined;
}

/** What has no time is in no range but the whole log. */
export function inRange(range: TimeRange, at: number | null): boolean {
  if (at === null) return !isBounded(range);
  return at >= (range.sinceEpochMs ?? at) && at < (range.untilEpochMs ?? at + 1);
}

export function passesFilter(filter: NameFilter, names: Partial<Record<FilterKey, string | null>>): boolean {
  return FILTER_KEYS.every((key) => filter[key] === undefined || matchesGlob(filter[key], names[key] ?? ''));
}
