import type { Clock } from '../core/clock.ts';
import type { RequestRecord } from '../core/record.ts';
import { countsAsTask, endOf, foldTask, idleMsAfter, joinTasks, type Task } from '../core/task.ts';
import type { TaskCounter, TaskTrackerOptions } from '../measure/tasks/task-tracker.ts';
import type { Database } from './database.ts';
import { Poller } from './poller.ts';
import type { Query } from './schema.ts';
import { sqlJson, sqlText } from './text.ts';

const SHARE_MS = 1000;
/** By then, every instance has told of the calls that it has finished, or has open. */
const GRACE_MS = 3000;
const BATCH = 2000;
const MAX_UNSENT = 50_000;

const TAKE = `delete from tailspan_tasks
  where id = any($1::text[] || array(select id from tailspan_tasks where due < $2 order by due limit ${BATCH}))
  returning task`;
const PUT = `insert into tailspan_tasks
  select * from jsonb_to_recordset($1) as row(id text, due float8, task jsonb)`;
const KEEP_OPEN = 'update tailspan_tasks set due = $2 where id = any($1) and due < $2';

/** Adds up each open task in one row. The instance that takes out an idle task's row is the one that counts it. */
export class SharedTasks implements TaskCounter {
  readonly #database: Database;
  readonly #options: TaskTrackerOptions;
  readonly #poller: Poller;
  readonly #openCalls = new Map<string, number>();
  /** Each is one call. */
  readonly #unsent: Task[] = [];
  /** Since when we have reached the database. Null once we stop, since nobody would scrape what we counted. */
  #reachedAt: number | null;

  constructor(database: Database, options: TaskTrackerOptions) {
    this.#database = database;
    this.#options = options;
    this.#reachedAt = options.clock.now();
    this.#poller = new Poller(options.clock, () => this.#exchange(options.clock));
  }

  start(): Promise<void> {
    return this.#poller.soon();
  }

  /** Open tasks are left to the instances that stay, or to the next. */
  close(): void {
    this.#reachedAt = null;
  }

  stop(): Promise<void> {
    return this.#poller.stop();
  }

  callOpened(id: string): void {
    this.#openCalls.set(id, (this.#openCalls.get(id) ?? 0) + 1);
  }

  callFinished(id: string, record: RequestRecord, startedAtEpochMs: number): void {
    const left = (this.#openCalls.get(id) ?? 1) - 1;
    if (left > 0) this.#openCalls.set(id, left);
    else this.#openCalls.delete(id);
    if (this.#unsent.length < MAX_UNSENT)
      this.#unsent.push(foldTask(null, sqlText(id), record, startedAtEpochMs));
    else this.#options.losses.dropped('tasks', 1, 'too many calls are waiting for the database');
  }

  async #exchange(clock: Clock): Promise<number> {
    // After an outage too, the others must have had their say before a task is taken to be over.
    if (this.#poller.hasFailed && this.#reachedAt !== null) this.#reachedAt = clock.now();
    const mayCount = this.#reachedAt !== null && clock.now() - this.#reachedAt > GRACE_MS;
    const calls = this.#unsent.slice(0, BATCH);
    const idleSince = mayCount ? clock.epochMs() - GRACE_MS : 0;
    const over = await this.#database.transaction((query) => this.#merge(query, calls, idleSince));
    this.#unsent.splice(0, calls.length);
    for (const task of over) if (countsAsTask(task)) this.#options.onTask(task);
    return Math.max(calls.length, over.length) >= BATCH ? 0 : SHARE_MS;
  }

  /** Returns the tasks that are over. */
  async #merge(query: Query, calls: readonly Task[], idleSince: number): Promise<Task[]> {
    const { clock, idleMs } = this.#options;
    await query(`select pg_advisory_xact_lock(hashtext('tailspan_tasks'))`);
    await query(KEEP_OPEN, [[...this.#openCalls.keys()].map(sqlText), clock.epochMs()]);
    const ids = new Set(calls.map(({ id }) => id));
    const stored = (await query<{ task: Task }>(TAKE, [[...ids], idleSince])).map(({ task }) => task);
    const open = new Map<string, Task>();
    for (const part of [...stored.filter(({ id }) => ids.has(id)), ...calls])
      open.set(part.id, joinTasks(open.get(part.id) ?? null, part));
    const rows = [...open].map(([id, task]) => {
      const due = Math.max(clock.epochMs(), endOf(task) + idleMsAfter(task.tools, idleMs()));
      return { id, due, task };
    });
    await query(PUT, [sqlJson(rows)]);
    return stored.filter(({ id }) => !ids.has(id));
  }
}
