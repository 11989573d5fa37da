import type { Clock } from '../../core/clock.ts';
import type { RequestRecord } from '../../core/record.ts';
import type { Losses } from '../../core/sink.ts';
import { countsAsTask, foldTask, idleMsAfter, longestIdleMs, type Task } from '../../core/task.ts';

const MAX_TASKS = 50_000;
const MAX_AWAITING_TOOLS = 25_000;
const CHECK_MS = 500;

interface TrackedTask {
  task: Task | null;
  openCalls: number;
  activeAt: number;
}

export interface TaskTrackerOptions {
  clock: Clock;
  losses: Losses;
  /** The config's `tasks.idle`, if it has one. */
  idleMs(): number | undefined;
  onTask(task: Task): void;
}

export interface TaskCounter {
  callOpened(id: string): void;
  callFinished(id: string, record: RequestRecord, startedAtEpochMs: number): void;
  close(): void;
}

/** Times tasks as their calls finish, and hands each over once it has been idle for long enough. */
export class TaskTracker implements TaskCounter {
  readonly #options: TaskTrackerOptions;
  /** Least recently finished first. */
  readonly #entries = new Map<string, TrackedTask>();
  /** Those that are past the usual idle time, and open only because they called a tool. In the same order. */
  readonly #awaitingTools = new Map<string, TrackedTask>();
  #cancelCheck: (() => void) | null = null;

  constructor(options: TaskTrackerOptions) {
    this.#options = options;
  }

  callOpened(id: string): void {
    const entry = this.#entries.get(id) ??
      this.#awaitingTools.get(id) ?? { task: null, openCalls: 0, activeAt: 0 };
    entry.openCalls++;
    this.#awaitingTools.delete(id);
    this.#entries.set(id, entry);
  }

  callFinished(id: string, record: RequestRecord, startedAtEpochMs: number): void {
    const entry = this.#entries.get(id);
    if (entry === undefined) return;
    entry.task = foldTask(entry.task, id, record, startedAtEpochMs);
    entry.openCalls--;
    entry.activeAt = this.#options.clock.now();
    this.#entries.delete(id);
    this.#entries.set(id, entry);
    if (this.#entries.size > MAX_TASKS) this.#makeRoom();
    this.#cancelCheck ??= this.#options.clock.after(CHECK_MS, this.#check);
  }

  /** Hands over the tasks that are still open, as they stand. */
  close(): void {
    this.#cancelCheck?.();
    for (const entries of [this.#awaitingTools, this.#entries]) {
      for (const entry of entries.values()) this.#handOver(entry);
      entries.clear();
    }
  }

  readonly #check = (): void => {
    const { clock, idleMs } = this.#options;
    const idleSince = clock.now() - idleMsAfter([], idleMs());
    for (const [id, entry] of this.#entries) {
      if (entry.openCalls > 0) continue;
      if (entry.activeAt > idleSince) break;
      this.#entries.delete(id);
      if (entry.task?.tools.length) this.#awaitingTools.set(id, entry);
      else this.#handOver(entry);
    }
    // Many runs end with a tool call. So those that have waited longest are taken to be over, which is no loss.
    const givenUpSince = clock.now() - longestIdleMs(idleMs());
    for (const [id, entry] of this.#awaitingTools) {
      if (entry.activeAt > givenUpSince && this.#awaitingTools.size <= MAX_AWAITING_TOOLS) break;
      this.#awaitingTools.delete(id);
      this.#handOver(entry);
    }
    const anyOpen = this.#entries.size + this.#awaitingTools.size > 0;
    this.#cancelCheck = anyOpen ? clock.after(CHECK_MS, this.#check) : null;
  };

  #handOver({ task }: TrackedTask): void {
    if (task !== null && countsAsTask(task)) this.#options.onTask(task);
  }

  /** A task that may not be over has no true duration, so it is dropped rather than reported. */
  #makeRoom(): void {
    for (const [id, { task, openCalls }] of this.#entries) {
      if (this.#entries.size <= MAX_TASKS * 0.95) return;
      if (openCalls > 0) continue;
      this.#entries.delete(id);
      if (task !== null && countsAsTask(task)) this.#options.losses.dropped('tasks', 1, 'too many at once');
    }
  }
}
