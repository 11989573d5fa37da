// The server's own gauges during a cell, where it has them.
import { percentile, sortedSample } from '../analysis/statistics.ts';
import type { EngineLoad } from '../core/record.ts';
import type { GaugeReader } from '../proxy/engine/gauge-reader.ts';

/** The second is TensorRT-LLM's. */
const PATHS = ['/metrics', '/prometheus/metrics'];
const EVERY_MS = 250;
/** Seven hours of a cell. */
const MAX_READINGS = 100_000;

/** Where the server shows its gauges. One that shows none now is not asked again. */
export async function findGauges(reader: GaugeReader, signal: AbortSignal): Promise<string | null> {
  for (const path of PATHS) if (!signal.aborted && 'load' in (await reader.read(path))) return path;
  return null;
}

/** Returns a function that stops, and gives the median of each gauge, or null if none was read. */
export function sampleGauges(reader: GaugeReader, path: string | null): () => EngineLoad | null {
  const loads: EngineLoad[] = [];
  const timer = setInterval(async () => {
    if (path === null || reader.busy || loads.length >= MAX_READINGS) return;
    const result = await reader.read(path);
    if ('load' in result) loads.push(result.load);
  }, EVERY_MS);
  const median = (gauge: keyof EngineLoad): number | null =>
    percentile(sortedSample(loads.map((load) => load[gauge])), 0.5);
  return () => {
    clearInterval(timer);
    if (loads.length === 0) return null;
    return { running: median('running'), waiting: median('waiting'), kvCache: median('kvCache') };
  };
}
