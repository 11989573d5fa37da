// The page bundles this file.
import type { OpenRecord, RequestRecord } from '../core/record.ts';

/** The record's longest gap is one that has ended, so an open stream's present silence may be longer. */
export function longestGapOf(record: RequestRecord | OpenRecord): { atMs: number; ms: number } | null {
  const { maxGapMs, maxGapAtMs } = record;
  if (record.outcome === null && record.silentMs !== null) {
    // While the client does not read, the provider cannot send.
    const ms = record.silentMs - (record.blockedNowMs ?? 0);
    if (ms > (maxGapMs ?? 0)) return { atMs: record.ageMs - record.silentMs, ms };
  }
  return maxGapMs === null || maxGapAtMs === null ? null : { atMs: maxGapAtMs, ms: maxGapMs };
}
