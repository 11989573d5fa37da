import { readDuration } from '../config/units.ts';
import { badFlag, UserError } from '../core/errors.ts';
import type { TimeRange } from '../log/filter.ts';
import { readIsoTime } from '../log/iso-time.ts';

const DAY_MS = 86_400_000;

export function timeRangeOf(flags: { since?: string; until?: string }, nowEpochMs = Date.now()): TimeRange {
  const sinceEpochMs = timeOf('--since', flags.since, nowEpochMs);
  const untilEpochMs = timeOf('--until', flags.until, nowEpochMs);
  if ((sinceEpochMs ?? -Infinity) >= (untilEpochMs ?? Infinity)) {
    throw new UserError('--since must be earlier than --until.');
  }
  return { sinceEpochMs, untilEpochMs };
}

function timeOf(flag: string, text: string | undefined, nowEpochMs: number): number | undefined {
  if (text === undefined) return undefined;
  // Days begin at midnight UTC, as they do in the log and in every table.
  const daysAgo = ['today', 'yesterday'].indexOf(text.trim().toLowerCase());
  if (daysAgo >= 0) return (Math.floor(nowEpochMs / DAY_MS) - daysAgo) * DAY_MS;
  const agoMs = readDuration(text.replace(/^\s*(now)?-|\s+ago\s*$/g, '').replace(/^now$/, '0'));
  const epochMs = readIsoTime(text) ?? (agoMs === null ? null : nowEpochMs - agoMs);
  if (epochMs !== null) return epochMs;
  const expected =
    'an ISO time such as 2026-07-27T08:00Z, a duration ago such as 90m or 7d, today or yesterday';
  throw badFlag(flag, expected, text);
}
