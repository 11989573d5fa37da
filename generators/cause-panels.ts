// Us, the client or the provider?
import { METRICS, PROCESS_METRICS } from '../src/core/metrics.ts';
import { QUANTILES } from '../src/core/settings.ts';
import { gainBy, quantileOf } from './histogram-queries.ts';
import { NO_STREAMS, NO_TRAFFIC, objectiveLines, percentiles } from './latency-panels.ts';
import { graph, NOT_SCRAPED, type Panel } from './panels.ts';
import { filtered, peakOf, proxies, rateBy } from './promql.ts';

/** Node's own metric names are shared with every other Node program that Prometheus scrapes. */
const ofProxies = (expr: string): string => `${expr} and on (job, instance) ${proxies('job=~"$job"')}`;

export function stallsByKind(): Panel {
  return graph({
    title: 'Stalls a minute',
    description:
      'By kind. "client" means that the app stopped reading; the others are waits for the upstream.',
    queries: [{ expr: `60 * ${rateBy('kind', filtered(METRICS.stalls))}`, legend: '{{kind}}' }],
    unit: 'short',
    whenEmpty: NOT_SCRAPED,
  });
}

export function stallsByModel(): Panel {
  const stalls = gainBy('upstream, gen_ai_request_model, kind', filtered(METRICS.modelStalls));
  return graph({
    title: 'Stalls by model',
    description: 'Stalls that were flagged in the four steps or more before each point.',
    queries: [
      {
        expr: `round(${stalls}) or on () 0 * count(${proxies('job=~"$job"')})`,
        legend: '{{upstream}} {{gen_ai_request_model}} {{kind}}',
      },
    ],
    unit: 'short',
    whenEmpty: NOT_SCRAPED,
  });
}

export function trafficPanels(): Panel[] {
  return [
    graph({
      title: 'Outcomes',
      description:
        'How LLM calls ended. Fast failures stay out of the latency panels, so look for them here.',
      queries: [{ expr: rateBy('outcome', filtered(METRICS.upstreamRequests)), legend: '{{outcome}}' }],
      unit: 'reqps',
      whenEmpty: NOT_SCRAPED,
    }),
    graph({
      title: 'Outcomes by model',
      description: 'All requests. A model that no upstream has accepted yet is "other".',
      queries: [
        {
          expr: rateBy('gen_ai_request_model, outcome', filtered(METRICS.requests)),
          legend: '{{gen_ai_request_model}} {{outcome}}',
        },
      ],
      unit: 'reqps',
      whenEmpty: NO_TRAFFIC,
    }),
    stallsByKind(),
    graph({
      title: "Open streams and tailspan's queue",
      description:
        'Open requests, and those of them that wait for a slot under maxConcurrent: the most in each step.',
      queries: [
        { expr: `sum by (upstream) (${peakOf(METRICS.openStreams)})`, legend: '{{upstream}} open' },
        { expr: `sum by (upstream) (${peakOf(METRICS.queueDepth)})`, legend: '{{upstream}} queued' },
      ],
      unit: 'short',
      whenEmpty: NOT_SCRAPED,
    }),
    graph({
      title: "Wait in tailspan's queue",
      description:
        'Time spent waiting for a slot under maxConcurrent, which is part of first token. Under 1 ms is no wait.',
      queries: [...percentiles(METRICS.queue), objectiveLines('queue', METRICS.queue)],
      unit: 's',
      whenEmpty: NO_TRAFFIC,
    }),
    graph({
      title: 'Flush delay',
      description:
        "Last token to last byte on the client's socket. It grows with a slow reader or a late end of stream.",
      queries: percentiles(METRICS.flushDelay),
      unit: 's',
      whenEmpty: NO_STREAMS,
    }),
  ];
}

export function proxyPanels(): Panel[] {
  const width = 6;
  return [
    graph({
      title: 'Event-loop lag (p99)',
      description: "The proxy's own pauses. Token gaps far above this are not its doing.",
      queries: [{ expr: quantileOf(METRICS.loopLag, QUANTILES.p99, 'instance'), legend: '{{instance}}' }],
      unit: 's',
      whenEmpty: NO_TRAFFIC,
      width,
    }),
    graph({
      title: 'CPU',
      description: 'Share of one core. An instance relays on one thread, so add another well before 100%.',
      queries: [
        {
          expr: ofProxies(`rate(${PROCESS_METRICS.cpu}{job=~"$job"}[$__rate_interval])`),
          legend: '{{instance}}',
        },
      ],
      unit: 'percentunit',
      whenEmpty: NOT_SCRAPED,
      width,
    }),
    graph({
      title: 'Memory',
      description: 'Resident memory and used heap of each instance.',
      queries: [
        { expr: ofProxies(`${PROCESS_METRICS.memory}{job=~"$job"}`), legend: '{{instance}} resident' },
        { expr: ofProxies(`${PROCESS_METRICS.heap}{job=~"$job"}`), legend: '{{instance}} heap' },
      ],
      unit: 'bytes',
      whenEmpty: NOT_SCRAPED,
      width,
    }),
    graph({
      title: 'Lost telemetry a minute',
      description:
        'Items that a sink dropped, and bodies forwarded unread. The requests themselves were unharmed.',
      queries: [
        { expr: `60 * ${rateBy('sink', filtered(METRICS.dropped))}`, legend: 'dropped: {{sink}}' },
        { expr: `60 * ${rateBy('reason', filtered(METRICS.unmeasured))}`, legend: 'unmeasured: {{reason}}' },
      ],
      unit: 'short',
      whenEmpty: NOT_SCRAPED,
      width,
    }),
  ];
}
