import type { Clock } from '../../core/clock.ts';
import type { FallbackSettings } from '../../core/settings.ts';
import type { Outgoing } from '../sending.ts';

/** A timer that is this late was delayed by a pause of ours. */
const LATE_MS = 5;

/** Timers run before sockets are read, and the first token may have come while we stood still. */
export function afterReading(clock: Clock, delayMs: number, onDue: () => void): () => void {
  const dueAt = clock.now() + delayMs;
  return clock.after(delayMs, () => (clock.now() - dueAt < LATE_MS ? onDue() : setImmediate(onDue)));
}

/** Tells when a request has waited long enough to move to the other side. A wait in our queue counts too. */
export class FallbackTimer {
  /** `slow`: it may move within the limit on second attempts. `down`: its side answers nobody else either. */
  state: 'early' | 'slow' | 'down' = 'early';
  readonly #outgoing: Outgoing;
  readonly #afterMs: FallbackSettings['afterMs'];
  readonly #onChange: () => void;
  readonly #startedAt: number;
  #cancel: (() => void) | null = null;
  #stopped = false;

  constructor(outgoing: Outgoing, afterMs: FallbackSettings['afterMs'], onChange: () => void) {
    this.#outgoing = outgoing;
    this.#afterMs = afterMs;
    this.#onChange = onChange;
    this.#startedAt = outgoing.context.clock.now();
    this.#look();
  }

  stop(): void {
    this.#stopped = true;
    this.#cancel?.();
  }

  readonly #look = (): void => {
    if (this.#stopped) return;
    const { request, context, description, unhurried, sendings } = this.#outgoing;
    const { answeredAt, fallbackAnsweredAt, replicas } = request.route.load;
    // The patience grows when the reply shows that the model is thinking.
    const afterMs = this.#afterMs ?? request.meter.patienceMs();
    if (!afterMs || unhurried) return;
    const now = context.clock.now();
    const slowAt = this.#startedAt + afterMs;
    const ofUpstream = replicas.allRest ? this.#startedAt : answeredAt;
    const heardAt = sendings.every(({ atFallback }) => atFallback) ? fallbackAnsweredAt : ofUpstream;
    const downAt = Math.max(slowAt, heardAt + afterMs);
    // A whole reply that takes long may only be a long one.
    const slownessCounts = description?.stream || this.#afterMs !== null;
    this.state = now >= downAt ? 'down' : now >= slowAt && slownessCounts ? 'slow' : 'early';
    if (now < downAt)
      this.#cancel = afterReading(context.clock, (now < slowAt ? slowAt : downAt) - now, this.#look);
    if (this.state !== 'early') this.#onChange();
  };
}
