import type { Clock } from '../core/clock.ts';
import type { Journal } from '../core/journal.ts';
import type { Database } from './database.ts';
import { Poller } from './poller.ts';
import { sqlJson } from './text.ts';

const IDLE_MS = 1000;
/** While a call waits for an entry. */
const POLL_MS = 10;
const BATCH = 2000;
const MAX_UNSENT = 10_000;
/** About as many as an instance remembers. One that starts reads them all. */
const KEPT = 100_000;

/** Under the lock, entries are numbered in the order of their commits, so no reader passes one by. */
const EXCHANGE = `with turn as (select pg_advisory_xact_lock(hashtext('tailspan_journal')) where $2::jsonb <> '[]'),
  added as (
    insert into tailspan_journal (instance, entry) select $1, value from turn, jsonb_array_elements($2) returning n
  ),
  pruned as (
    delete from tailspan_journal where n <= (select max(n) from added) - ${KEPT}
  )
  select n, case when instance <> $1 then entry end as entry
  from tailspan_journal
  -- A database that was restored or made anew numbers its entries from further back.
  where n > (select case when max(n) >= $3 then $3 else 0 end from tailspan_journal) order by n limit ${BATCH}`;

type Written = [channel: string, epochMs: number, entry: unknown];

interface JournalReader {
  isKnown(): boolean;
  finish(): void;
}

/** A table that every instance adds to and reads in order. What an outage keeps from it is only a lost link. */
export class DatabaseJournal implements Journal {
  readonly name = 'database';
  readonly #database: Database;
  readonly #instance: string;
  readonly #clock: Clock;
  readonly #poller: Poller;
  readonly #channels = new Map<string, (entry: never, at: number) => void>();
  readonly #unsent: Written[] = [];
  /** At most two for each open request. */
  readonly #readers = new Set<JournalReader>();
  #latest = '0';

  constructor(database: Database, instance: string, clock: Clock) {
    this.#database = database;
    this.#instance = instance;
    this.#clock = clock;
    this.#poller = new Poller(clock, () => this.#exchange());
  }

  start(): Promise<void> {
    return this.#poller.soon();
  }

  close(): Promise<void> {
    return this.#poller.stop();
  }

  channel<Entry>(name: string, onEntry: (entry: Entry, at: number) => void) {
    this.#channels.set(name, onEntry);
    return (entry: Entry, at: number): void => {
      if (this.#unsent.length < MAX_UNSENT) this.#unsent.push([name, at + this.#epochOffsetMs, entry]);
      void this.#poller.soon();
    };
  }

  catchUp(isKnown: () => boolean, limitMs: number, done: () => void): void {
    const finish = (): void => {
      cancel();
      if (this.#readers.delete(reader)) done();
    };
    const reader = { isKnown, finish };
    const cancel = this.#clock.after(this.#poller.hasFailed ? 0 : limitMs, finish);
    this.#readers.add(reader);
    void this.#poller.soon();
  }

  get #epochOffsetMs(): number {
    return this.#clock.epochMs() - this.#clock.now();
  }

  async #exchange(): Promise<number> {
    const readers = [...this.#readers];
    let rows: { n: string; entry: Written | null }[];
    do {
      const batch = this.#unsent.slice(0, BATCH);
      rows = await this.#database.query(EXCHANGE, [this.#instance, sqlJson(batch), this.#latest]);
      this.#unsent.splice(0, batch.length);
      for (const { n, entry } of rows) {
        this.#latest = n;
        if (entry !== null) this.#hear(entry);
      }
    } while (rows.length === BATCH);
    for (const reader of readers) if (reader.isKnown()) reader.finish();
    return this.#readers.size + this.#unsent.length > 0 ? POLL_MS : IDLE_MS;
  }

  #hear([channel, epochMs, entry]: Written): void {
    // A channel's entries have one shape. A release that changes it names a new channel.
    this.#channels.get(channel)?.(entry as never, epochMs - this.#epochOffsetMs);
  }
}
