import type { Dashboard } from '@grafana/grafana-foundation-sdk/dashboard';
import * as table from '@grafana/grafana-foundation-sdk/table';
import * as tempo from '@grafana/grafana-foundation-sdk/tempo';
import { METRICS } from '../src/core/metrics.ts';
import { proxyPanels, stallsByKind, stallsByModel, trafficPanels } from './cause-panels.ts';
import { buildDashboard, OVERVIEW_UID, STALLS_UID } from './frame.ts';
import { hedgingPanels } from './hedging-panels.ts';
import { tailPanels, taskPanels, tokenPanels } from './latency-panels.ts';
import { graph, NOT_SCRAPED, type Panel } from './panels.ts';
import { peakOf } from './promql.ts';
import { firingAlerts, statusPanels } from './status-panels.ts';

export function overviewDashboard(): Dashboard {
  return buildDashboard({
    uid: OVERVIEW_UID,
    title: 'tailspan',
    description: 'Stalls, tail latency and objectives of LLM traffic.',
    variables: ['datasource', 'job', 'upstream', 'model', 'app', 'budget', 'percentile', 'step'],
    rows: { 'Is anything stuck, and are we within budget?': statusPanels() },
    collapsedRows: {
      'The tail': tailPanels(),
      Tokens: tokenPanels(),
      'Agent tasks and stages': taskPanels(),
      "The provider, tailspan's queue or the client?": trafficPanels(),
      'Hedging and replicas': hedgingPanels(),
      'The proxy itself': proxyPanels(),
    },
  });
}

const STALL_COLUMNS = [
  'tailspan.stall.cause',
  'tailspan.stall.at_ms',
  'gen_ai.request.model',
  'tailspan.upstream',
  'tailspan.app',
  'tailspan.id',
];

function stallSpans(): Panel {
  // Attributes that a filter names become columns too. Without the hint, Tempo returns any matches, not the latest.
  const stalls = '{ name = "stall" && span.tailspan.stall.kind != "" && span.tailspan.budget =~ "$budget" }';
  const columns = STALL_COLUMNS.map((name) => `span.${name}`).join(', ');
  return new table.PanelBuilder()
    .title('Recent stalls')
    .description(
      'One row for each stall in the chosen budgets, sent while its stream was still open. The span id opens the trace.',
    )
    .datasource({ type: 'tempo', uid: '$tempo' })
    .noValue('No stalls in this range')
    .span(24)
    .height(14)
    .withTarget(
      new tempo.DataqueryBuilder()
        .refId('A')
        .queryType(tempo.TempoQueryType.Traceql)
        .query(`${stalls} | select(${columns}) with (most_recent=true)`)
        .tableType(tempo.SearchTableType.Spans)
        .limit(50)
        .spss(10),
    );
}

/** Apart from the overview, so that a Grafana without Tempo has no broken panel there. */
export function stallsDashboard(): Dashboard {
  return buildDashboard({
    uid: STALLS_UID,
    title: 'tailspan stalls',
    description: 'From a stall alert to its trace.',
    variables: ['datasource', 'tempo', 'job', 'upstream', 'model', 'app', 'budget', 'step'],
    rows: {
      Stalls: [
        firingAlerts(),
        graph({
          title: 'Stalled streams',
          description: 'The most open streams that were stalled at once in each step, in every budget.',
          queries: [{ expr: `sum by (kind) (${peakOf(METRICS.stalledStreams)})`, legend: '{{kind}}' }],
          unit: 'short',
          whenEmpty: NOT_SCRAPED,
        }),
        stallsByKind(),
        stallsByModel(),
      ],
      'Traces (from Tempo)': [stallSpans()],
    },
  });
}
