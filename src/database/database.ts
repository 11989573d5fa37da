// The only file that loads the driver. Import it with `import()`, or for its types.
import pg from 'pg';
import { databaseName } from '../core/database-url.ts';
import { UserError } from '../core/errors.ts';
import { errorCode } from '../core/text.ts';
import { migrate, type Query, SCHEMA_VERSION, schemaVersion } from './schema.ts';

const MAX_CONNECTIONS = 5;
const TIMEOUT_MS = 5000;
/** A search that no index serves can be silent for long. */
const READER_TIMEOUT_MS = 120_000;

/** By code, since a server's own message can quote what we sent. */
const FAULTS: Record<string, string> = {
  ECONNREFUSED: 'it refuses connections',
  ENOTFOUND: 'its host name is unknown',
  ENOENT: 'a socket or certificate that the URL names is missing',
  '25006': 'it is read-only',
  '28000': 'it does not let this user in, or asks for sslmode=require',
  '28P01': 'it refuses the user or the password',
  '3D000': 'the server has no database of that name',
  '42501': 'the user lacks a privilege, such as CREATE on the schema',
  '53100': 'its disk is full',
  '53300': 'it has too many connections',
  '57014': 'it does not answer in time',
  '57P01': 'it is shutting down',
  '57P03': 'it is starting or shutting down',
};
/** The driver's own errors have no code. */
const DRIVER_FAULTS: [RegExp, string][] = [
  [/timeout/i, 'it does not answer in time'],
  [/password/i, 'it asks for a password'],
  [/SSL/, 'it does not offer TLS'],
  [/terminated|connection error/i, 'the connection broke'],
];

/**
 * A pool that connects when it is first used, and checks the schema then and after any failure.
 * Every call ends in bounded time, and rejects with a `UserError` that holds no secret.
 */
export class Database {
  readonly #name: string;
  readonly #pool: pg.Pool;
  readonly #isReader: boolean;
  readonly #timeoutMs: number;
  #checked: Promise<void> | null = null;

  /** A reader makes no tables, so that a wrong name leaves nothing behind. */
  constructor(url: string, { isReader = false } = {}) {
    this.#name = databaseName(url);
    this.#isReader = isReader;
    this.#timeoutMs = isReader ? READER_TIMEOUT_MS : TIMEOUT_MS;
    this.#pool = new pg.Pool({
      // With this, `sslmode` means what it does to psql.
      connectionString: `${url}${url.includes('?') ? '&' : '?'}uselibpqcompat=true`,
      fallback_application_name: 'tailspan',
      connectionTimeoutMillis: TIMEOUT_MS,
      query_timeout: this.#timeoutMs,
      keepAlive: true,
      max: MAX_CONNECTIONS,
      allowExitOnIdle: true,
    });
    // A connection that breaks also fails its query, if it has one.
    this.#pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  }

  /** One statement in one round trip. The server is not told when we give up on it. */
  readonly query: Query = (text, values) => this.#guarded(() => queryOn(this.#pool)(text, values));

  /** The server gives up when we do, so nothing that waits for a lock piles up there. */
  transaction<Result>(work: (query: Query) => Promise<Result>): Promise<Result> {
    return this.#guarded(() => this.#transaction(work));
  }

  /** Does not wait, since a frozen server would never let it end. */
  close(): void {
    this.#pool.end().catch(() => {});
  }

  async #guarded<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      this.#checked ??= this.#checkSchema();
      await this.#checked;
      return await work();
    } catch (error) {
      this.#checked = null;
      throw new UserError(`cannot use the database ${this.#name}: ${faultOf(error)}.`);
    }
  }

  async #checkSchema(): Promise<void> {
    const version = await schemaVersion(queryOn(this.#pool));
    if (version > SCHEMA_VERSION) {
      throw new UserError(
        `its tables have version ${version}, and this release knows only up to ${SCHEMA_VERSION}. Upgrade tailspan`,
      );
    }
    if (version === SCHEMA_VERSION) return;
    if (version === 0 && this.#isReader) throw new UserError('no proxy has written to it yet');
    await this.#transaction(async (query) => {
      // In another encoding, one name that it lacks a letter for would hold up every line after it.
      const isNarrow = await query(`select where getdatabaseencoding() not in ('UTF8', 'SQL_ASCII')`);
      if (isNarrow.length > 0) throw new UserError('its encoding is not UTF8');
      await migrate(query);
    });
  }

  async #transaction<Result>(work: (query: Query) => Promise<Result>): Promise<Result> {
    const client = await this.#pool.connect();
    try {
      // Settings of the transaction, and not of the session, pass through a pooler.
      await client.query(`begin; set local statement_timeout = ${this.#timeoutMs};
        set local idle_in_transaction_session_timeout = ${this.#timeoutMs}`);
      const result = await work(queryOn(client));
      await client.query('commit');
      client.release();
      return result;
    } catch (error) {
      // Closing the connection rolls back, and needs no answer.
      client.release(true);
      throw error;
    }
  }
}

function queryOn(client: pg.Pool | pg.PoolClient): Query {
  // Several statements in one text give a list of results.
  return async (text, values = []) => [await client.query(text, [...values])].flat().at(-1)?.rows ?? [];
}

function faultOf(error: unknown): string {
  if (error instanceof UserError) return error.message;
  const code = errorCode(error);
  const driverFault = DRIVER_FAULTS.find(([words]) => code === 'Error' && words.test(String(error)));
  return FAULTS[code] ?? driverFault?.[1] ?? `error ${code}`;
}
