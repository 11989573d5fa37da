import type { Clock } from '../core/clock.ts';
import type { OpenRecord } from '../core/record.ts';
import type { Sink, WatchedRequest } from '../core/sink.ts';
import type { Database } from './database.ts';
import { sqlJson } from './text.ts';

const SHARE_MS = 1000;
/** Of one instance, the oldest. */
const MAX_STREAMS = 100;

interface StalledStreamsParts {
  database: Database;
  instance: string;
  clock: Clock;
  openRequests: Iterable<WatchedRequest>;
}

/** Shows the other instances our open streams that have stalled, and reads theirs. It is idle while none has. */
export class StalledStreams implements Sink {
  readonly name = 'database';
  readonly #parts: StalledStreamsParts;
  #isSharing = false;

  constructor(parts: StalledStreamsParts) {
    this.#parts = parts;
  }

  onStall(): void {
    if (this.#isSharing) return;
    this.#isSharing = true;
    this.#parts.clock.after(0, () => void this.#share());
  }

  /** Those of an instance that has died are gone in a few seconds. */
  async ofOthers(): Promise<OpenRecord[]> {
    const rows = await this.#parts.database.query<{ streams: OpenRecord[] }>(
      `select streams from tailspan_stalled where instance <> $1 and seen > now() - interval '5 s'`,
      [this.#parts.instance],
    );
    return rows.flatMap(({ streams }) => streams);
  }

  async #share(): Promise<void> {
    const { database, instance, clock, openRequests } = this.#parts;
    const streams = [...openRequests]
      .filter((call) => call.stalledNow.length > 0)
      .slice(0, MAX_STREAMS)
      .map((call) => ({ ...call.snapshot(), instance }));
    this.#isSharing = streams.length > 0;
    // The sink of the records tells of an outage.
    await database
      .transaction((query) =>
        query(
          `insert into tailspan_stalled values ($1, now(), $2)
          on conflict (instance) do update set seen = now(), streams = $2`,
          [instance, sqlJson(streams)],
        ),
      )
      .catch(() => {});
    if (streams.length > 0) clock.after(SHARE_MS, () => void this.#share());
  }
}
