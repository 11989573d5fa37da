// Holds a fixed number of requests open, and finds the throughput while it does.
import type { Clock } from '../core/clock.ts';

export interface SentRequest<Result> {
  measured: boolean;
  startedAt: number;
  endedAt: number;
  /** Null when the run was stopped while this request was open. */
  result: Result | null;
}

interface ClosedLoop<Result> {
  concurrency: number;
  requests: number;
  /** With this, requests are measured for so long from the first, and `requests` only bounds their count. */
  durationMs?: number | null;
  clock: Clock;
  signal: AbortSignal;
  send(measured: boolean): Promise<Result | null>;
}

/**
 * A round of warm-up comes before the measured requests and a round of cool-down after them, with no pause,
 * so that the first and the last measured request have as much company as the others.
 */
export function requestsToSend(concurrency: number, requests: number): number {
  return concurrency + requests + (concurrency - 1);
}

/** Each request starts as another ends. Returns them in the order in which they ended. */
export async function runClosedLoop<Result>(loop: ClosedLoop<Result>): Promise<SentRequest<Result>[]> {
  const { concurrency, clock, signal } = loop;
  let { requests } = loop;
  let closesAt = Number.POSITIVE_INFINITY;
  const sent: SentRequest<Result>[] = [];
  let started = 0;
  async function work(): Promise<void> {
    while (!signal.aborted) {
      if (clock.now() >= closesAt) requests = Math.min(requests, started - concurrency);
      if (started === concurrency && loop.durationMs) closesAt = clock.now() + loop.durationMs;
      if (started >= requestsToSend(concurrency, requests)) return;
      const measured = started >= concurrency && started < concurrency + requests;
      started++;
      const startedAt = clock.now();
      const result = await loop.send(measured);
      sent.push({ measured, startedAt, endedAt: clock.now(), result });
    }
  }
  await Promise.all(Array.from({ length: concurrency }, work));
  return sent;
}

/**
 * How much of `amount` was done each second, from the end of the first round to the start of the cool-down.
 * A request counts by the share of its time that falls in that window: counting whole ones would be off by up to
 * a round when they end in waves. Null if the run was stopped before there was such a window.
 */
export function steadyRate<Result>(
  sent: readonly SentRequest<Result>[],
  { concurrency, requests }: { concurrency: number; requests: number },
  amount: (result: Result) => number,
): number | null {
  const from = sent[concurrency - 1]?.endedAt;
  let to = (sent[Math.max(requests, concurrency)] ?? sent.at(-1))?.endedAt;
  if (from === undefined || to === undefined) return null;
  for (const request of sent) if (request.result === null) to = Math.min(to, request.startedAt);
  if (to <= from) return null;

  let done = 0;
  for (const { startedAt, endedAt, result } of sent) {
    const inside = Math.min(endedAt, to) - Math.max(startedAt, from);
    if (result !== null && inside > 0) done += (amount(result) * inside) / (endedAt - startedAt);
  }
  return (1000 * done) / (to - from);
}
