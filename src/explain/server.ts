// What a server was doing with a request before its first token: by its reply's own account, or else by its gauges.
import { counted, formatDuration, formatShare } from '../core/format.ts';
import { type Explained, elapsedMs, isOpen } from './explained.ts';

/** A shorter wait needs no account, unless it passed a limit. */
export const LONG_SERVER_WAIT_MS = 1000;

export interface ServerWait {
  /** From the sending to the first token, or to the end if none came. */
  waitMs: number;
  /** What took most of it, if anything tells. */
  part: 'queue' | 'prefill' | null;
  /** The server's own figure for that part. Null if the part is inferred from the gauges. */
  partMs: number | null;
}

/** Null if the server said nothing of itself. */
export function serverWaitOf(record: Explained): ServerWait | null {
  const { serverQueueMs, prefillMs, engine, stream, firstTokenMs } = record;
  if (serverQueueMs == null && prefillMs == null && engine?.waiting == null) return null;
  const sentMs = record.attempts?.find(({ won }) => won)?.startMs ?? record.queueMs ?? 0;
  const beganMs = Math.max(sentMs + (record.connectMs ?? 0), record.uploadMs ?? 0);
  const waitMs = (firstTokenMs ?? elapsedMs(record) ?? 0) - beganMs;
  const isMost = (ms: number | null | undefined): ms is number => ms != null && ms > waitMs / 2;
  if (isMost(serverQueueMs)) return { waitMs, part: 'queue', partMs: serverQueueMs };
  if (isMost(prefillMs)) return { waitMs, part: 'prefill', partMs: prefillMs };
  // The wait for a whole reply holds its generation too, which only the server's own total can rule out.
  const mayBeGeneration = !stream && (record.providerMs == null || isMost(record.providerMs));
  let part: ServerWait['part'] = null;
  if (engine?.waiting && serverQueueMs == null && !mayBeGeneration) part = 'queue';
  else if (engine?.waiting === 0 && prefillMs == null && firstTokenMs != null) part = 'prefill';
  return { waitMs, part, partMs: null };
}

/** `explainedMs` is the wait that the sentence before is about, if there is one. */
export function explainServer(record: Explained, explainedMs?: number): string | null {
  const wait = serverWaitOf(record);
  if (wait === null || wait.waitMs < (explainedMs === undefined ? LONG_SERVER_WAIT_MS : explainedMs / 2))
    return null;
  const { engine, prefillMs, inputTokens } = record;
  const { part, partMs } = wait;
  const waiting = engine?.waiting ?? null;
  const kvCache = engine?.kvCache ? `, while the KV cache was ${formatShare(engine.kvCache)} full` : '';
  if (part === 'queue') {
    const waited = isOpen(record) && record.firstTokenMs == null ? 'is probably waiting' : 'probably waited';
    const how = partMs === null ? waited : `waited ${formatDuration(partMs)}`;
    // The gauge counts this request too.
    const others = waiting !== null && waiting > 1 ? `, with ${counted(waiting - 1, 'other')}` : '';
    return `It ${how} in the server's queue${others}${kvCache}.`;
  }
  if (part === 'prefill') {
    const prompt = inputTokens ? `a prompt of ${counted(inputTokens, 'token')}` : 'the prompt';
    if (partMs === null)
      return `No request was waiting at the server, so it was probably reading ${prompt} (prefill).`;
    return `The server spent ${formatDuration(partMs)} reading ${prompt} (prefill).`;
  }
  if (waiting === 0) return `No request was waiting at the server${kvCache}.`;
  if (waiting !== null) return `The server had up to ${counted(waiting, 'request')} waiting${kvCache}.`;
  if (prefillMs == null || !record.stream) return null;
  return `Reading the prompt took the server only ${formatDuration(prefillMs)}.`;
}

/** Such as `1 running, 5 waiting, KV cache 98%`. */
export function engineText({ engine }: Pick<Explained, 'engine'>): string | null {
  if (engine == null) return null;
  const { running, waiting, kvCache } = engine;
  const parts = [
    running !== null && `${running} running`,
    waiting !== null && `${waiting} waiting`,
    kvCache !== null && `KV cache ${formatShare(kvCache)}`,
  ];
  return parts.filter(Boolean).join(', ');
}
