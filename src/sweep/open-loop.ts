// Requests at a rate, whether or not the earlier ones have ended: their schedule, and the throughput.

import { percentile, sortedSample } from '../analysis/statistics.ts';
import type { Random } from '../core/random.ts';
import type { ScheduledRequest, SentRequest } from './loop.ts';

/** Of the measured requests: how many more come before them to warm up, and as many after them. */
const MARGIN_SHARE = 0.1;
/** First tokens that are spread over this many times as long as their requests were have waited in a queue. */
const QUEUED_FACTOR = 10;

const marginOf = (requests: number): number => Math.ceil(requests * MARGIN_SHARE);

export function arrivalsToSend(requests: number): number {
  return requests + 2 * marginOf(requests);
}

/**
 * Poisson arrivals. Given how many there are in a stretch of time, they lie in it independently and uniformly.
 * Drawing them that way keeps the bursts and lulls, and makes a cell's mean rate and its cost exact.
 */
export function poissonSchedule(rate: number, requests: number, random: Random): ScheduledRequest[] {
  const margin = marginOf(requests);
  const stretch = (before: number, length: number, measured: boolean): Required<ScheduledRequest>[] =>
    Array.from({ length }, () => ({ dueMs: (1000 * (before + length * random())) / rate, measured }));
  return [
    ...stretch(0, margin, false),
    ...stretch(margin, requests, true),
    ...stretch(margin + requests, margin, false),
  ].sort((a, b) => a.dueMs - b.dueMs);
}

type Served = SentRequest<{ firstTokenMs: number | null }>;

/** The time in which the server gave these replies, to requests that arrived over `offeredMs`. */
export function servingMs(served: readonly Served[], offeredMs: number): number {
  const inOrder = served.toSorted((a, b) => a.startedAt - b.startedAt);
  return Math.max(offeredMs, stretchedMs(inOrder) || queuedBurstMs(inOrder));
}

function quantileOf(part: readonly Served[], quantile: number, time: (request: Served) => number): number {
  return percentile(sortedSample(part.map(time)), quantile, 'linear') ?? 0;
}

const dueAtOf = ({ startedAt }: Served): number => startedAt;
const tookMsOf = ({ startedAt, endedAt }: Served): number => endedAt - startedAt;
const firstTokenAtOf = ({ startedAt, result }: Served): number => startedAt + (result?.firstTokenMs ?? 0);

/**
 * A server that falls behind takes longer for each later request. That counts only if most of the last third took
 * longer than most of the first, so that neither a straggler nor a wide spread passes for a lack of capacity.
 */
function stretchedMs(inOrder: readonly Served[]): number {
  const third = Math.ceil(inOrder.length / 3);
  const [early, late] = [inOrder.slice(0, third), inOrder.slice(-third)];
  if (quantileOf(late, 0.25, tookMsOf) <= quantileOf(early, 0.75, tookMsOf)) return 0;
  const rise = (time: (request: Served) => number): number =>
    quantileOf(late, 0.5, time) - quantileOf(early, 0.5, time);
  const arrivingMs = quantileOf(late, 1, dueAtOf) - quantileOf(early, 0, dueAtOf);
  return (1 + rise(tookMsOf) / rise(dueAtOf)) * arrivingMs;
}

/** A server may take a burst in any order. Its queue then shows only in how far apart the first tokens come. */
function queuedBurstMs(served: readonly Served[]): number {
  const middleHalfMs = (time: (request: Served) => number): number =>
    quantileOf(served, 0.75, time) - quantileOf(served, 0.25, time);
  const startingMs = middleHalfMs(firstTokenAtOf);
  return startingMs > QUEUED_FACTOR * middleHalfMs(dueAtOf) ? 2 * startingMs : 0;
}
