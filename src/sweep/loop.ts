// Sends a cell's requests, each when it is due and there is room for it.
import type { Clock } from '../core/clock.ts';

export interface ScheduledRequest {
  /** From the start of the loop. With none, it is due as soon as there is room. */
  dueMs?: number;
  measured: boolean;
}

export interface Departure {
  measured: boolean;
  dueAt: number;
  /** The open requests, with this one. */
  inFlight: number;
  /** It was due, and had to wait for another request to end. */
  heldBack: boolean;
}

export interface SentRequest<Result> {
  measured: boolean;
  /** When it was due. */
  startedAt: number;
  endedAt: number;
  /** Null when the run was stopped while this request was open. */
  result: Result | null;
}

interface Loop<Result> {
  /** The next request is taken from it only once there is room. */
  schedule: Iterable<ScheduledRequest>;
  maxInFlight: number;
  clock: Clock;
  signal: AbortSignal;
  send(departure: Departure): Promise<Result | null>;
}

/** Returns them in the order in which they ended. A late one never moves the times at which the others are due. */
export async function runLoop<Result>(loop: Loop<Result>): Promise<SentRequest<Result>[]> {
  const { clock, signal, maxInFlight } = loop;
  const beganAt = clock.now();
  const sent: SentRequest<Result>[] = [];
  let open = 0;
  let fullUntil = Number.NEGATIVE_INFINITY;
  let wake = (): void => {};
  const nextEvent = (delayMs?: number): Promise<void> =>
    new Promise((resolve) => {
      const cancel = delayMs === undefined ? null : clock.after(delayMs, resolve);
      wake = () => {
        cancel?.();
        resolve();
      };
    });
  const onAbort = (): void => wake();
  signal.addEventListener('abort', onAbort);

  for (const { dueMs, measured } of loop.schedule) {
    const dueAt = dueMs === undefined ? clock.now() : beganAt + dueMs;
    while (!signal.aborted && clock.now() < dueAt) await nextEvent(dueAt - clock.now());
    if (signal.aborted) break;
    void loop.send({ measured, dueAt, inFlight: ++open, heldBack: dueAt < fullUntil }).then((result) => {
      sent.push({ measured, startedAt: dueAt, endedAt: clock.now(), result });
      open--;
      wake();
    });
    while (!signal.aborted && open >= maxInFlight) {
      await nextEvent();
      fullUntil = clock.now();
    }
  }
  while (open > 0) await nextEvent();
  signal.removeEventListener('abort', onAbort);
  return sent;
}
