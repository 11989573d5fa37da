// The first screen: are we all right? Nothing here needs a config, a rule or Tempo.
import { METRICS, type MetricDefinition } from '../src/core/metrics.ts';
import type { Outcome } from '../src/core/record.ts';
import { QUANTILES } from '../src/core/settings.ts';
import { STALLS_UID } from './frame.ts';
import { byModel, countsByModel, filtered, gainBy, quantileOf } from './panel-queries.ts';
import { figure, graph, NO_STREAMS, NO_TRAFFIC, NOT_SCRAPED, type Panel } from './panels.ts';
import { outcomeIn } from './promql.ts';

const STALLS_LINK = `/d/${STALLS_UID}?\${__url_time_range}&\${__all_variables}`;

const p95Of = (histogram: MetricDefinition): string => quantileOf(histogram, QUANTILES.p95, [], '$__range');
const inRange = (selector: string): string => gainBy('', selector, '$__range');
const endedAs = (...outcomes: Outcome[]): string =>
  inRange(filtered(METRICS.upstreamRequests, outcomeIn(...outcomes)));

const calls = inRange(filtered(METRICS.upstreamRequests));
const failures = endedAs('upstream_error', 'truncated', 'unreachable', 'aborted', 'rejected', 'shutdown');
const unanswered = inRange(filtered(METRICS.upstreamUnanswered));
const otherFailures = endedAs('truncated', 'rejected', 'shutdown');

export function stallsByModel(): Panel {
  return graph({
    title: 'Stalls by model',
    description:
      'Flagged in the four steps before each point. "client" means that the app stopped reading; the other kinds are waits for the upstream.',
    queries: [countsByModel('kind', filtered(METRICS.modelStalls))],
    unit: 'short',
    whenEmpty: NOT_SCRAPED,
  });
}

export function statusPanels(): Panel[] {
  return [
    figure({
      title: 'First token p95',
      description: 'Request received to first token, over all streams in the time range.',
      expr: p95Of(METRICS.firstToken),
      unit: 's',
      whenEmpty: NO_STREAMS,
    }),
    figure({
      title: 'Total p95',
      description: 'Request received to the end of the reply, over all calls in the time range.',
      expr: p95Of(METRICS.total),
      unit: 's',
      whenEmpty: NO_TRAFFIC,
    }),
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
      title: 'Stalls',
      description: 'Stalls flagged in the time range, those that recovered included.',
      expr: `round(${inRange(filtered(METRICS.stalls))})`,
      unit: 'short',
      redAt: 1,
      link: STALLS_LINK,
      whenEmpty: NOT_SCRAPED,
    }),
    figure({
      title: 'Failed',
      description:
        'Share of calls in the time range that failed. Of 4xx replies and of stalled calls that clients gave up on, only the larger count is in it.',
      expr: `(${unanswered} + ${otherFailures} > ${failures} or ${failures}) / (${calls} > 0)`,
      unit: 'percentunit',
      redAt: 0.05,
      whenEmpty: NO_TRAFFIC,
    }),
    figure({
      title: 'Calls',
      description: 'LLM calls that ended in the time range.',
      expr: `round(${calls})`,
      unit: 'short',
      whenEmpty: NOT_SCRAPED,
    }),
    graph({
      title: 'First token by model ($percentile)',
      description: 'Request received to first token, with objectives dashed. A dot opens a trace.',
      queries: byModel('firstToken', METRICS.firstToken),
      unit: 's',
      whenEmpty: NO_STREAMS,
    }),
    graph({
      title: 'Total by model ($percentile)',
      description: 'Request received to the end of the reply, with objectives dashed. A dot opens a trace.',
      queries: byModel('total', METRICS.total),
      unit: 's',
      whenEmpty: NO_TRAFFIC,
    }),
    stallsByModel(),
    graph({
      title: 'Failures by model',
      description:
        'Requests in the four steps before each point that did not end well. "client_closed" is a failure only if it stalled.',
      queries: [countsByModel('outcome', filtered(METRICS.requests, 'outcome!="ok"'))],
      unit: 'short',
      whenEmpty: NOT_SCRAPED,
    }),
  ];
}
