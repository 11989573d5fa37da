// From a record's instants to the stretches of time between them.
import type { OpenRecord } from '../../core/record.ts';
import { isTimed } from '../../core/samples.ts';
import { longestGapOf } from '../../explain/longest-gap.ts';
import { type AnyRecord, elapsedMs, hasReply } from './words.ts';

export interface TrackSegment {
  name: string;
  look: 'waiting' | 'generating' | 'silence' | 'client';
  fromMs: number;
  toMs: number;
}

/** A shorter pause is the ordinary wait between two tokens, or for a socket to drain. */
export const VISIBLE_PAUSE_MS = 500;
/** A shorter upload is not worth a step of its own. */
const VISIBLE_UPLOAD_MS = 50;

export function phase(
  name: string,
  look: TrackSegment['look'],
  fromMs: number | null,
  toMs: number | null,
): TrackSegment[] {
  return fromMs === null || toMs === null ? [] : [{ name, look, fromMs, toMs: Math.max(fromMs, toMs) }];
}

export function isBlocked(record: OpenRecord): boolean {
  return (record.blockedNowMs ?? 0) >= VISIBLE_PAUSE_MS;
}

/** How long an open call has gone without a token. Before the first, that is all its life. */
export function silenceOf(record: OpenRecord): number | null {
  return isTimed(record) ? (record.silentMs ?? record.ageMs) : null;
}

export function lastTokenOf(record: AnyRecord): number | null {
  return record.outcome === null && record.silentMs !== null
    ? record.ageMs - record.silentMs
    : record.lastTokenMs;
}

/** Every step that was measured, in order. The longest gap and the client's wait lie inside the others. */
export function phasesOf(record: AnyRecord): TrackSegment[] {
  const { queueMs, connectMs, headersMs, firstTokenMs, flushMs, committedMs } = record;
  const endMs = elapsedMs(record);
  const lastTokenMs = lastTokenOf(record);
  const [first, ...later] = record.attempts ?? [];
  const winnerStartMs = later.find(({ won }) => won)?.startMs ?? null;
  const startMs = winnerStartMs ?? queueMs ?? 0;
  const sentMs = startMs + (connectMs ?? 0);
  const lastSeenMs = lastTokenMs ?? headersMs ?? sentMs;
  const client = clientWait(record);
  const rest =
    flushMs === null
      ? phase(lastStepName(record), lastTokenMs === null ? 'waiting' : 'silence', lastSeenMs, endMs)
      : phase('Flush', 'waiting', lastSeenMs, flushMs);
  const wasHeld = firstTokenMs !== null && (committedMs ?? 0) - firstTokenMs >= 1;
  return [
    ...upload(record),
    ...phase("tailspan's queue", 'waiting', 0, queueMs),
    ...phase('First attempt', 'waiting', first?.startMs ?? null, winnerStartMs),
    ...phase('Connect', 'waiting', startMs, connectMs === null ? null : sentMs),
    ...phase(
      record.transport === 'websocket' ? 'First event' : 'Headers',
      'waiting',
      Math.min(sentMs, headersMs ?? 0),
      headersMs,
    ),
    ...phase('First token', 'waiting', headersMs ?? sentMs, firstTokenMs),
    ...phase('Held back', 'waiting', firstTokenMs, wasHeld ? committedMs : null),
    ...phase('Last token', 'generating', firstTokenMs, lastTokenMs),
    ...longestGap(record),
    ...client,
    ...(flushMs === null && client.some(({ toMs }) => toMs >= endMs) ? [] : rest),
  ];
}

function lastStepName(record: AnyRecord): string {
  if (record.outcome !== null) return 'Ended';
  return record.waitingOn === 'queue'
    ? "tailspan's queue, so far"
    : record.waitingOn === 'connect'
      ? 'Connect, so far'
      : 'Now';
}

/** The silence and the client's wait, where they are long enough to see. They are drawn over the tokens. */
export function pausesOf(record: AnyRecord): TrackSegment[] {
  return [...longestGap(record), ...clientWait(record)].filter(
    ({ fromMs, toMs }) => toMs - fromMs >= VISIBLE_PAUSE_MS,
  );
}

function longestGap(record: AnyRecord): TrackSegment[] {
  const gap = longestGapOf(record);
  return gap ? phase('Longest gap', 'silence', gap.atMs, gap.atMs + gap.ms) : [];
}

function upload(record: AnyRecord): TrackSegment[] {
  const stalled = record.stalls.some(({ kind }) => kind === 'client');
  const toMs = record.uploadMs ?? (stalled && !hasReply(record) ? elapsedMs(record) : 0);
  if (toMs < VISIBLE_UPLOAD_MS) return [];
  // An upload also lasts while we do not read it, as in the queue, which is not the client's doing.
  return phase('Upload', stalled && !record.clientBlockedMs ? 'client' : 'waiting', 0, toMs);
}

/** The record has the sum of the client's waits. It is drawn in one piece, from where one was flagged. */
function clientWait(record: AnyRecord): TrackSegment[] {
  const blockedMs = record.clientBlockedMs ?? 0;
  if (blockedMs < VISIBLE_PAUSE_MS) return [];
  const endMs = elapsedMs(record);
  const stall = record.stalls.find(({ kind }) => kind === 'client');
  const goesOn = record.outcome === null ? record.blockedNowMs !== null : record.flushMs === null;
  const flaggedFromMs = stall?.limitMs ? stall.atMs - stall.limitMs : null;
  const toMs = goesOn ? endMs : (flaggedFromMs ?? record.firstTokenMs ?? record.headersMs ?? 0) + blockedMs;
  const shownToMs = Math.min(toMs, endMs);
  return phase('Client not reading', 'client', Math.max(0, shownToMs - blockedMs), shownToMs);
}
