import type { ClientRecord, RequestRecord, StageRecord } from '../core/record.ts';
import type { Sink } from '../core/sink.ts';
import { Ring } from './ring.ts';

/** How many of each are kept; the oldest goes first. */
export const KEPT = { latest: 2000, stalled: 500, failed: 500, stages: 1000, clients: 2000 } as const;

interface Entry {
  order: number;
  record: RequestRecord;
}

/** Finished requests, in memory. Stalls and failures are also kept apart, so that no other traffic evicts them. */
export class History implements Sink {
  readonly name = 'live';
  readonly #latest = new Ring<RequestRecord>(KEPT.latest);
  readonly #stalled = new Ring<Entry>(KEPT.stalled);
  readonly #failed = new Ring<Entry>(KEPT.failed);
  readonly #stages = new Ring<StageRecord>(KEPT.stages);
  readonly #clients = new Ring<ClientRecord>(KEPT.clients);

  onRecord(record: RequestRecord): void {
    const order = this.#latest.added;
    this.#latest.add(record);
    if (record.stalls.length > 0) this.#stalled.add({ order, record });
    else if (record.outcome !== 'ok') this.#failed.add({ order, record });
  }

  onStage(stage: StageRecord): void {
    this.#stages.add(stage);
  }

  onClient(client: ClientRecord): void {
    this.#clients.add(client);
  }

  /** Requests finished since the start, kept or not. */
  get finished(): number {
    return this.#latest.added;
  }

  /** An unbroken run of the latest requests, oldest first. Figures use only this: the rest would skew them. */
  latest(): RequestRecord[] {
    return this.#latest.toArray();
  }

  stages(): StageRecord[] {
    return this.#stages.toArray();
  }

  clients(): ClientRecord[] {
    return this.#clients.toArray();
  }

  /** Every kept request, newest first. */
  all(): RequestRecord[] {
    const evicted = this.finished - KEPT.latest;
    return [...this.#stalled.toArray(), ...this.#failed.toArray()]
      .filter(({ order }) => order < evicted)
      .sort((a, b) => a.order - b.order)
      .map(({ record }) => record)
      .concat(this.latest())
      .reverse();
  }
}
