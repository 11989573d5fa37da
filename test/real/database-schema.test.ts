import { beforeAll, expect, test } from 'vitest';
import { Database } from '../../src/database/database.ts';
import { SCHEMA_VERSION } from '../../src/database/schema.ts';
import { describeWith } from '../support/needs.ts';
import { NEEDS_POSTGRES, PASSWORD, sql, startPostgres } from '../support/postgres.ts';
import { atEnd } from '../support/processes.ts';

function open(url, options) {
  const database = new Database(url, options);
  atEnd(() => database.close());
  return database;
}

describeWith(NEEDS_POSTGRES, "the database's tables", () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  }, 60_000);

  test('are made once by instances that start together', async () => {
    const url = await postgres.newDatabase();
    const answers = Array.from({ length: 6 }, () => open(url).query('select from tailspan_records'));
    expect(await Promise.all(answers)).toEqual(Array(6).fill([]));
    expect(await sql(url, 'select from tailspan_schema')).toHaveLength(SCHEMA_VERSION);
  });

  test('are refused when a later release has changed them', async () => {
    const url = await postgres.newDatabase();
    await open(url).query('insert into tailspan_schema values (99)');
    await expect(open(url).query('select')).rejects.toThrow(/have version 99, .* Upgrade tailspan\.$/);
  });

  test('are not made by a reader', async () => {
    const url = await postgres.newDatabase();
    await expect(open(url, { isReader: true }).query('select')).rejects.toThrow('no proxy has written');
    expect(await sql(url, `select from pg_tables where tablename like 'tailspan%'`)).toEqual([]);
  });

  test('are not made in an encoding that lacks letters', async () => {
    const url = await postgres.newDatabase(`encoding 'LATIN1' template template0`);
    await expect(open(url).query('select')).rejects.toThrow('its encoding is not UTF8');
  });

  test.each([
    [(url) => url.replace(/postgres$/, 'nope'), 'nope: the server has no database of that name'],
    [(url) => url.replace(PASSWORD, 'wrong'), 'postgres: it refuses the user or the password'],
    [(url) => `${url}?sslmode=require`, 'postgres: it does not offer TLS'],
  ])('a wrong URL is explained without its password (%#)', async (change, words) => {
    const error = await open(change(postgres.urlOf('postgres')))
      .query('select')
      .catch((thrown) => thrown);
    expect(error.message).toBe(`cannot use the database 127.0.0.1:${postgres.port}/${words}.`);
  });
});
