import type { Clock } from '../core/clock.ts';
import { MAX_DATABASE_WAIT_MS } from '../core/journal.ts';
import type { SharedCap } from '../proxy/replicas/shared-cap.ts';
import type { Route } from '../proxy/routes.ts';
import type { Database } from './database.ts';
import { Poller } from './poller.ts';
import type { Query } from './schema.ts';
import { sqlJson } from './text.ts';

const HEARTBEAT_MS = 1000;
/** Between looks while requests wait. A slot that is left to another instance is idle for at most this long. */
const POLL_MS = 20;
const DOWN_AFTER_MS = 1000;
/** Longer while requests queue: the model server is full, and it may be a busy instance that holds the lock. */
const DOWN_AFTER_QUEUED_MS = 3000;
const TICK_MS = 10;
const WARNING_INTERVAL_MS = 60_000;
/** After an outage, the others need this long to say again what they hold. */
const RECOVERY_MS = 2500;

/** Two statements, since only one that starts after the lock sees what its last holder wrote. */
const READ = `select pg_advisory_xact_lock(hashtext('tailspan_slots'));
  select instance, upstreams,
    extract(epoch from clock_timestamp() - seen)::float8 * 1000 as "ageMs",
    coalesce(seen >= max(freed) over (), true) as "hasLooked"
  from tailspan_slots where seen > clock_timestamp() - interval '10 s'`;
const WRITE = `with dead as (delete from tailspan_slots where instance <> $1 and seen < now() - interval '1 min')
  insert into tailspan_slots values ($1, $2, statement_timestamp(), case when $3 then statement_timestamp() end)
  on conflict (instance) do update
  set upstreams = excluded.upstreams, seen = excluded.seen, freed = coalesce(excluded.freed, tailspan_slots.freed)`;

/** What one instance holds of one upstream. */
interface Holding {
  /** By the replica's name. */
  taken: Record<string, number>;
  longestWaitMs: number | null;
}

interface SlotsRow {
  instance: string;
  upstreams: Record<string, Holding>;
  ageMs: number;
  /** It has looked since any instance last freed a slot. */
  hasLooked: boolean;
}

interface SharedSlotsParts {
  database: Pick<Database, 'query' | 'transaction'>;
  instance: string;
  clock: Clock;
  routes(): readonly Route[];
  notice(message: string): void;
}

/**
 * Holds every `maxConcurrent` over all instances. Each has a row that says what it holds. A *look* takes a lock,
 * reads the others' rows, lets the queues take what is free, and writes our own row.
 */
export class SharedSlots {
  readonly name = 'database';
  readonly #database: SharedSlotsParts['database'];
  readonly #instance: string;
  readonly #clock: Clock;
  readonly #routes: () => readonly Route[];
  readonly #notice: SharedSlotsParts['notice'];
  readonly #poller: Poller;
  /** While `slow` or `down`, no request waits for a look, and we keep to our share. */
  #health: 'well' | 'slow' | 'down' = 'well';
  #isLooking = false;
  #others: SlotsRow[] = [];
  /** Our own row, and the upstreams for which any instance had a queue, as of the latest look. */
  #held: SlotsRow['upstreams'] = {};
  #queued: string[] = [];
  #readAt = 0;
  #warnedAt = Number.NEGATIVE_INFINITY;
  #instances = 1;
  #downAt = Number.NEGATIVE_INFINITY;
  #hasFreed = false;
  #isClosed = false;
  readonly #onOpen: (() => void)[] = [];
  #cancelWait: (() => void) | null = null;

  constructor({ database, instance, clock, routes, notice }: SharedSlotsParts) {
    this.#database = database;
    this.#instance = instance;
    this.#clock = clock;
    this.#notice = notice;
    this.#routes = () => routes().filter(({ upstream }) => upstream.maxConcurrent !== null);
    this.#poller = new Poller(clock, () => this.#exchange());
  }

  /** Settles once we know what the others hold, or cannot. */
  start(): Promise<void> {
    return this.#poller.soon();
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#poller.stop();
  }

  capOf(upstream: string): SharedCap {
    return {
      isOpen: () => this.#isOpen,
      whenOpen: (then) => {
        if (this.#isOpen) return then();
        this.#onOpen.push(then);
        this.#cancelWait ??= afterWaiting(this.#clock, MAX_DATABASE_WAIT_MS, () =>
          this.#giveUpWaiting('slow'),
        );
        void this.#poller.soon();
      },
      limitOf: ({ name }, cap) => this.#limitOf(upstream, name, cap),
      onVacated: () => {
        this.#hasFreed = true;
        void this.#poller.soon();
      },
    };
  }

  get #isOpen(): boolean {
    return this.#isLooking || this.#health !== 'well';
  }

  #limitOf(upstream: string, replica: string, cap: number): number {
    const share = Math.ceil(cap / this.#instances);
    if (this.#health === 'down') return share;
    if (!this.#isOpen) return 0;
    // Others are after any slot that looked free, so only those that our row still claims are safe without a look.
    if (!this.#isLooking && this.#queued.includes(upstream))
      return Math.min(this.#held[upstream]?.taken[replica] ?? 0, Math.floor(cap / this.#instances));
    if (this.#isTurnOfAnother(upstream)) return 0;
    const taken = this.#others.reduce((sum, row) => sum + (row.upstreams[upstream]?.taken[replica] ?? 0), 0);
    return Math.min(cap - taken, this.#health === 'slow' ? share : cap);
  }

  /** An instance with an older request gets the first look at a freed slot. It may have no use for it. */
  #isTurnOfAnother(name: string): boolean {
    const ours = this.#routes().find(({ upstream }) => upstream.name === name)?.load.slots.longestWaitMs;
    return this.#others.some(({ upstreams, ageMs, hasLooked }) => {
      const waitMs = upstreams[name]?.longestWaitMs ?? null;
      if (waitMs === null || ageMs > DOWN_AFTER_MS) return false;
      return (
        (this.#hasFreed || !hasLooked) && waitMs + ageMs + this.#clock.now() - this.#readAt > (ours ?? 0)
      );
    });
  }

  async #exchange(): Promise<number> {
    if (this.#isClosed) {
      await this.#database.query('delete from tailspan_slots where instance = $1', [this.#instance]);
      return 0;
    }
    if (this.#routes().length === 0) return HEARTBEAT_MS;
    let isLate = false;
    const downAfterMs = this.#queued.length > 0 ? DOWN_AFTER_QUEUED_MS : DOWN_AFTER_MS;
    let cancel = afterWaiting(this.#clock, MAX_DATABASE_WAIT_MS, () => {
      isLate = true;
      cancel = afterWaiting(this.#clock, downAfterMs - MAX_DATABASE_WAIT_MS, () =>
        this.#giveUpWaiting('down'),
      );
    });
    try {
      await this.#database.transaction((query) => this.#look(query, () => isLate));
    } catch (error) {
      this.#giveUpWaiting('down');
      throw error;
    } finally {
      cancel();
    }
    const isBusy = this.#health !== 'well' || this.#routes().some(({ load }) => load.slots.depth > 0);
    return isBusy ? POLL_MS : HEARTBEAT_MS;
  }

  async #look(query: Query, isLate: () => boolean): Promise<void> {
    this.#others = (await query<SlotsRow>(READ)).filter(({ instance }) => instance !== this.#instance);
    const now = this.#clock.now();
    this.#readAt = now;
    if (this.#health === 'down') this.#downAt = now;
    const isRecovering = now - this.#downAt < RECOVERY_MS;
    this.#instances = Math.max(this.#others.length + 1, isRecovering ? this.#instances : 1);
    this.#health = isRecovering || isLate() ? 'slow' : 'well';
    this.#isLooking = true;
    try {
      this.#admit();
    } finally {
      this.#isLooking = false;
    }
    const holdings = this.#routes().map(({ upstream, load: { replicas, slots } }): [string, Holding] => {
      const taken = Object.fromEntries(replicas.all.map(({ name, load }) => [name, load.slotsTaken]));
      return [upstream.name, { taken, longestWaitMs: slots.longestWaitMs }];
    });
    this.#held = Object.fromEntries(holdings);
    this.#queued = [...holdings, ...this.#others.flatMap(({ upstreams }) => Object.entries(upstreams))]
      .filter(([, { longestWaitMs }]) => longestWaitMs !== null)
      .map(([name]) => name);
    const hasFreed = this.#hasFreed;
    this.#hasFreed = false;
    if (hasFreed) for (const row of this.#others) row.hasLooked = false;
    await query(WRITE, [this.#instance, sqlJson(this.#held), hasFreed]);
  }

  #giveUpWaiting(health: 'slow' | 'down'): void {
    if (this.#health !== 'down') this.#health = health;
    if (this.#clock.now() - this.#warnedAt >= WARNING_INTERVAL_MS) {
      this.#warnedAt = this.#clock.now();
      this.#notice(
        `the database is ${health}, so this instance keeps to its share of maxConcurrent for now.`,
      );
    }
    this.#admit();
  }

  #admit(): void {
    this.#cancelWait?.();
    this.#cancelWait = null;
    for (const { load } of this.#routes()) load.slots.admitWaiting();
    for (const then of this.#onOpen.splice(0)) then();
  }
}

/** A timer that leaves out the time in which this process was too busy to hear an answer. Returns what cancels it. */
function afterWaiting(clock: Clock, waitMs: number, action: () => void): () => void {
  let cancel: () => void;
  const tick = (leftMs: number): void => {
    const from = clock.now();
    cancel = clock.after(Math.min(leftMs, TICK_MS), () => {
      // Even an idle process runs a timer a little late.
      const waitedMs = Math.min(clock.now() - from, TICK_MS + 2);
      if (waitedMs < leftMs) tick(leftMs - waitedMs);
      else action();
    });
  };
  tick(waitMs);
  return () => cancel();
}
