// The database as a source for the search. SQL narrows the rows down, and `lineTest` has the last word.
import type { DatabaseSettings } from '../core/settings.ts';
import { fileSource } from '../log/file-source.ts';
import { FILTER_KEYS, type LogFilter, lineTest } from '../log/filter.ts';
import type { LoggedLine } from '../log/logged-line.ts';
import { LineParser } from '../log/parse-line.ts';
import { SOON_MS } from '../log/search.ts';
import type { LogSource } from '../log/source.ts';
import type { Database } from './database.ts';
import { INDEXED_ID_LENGTH, indexedId } from './rows.ts';
import { type Query, TROUBLED } from './schema.ts';
import { sqlJson, sqlText } from './text.ts';

/** Few enough to be parsed between two tokens. */
const FETCH_ROWS = 200;
/** The last moment of the year 9999. */
const MAX_EPOCH_MS = 253_402_300_799_999;

/** Where a command or the page reads: files and folders, or a database. */
export type LogPlace = readonly string[] | DatabaseSettings;

/** A database's connection keeps no process alive, so nobody has to close it. */
export async function openSource(place: LogPlace): Promise<LogSource> {
  if (!('url' in place)) return fileSource(place);
  return databaseSource(new (await import('./database.ts')).Database(place.url, { isReader: true }));
}

export function databaseSource(database: Database): LogSource {
  const scan = (
    filter: LogFilter,
    order: 'asc' | 'desc',
    take: (line: LoggedLine) => boolean,
  ): Promise<void> =>
    database.transaction(async (query) => {
      const [parser, passes] = [new LineParser(), lineTest(filter)];
      const { text, values } = await selectionOf(query, filter, order);
      // A cursor's plan favours its first rows, but an id is found by its index and then sorted.
      if (text.includes('ids &&')) await query('set local cursor_tuple_fraction = 1');
      // A long search ends when its reader leaves. A server on Windows refuses this setting.
      await query(`select set_config(name, '1s', true) from pg_settings
        where name = 'client_connection_check_interval' and version() like '%linux%'`);
      await query(`declare lines no scroll cursor for ${text}`, values);
      for (;;) {
        const rows = await query<{ line: string }>(`fetch ${FETCH_ROWS} from lines`);
        for (const row of rows) {
          const line = parser.parse(row.line);
          if (typeof line !== 'string' && passes(line) && !take(line)) return;
        }
        if (rows.length < FETCH_ROWS) return;
      }
    });
  return {
    canReread: true,
    async read(filter, take) {
      await scan(filter, 'asc', (line) => {
        take(line);
        return true;
      });
      return { skippedLines: 0, warnings: [] };
    },
    readBack: (filter, take) => scan(filter, 'desc', take),
  };
}

export async function selectionOf(
  query: Query,
  filter: LogFilter,
  order: 'asc' | 'desc',
): Promise<{ text: string; values: unknown[] }> {
  const values: unknown[] = [];
  const value = (given: unknown): string => `$${values.push(given)}`;
  const conditions = [...(await timeConditions(query, filter, value)), ...otherConditions(filter, value)];
  const where = conditions.join(' and ') || 'true';
  return { text: `select line::text from tailspan_records where ${where} order by written ${order}`, values };
}

/** Makes a value a parameter, and gives what stands for it in the SQL. */
type Parameter = (given: unknown) => string;

/** Each bound also becomes one on `written`, so that a range is one stretch of one index. */
async function timeConditions(query: Query, filter: LogFilter, value: Parameter): Promise<string[]> {
  const { sinceEpochMs, untilEpochMs, written = {}, types } = filter;
  const time = (epochMs: number): string =>
    `to_timestamp(${value(Math.min(Math.max(epochMs, 0), MAX_EPOCH_MS) / 1000)})`;
  const conditions: string[] = [];
  if (written.sinceEpochMs !== undefined) conditions.push(`written >= ${time(written.sinceEpochMs)}`);
  if (written.untilEpochMs !== undefined) conditions.push(`written <= ${time(written.untilEpochMs)}`);
  if (sinceEpochMs !== undefined)
    conditions.push(`at >= ${time(sinceEpochMs)}`, `written >= ${time(sinceEpochMs)}`);
  if (untilEpochMs === undefined) return conditions;

  const [longest] = await query<{ ms: number | null }>(
    'select extract(epoch from max(written - at))::float8 * 1000 as ms from tailspan_records',
  );
  const lastEpochMs = untilEpochMs + (!types || types.includes('client') ? SOON_MS : 0);
  return [
    ...conditions,
    `at < ${time(lastEpochMs)} and (at < ${time(untilEpochMs)} or type = 'client')`,
    `written <= ${time(lastEpochMs + (longest?.ms ?? 0))}`,
  ];
}

function otherConditions(filter: LogFilter, value: Parameter): string[] {
  const { types, stalled, outcomes, tasks, headers, id } = filter;
  const texts = (given: readonly string[]): string => `${value(given.map(sqlText))}::text[]`;
  const conditions: string[] = [];
  if (types) conditions.push(`type = any(${texts(types)})`);
  for (const key of FILTER_KEYS) {
    const pattern = filter[key]?.replace(/[\\%_]/g, '\\$&');
    if (pattern === undefined) continue;
    const like = filter.exactNames ? pattern : pattern.replace(/[*?]+/g, '%');
    conditions.push(`coalesce(line->>'${key}', '') like ${value(sqlText(like))}`);
  }
  if (stalled || (outcomes && !outcomes.includes('ok'))) conditions.push(TROUBLED);
  if (stalled) conditions.push(`(type = 'stall' or line->'stalls' <> '[]')`);
  if (outcomes && !outcomes.includes('failed')) conditions.push(`line->>'outcome' = any(${texts(outcomes)})`);
  if (headers && Object.keys(headers).length > 0) conditions.push(`line @> ${value(sqlJson({ headers }))}`);
  if (tasks) conditions.push(`ids && ${texts(tasks.map(indexedId))}`);
  if (id?.isPrefix && id.spellings.some(({ length }) => length < INDEXED_ID_LENGTH)) {
    const starts = texts(id.spellings.map(indexedId));
    conditions.push(`exists (select from unnest(ids) as one where one ^@ any(${starts}))`);
  } else if (id) conditions.push(`ids && ${texts(id.spellings.map(indexedId))}`);
  return conditions;
}
