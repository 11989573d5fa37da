import type { Clock } from '../core/clock.ts';
import type { LogLine } from '../core/record.ts';
import { latestLines } from '../log/search.ts';
import type { OtherInstances } from './deps.ts';
import { type History, WINDOW_LINES } from './history.ts';
import { parseInBatches } from './pieces.ts';
import type { Overview } from './views.ts';
import type { Workers } from './workers.ts';

/** A route waits this long for the history, and then answers from what it has. */
const PATIENCE_MS = 1500;
/** With a database, what a look has found is good for this long. */
const FRESH_MS = 1000;
/** A line is in the database this soon after it was written. Those that come later wait for a whole reading. */
const LATE_MS = 3000;
const WHOLE_EVERY_MS = 60_000;

interface RestorationParts {
  history: History;
  log: Workers | null;
  others?: OtherInstances;
  clock: Clock;
  onChange(): void;
}

/**
 * Fills the history from the log when someone first looks, so that a start never pays for it.
 * With a database, each later look adds what the other instances have written since.
 */
export class Restoration {
  state: Overview['log'];
  readonly #parts: RestorationParts;
  #waited: Promise<void> = Promise.resolve();
  #dueAt = Number.NEGATIVE_INFINITY;
  #wholeAt = Number.NEGATIVE_INFINITY;
  #readEpochMs = 0;

  constructor(parts: RestorationParts) {
    this.#parts = parts;
    this.state = parts.log === null ? 'off' : 'reading';
  }

  /** Never rejects. */
  start(): Promise<void> {
    const { clock, log } = this.#parts;
    if (log === null || clock.now() < this.#dueAt) return this.#waited;
    this.#dueAt = Number.POSITIVE_INFINITY;
    this.#waited = new Promise((resolve) => {
      const cancel = clock.after(this.state === 'unreadable' ? 0 : PATIENCE_MS, resolve);
      void this.#restore(log).then(cancel).then(resolve);
    });
    return this.#waited;
  }

  async #restore(log: Workers): Promise<void> {
    const { history, others, clock } = this.#parts;
    const startedEpochMs = clock.epochMs();
    try {
      if (others) history.stalledElsewhere = await others.stalledStreams();
      if (others && clock.now() - this.#wholeAt < WHOLE_EVERY_MS) await this.#readNew(others);
      else await this.#readWhole(log);
      this.#readEpochMs = startedEpochMs;
      this.state = 'read';
    } catch {
      history.stalledElsewhere = [];
      this.state = 'unreadable';
    }
    if (others) this.#dueAt = clock.now() + FRESH_MS;
  }

  async #readWhole(log: Workers): Promise<void> {
    const { history, others, clock, onChange } = this.#parts;
    // The latest requests come at once. The last stall may be a whole log back.
    for (const about of ['latest', 'troubled'] as const) {
      const lines = await parseInBatches<LogLine>(await log.ask({ about }));
      if (lines.length === 0) break;
      history.restore(lines, others !== undefined);
      onChange();
    }
    this.#wholeAt = clock.now();
  }

  async #readNew({ source }: OtherInstances): Promise<void> {
    const written = { sinceEpochMs: this.#readEpochMs - LATE_MS };
    const lines = await latestLines(source, { types: ['request', 'stage', 'client'], written }, WINDOW_LINES);
    // Only tailspan writes to the database, so its lines lack nothing.
    this.#parts.history.restore(lines as LogLine[], true);
    if (lines.length === WINDOW_LINES) this.#wholeAt = Number.NEGATIVE_INFINITY;
  }
}
