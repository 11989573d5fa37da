import type { Clock } from '../../core/clock.ts';
import type { Upstream } from '../../core/settings.ts';
import type { EngineReading } from '../../measure/observation.ts';
import type { Replica } from '../replicas/replica.ts';
import type { Routes } from '../routes.ts';
import { GaugeReader } from './gauge-reader.ts';

const EVERY_MS = 1000;

interface EngineListener {
  onReading(reading: EngineReading): void;
  notice(message: string): void;
}

/** Reads the gauges of each replica whose upstream has `engineMetrics`. It keeps no reading, so none can go stale. */
export class EngineWatch {
  readonly #routes: Routes;
  readonly #clock: Clock;
  readonly #listener: EngineListener;
  readonly #readers = new Map<Replica, GaugeReader>();
  /** Only the first read of a replica can show a wrong setting. A later failure is the server's bad moment. */
  readonly #tried = new WeakSet<Replica>();
  #stopTimer: (() => void) | null = null;

  constructor(routes: Routes, clock: Clock, listener: EngineListener) {
    this.#routes = routes;
    this.#clock = clock;
    this.#listener = listener;
  }

  /** To be called whenever the routes have been set. It goes on by itself while any of them has `engineMetrics`. */
  poll(): void {
    this.#stopTimer?.();
    const gone = new Map(this.#readers);
    for (const { upstream, load } of this.#routes.all) {
      if (upstream.engineMetrics === false) continue;
      for (const replica of load.replicas.all) {
        gone.delete(replica);
        void this.#read(upstream, replica, upstream.engineMetrics);
      }
    }
    for (const [replica, reader] of gone) {
      this.#readers.delete(replica);
      reader.close();
    }
    const wanted = this.#routes.all.some(({ upstream }) => upstream.engineMetrics !== false);
    this.#stopTimer = wanted ? this.#clock.after(EVERY_MS, () => this.poll()) : null;
  }

  async #read({ name: upstream }: Upstream, replica: Replica, path: string): Promise<void> {
    const { name, origin, pool, authorization } = replica;
    const reader =
      this.#readers.get(replica) ??
      new GaugeReader(pool, this.#clock, authorization ? { authorization } : {});
    this.#readers.set(replica, reader);
    if (reader.busy) return;
    const askedAt = this.#clock.now();
    const result = await reader.read(path);
    if ('load' in result) {
      this.#listener.onReading({ upstream, replica: name, origin, askedAt, load: result.load });
    } else if (!this.#tried.has(replica) && this.#readers.has(replica)) {
      this.#listener.notice(
        `engineMetrics: cannot read the gauges of ${name} in upstream ${upstream} (${result.failure}). Requests are not affected.`,
      );
    }
    this.#tried.add(replica);
  }
}
