import type { Clock } from '../../core/clock.ts';
import type { RequestRecord } from '../../core/record.ts';
import type { Losses } from '../../core/sink.ts';
import { countsAsTask, foldTask, type Task } from '../../core/task.ts';

const MAX_TASKS = 50_000;
const CHECK_MS = 500;

interface TrackedTask {
  task: Task | null;
  openCalls: number;
  activeAt: number;
}

export interface TaskTrackerOptions {
  clock: Clock;
  losses: Losses;
  idleMs(): number;
  onTask(task: Task): void;
}

/** Times tasks as their calls finish, and hands each over once it has been idle for long enough. */
export class TaskTracker {
  readonly #options: TaskTrackerOptions;
  /** Least recently finished first. */
  readonly #entries = new Map<string, TrackedTask>();
  #cancelCheck: (() => void) | null = null;

  constructor(options: TaskTrackerOptions) {
    this.#options = options;
  }

  callOpened(id: string): void {
    const entry = this.#entries.get(id);
    if (entry === undefined) this.#entries.set(id, { task: null, openCalls: 1, activeAt: 0 });
    else entry.openCalls++;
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

  close(): void {
    this.#cancelCheck?.();
  }

  readonly #check = (): void => {
    const { clock, idleMs, onTask } = this.#options;
    const idleSince = clock.now() - idleMs();
    for (const [id, { task, openCalls, activeAt }] of this.#entries) {
      if (openCalls > 0) continue;
      if (activeAt > idleSince) break;
      this.#entries.delete(id);
      if (task !== null && countsAsTask(task)) onTask(task);
    }
    this.#cancelCheck = this.#entries.size > 0 ? clock.after(CHECK_MS, this.#check) : null;
  };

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
