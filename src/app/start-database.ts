import type { DatabaseSettings } from '../core/settings.ts';
import type { Sink, WatchedRequest } from '../core/sink.ts';
import type { Database } from '../database/database.ts';
import { databaseSource } from '../database/database-source.ts';
import { startPruning } from '../database/pruner.ts';
import { RecordSink, type RecordSinkOptions } from '../database/record-sink.ts';
import { StalledStreams } from '../database/stalled-streams.ts';
import type { OtherInstances } from '../live/deps.ts';

interface DatabaseDeps extends Omit<RecordSinkOptions, 'database' | 'maxAgeMs'> {
  openRequests: Iterable<WatchedRequest>;
  prunes: boolean;
}

export interface Sharing {
  database: Database;
  sinks: Sink[];
  others: OtherInstances;
  /** Once the ports are open. */
  start(): void;
  /** After the sinks have closed. */
  close(): void;
}

/** Waits for no connection, so the proxy starts and serves whatever state the database is in. */
export async function startDatabase(
  { url, maxAgeMs }: DatabaseSettings,
  deps: DatabaseDeps,
): Promise<Sharing> {
  const database = new (await import('../database/database.ts')).Database(url);
  const records = new RecordSink({ ...deps, database, maxAgeMs });
  const stalled = new StalledStreams({ ...deps, database });
  let stopPruning = (): void => {};
  return {
    database,
    sinks: [records, stalled],
    others: { source: databaseSource(database), stalledStreams: () => stalled.ofOthers() },
    start() {
      records.start();
      if (deps.prunes) stopPruning = startPruning(database, deps.clock, maxAgeMs);
    },
    close() {
      stopPruning();
      database.close();
    },
  };
}
