// The rows below the first screen, which the runbooks in docs/alerts.md lead to.
import { METRICS, PROCESS_METRICS } from '../src/core/metrics.ts';
import { byModel, filtered, peakBy, quantileOf, rateBy } from './panel-queries.ts';
import { graph, NO_STREAMS, NO_TRAFFIC, NOT_SCRAPED, type Panel } from './panels.ts';
import { IN_JOB, MODEL, OBJECTIVE, proxies } from './promql.ts';

export function objectivePanels(): Panel[] {
  const samples = (...matchers: string[]): string =>
    rateBy(OBJECTIVE, filtered(METRICS.objectiveSamples, ...matchers));
  return [
    graph({
      title: 'Share over objective',
      description:
        'Counted against each limit, not read from buckets. A p95 is met under 5%, a p99 under 1%.',
      queries: [
        {
          expr: `${samples('result="over"')} / (${samples()} > 0)`,
          legend: '{{budget}} {{measure}} {{percentile}}',
        },
      ],
      unit: 'percentunit',
      whenEmpty: 'No samples under an objective',
    }),
    graph({
      title: 'Task time by model ($percentile)',
      description:
        "An agent task's first request to the end of its last, counted once the task has gone idle.",
      queries: byModel('task', METRICS.task),
      unit: 's',
      whenEmpty: 'Too few agent tasks to show',
    }),
  ];
}

export function causePanels(): Panel[] {
  const reported = (type: string): string =>
    rateBy(MODEL, filtered(METRICS.tokens, `type="${type}"`, 'source="reported"'));
  return [
    graph({
      title: "Waits that are not the provider's ($percentile)",
      description:
        "For a slot under maxConcurrent, for the client to read the end, and tailspan's own pauses.",
      queries: [
        { expr: quantileOf(METRICS.queue, '$percentile'), legend: 'queue' },
        { expr: quantileOf(METRICS.flushDelay, '$percentile'), legend: 'flush delay' },
        { expr: quantileOf(METRICS.loopLag, '$percentile'), legend: 'event-loop lag' },
      ],
      unit: 's',
      whenEmpty: NO_TRAFFIC,
    }),
    graph({
      title: 'Open and queued requests',
      description: 'The most in each step. Those that are queued wait for a slot under maxConcurrent.',
      queries: [
        { expr: peakBy('upstream', METRICS.openStreams), legend: '{{upstream}} open' },
        { expr: peakBy('upstream', METRICS.queueDepth), legend: '{{upstream}} queued' },
      ],
      unit: 'short',
      whenEmpty: NOT_SCRAPED,
    }),
    graph({
      title: 'Longest gap by model ($percentile)',
      description: 'The worst pause of each stream, which thousands of short gaps would hide.',
      queries: byModel('maxGap', METRICS.maxGap),
      unit: 's',
      whenEmpty: NO_STREAMS,
    }),
    graph({
      title: 'Prompt and output size ($percentile)',
      description: 'In tokens. Longer prompts delay the first token, and longer answers raise the total.',
      queries: [
        { expr: quantileOf(METRICS.inputTokens, '$percentile'), legend: 'prompt' },
        { expr: quantileOf(METRICS.outputTokens, '$percentile'), legend: 'output' },
      ],
      unit: 'short',
      whenEmpty: NO_TRAFFIC,
    }),
    graph({
      title: 'Cached share by model',
      description:
        "The share of input tokens read from the provider's cache. When it falls, first tokens slow down.",
      queries: [{ expr: `${reported('cached')} / (${reported('input')} > 0)`, legend: `{{${MODEL}}}` }],
      unit: 'percentunit',
      whenEmpty: 'No reply has counted its cached tokens',
    }),
    graph({
      title: 'Prompt changes a minute',
      description: 'Calls that continue another but changed its prompt, by the first part that differs.',
      queries: [{ expr: `60 * ${rateBy('part', filtered(METRICS.promptChanges))}`, legend: '{{part}}' }],
      unit: 'short',
      whenEmpty: 'No prompt has changed',
    }),
  ];
}

export function replicaPanels(): Panel[] {
  return [
    graph({
      title: 'Attempts by replica',
      description:
        'A replica that loses or fails far more often than its peers is sick, even while the app sees no error.',
      queries: [
        {
          expr: `${rateBy('upstream, replica, reason, result', filtered(METRICS.attempts))} > 0`,
          legend: '{{upstream}} {{replica}} {{reason}}: {{result}}',
        },
      ],
      unit: 'reqps',
      whenEmpty: NO_TRAFFIC,
    }),
    graph({
      title: 'First token by replica ($percentile)',
      description:
        'Attempt sent to first token. Hedging hides a slow replica from the app, but not from this.',
      queries: [
        {
          expr: quantileOf(METRICS.replicaFirstToken, '$percentile', ['upstream', 'replica']),
          legend: '{{upstream}} {{replica}}',
        },
      ],
      unit: 's',
      whenEmpty: 'No stream went to an upstream with several replicas',
    }),
  ];
}

export function proxyPanels(): Panel[] {
  // Every other Node program that is scraped has these names too.
  const ofProxies = (expr: string): string => `${expr} and on (job, instance) ${proxies(IN_JOB)}`;
  const cpu = `rate(${PROCESS_METRICS.cpu}{${IN_JOB}}[$__rate_interval])`;
  return [
    graph({
      title: 'CPU',
      description: 'Share of one core. An instance relays on one thread, so add another well before 100%.',
      queries: [{ expr: ofProxies(cpu), legend: '{{instance}}' }],
      unit: 'percentunit',
      whenEmpty: NOT_SCRAPED,
    }),
    graph({
      title: 'Memory',
      description: 'Resident memory of each instance.',
      queries: [{ expr: ofProxies(`${PROCESS_METRICS.memory}{${IN_JOB}}`), legend: '{{instance}}' }],
      unit: 'bytes',
      whenEmpty: NOT_SCRAPED,
    }),
  ];
}
