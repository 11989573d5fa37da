// Where the time goes: by model, between tokens, and over whole tasks.
import { METRICS, type MetricDefinition } from '../src/core/metrics.ts';
import { type Measure, QUANTILES } from '../src/core/settings.ts';
import { bucketsOf, labelSetsOf, quantileOf } from './histogram-queries.ts';
import { graph, latencyHeatmap, type Panel, type PanelQuery } from './panels.ts';
import { filtered, rateBy } from './promql.ts';

// Not "none": a rate needs two scrapes.
export const NO_TRAFFIC = 'Too few requests to show';
export const NO_STREAMS = 'Too few streams to show';
const NO_TASKS = 'Too few agent tasks to show';
const MODEL = 'gen_ai_request_model';
/** Their samples each belong to one request, and so to one trace. */
const WITH_EXEMPLARS = new Set<MetricDefinition>([
  METRICS.firstToken,
  METRICS.firstContent,
  METRICS.total,
  METRICS.maxGap,
  METRICS.queue,
  METRICS.flushDelay,
]);

export function percentiles(histogram: MetricDefinition): PanelQuery[] {
  return Object.entries(QUANTILES).map(([legend, quantile], index) => ({
    expr: quantileOf(histogram, quantile),
    legend,
    exemplars: index === 0 && WITH_EXEMPLARS.has(histogram),
  }));
}

/** Only for budgets that have samples in `histogram`: a stage's `total` is not a request's. */
export function objectiveLines(
  measure: Measure,
  histogram: MetricDefinition,
  ...matchers: string[]
): PanelQuery {
  const limits = filtered(METRICS.objective, '', `measure="${measure}"`, ...matchers);
  return {
    expr: `max by (budget, percentile) (${limits}) and on (budget) ${labelSetsOf(histogram)}`,
    legend: '{{budget}} objective {{percentile}}',
    limit: true,
  };
}

function splitBy(label: string, measure: Measure, histogram: MetricDefinition): PanelQuery[] {
  return [
    {
      expr: quantileOf(histogram, '$percentile', label),
      legend: `{{${label}}}`,
      exemplars: WITH_EXEMPLARS.has(histogram),
    },
    objectiveLines(measure, histogram, 'percentile="$percentile"'),
  ];
}

function tailRatio(name: string, histogram: MetricDefinition): PanelQuery {
  const [p99, p50] = [QUANTILES.p99, QUANTILES.p50].map((quantile) => quantileOf(histogram, quantile, MODEL));
  return { expr: `(${p99}) / (${p50})`, legend: `{{${MODEL}}} ${name}` };
}

export function tailPanels(): Panel[] {
  return [
    graph({
      title: 'First token by model ($percentile)',
      description: 'Request received to first token of any kind, reasoning and tool calls included.',
      queries: splitBy(MODEL, 'firstToken', METRICS.firstToken),
      unit: 's',
      whenEmpty: NO_STREAMS,
    }),
    graph({
      title: 'First content by model ($percentile)',
      description: 'Request received to the first answer text that a person sees.',
      queries: splitBy(MODEL, 'firstContent', METRICS.firstContent),
      unit: 's',
      whenEmpty: NO_STREAMS,
    }),
    graph({
      title: 'Total by model ($percentile)',
      description: 'Request received to the end of the reply.',
      queries: splitBy(MODEL, 'total', METRICS.total),
      unit: 's',
      whenEmpty: NO_TRAFFIC,
    }),
    latencyHeatmap({
      title: 'First token heatmap',
      description: 'Two bands mean two populations, such as cache hits and misses. A dot opens a trace.',
      expr: bucketsOf(METRICS.firstToken),
      whenEmpty: NO_STREAMS,
    }),
    latencyHeatmap({
      title: 'Total heatmap',
      description: 'Every request by its total time; the lone cells at the top are the tail.',
      expr: bucketsOf(METRICS.total),
      whenEmpty: NO_TRAFFIC,
    }),
    graph({
      title: 'p99:p50',
      description: 'How many times slower the tail is than the median.',
      queries: [tailRatio('total', METRICS.total), tailRatio('first token', METRICS.firstToken)],
      unit: 'suffix:×',
      whenEmpty: NO_TRAFFIC,
    }),
  ];
}

export function tokenPanels(): Panel[] {
  const reported = (type: string): string =>
    rateBy(MODEL, filtered(METRICS.tokens, '', `type="${type}"`, 'source="reported"'));
  return [
    graph({
      title: 'Token gaps',
      description: 'Every wait between two tokens.',
      queries: percentiles(METRICS.gap),
      unit: 's',
      whenEmpty: NO_STREAMS,
    }),
    graph({
      title: 'Longest gap by model ($percentile)',
      description: 'The worst pause of each stream, which thousands of short gaps would hide.',
      queries: splitBy(MODEL, 'maxGap', METRICS.maxGap),
      unit: 's',
      whenEmpty: NO_STREAMS,
    }),
    graph({
      title: 'Tokens a second by model ($percentile)',
      description: 'Speed of one stream. At 0.95, 95% of streams were at least this fast.',
      queries: [
        { expr: `1 / (${quantileOf(METRICS.timePerToken, '$percentile', MODEL)})`, legend: `{{${MODEL}}}` },
      ],
      unit: 'suffix: tokens/s',
      whenEmpty: NO_STREAMS,
    }),
    graph({
      title: 'Prompt size',
      description: 'Input tokens of each request. Longer prompts delay the first token.',
      queries: percentiles(METRICS.inputTokens),
      unit: 'short',
      whenEmpty: NO_TRAFFIC,
    }),
    graph({
      title: 'Output size',
      description: 'Output tokens of each request. Longer answers raise the total with no fault anywhere.',
      queries: percentiles(METRICS.outputTokens),
      unit: 'short',
      whenEmpty: NO_TRAFFIC,
    }),
    graph({
      title: 'Token throughput',
      description: 'All streams together. Cached tokens are part of input, and reasoning tokens of output.',
      queries: [{ expr: rateBy('type, source', filtered(METRICS.tokens)), legend: '{{type}} ({{source}})' }],
      unit: 'suffix: tokens/s',
      whenEmpty: NO_TRAFFIC,
    }),
    graph({
      title: 'Cached share by model',
      description:
        "The share of input tokens read from the provider's cache. When it falls, first tokens slow down.",
      queries: [{ expr: `${reported('cached')} / (${reported('input')} > 0)`, legend: `{{${MODEL}}}` }],
      unit: 'percentunit',
      whenEmpty: 'No reply has counted its cached tokens',
      width: 12,
    }),
    graph({
      title: 'Prompt changes a minute',
      description: 'Calls that continue another but changed its prompt, by the first part that differs.',
      queries: [{ expr: `60 * ${rateBy('part', filtered(METRICS.promptChanges))}`, legend: '{{part}}' }],
      unit: 'short',
      whenEmpty: 'No prompt has changed',
      width: 12,
    }),
  ];
}

export function taskPanels(): Panel[] {
  return [
    graph({
      title: 'Task time',
      description:
        "An agent task's first request to the end of its last. It appears once the task has gone idle.",
      queries: [...percentiles(METRICS.task), objectiveLines('task', METRICS.task)],
      unit: 's',
      whenEmpty: NO_TASKS,
    }),
    graph({
      title: 'Task time by model ($percentile)',
      description: 'By the model of the first call. The model with the best first token can lose here.',
      queries: splitBy(MODEL, 'task', METRICS.task),
      unit: 's',
      whenEmpty: NO_TASKS,
    }),
    graph({
      title: 'Stages ($percentile)',
      description: 'Steps that the app posts to /_tailspan/stage, such as retrieval.',
      queries: splitBy('stage', 'total', METRICS.stage),
      unit: 's',
      whenEmpty: 'Too few stages to show',
    }),
  ];
}
