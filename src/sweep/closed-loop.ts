// A fixed number of requests at once: their schedule, and the throughput while they are open.
import type { Clock } from '../core/clock.ts';
import type { ScheduledRequest, SentRequest } from './loop.ts';

/**
 * A round of warm-up comes before the measured requests and a round of cool-down after them, with no pause,
 * so that the first and the last measured request have as much company as the others.
 */
export function requestsToSend(concurrency: number, requests: number): number {
  return concurrency + requests + (concurrency - 1);
}

/** With `durationMs`, requests are measured for so long, and `requests` only bounds their count. */
export function* closedSchedule(
  { concurrency, requests, durationMs }: { concurrency: number; requests: number; durationMs: number | null },
  clock: Clock,
): Generator<ScheduledRequest> {
  yield* Array(concurrency).fill({ measured: false });
  const closesAt = clock.now() + (durationMs ?? Number.POSITIVE_INFINITY);
  for (let sent = 0; sent < requests && clock.now() < closesAt; sent++) yield { measured: true };
  yield* Array(concurrency - 1).fill({ measured: false });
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
