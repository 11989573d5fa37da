import type { Clock } from '../core/clock.ts';
import type { Journal } from '../core/journal.ts';
import type { RequestRecord } from '../core/record.ts';
import type { Settings } from '../core/settings.ts';
import type { Losses, Telemetry, WatchedRequest } from '../core/sink.ts';
import type { MemoryBound } from './memory-bound.ts';
import type { RecentWaits } from './stalls/recent-waits.ts';
import type { Ticker } from './stalls/ticker.ts';
import type { PromptHistory } from './tasks/prompt-history.ts';
import type { TaskLinker } from './tasks/task-linker.ts';
import type { TaskCounter } from './tasks/task-tracker.ts';
import type { Estimator } from './tokens/estimator.ts';

/** What the meter needs from the rest of the program. */
export interface MeterDependencies {
  clock: Clock;
  settings(): Pick<Settings, 'budgets' | 'tasks'> & Partial<Pick<Settings, 'log'>>;
  telemetry: Pick<Telemetry, 'onOpen' | 'onFirstToken' | 'onGap' | 'onStall' | 'onRecord' | 'onTask'> &
    Partial<Pick<Telemetry, 'onHedgeSkipped'>>;
  losses: Losses;
  estimator: Pick<Estimator, 'count'>;
  /** Only where there are other instances. */
  journal?: Journal;
}

/** What the meters of all requests share. */
export interface MeterServices extends MeterDependencies {
  ticker: Ticker;
  memory: MemoryBound;
  linker: TaskLinker;
  prompts: PromptHistory;
  tasks: TaskCounter;
  waits: RecentWaits;
  reasoningModels: ReadonlySet<string>;
  onFinished(request: WatchedRequest): void;
  onRecorded(record: RequestRecord, request: WatchedRequest): void;
}
