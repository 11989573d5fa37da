// Puts a log's requests in order, in bounded memory. The log has them in the order in which they ended.
import { isTimed } from '../../core/samples.ts';
import type { LogFilter } from '../../log/filter.ts';
import { Foremost } from '../../log/foremost.ts';
import type { LoggedRequest } from '../../log/logged-line.ts';
import { byArrival, type SearchNotes, searchRequests } from '../../log/search.ts';
import type { LogSource } from '../../log/source.ts';

/** A longer list is read again, in parts of this many. */
const BATCH_SIZE = 100_000;

interface RequestQuery {
  source: LogSource;
  filter: LogFilter;
  /** Is called at least once. Returns whether more is wanted. */
  onBatch(records: LoggedRequest[]): Promise<boolean>;
}

export async function listOldestFirst(query: RequestQuery, batchSize = BATCH_SIZE): Promise<SearchNotes> {
  const { source, filter, onBatch } = query;
  const times: number[] = [];
  let batch: LoggedRequest[] = [];
  const fits = (): boolean => times.length <= batchSize || !source.canReread;
  const notes = await searchRequests(source, filter, (record) => {
    if (record.at !== '') times.push(Date.parse(record.at));
    if (fits() || record.at === '') batch.push(record);
  });
  if (fits()) return onBatch(batch.sort(byArrival)).then(() => notes);

  // What has no time is in no part, and comes first.
  batch = batch.filter(({ at }) => at === '');
  const starts = [...new Set(times.sort((a, b) => a - b).filter((_, index) => index % batchSize === 0))];
  for (const [index, sinceEpochMs] of starts.entries()) {
    const part = { ...filter, sinceEpochMs, untilEpochMs: starts[index + 1] ?? filter.untilEpochMs };
    await searchRequests(source, part, (record) => batch.push(record));
    if (!(await onBatch(batch.splice(0).sort(byArrival)))) break;
  }
  return notes;
}

/** The slowest first. Calls that are in no latency figure, such as a WebSocket left open, are left out. */
export async function listSlowest(query: RequestQuery, count: number): Promise<SearchNotes> {
  const slowest = new Foremost<LoggedRequest>(
    count,
    (a, b) => (b.totalMs ?? 0) - (a.totalMs ?? 0) || byArrival(a, b),
  );
  const notes = await searchRequests(query.source, query.filter, (record) => {
    if (record.totalMs !== null && isTimed(record)) slowest.add(record);
  });
  await query.onBatch(slowest.sorted());
  return notes;
}
