import type { ClientRecord, LogLine, OpenRecord, RequestRecord, StageRecord } from '../core/record.ts';
import type { WatchedRequest } from '../core/sink.ts';
import { TransientSet } from '../core/transient-set.ts';
import { hasFailed, writtenEpochMs } from '../log/filter.ts';
import { Ring } from './ring.ts';

/** How many of the latest lines of each type are kept. */
export const WINDOW_LINES = 2000;
/** How many stalled requests are kept apart, and how many that failed without a stall. */
export const TROUBLED_KEPT = 500;

interface NumberedRecord {
  order: number;
  record: RequestRecord;
}

/** Finished requests, in memory. Stalls and failures are also kept apart, so that no other traffic evicts them. */
export class History {
  readonly requests = new Ring<RequestRecord>(WINDOW_LINES);
  readonly stages = new Ring<StageRecord>(WINDOW_LINES);
  readonly clients = new Ring<ClientRecord>(WINDOW_LINES);
  /** Since the start, kept or not. */
  finished = 0;
  /** The open requests, and those that have ended and whose record waits for an estimate of their tokens. */
  readonly unrecorded = new TransientSet<WatchedRequest>();
  /** The open requests of other instances that have stalled, as of the last look. */
  stalledElsewhere: OpenRecord[] = [];
  readonly #stalled = new Ring<NumberedRecord>(TROUBLED_KEPT);
  readonly #failed = new Ring<NumberedRecord>(TROUBLED_KEPT);

  add(line: LogLine): void {
    if (line.type === 'request') this.finished++;
    this.#keep(line);
  }

  /**
   * Puts lines of the log, oldest first, before those that are here, or among them if other instances
   * are still writing it. What is here already is left out.
   */
  restore(logged: readonly LogLine[], isShared = false): void {
    const here = [...this.all().reverse(), ...this.stages.toArray(), ...this.clients.toArray()];
    const known = new Set(here.map(identityOf));
    const lines = [...logged.filter((line) => !known.has(identityOf(line))), ...here];
    if (lines.length === here.length) return;
    for (const ring of [this.requests, this.stages, this.clients, this.#stalled, this.#failed]) ring.clear();
    if (isShared) lines.sort((a, b) => writtenEpochMs(a) - writtenEpochMs(b));
    for (const line of lines) this.#keep(line);
  }

  /** An unbroken run of the latest lines of each type. Figures use only these: any choosing would skew them. */
  latest(): LogLine[] {
    return [...this.requests.toArray(), ...this.stages.toArray(), ...this.clients.toArray()];
  }

  /** Every kept request, the last to end first. */
  all(): RequestRecord[] {
    const evicted = this.requests.added - WINDOW_LINES;
    return [...this.#stalled.toArray(), ...this.#failed.toArray()]
      .filter(({ order }) => order < evicted)
      .sort((a, b) => a.order - b.order)
      .map(({ record }) => record)
      .concat(this.requests.toArray())
      .reverse();
  }

  #keep(line: LogLine): void {
    if (line.type === 'stage') this.stages.add(line);
    if (line.type === 'client') this.clients.add(line);
    if (line.type !== 'request') return;
    const order = this.requests.added;
    this.requests.add(line);
    if (line.stalls.length > 0) this.#stalled.add({ order, record: line });
    else if (hasFailed(line)) this.#failed.add({ order, record: line });
  }
}

/** The same for a line in memory and for its copy in the log. */
export function identityOf(line: LogLine | OpenRecord): string {
  if (line.type === 'stage') return `${line.at} ${line.totalMs} ${line.stage} ${line.task}`;
  return line.type === 'request' ? line.id : `${line.type} ${line.id}`;
}
