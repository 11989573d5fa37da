import type { Clock } from '../core/clock.ts';
import type { LogLine } from '../core/record.ts';
import type { History } from './history.ts';
import { parseInBatches } from './pieces.ts';
import type { Overview } from './views.ts';
import type { Workers } from './workers.ts';

/** A route waits this long for the history, and then answers from what it has. */
const PATIENCE_MS = 1500;

interface RestorationParts {
  history: History;
  log: Workers | null;
  clock: Clock;
  onChange(): void;
}

/** Fills the history from the log when someone first looks, so that a start never pays for it. */
export class Restoration {
  state: Overview['log'];
  readonly #parts: RestorationParts;
  #waited: Promise<void> | null = null;

  constructor(parts: RestorationParts) {
    this.#parts = parts;
    this.state = parts.log === null ? 'off' : 'reading';
  }

  /** Never rejects. */
  start(): Promise<void> {
    this.#waited ??= new Promise((resolve) => {
      const cancel = this.#parts.clock.after(PATIENCE_MS, resolve);
      void this.#restore().then(cancel).then(resolve);
    });
    return this.#waited;
  }

  async #restore(): Promise<void> {
    const { history, log, onChange } = this.#parts;
    if (log === null) return;
    try {
      // The latest requests come at once. The last stall may be a whole log back.
      for (const about of ['latest', 'troubled'] as const) {
        const lines = await parseInBatches<LogLine>(await log.ask({ about }));
        if (lines.length === 0) break;
        history.restore(lines);
        onChange();
      }
      this.state = 'read';
    } catch {
      this.state = 'unreadable';
    }
  }
}
