// Is anything stuck, and are we within budget?
import { METRICS } from '../src/core/metrics.ts';
import type { Outcome } from '../src/core/record.ts';
import { STALLS_UID } from './frame.ts';
import { NO_STREAMS, NO_TRAFFIC, objectiveLines, percentiles } from './latency-panels.ts';
import { figure, graph, NOT_SCRAPED, type Panel } from './panels.ts';
import { allowance, filtered, INSTANCES, MIN_SAMPLES, OBJECTIVE, outcomeIn, rateBy } from './promql.ts';

const inRange = (selector: string, by = ''): string => `sum by (${by}) (increase(${selector}[$__range]))`;

const samples = filtered(METRICS.objectiveSamples);
const samplesOver = filtered(METRICS.objectiveSamples, '', 'result="over"');
const calls = filtered(METRICS.upstreamRequests);
const endedAs = (...outcomes: Outcome[]): string =>
  filtered(METRICS.upstreamRequests, '', outcomeIn(...outcomes));
const failures = endedAs('upstream_error', 'truncated', 'unreachable', 'aborted', 'rejected', 'shutdown');
const unanswered = filtered(METRICS.upstreamUnanswered);
const otherFailures = endedAs('truncated', 'rejected', 'shutdown');
const STALLS_LINK = `/d/${STALLS_UID}?\${__url_time_range}&\${__all_variables}`;

export function firingAlerts(): Panel {
  const labels = [
    'alertname',
    'upstream',
    'replica',
    'gen_ai_request_model',
    'budget',
    'measure',
    'kind',
    'sink',
    'instance',
  ];
  const firing = 'ALERTS{job=~"$job", alertname=~"Tailspan.+", alertstate="firing"}';
  const none = `label_replace(0 * count(${INSTANCES}{job=~"$job"}), "alertname", "None", "", "")`;
  return figure({
    title: 'Firing alerts',
    description: 'The alerts of config/alerts.yml that fire at the end of the time range, on every upstream.',
    expr: `count by (${labels.join(', ')}) (${firing}) or on () ${none}`,
    names: labels.map((label) => `{{${label}}}`).join(' '),
    unit: 'short',
    redAt: 1,
    whenEmpty: 'No alert rules are loaded',
    width: 24,
  });
}

export function statusPanels(): Panel[] {
  return [
    firingAlerts(),
    figure({
      title: 'Stalled now',
      description:
        'Stalls that hold on open streams, on every upstream. A stream stalled in two ways counts twice.',
      expr: `sum(${filtered(METRICS.stalledStreams)})`,
      unit: 'short',
      redAt: 1,
      link: STALLS_LINK,
      whenEmpty: NOT_SCRAPED,
    }),
    figure({
      title: 'Oldest open stream',
      description: 'Age of the oldest LLM call that has not ended; 0 when none is open.',
      expr: `max(${filtered(METRICS.oldestStream)})`,
      unit: 's',
      whenEmpty: NOT_SCRAPED,
    }),
    figure({
      title: 'Stalls',
      description: 'Stalls flagged in the time range, those that recovered included.',
      expr: `round(${inRange(filtered(METRICS.stalls))})`,
      unit: 'short',
      redAt: 1,
      link: STALLS_LINK,
      whenEmpty: NOT_SCRAPED,
    }),
    figure({
      title: 'Allowance used',
      description: `A p95 allows 5% of samples over its limit. This is the worst objective with ${MIN_SAMPLES} samples in the time range; past 100% it is missed.`,
      expr: `max(${inRange(samplesOver, OBJECTIVE)} / (${inRange(samples, OBJECTIVE)} >= ${MIN_SAMPLES}) / (${allowance()}))`,
      unit: 'percentunit',
      redAt: 1,
      whenEmpty: 'No objective to judge',
    }),
    figure({
      title: 'Failed',
      description:
        'Share of calls in the time range that failed. Of 4xx replies and of stalled calls that clients gave up on, only the larger count is in it.',
      expr: `(${inRange(unanswered)} + ${inRange(otherFailures)} > ${inRange(failures)} or ${inRange(failures)}) / (${inRange(calls)} > 0)`,
      unit: 'percentunit',
      whenEmpty: NO_TRAFFIC,
    }),
    figure({
      title: 'Calls',
      description: 'LLM calls that ended in the time range.',
      expr: `round(${inRange(calls)})`,
      unit: 'short',
      whenEmpty: NOT_SCRAPED,
    }),
    graph({
      title: 'First token',
      description: 'Request received to first token, with its objectives dashed. A dot opens a trace.',
      queries: [...percentiles(METRICS.firstToken), objectiveLines('firstToken', METRICS.firstToken)],
      unit: 's',
      whenEmpty: NO_STREAMS,
    }),
    graph({
      title: 'Total',
      description:
        'Request received to the end of the reply, with its objectives dashed. A dot opens a trace.',
      queries: [...percentiles(METRICS.total), objectiveLines('total', METRICS.total)],
      unit: 's',
      whenEmpty: NO_TRAFFIC,
    }),
    graph({
      title: 'Share over objective',
      description:
        'Counted against each limit, not read from buckets. A p95 is met under 5%, a p99 under 1%.',
      queries: [
        {
          expr: `${rateBy(OBJECTIVE, samplesOver)} / (${rateBy(OBJECTIVE, samples)} > 0)`,
          legend: '{{budget}} {{measure}} {{percentile}}',
        },
      ],
      unit: 'percentunit',
      whenEmpty: 'No samples under an objective',
    }),
  ];
}
