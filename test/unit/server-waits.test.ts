import { expect, test } from 'vitest';
import { whyOf } from '../../src/explain/why.ts';
import { parseGauges } from '../../src/proxy/engine/gauges.ts';
import { replicaWaitsOf } from '../../src/telemetry/metrics/attempts.ts';
import { requestRecord } from '../support/log-lines.ts';

const load = (running, waiting, kvCache = null) => ({ running, waiting, kvCache });

test.each([
  [
    "vLLM's engines add up, and the fullest cache counts",
    [
      '# HELP vllm:num_requests_running 9',
      'vllm:num_requests_running{engine="0",model_name="a} 7"} 3.0',
      'vllm:num_requests_running{engine="1",model_name="a} 7"} 4.0 1700000000',
      'vllm:num_requests_waiting{engine="0"} 1e1',
      'vllm:num_requests_waiting_by_reason{engine="0"} 50',
      'vllm:kv_cache_usage_perc{engine="0"} 0.98123',
      'vllm:kv_cache_usage_perc{engine="1"} 0.2',
    ],
    load(7, 10, 0.981),
  ],
  [
    "SGLang's ranks repeat one batch",
    [
      'sglang:num_running_reqs{tp_rank="0"} 4',
      'sglang:num_running_reqs{tp_rank="1"} 4',
      'sglang:num_queue_reqs 2',
    ],
    load(4, 2),
  ],
  ['TensorRT-LLM', ['trtllm_num_requests_waiting 0', 'trtllm_kv_cache_utilization 0.5'], load(null, 0, 0.5)],
  [
    'values that cannot be',
    ['vllm:num_requests_running NaN', 'vllm:num_requests_waiting -1', 'vllm:kv_cache_usage_perc 98'],
    null,
  ],
  ['a page', ['<html>', 'Sign in'], null],
  ['too many series', Array(1001).fill('sglang:num_queue_reqs 2'), null],
])('gauges: %s', (_name, lines, expected) => {
  expect(parseGauges(lines.join('\r\n'))).toEqual(expected);
});

const WHOLE = { stream: false, firstTokenMs: null };

test.each([
  [
    { serverQueueMs: 3800, prefillMs: 100, engine: load(8, 6, 0.98) },
    "It waited 3.8 s in the server's queue, with 5 others, while the KV cache was 98% full.",
  ],
  [{ prefillMs: 20, engine: load(1, 6) }, "It probably waited in the server's queue, with 5 others."],
  [{ prefillMs: 3900, engine: load(1, 5) }, 'The server spent 3.9 s reading the prompt (prefill).'],
  [
    { engine: load(1, 0), inputTokens: 9000 },
    'No request was waiting at the server, so it was probably reading a prompt of 9,000 tokens (prefill).',
  ],
  [{ prefillMs: 20 }, 'Reading the prompt took the server only 20 ms.'],
  [{ serverQueueMs: 5, engine: load(1, 3) }, 'The server had up to 3 requests waiting.'],
  [{ ...WHOLE, engine: load(1, 3) }, 'The server had up to 3 requests waiting.'],
  [{ ...WHOLE, providerMs: 300, engine: load(1, 1) }, "It probably waited in the server's queue."],
  [{ firstTokenMs: 300, prefillMs: 290 }, ''],
  [{ queueMs: 3900, prefillMs: 10, engine: load(1, 3) }, ''],
])('what the server adds to the sentence: %j', (fields, sentence) => {
  const record = requestRecord({ firstTokenMs: 4000, totalMs: 4200, ...fields });
  const without = whyOf({ ...record, serverQueueMs: null, prefillMs: null, engine: null }).text;
  expect(whyOf(record).text).toBe(`${without} ${sentence}`.trim());
});

test('a replica is charged with its own wait, also when it was overtaken', () => {
  const attempt = { firstTokenMs: null, totalMs: 900, stalls: [], outcome: 'cancelled', won: false };
  const winner = { ...attempt, firstTokenMs: 900, outcome: 'ok', won: true };
  const waits = (fields) => replicaWaitsOf(requestRecord({ replica: 'b', firstTokenMs: 900, ...fields }));
  const [first, second] = [
    { replica: 'a', startMs: 0 },
    { replica: 'b', startMs: 800 },
  ];
  expect(waits({ queueMs: 700 })).toEqual([['b', 200]]);
  expect(waits({ replica: null })).toEqual([]);
  expect(
    waits({
      attempts: [
        { ...attempt, ...first },
        { ...winner, ...second },
      ],
    }),
  ).toEqual([
    ['a', 900],
    ['b', 100],
  ]);
  expect(
    waits({
      attempts: [
        { ...winner, ...first },
        { ...attempt, ...second },
      ],
    }),
  ).toEqual([['a', 900]]);
});
