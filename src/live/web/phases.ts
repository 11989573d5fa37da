// From a record's instants to the stretches of time between them.
import type { OpenRecord } from '../../core/record.ts';
import { isTimed } from '../../core/samples.ts';
import { longestGapOf } from '../../explain/longest-gap.ts';
import { type AnyRecord, elapsedMs, hasReply } from './words.ts';

export interface TrackSegment {
  look: 'waiting' | 'generating' | 'silence' | 'client';
  fromMs: number;
  toMs: number;
}

/** A shorter pause is the ordinary wait between two tokens, or for a socket to drain. */
const VISIBLE_PAUSE_MS = 500;

export function phase(
  look: TrackSegment['look'],
  fromMs: number | null,
  toMs: number | null,
): TrackSegment[] {
  return fromMs === null || toMs === null ? [] : [{ look, fromMs, toMs: Math.max(fromMs, toMs) }];
}

export function isBlocked(record: OpenRecord): boolean {
  return (record.blockedNowMs ?? 0) >= VISIBLE_PAUSE_MS;
}

/** How long an open call has gone without a token. Before the first, that is all its life. */
export function silenceOf(record: OpenRecord): number | null {
  return isTimed(record) ? (record.silentMs ?? record.ageMs) : null;
}

/** A request from `startMs` on: waiting, generating, and over those its pauses. */
export function phasesOf(record: AnyRecord, startMs = 0): TrackSegment[] {
  return [
    ...phase('waiting', startMs, record.firstTokenMs ?? elapsedMs(record)),
    ...phase('generating', record.firstTokenMs, lastTokenOf(record)),
    ...pausesOf(record),
  ];
}

/** The silences and the client's waits that are long enough to see. */
export function pausesOf(record: AnyRecord): TrackSegment[] {
  const [gap, lastTokenMs, endMs] = [longestGapOf(record), lastTokenOf(record), elapsedMs(record)];
  const client = clientWait(record);
  const isEndDrawn = (gap?.atMs ?? -1) >= (lastTokenMs ?? 0) || client.some(({ toMs }) => toMs >= endMs);
  return [
    ...(gap ? phase('silence', gap.atMs, gap.atMs + gap.ms) : []),
    ...client,
    ...(record.flushMs === null && !isEndDrawn ? phase('silence', lastTokenMs, endMs) : []),
  ].filter(({ fromMs, toMs }) => toMs - fromMs >= VISIBLE_PAUSE_MS);
}

function lastTokenOf(record: AnyRecord): number | null {
  return record.outcome === null && record.silentMs !== null
    ? record.ageMs - record.silentMs
    : record.lastTokenMs;
}

/** The record has the sum of the client's waits. It is drawn in one piece, from where one was flagged. */
function clientWait(record: AnyRecord): TrackSegment[] {
  const blockedMs = record.clientBlockedMs ?? 0;
  const endMs = elapsedMs(record);
  const stall = record.stalls.find(({ kind }) => kind === 'client');
  // Without a blocked write, the client was slow to send.
  if (stall && blockedMs === 0)
    return phase('client', 0, record.uploadMs ?? (hasReply(record) ? null : endMs));
  if (blockedMs < VISIBLE_PAUSE_MS) return [];
  const goesOn = record.outcome === null ? record.blockedNowMs !== null : record.flushMs === null;
  const flaggedFromMs = stall?.limitMs ? stall.atMs - stall.limitMs : null;
  const toMs = goesOn ? endMs : (flaggedFromMs ?? record.firstTokenMs ?? record.headersMs ?? 0) + blockedMs;
  const shownToMs = Math.min(toMs, endMs);
  return phase('client', Math.max(0, shownToMs - blockedMs), shownToMs);
}
