import type { DatabaseSettings } from '../core/settings.ts';
import type { Sink, WatchedRequest } from '../core/sink.ts';
import { DatabaseJournal } from '../database/database-journal.ts';
import { databaseSource } from '../database/database-source.ts';
import { startPruning } from '../database/pruner.ts';
import { RecordSink, type RecordSinkOptions } from '../database/record-sink.ts';
import { SharedSlots } from '../database/shared-slots.ts';
import { SharedTasks } from '../database/shared-tasks.ts';
import { StalledStreams } from '../database/stalled-streams.ts';
import type { OtherInstances } from '../live/deps.ts';
import type { MeterOptions } from '../measure/meter.ts';
import type { Routes } from '../proxy/routes.ts';
import { SharedNotices, type SharedNoticesOptions } from '../telemetry/notify/shared-notices.ts';

/** An instance that served sooner would not know what the others hold of a cap. */
const MAX_JOIN_MS = 3000;

interface DatabaseDeps extends Omit<RecordSinkOptions, 'database' | 'maxAgeMs'> {
  openRequests: Iterable<WatchedRequest>;
  routes: Routes;
  isPassing: boolean;
}

export interface Sharing {
  sinks: Sink[];
  others: OtherInstances;
  forMeter: Pick<MeterOptions, 'journal' | 'shareTasks'>;
  /** Takes the place of the notifiers among the sinks. */
  notices(options: Pick<SharedNoticesOptions, 'targets' | 'notifiers' | 'moved'>): SharedNotices | null;
  /** Before the ports are open. Never rejects. */
  join(): Promise<unknown>;
  /** Once the ports are open. */
  start(): void;
  /** After the sinks have closed. */
  close(): void;
}

/** The proxy starts and serves whatever state the database is in. */
export async function startDatabase(
  { url, maxAgeMs }: DatabaseSettings,
  deps: DatabaseDeps,
): Promise<Sharing> {
  const { instance, clock, routes, isPassing } = deps;
  const { Database } = await import('../database/database.ts');
  const database = new Database(url);
  // With connections of their own, slots never wait behind a search.
  const shared = new Database(url);
  const slots = new SharedSlots({ ...deps, database: shared, routes: () => routes.all });
  const journal = new DatabaseJournal(shared, instance, clock);
  routes.share(journal, (upstream) => slots.capOf(upstream));
  let tasks: SharedTasks | undefined;
  let notices: SharedNotices | null = null;
  const records = new RecordSink({ ...deps, database, maxAgeMs });
  const stalled = new StalledStreams({ ...deps, database });
  let stopPruning = (): void => {};
  return {
    sinks: [
      records,
      stalled,
      slots,
      ...(isPassing ? [] : [journal]),
      { name: 'tasks', close: async () => tasks?.stop() },
    ],
    forMeter: isPassing
      ? {}
      : { journal, shareTasks: (options) => (tasks = new SharedTasks(shared, options)) },
    notices(options) {
      if (!isPassing && options.targets.length > 0)
        notices = new SharedNotices(shared, { ...deps, ...options });
      return notices;
    },
    join: () =>
      Promise.race([
        Promise.all([slots.start(), isPassing || journal.start()]),
        new Promise<void>((resolve) => clock.after(MAX_JOIN_MS, resolve)),
      ]),
    others: { source: databaseSource(database), stalledStreams: () => stalled.ofOthers() },
    start() {
      records.start();
      void tasks?.start();
      void notices?.start();
      if (!isPassing) stopPruning = startPruning(database, clock, maxAgeMs);
    },
    close() {
      stopPruning();
      database.close();
      shared.close();
    },
  };
}
