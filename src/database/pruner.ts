import type { Clock } from '../core/clock.ts';
import type { Database } from './database.ts';

const DEFAULT_MAX_AGE_MS = 30 * 86_400_000;
const ROUND_MS = 60_000;
const ROWS_AT_ONCE = 5000;

/** The longest `log.maxAge` that is written: our own, or that of an instance that ran in the last hour. */
export async function keptForMs(database: Database, ownMs?: number): Promise<number> {
  const [row] = await database.query<{ ms: number | null }>(
    `select greatest(max(ms), $1) as ms from tailspan_max_ages where seen > now() - interval '1 hour'`,
    [ownMs],
  );
  return row?.ms ?? DEFAULT_MAX_AGE_MS;
}

/** Tells the others our `log.maxAge` and deletes what is too old, once a minute. Returns what stops it. */
export function startPruning(database: Database, clock: Clock, ownMs?: number): () => void {
  let isStopped = false;
  const announce = (): Promise<unknown> =>
    database.query(
      `insert into tailspan_max_ages select $1::float8, now() where $1 is not null
      on conflict (ms) do update set seen = now()`,
      [ownMs],
    );
  const prune = async (until: number): Promise<void> => {
    await database.query(`delete from tailspan_stalled where seen < now() - interval '1 hour'`);
    const ageMs = await keptForMs(database, ownMs);
    for (let isDone = ageMs > clock.epochMs(); !isDone && !isStopped && clock.now() < until; ) {
      const deleted = await database.transaction((query) =>
        query(
          `delete from tailspan_records where ctid = any(array(
            select ctid from tailspan_records where written < now() - $1 * interval '1 ms'
            order by written limit ${ROWS_AT_ONCE} for update skip locked
          )) returning 1`,
          [ageMs],
        ),
      );
      isDone = deleted.length < ROWS_AT_ONCE;
    }
  };
  // After a start or an outage, the others get a round to tell their limits before anything is deleted.
  const round = async (mayPrune: boolean): Promise<void> => {
    if (isStopped) return;
    const [{ status }] = await Promise.allSettled([announce()]);
    clock.after(ROUND_MS, () => void round(status === 'fulfilled'));
    // What a round leaves, the next one deletes.
    if (mayPrune) await prune(clock.now() + ROUND_MS / 2).catch(() => {});
  };
  void round(false);
  return () => {
    isStopped = true;
  };
}
