import type { Clock } from '../core/clock.ts';
import { UserError } from '../core/errors.ts';
import { counted } from '../core/format.ts';
import type { LogLine } from '../core/record.ts';
import type { Losses, Sink } from '../core/sink.ts';
import { errorCode } from '../core/text.ts';
import { sendBacklog } from './backlog.ts';
import type { Database } from './database.ts';
import { Poller } from './poller.ts';
import { keptForMs } from './pruner.ts';
import { BATCH_LINES, insertLines } from './rows.ts';

const SEND_MS = 200;
const RETRY_MS = 1000;
const WARNING_INTERVAL_MS = 60_000;
export const MAX_WAITING_LINES = 10_000;

export interface RecordSinkOptions {
  database: Database;
  instance: string;
  maxAgeMs?: number;
  log: { dir: string; flush(): Promise<void> } | null;
  clock: Clock;
  losses: Pick<Losses, 'dropped'>;
  notice(message: string): void;
}

/**
 * Sends every line to the database, in order and in batches. The latest lines wait in memory. Those that
 * do not fit, and those that an earlier process left unsent, are read back from the log.
 */
export class RecordSink implements Sink {
  readonly name = 'database';
  readonly #options: RecordSinkOptions;
  /** The oldest lines, which stay until the database has confirmed them. */
  #batch: LogLine[] = [];
  /** The lines between the batch and the queue, which only the log has. */
  readonly #spilled = { afterSeq: 0, count: 0 };
  readonly #queue: LogLine[] = [];
  /** At the start and after an outage, the folder may hold lines that another process could not send. */
  #checksFolder = true;
  readonly #poller: Poller;
  #state: 'open' | 'closing' | 'givenUp' = 'open';
  #warnedAt = Number.NEGATIVE_INFINITY;
  #hasWarned = false;

  constructor(options: RecordSinkOptions) {
    this.#options = options;
    this.#poller = new Poller(options.clock, () => this.#send());
  }

  start(): void {
    void this.#poller.soon();
  }

  readonly write = (line: LogLine): void => {
    if (this.#queue.push(line) > MAX_WAITING_LINES) this.#spill();
  };

  readonly onRecord = this.write;
  readonly onStall = this.write;
  readonly onStage = this.write;
  readonly onClient = this.write;

  async close(): Promise<void> {
    const { log, losses, notice } = this.#options;
    this.#state = 'closing';
    await this.#poller.stop();
    const unsent = this.#batch.length + this.#spilled.count + this.#queue.length;
    if (unsent === 0) return;
    if (log === null) losses.dropped(this.name, unsent, 'it was out of reach at the stop');
    else
      notice(
        `the database lacks ${counted(unsent, 'line')}, which the next start with this log folder sends.`,
      );
  }

  #spill(): void {
    const { log, losses } = this.#options;
    const [first] = this.#queue.splice(0, BATCH_LINES);
    if (log === null) {
      losses.dropped(this.name, BATCH_LINES, 'too many lines are waiting for it');
      return;
    }
    if (this.#spilled.count === 0) this.#spilled.afterSeq = (first?.seq ?? 0) - 1;
    this.#spilled.count += BATCH_LINES;
  }

  /** Gives the wait before the next try. It never rejects, so that a stop gets a last try even in an outage. */
  async #send(): Promise<number> {
    try {
      if (this.#state !== 'givenUp') await this.#sendAll();
    } catch (error) {
      // A frozen server is waited for once.
      if (this.#state === 'closing') this.#state = 'givenUp';
      this.#checksFolder = true;
      this.#warn(error);
      return RETRY_MS;
    }
    return SEND_MS;
  }

  /** Leaves less than a batch, so that busy traffic is not sent line by line. */
  async #sendAll(): Promise<void> {
    do {
      await this.#sendBatch();
      while (this.#checksFolder || this.#spilled.count > 0) await this.#sendFromLog();
      this.#batch = this.#queue.splice(0, BATCH_LINES);
      await this.#sendBatch();
    } while (this.#queue.length >= (this.#state === 'open' ? BATCH_LINES : 1));
    if (this.#hasWarned) this.#options.notice('the database works again, and has the lines that waited.');
    this.#hasWarned = false;
  }

  async #sendBatch(): Promise<void> {
    await insertLines(this.#options.database, this.#batch);
    this.#batch = [];
  }

  async #sendFromLog(): Promise<void> {
    const { database, instance, maxAgeMs, log, clock, losses } = this.#options;
    const { afterSeq, count } = this.#spilled;
    // What has been pruned must not come back.
    const sinceEpochMs = clock.epochMs() - (await keptForMs(database, maxAgeMs));
    if (count > 0) await log?.flush();
    const isWanted = (writer: string): boolean => writer !== instance || count > 0;
    if (log !== null) await sendBacklog(database, { dir: log.dir, sinceEpochMs, isWanted });
    this.#checksFolder = false;
    if (count === 0) return;

    const [row] = await database.query<{ found: number }>(
      'select count(*)::float8 as found from tailspan_records where instance = $1 and seq > $2 and seq <= $3',
      [instance, afterSeq, afterSeq + count],
    );
    const lost = count - (row?.found ?? 0);
    if (lost > 0) losses.dropped(this.name, lost, 'the log no longer held them');
    this.#spilled.afterSeq += count;
    this.#spilled.count -= count;
  }

  #warn(error: unknown): void {
    const { clock, log, notice } = this.#options;
    if (clock.now() - this.#warnedAt < WARNING_INTERVAL_MS) return;
    this.#warnedAt = clock.now();
    this.#hasWarned = true;
    const fault = error instanceof UserError ? error.message : `cannot send records: ${errorCode(error)}.`;
    notice(`${fault} Lines wait in ${log ? 'the log' : 'memory'}. Requests are not affected.`);
  }
}
