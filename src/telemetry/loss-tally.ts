import type { Clock } from '../core/clock.ts';
import { type Losses, UNMEASURED_REASONS, type UnmeasuredReason } from '../core/sink.ts';

const WARNING_INTERVAL_MS = 60_000;
/** On a busy machine the first few are late because the tokenizer is still loading, which is no cause for alarm. */
const ROUGH_ESTIMATES_UNTOLD = 20;
/** Listed so that their counters are born at 0, which lets an alert see the first drop. */
const KNOWN_SINKS = ['log', 'database', 'spans', 'notify', 'metrics', 'terminal', 'estimator', 'tasks'];

/** Counts lost telemetry, and warns of it at most once a minute for each sink. */
export class LossTally implements Losses {
  readonly droppedBySink = new Map(KNOWN_SINKS.map((sink) => [sink, 0]));
  readonly unmeasuredByReason = new Map(UNMEASURED_REASONS.map((reason) => [reason, 0]));
  readonly #warnedAt = new Map<string, number>();
  readonly #clock: Clock;
  readonly #warn: (message: string) => void;

  constructor(clock: Clock, warn: (message: string) => void) {
    this.#clock = clock;
    this.#warn = warn;
  }

  dropped(sink: string, count: number, cause: string): void {
    const total = (this.droppedBySink.get(sink) ?? 0) + count;
    this.droppedBySink.set(sink, total);
    if (sink === 'estimator' && total <= ROUGH_ESTIMATES_UNTOLD) return;
    const now = this.#clock.now();
    if (now - (this.#warnedAt.get(sink) ?? Number.NEGATIVE_INFINITY) < WARNING_INTERVAL_MS) return;
    this.#warnedAt.set(sink, now);
    this.#warn(`dropping ${sink} telemetry (${cause}); ${total} lost so far. Requests are not affected.`);
  }

  unmeasured(reason: UnmeasuredReason): void {
    this.unmeasuredByReason.set(reason, (this.unmeasuredByReason.get(reason) ?? 0) + 1);
  }
}
