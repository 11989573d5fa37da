// Every metric of ours. The proxy, the dashboards and the alert rules are all built from this list.

export interface MetricDefinition {
  name: string;
  help: string;
  type: 'histogram' | 'counter' | 'gauge';
  labels: readonly string[];
  buckets?: readonly number[];
}

/** The labels of everything that is counted for each request. */
const CALL_LABELS = ['gen_ai_request_model', 'gen_ai_operation_name', 'upstream', 'app', 'budget'] as const;
const OBJECTIVE_LABELS = ['budget', 'measure', 'percentile'] as const;

const TEN_STEPS = [1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8];
const TWENTY_STEPS = [
  1, 1.12, 1.25, 1.4, 1.6, 1.8, 2, 2.25, 2.5, 2.8, 3.2, 3.6, 4, 4.5, 5, 5.6, 6.3, 7.1, 8, 9,
];

/** `steps` repeated in each decade, for bounds from `from` up to but not including `to`. */
function ladder(steps: readonly number[], from: number, to: number): number[] {
  return [-4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6]
    .flatMap((exponent) => steps.map((step) => Number(`${step}e${exponent}`)))
    .filter((bound) => bound >= from && bound < to);
}

const HOUR = 3600;
const LATENCY = [...ladder([1, 2, 5], 0.001, 0.01), ...ladder(TEN_STEPS, 0.01, HOUR), HOUR];
/** Twice as fine where objectives sit, since ten steps a decade leave a p95 barely within 10%. */
const FINE_LATENCY = [
  ...LATENCY.filter((bound) => bound < 0.1),
  ...ladder(TWENTY_STEPS, 0.1, 100),
  ...LATENCY.filter((bound) => bound >= 100),
];
const SIZES = ladder([1, 1.5, 2, 3, 5, 7], 1, 3e6);

const histogram = (
  name: string,
  help: string,
  buckets: readonly number[],
  labels: readonly string[] = CALL_LABELS,
): Required<MetricDefinition> => ({ name, help, type: 'histogram', labels, buckets });

const scalar =
  (type: 'counter' | 'gauge') =>
  (name: string, help: string, labels: readonly string[]): MetricDefinition => ({ name, help, type, labels });
const counter = scalar('counter');
const gauge = scalar('gauge');

export const METRICS = {
  firstToken: histogram(
    'gen_ai_server_time_to_first_token_seconds',
    'Request received to first token, observed when the token arrives.',
    FINE_LATENCY,
  ),
  total: histogram(
    'gen_ai_server_request_duration_seconds',
    'Request received to the end of the exchange.',
    FINE_LATENCY,
  ),
  replicaFirstToken: histogram(
    'tailspan_replica_first_token_seconds',
    'Attempt sent to first token, for each replica of an upstream that has several.',
    LATENCY,
    ['upstream', 'replica'],
  ),
  timePerToken: histogram(
    'gen_ai_server_time_per_output_token_seconds',
    'Mean time for each token after the first, one sample a stream.',
    LATENCY,
  ),
  gap: histogram('tailspan_token_gap_seconds', 'Every wait between two tokens.', LATENCY),
  maxGap: histogram('tailspan_longest_gap_seconds', 'The longest wait for a token in each stream.', LATENCY),
  firstContent: histogram(
    'tailspan_first_content_seconds',
    'Request received to the first answer text.',
    LATENCY,
  ),
  flushDelay: histogram(
    'tailspan_flush_delay_seconds',
    "Last token to the reply's last byte handed to the client's socket.",
    LATENCY,
  ),
  queue: histogram(
    'tailspan_queue_wait_seconds',
    "Time spent in tailspan's own queue, waiting for an upstream slot.",
    LATENCY,
  ),
  task: histogram(
    'tailspan_task_duration_seconds',
    "An agent task's first request to the end of its last.",
    LATENCY,
  ),
  stage: histogram(
    'tailspan_stage_duration_seconds',
    'Steps that the app reports, such as retrieval.',
    LATENCY,
    ['stage', 'app', 'budget'],
  ),
  inputTokens: histogram('tailspan_input_tokens', 'Prompt size of each request.', SIZES),
  outputTokens: histogram('tailspan_output_tokens', 'Output size of each request.', SIZES),
  loopLag: histogram(
    'tailspan_event_loop_lag_seconds',
    "How late the proxy's own timer ran, sampled while requests are open.",
    ladder([1, 2, 5], 0.001, 100),
    [],
  ),
  requests: counter('tailspan_requests_total', 'Finished requests.', [...CALL_LABELS, 'outcome']),
  tokens: counter(
    'tailspan_tokens_total',
    'Tokens by type: input, output, and their parts cached and reasoning.',
    [...CALL_LABELS, 'type', 'source'],
  ),
  promptChanges: counter(
    'tailspan_prompt_changes_total',
    'Calls that continue another but changed its prompt, by the first part that differs.',
    [...CALL_LABELS, 'part'],
  ),
  stalls: counter('tailspan_stalls_total', 'Stalls, counted when they are flagged.', ['budget', 'kind']),
  /** Names the model, and so cannot be born at 0. An alert reads it together with `stalls`. */
  modelStalls: counter('tailspan_model_stalls_total', 'Stalls, with the labels of their request.', [
    ...CALL_LABELS,
    'kind',
  ]),
  objectiveSamples: counter('tailspan_objective_samples_total', 'Samples within and over each objective.', [
    ...OBJECTIVE_LABELS,
    'result',
  ]),
  /** Born at 0 for each upstream and outcome, which a counter with a model label cannot be. */
  upstreamRequests: counter('tailspan_upstream_requests_total', 'Finished LLM calls, by upstream alone.', [
    'upstream',
    'outcome',
  ]),
  upstreamUnanswered: counter(
    'tailspan_upstream_unanswered_total',
    "Calls that erred on the provider's side, were aborted, or stalled and were given up on.",
    ['upstream'],
  ),
  attempts: counter('tailspan_attempts_total', 'Tries at an upstream, counted when their request ends.', [
    'upstream',
    'replica',
    'reason',
    'result',
  ]),
  hedgesSkipped: counter('tailspan_hedges_skipped_total', 'Second attempts that were due and not made.', [
    'budget',
    'reason',
  ]),
  dropped: counter('tailspan_dropped_total', 'Telemetry that had to be dropped.', ['sink']),
  unmeasured: counter('tailspan_unmeasured_total', 'Bodies and events forwarded without being read.', [
    'reason',
  ]),
  stalledStreams: gauge('tailspan_stalled_streams', 'Open streams that are stalled right now.', ['kind']),
  openStreams: gauge('tailspan_open_streams', 'Open requests, queued ones included.', ['upstream']),
  oldestStream: gauge('tailspan_oldest_stream_seconds', 'Age of the oldest open LLM call.', ['upstream']),
  queueDepth: gauge(
    'tailspan_queue_depth',
    "Requests in tailspan's own queue, waiting for an upstream slot.",
    ['upstream'],
  ),
  replicaResting: gauge('tailspan_replica_resting', '1 while a replica is rested for being sick, else 0.', [
    'upstream',
    'replica',
  ]),
  buildInfo: gauge('tailspan_build_info', 'Always 1; its label is the running version.', ['version']),
  objective: gauge('tailspan_objective_seconds', 'Each objective in the config.', OBJECTIVE_LABELS),
} satisfies Record<string, MetricDefinition>;

/** The process's own figures, under the names that Prometheus clients give them. */
export const PROCESS_METRICS = {
  cpu: 'process_cpu_seconds_total',
  memory: 'process_resident_memory_bytes',
  heap: 'nodejs_heap_size_used_bytes',
  startTime: 'process_start_time_seconds',
} as const;

/** Pushed and never scraped. It stands in for `up`, which only a scrape makes. */
export const LAST_PUSH = {
  name: 'tailspan_last_push_time_seconds',
  help: 'When the proxy made this push, or 0 in the last one before an orderly exit.',
  type: 'gauge',
} as const;
