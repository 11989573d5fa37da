// What requests can be grouped by.
import type { KeptHeaders } from './kept-headers.ts';
import type { LedgerRow } from './row.ts';

export const GROUP_KEYS = [
  'model',
  'responseModel',
  'app',
  'upstream',
  'replica',
  'api',
  'budget',
  'stage',
  'day',
  'hour',
  'minute',
  'inFlight',
] as const;
export const HEADER_PREFIX = 'header:';

/** The name is in lower case. */
export type HeaderKey = `${typeof HEADER_PREFIX}${string}`;
export type GroupKey = (typeof GROUP_KEYS)[number] | HeaderKey;
export type GroupValues = Partial<Record<GroupKey, string | number | null>>;
export type Groupable = Pick<LedgerRow, 'names' | 'at' | 'index' | 'inFlight'>;

export const HOUR_MS = 3_600_000;

export function isHeaderKey(key: string): key is HeaderKey {
  return key.startsWith(HEADER_PREFIX);
}

export function isTimeKey(key: GroupKey): key is 'day' | 'hour' | 'minute' {
  return key === 'day' || key === 'hour' || key === 'minute';
}

/** Whether rows with the same names can differ in it. */
export function variesByRow(key: GroupKey): boolean {
  return key === 'inFlight' || isTimeKey(key) || isHeaderKey(key);
}

export function groupValueOf(
  { names, at, index, inFlight }: Groupable,
  key: GroupKey,
  headers: KeptHeaders,
): string | number | null {
  if (isHeaderKey(key)) return headers.get(key.slice(HEADER_PREFIX.length), index);
  if (isTimeKey(key)) return at === null ? null : periodName(at, key);
  if (key === 'inFlight') return inFlight;
  return key === 'budget' ? names.budget.name : names[key];
}

/** The day, hour or minute that holds an instant, in UTC. */
export function periodName(epochMs: number, period: 'day' | 'hour' | 'minute'): string {
  const iso = new Date(epochMs).toISOString();
  if (period === 'day') return iso.slice(0, 10);
  return period === 'hour' ? `${iso.slice(0, 13)}:00Z` : `${iso.slice(0, 16)}Z`;
}

/** A group's name for people, such as `gpt-4o / support`. */
export function keyName(key: GroupValues): string {
  return Object.values(key)
    .map((value) => value ?? '(none)')
    .join(' / ');
}
