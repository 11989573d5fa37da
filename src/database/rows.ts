// From log lines to the rows of `tailspan_records`.
import type { LogLine } from '../core/record.ts';
import { writtenEpochMs } from '../log/filter.ts';
import { idsOf } from '../log/id-match.ts';
import type { Database } from './database.ts';
import { sqlJson } from './text.ts';

/** Few enough to be made into JSON between two tokens. */
export const BATCH_LINES = 200;
/** Only the start of an id is indexed, so the index also serves a search by a prefix of this length. */
export const INDEXED_ID_LENGTH = 24;

export function indexedId(id: string): string {
  return id.toLowerCase().slice(0, INDEXED_ID_LENGTH);
}

/** A line that is there already stays as it is, so a batch may be sent again whenever its fate is unknown. */
export async function insertLines(database: Database, lines: readonly LogLine[]): Promise<void> {
  if (lines.length === 0) return;
  const rows = lines.map((line) => ({
    line,
    written: writtenEpochMs(line),
    ids: idsOf(line).map(indexedId),
  }));
  await database.transaction((query) =>
    query(
      `insert into tailspan_records (at, type, id, instance, seq, line, written, ids)
      select (line->>'at')::timestamptz, line->>'type', line->>'id', line->>'instance', (line->>'seq')::bigint,
        line, to_timestamp(written / 1000), ids
      from jsonb_to_recordset($1) as batch (line jsonb, written float8, ids text[])
      on conflict do nothing`,
      [sqlJson(rows)],
    ),
  );
}
