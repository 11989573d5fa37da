// Hedging hides a sick replica from the app. These panels show it, and what the hiding costs.
import { METRICS } from '../src/core/metrics.ts';
import { NO_TRAFFIC } from './latency-panels.ts';
import { graph, NOT_SCRAPED, type Panel } from './panels.ts';
import { filtered, peakOf, rateBy } from './promql.ts';

export function hedgingPanels(): Panel[] {
  const width = 12;
  const first = rateBy('upstream', filtered(METRICS.attempts, '', 'reason="first"'));
  const further = rateBy('upstream, reason, result', filtered(METRICS.attempts, '', 'reason!="first"'));
  return [
    graph({
      title: 'Further attempts',
      description:
        'As a share of requests, by why they were made. One that won saved its request. "failed" includes a move to the next replica when no connection opened.',
      queries: [
        {
          expr: `${further} / on (upstream) group_left () (${first} > 0)`,
          legend: '{{upstream}} {{reason}}: {{result}}',
        },
      ],
      unit: 'percentunit',
      whenEmpty: NO_TRAFFIC,
      width,
    }),
    graph({
      title: 'Hedges skipped a minute',
      description:
        'Second attempts that were due and not made: the limit was used up, no slot was free, or the request was unsafe or too large to send again.',
      queries: [{ expr: `60 * ${rateBy('reason', filtered(METRICS.hedgesSkipped))}`, legend: '{{reason}}' }],
      unit: 'short',
      whenEmpty: NOT_SCRAPED,
      width,
    }),
    graph({
      title: 'Attempts by replica',
      description:
        'A replica that loses or fails far more often than its peers is sick, even while the app sees no error.',
      queries: [
        {
          expr: rateBy('upstream, replica, result', filtered(METRICS.attempts)),
          legend: '{{upstream}} {{replica}} {{result}}',
        },
      ],
      unit: 'reqps',
      whenEmpty: NOT_SCRAPED,
      width,
    }),
    graph({
      title: 'Resting replicas',
      description:
        'At 1, some instance of the proxy rested the replica during that step. An upstream with one URL never rests.',
      queries: [
        {
          expr: `max by (upstream, replica) (${peakOf(METRICS.replicaResting)}) or on (upstream) 0 * max by (upstream) (${filtered(METRICS.openStreams)})`,
          legend: '{{upstream}} {{replica}}',
        },
      ],
      unit: 'short',
      whenEmpty: NOT_SCRAPED,
      width,
    }),
  ];
}
