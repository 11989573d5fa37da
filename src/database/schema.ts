// The tables are stored data: a released step never changes, and a change is a new step at the end.

export type Query = <Row extends object>(text: string, values?: readonly unknown[]) => Promise<Row[]>;

/** A query must repeat this to use the index of the lines that may be a stall or a failure. */
export const TROUBLED = `(type = 'stall' or line->>'outcome' <> 'ok' or line->'stalls' <> '[]')`;

const STEPS = [
  `create table tailspan_records (
    at timestamptz not null,
    type text not null,
    id text,
    instance text not null,
    seq bigint not null,
    line jsonb not null,
    written timestamptz not null,
    ids text[] not null,
    primary key (instance, seq)
  );
  create index tailspan_records_at on tailspan_records (at);
  create index tailspan_records_written on tailspan_records (written, at);
  create index tailspan_records_longest on tailspan_records ((written - at));
  create index tailspan_records_troubled on tailspan_records (written) where ${TROUBLED};
  create index tailspan_records_ids on tailspan_records using gin (ids);
  create table tailspan_max_ages (ms float8 primary key, seen timestamptz not null);
  create table tailspan_stalled (instance text primary key, seen timestamptz not null, streams jsonb not null);
  create unlogged table tailspan_slots (
    instance text primary key, upstreams jsonb not null, seen timestamptz not null, freed timestamptz
  );
  create table tailspan_journal (
    n bigint generated always as identity primary key, instance text not null, entry jsonb not null
  );
  create table tailspan_tasks (id text primary key, due float8 not null, task jsonb not null);
  create index tailspan_tasks_due on tailspan_tasks (due);
  create unlogged table tailspan_notifiers (
    instance text primary key, receivers text not null, since timestamptz not null, seen timestamptz not null,
    standing jsonb not null
  );
  create table tailspan_news (receivers text not null, news jsonb not null, at timestamptz not null default now());`,
];

export const SCHEMA_VERSION = STEPS.length;

/** 0 for a database without our tables. */
export async function schemaVersion(query: Query): Promise<number> {
  // Unlike `to_regclass`, a scan of the catalog sees a table that was made while we waited for the lock.
  const tables = await query(
    `select from pg_tables where tablename = 'tailspan_schema' and schemaname = any(current_schemas(false))`,
  );
  if (tables.length === 0) return 0;
  const [row] = await query<{ version: number }>('select max(version) as version from tailspan_schema');
  return row?.version ?? 0;
}

/** Runs in a transaction. Of instances that start together, one takes the steps and the others wait. */
export async function migrate(query: Query): Promise<void> {
  await query(`select pg_advisory_xact_lock(hashtext('tailspan_schema'))`);
  await query('create table if not exists tailspan_schema (version integer primary key)');
  for (let version = await schemaVersion(query); version < SCHEMA_VERSION; version++) {
    await query(STEPS[version] ?? '');
    await query('insert into tailspan_schema values ($1)', [version + 1]);
  }
}
