// The server's own gauges during a cell, where it has them.
import { percentile, sortedSample } from '../analysis/statistics.ts';
import type { Clock } from '../core/clock.ts';
import type { EngineLoad } from '../core/record.ts';
import type { GaugeReader } from '../proxy/engine/gauge-reader.ts';

/** The second is TensorRT-LLM's. */
const PATHS = ['/metrics', '/prometheus/metrics'];
const EVERY_MS = 250;
/** Seven hours of a cell. */
const MAX_READINGS = 100_000;

export class EngineSampler {
  readonly #reader: GaugeReader;
  readonly #clock: Clock;
  #path: string | null = null;

  constructor(reader: GaugeReader, clock: Clock) {
    this.#reader = reader;
    this.#clock = clock;
  }

  /** A server that shows no gauges now is not asked again. */
  async find(signal: AbortSignal): Promise<void> {
    for (const path of PATHS) {
      if (this.#path === null && !signal.aborted && 'load' in (await this.#reader.read(path)))
        this.#path = path;
    }
  }

  /** Returns a function that stops, and gives the median of each gauge, or null if none was read. */
  start(): () => EngineLoad | null {
    const path = this.#path;
    if (path === null) return () => null;
    const loads: EngineLoad[] = [];
    const sample = async (): Promise<void> => {
      stopTimer = this.#clock.after(EVERY_MS, sample);
      if (this.#reader.busy || loads.length >= MAX_READINGS) return;
      const result = await this.#reader.read(path);
      if ('load' in result) loads.push(result.load);
    };
    let stopTimer = this.#clock.after(EVERY_MS, sample);
    const median = (gauge: keyof EngineLoad): number | null =>
      percentile(sortedSample(loads.map((load) => load[gauge])), 0.5);
    return () => {
      stopTimer();
      if (loads.length === 0) return null;
      return { running: median('running'), waiting: median('waiting'), kvCache: median('kvCache') };
    };
  }
}
