import { type Explained, isOpen } from './explained.ts';

/** The record's longest gap is one that has ended, so an open stream's present silence may be longer. */
export function longestGapOf(record: Explained): { atMs: number; ms: number } | null {
  const { maxGapMs, maxGapAtMs, silentMs, ageMs } = record;
  if (isOpen(record) && silentMs != null && ageMs != null) {
    // While the client does not read, the provider cannot send.
    const ms = silentMs - (record.blockedNowMs ?? 0);
    if (ms > (maxGapMs ?? 0)) return { atMs: ageMs - silentMs, ms };
  }
  return maxGapMs == null || maxGapAtMs == null ? null : { atMs: maxGapAtMs, ms: maxGapMs };
}
