import { matchBudget } from '../core/budget.ts';
import { guarded } from '../core/guard.ts';
import type { RequestRecord } from '../core/record.ts';
import type { WatchedRequest } from '../core/sink.ts';
import { TransientSet } from '../core/transient-set.ts';
import { reasonsUnasked } from '../protocols/dialects/reasoning.ts';
import type { MeasurementOpener } from './measurement.ts';
import { MemoryBound } from './memory-bound.ts';
import type { EngineReading, RequestStart } from './observation.ts';
import { RequestMeter, type SocketOpener } from './request-meter.ts';
import type { MeterDependencies, MeterServices } from './services.ts';
import { SocketMeter } from './socket-meter.ts';
import { RecentWaits } from './stalls/recent-waits.ts';
import { SHIFTS, Ticker } from './stalls/ticker.ts';
import { PromptHistory } from './tasks/prompt-history.ts';
import { TaskLinker } from './tasks/task-linker.ts';
import { type TaskCounter, TaskTracker, type TaskTrackerOptions } from './tasks/task-tracker.ts';

const MAX_REASONING_MODELS = 1000;

export interface MeterOptions extends MeterDependencies {
  /** The meter keeps its open requests here, oldest first, for whoever else must see them. */
  openRequests?: TransientSet<RequestMeter>;
  /** Told how late each tick of the stall timer ran. */
  onLag?(lagMs: number): void;
  maxKeptBytes?: number;
  /** Counts tasks together with other instances. */
  shareTasks?(options: TaskTrackerOptions): TaskCounter;
}

/** Opens a meter for each request, watches the open ones, and knows what only several requests can tell. */
export class Meter implements MeasurementOpener {
  readonly #open: TransientSet<RequestMeter>;
  readonly #services: MeterServices;
  readonly #reasoningModels = new Set<string>();
  readonly #shifts = Array.from({ length: SHIFTS }, () => new TransientSet<RequestMeter>());
  #opened = 0;
  #unrecorded = 0;
  #onIdle: (() => void)[] = [];

  constructor(options: MeterOptions) {
    const { clock, settings, telemetry, losses } = options;
    this.#open = options.openRequests ?? new TransientSet();
    const ticker = new Ticker(clock, {
      tick: (lagMs) => {
        options.onLag?.(lagMs);
        if (lagMs > 0) for (const request of this.#open) request.notePause(lagMs);
      },
      checkShift: (shift, settledAt) => {
        for (const request of this.#shifts[shift] ?? []) guarded(losses, () => request.watch(settledAt));
      },
    });
    const counting: TaskTrackerOptions = {
      clock,
      losses,
      idleMs: () => settings().tasks.idleMs,
      onTask: (task) => telemetry.onTask(task, matchBudget(settings().budgets, task)),
    };
    this.#services = {
      ...options,
      ticker,
      memory: new MemoryBound(options.maxKeptBytes),
      linker: new TaskLinker(options.journal),
      prompts: new PromptHistory(options.journal),
      tasks: options.shareTasks?.(counting) ?? new TaskTracker(counting),
      waits: new RecentWaits(),
      reasoningModels: this.#reasoningModels,
      onFinished: (request) => {
        this.#open.delete(request);
        for (const shift of this.#shifts) shift.delete(request);
        if (this.#open.size === 0) ticker.stop();
      },
      onRecorded: (record, request) => this.#recorded(record, request),
    };
  }

  open(start: RequestStart): RequestMeter {
    this.#services.ticker.start();
    const request = new RequestMeter(start, this.#services, this.#openSocket);
    this.#open.add(request);
    this.#shifts[this.#opened++ % SHIFTS]?.add(request);
    this.#unrecorded++;
    this.#services.telemetry.onOpen(request);
    return request;
  }

  readonly #openSocket: SocketOpener = (handshake, start) =>
    new SocketMeter(handshake, start, (turn) => this.open(turn));

  noteEngine(reading: EngineReading): void {
    for (const request of this.#open) {
      if (request.upstream !== reading.upstream || request.api === 'other') continue;
      for (const attempt of request.attempts) attempt.noteEngine(reading);
    }
  }

  /** Settles when every request opened so far has its record. */
  idle(): Promise<void> {
    return this.#unrecorded === 0 ? Promise.resolve() : new Promise((resolve) => this.#onIdle.push(resolve));
  }

  close(): void {
    this.#services.tasks.close();
  }

  #recorded(record: RequestRecord, request: WatchedRequest): void {
    const { model, task } = record;
    // An alias, such as a deployment on Azure, gives its family away only in the reply.
    const reasons =
      record.reasoningTokens || (reasonsUnasked(record.responseModel) && !reasonsUnasked(model));
    if (model !== null && reasons && !this.#reasoningModels.has(model)) {
      const [oldest] = this.#reasoningModels;
      if (this.#reasoningModels.size >= MAX_REASONING_MODELS && oldest) this.#reasoningModels.delete(oldest);
      this.#reasoningModels.add(model);
    }
    this.#services.telemetry.onRecord(record, request);
    const { tasks, losses } = this.#services;
    if (task !== null) guarded(losses, () => tasks.callFinished(task, record, request.startedAtEpochMs));
    if (--this.#unrecorded === 0) for (const resolve of this.#onIdle.splice(0)) resolve();
  }
}
