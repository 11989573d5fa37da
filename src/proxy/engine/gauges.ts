// An inference server's load, from its metrics in Prometheus's text format.
import type { EngineLoad } from '../../core/record.ts';

/** Those of vLLM, SGLang, TensorRT-LLM and llama.cpp. */
const GAUGES: Record<string, keyof EngineLoad> = {
  'vllm:num_requests_running': 'running',
  'vllm:num_requests_waiting': 'waiting',
  'vllm:kv_cache_usage_perc': 'kvCache',
  'vllm:gpu_cache_usage_perc': 'kvCache',
  'sglang:num_running_reqs': 'running',
  'sglang:num_queue_reqs': 'waiting',
  'sglang:token_usage': 'kvCache',
  trtllm_num_requests_running: 'running',
  trtllm_num_requests_waiting: 'waiting',
  trtllm_kv_cache_utilization: 'kvCache',
  'llamacpp:requests_processing': 'running',
  'llamacpp:requests_deferred': 'waiting',
};

const SAMPLE = new RegExp(String.raw`^(${Object.keys(GAUGES).join('|')})(\{.*\})?[ \t]+(\S+)`, 'gm');
/** Engines serve different requests. Series that differ in another label, such as a GPU's rank, repeat one batch. */
const ENGINE_LABEL = /[{,](?:engine|dp_rank)="([^"]*)"/;
const MAX_SAMPLES = 1000;
const MAX_VALUES: Record<keyof EngineLoad, number> = { running: 1e6, waiting: 1e6, kvCache: 1 };

/** The requests of all its engines, and the fullest KV cache. Null if the text has none of the gauges. */
export function parseGauges(text: string): EngineLoad | null {
  const byEngine: Record<keyof EngineLoad, Map<string | undefined, number>> = {
    running: new Map(),
    waiting: new Map(),
    kvCache: new Map(),
  };
  let samples = 0;
  for (const [, name = '', labels = '', written] of text.matchAll(SAMPLE)) {
    if (++samples > MAX_SAMPLES) return null;
    const gauge = GAUGES[name];
    const value = Number(written);
    if (gauge === undefined || !(value >= 0 && value <= MAX_VALUES[gauge])) continue;
    const engine = ENGINE_LABEL.exec(labels)?.[1];
    byEngine[gauge].set(engine, Math.max(value, byEngine[gauge].get(engine) ?? 0));
  }
  const { running, waiting, kvCache } = byEngine;
  if (running.size + waiting.size + kvCache.size === 0) return null;
  return {
    running: totalOf([...running.values()]),
    waiting: totalOf([...waiting.values()]),
    kvCache: kvCache.size === 0 ? null : Number(Math.max(...kvCache.values()).toFixed(3)),
  };
}

function totalOf(counts: readonly number[]): number | null {
  return counts.length === 0 ? null : Math.round(counts.reduce((sum, count) => sum + count));
}
