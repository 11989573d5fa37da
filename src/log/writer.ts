import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import type { Clock } from '../core/clock.ts';
import type { LogLine } from '../core/record.ts';
import { DEFAULT_LOG, type LogSettings } from '../core/settings.ts';
import type { Losses, Sink } from '../core/sink.ts';
import { errorCode } from '../core/text.ts';
import { OUT_OF_DESCRIPTORS } from '../proxy/descriptors.ts';
import { AppendFile } from './append-file.ts';
import { Tidier } from './tidy.ts';

const FLUSH_MS = 100;
/** About ten seconds of the busiest traffic, for a disk that hangs. */
const MAX_QUEUED_LINES = 20_000;
/** A file holds at most this share of the folder's size and of its age, since only whole files are deleted. */
const FILES_PER_FOLDER = 10;
const MAX_FILE_BYTES = 100e6;
const TIDY_EVERY_MS = { least: 1000, most: 3_600_000 };

export interface LogWriterOptions extends LogSettings {
  clock: Clock;
  losses: Pick<Losses, 'dropped'>;
}

/**
 * Appends records to JSONL files in batches, off the event loop, and keeps the folder to its size and age.
 * Every line is either written whole or counted as dropped.
 */
export class LogWriter implements Sink {
  readonly name = 'log';
  readonly dir: string;
  readonly #options: LogWriterOptions;
  readonly #fileLimit: number;
  readonly #fileLifeMs: number;
  readonly #suffix = `-${randomBytes(4).toString('hex')}.jsonl`;
  readonly #tidier: Tidier;
  /** Lines stay here until they are on disk. */
  readonly #queue: string[] = [];
  #cancelFlush: (() => void) | null = null;
  #cancelTidy: (() => void) | null = null;
  #work: Promise<void> = Promise.resolve();
  #file: AppendFile | null = null;
  /** Between `start` and `close`. At other times each flush closes the file after it. */
  #keepsFileOpen = false;

  constructor(options: LogWriterOptions) {
    this.dir = options.dir;
    this.#options = options;
    this.#fileLimit = Math.min((options.maxBytes ?? DEFAULT_LOG.maxBytes) / FILES_PER_FOLDER, MAX_FILE_BYTES);
    this.#fileLifeMs = (options.maxAgeMs ?? Number.POSITIVE_INFINITY) / FILES_PER_FOLDER;
    this.#tidier = new Tidier({ ...options, fileBytes: this.#fileLimit, suffix: this.#suffix });
  }

  /** Opens the first file while descriptors are plenty, and applies `maxAge` from now on, also with no traffic. */
  start(): Promise<void> {
    this.#keepsFileOpen = true;
    if (this.#options.maxAgeMs !== undefined) {
      const everyMs = Math.min(Math.max(this.#fileLifeMs, TIDY_EVERY_MS.least), TIDY_EVERY_MS.most);
      this.#cancelTidy = this.#options.clock.after(everyMs, () => void this.start());
    }
    return this.#enqueue(async () => {
      const file = this.#file;
      // What is wrong with the folder is reported when it costs a line.
      if ((await this.#fileFor(0).catch(() => file)) === file) await this.#tidy();
    });
  }

  readonly write = (line: LogLine): void => {
    if (this.#queue.length >= MAX_QUEUED_LINES) {
      this.#options.losses.dropped(this.name, 1, 'the disk is not keeping up');
      return;
    }
    this.#queue.push(`${JSON.stringify(line)}\n`);
    this.#flushSoon();
  };

  readonly onRecord = this.write;
  readonly onStall = this.write;
  readonly onStage = this.write;
  readonly onClient = this.write;

  /** Writes what is queued now. */
  flush(): Promise<void> {
    return this.#enqueue(() => this.#flush({ mayWait: true }));
  }

  /** Writes what is queued and closes the file. A later line opens it again. */
  close(): Promise<void> {
    this.#cancelFlush?.();
    this.#cancelTidy?.();
    this.#keepsFileOpen = false;
    return this.#enqueue(() => this.#flush({ mayWait: false }));
  }

  #enqueue(job: () => Promise<void>): Promise<void> {
    this.#work = this.#work.then(job);
    return this.#work;
  }

  #flushSoon(): void {
    this.#cancelFlush ??= this.#options.clock.after(FLUSH_MS, () => void this.flush());
  }

  async #flush({ mayWait }: { mayWait: boolean }): Promise<void> {
    const { dir, losses } = this.#options;
    const queue = this.#queue;
    this.#cancelFlush = null;
    let due = queue.length;
    const onWritten = (count: number): void => {
      due -= queue.splice(0, count).length;
    };
    try {
      while (due > 0) {
        const file = await this.#fileFor(Buffer.byteLength(queue[0] ?? ''));
        await file.append(queue.slice(0, this.#countFitting(file, due)), onWritten);
      }
    } catch (error) {
      const code = errorCode(error);
      // A descriptor comes free as soon as a connection closes, so the lines wait for one.
      if (mayWait && OUT_OF_DESCRIPTORS.includes(code)) this.#flushSoon();
      else losses.dropped(this.name, queue.splice(0, due).length, `${code} in ${dir}`);
    }
    if (!this.#keepsFileOpen) await this.#file?.close();
  }

  /** How many of the first `due` lines the file has room for. One that is full already takes them all. */
  #countFitting(file: AppendFile, due: number): number {
    let bytes = file.bytes;
    const tooMany = this.#queue.findIndex((line, index) => {
      bytes += Buffer.byteLength(line);
      return index >= due || bytes > this.#fileLimit;
    });
    if (tooMany === 0) return file.bytes === 0 ? 1 : due;
    return tooMany < 0 ? due : tooMany;
  }

  /** The file in use, or a new one if that is too old or has no room for so many more bytes. */
  async #fileFor(bytes: number): Promise<AppendFile> {
    const { dir, clock } = this.#options;
    const file = this.#file;
    const isYoung = clock.epochMs() - (file?.begunEpochMs ?? 0) < this.#fileLifeMs;
    if (file !== null && (file.bytes === 0 || (isYoung && file.bytes + bytes <= this.#fileLimit)))
      return file;

    const begunEpochMs = Math.max((file?.begunEpochMs ?? 0) + 1, clock.epochMs());
    const stamp = new Date(begunEpochMs).toISOString().replace(/[-:.]/g, '');
    const next = new AppendFile(join(dir, `tailspan-${stamp}${this.#suffix}`), begunEpochMs);
    try {
      await next.ready();
    } catch (error) {
      // A file over its size is better than lost records, as long as the folder's own limit is in reach.
      const canGoOn = file !== null && file.bytes < 2 * this.#fileLimit;
      if (canGoOn && OUT_OF_DESCRIPTORS.includes(errorCode(error))) return file;
      // Deleting old files may be what makes room for a new one.
      await this.#tidy();
      throw error;
    }
    this.#file = next;
    await file?.close();
    await this.#tidy();
    return next;
  }

  async #tidy(): Promise<void> {
    // A folder that cannot be tidied can still take records.
    await this.#tidier.tidy(this.#options.clock.epochMs(), this.#file?.path).catch(() => {});
  }
}
