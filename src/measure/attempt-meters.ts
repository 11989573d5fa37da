import type { Burden, Detail } from '../core/overload.ts';
import { type AttemptContext, AttemptMeter } from './attempt-meter.ts';
import type { AttemptObservation } from './observation.ts';
import { earlier } from './observation-queue.ts';
import { concernsRequest } from './stalls.ts';

/** The meters of one request's attempts, and which of them speaks for the request. */
export class AttemptMeters implements Burden {
  /** The first is there from the request's arrival, since the wait for its first token includes the queue. */
  readonly all: AttemptMeter[];
  /** The one that has committed, or until then the oldest that is still open. The record's times are its own. */
  lead: AttemptMeter;
  readonly #request: AttemptContext;

  constructor(request: AttemptContext) {
    this.#request = request;
    this.lead = new AttemptMeter(request);
    this.all = [this.lead];
  }

  get heldBytes(): number {
    let bytes = 0;
    for (const attempt of this.all) bytes += attempt.reader?.heldBytes ?? 0;
    return bytes;
  }

  get unreadSince(): number | null {
    return this.all.reduce<number | null>(
      (since, { reader }) => earlier(since, reader?.unreadSince ?? null),
      null,
    );
  }

  shed(detail: Detail): void {
    for (const { reader, reply } of this.all) {
      reader?.shed?.(detail);
      if (reader?.lost) reply.partlyRead = true;
    }
    this.#request.endLull();
    this.#request.start.onNews?.();
  }

  of({ type, attempt = 0 }: AttemptObservation): AttemptMeter {
    // The client reads only the reply that has committed.
    if (type === 'clientBlocked' || type === 'clientResumed') return this.lead;
    this.all[attempt] ??= new AttemptMeter(this.#request);
    return this.all[attempt];
  }

  apply(observation: AttemptObservation, at: number): void {
    const attempt = this.of(observation);
    attempt.apply(observation, at);
    if (observation.type === 'committed') this.#handOver(attempt);
    else if (observation.type === 'attemptStart' || observation.type === 'attemptEnd')
      this.#replaceEndedLead();
  }

  #replaceEndedLead(): void {
    const { lead } = this;
    if (lead.endedMs === null || lead.committedMs !== null) return;
    this.#handOver(this.all.find(({ endedMs }) => endedMs === null) ?? lead);
  }

  /** A `total` or `client` stall is the request's own, whichever attempt wins. */
  #handOver(next: AttemptMeter): void {
    const { lead } = this;
    if (next === lead) return;
    next.stalls.push(...lead.stalls.filter(({ kind }) => concernsRequest(kind)));
    lead.stalls = lead.stalls.filter(({ kind }) => !concernsRequest(kind));
    this.lead = next;
  }
}
