import type { Dashboard } from '@grafana/grafana-foundation-sdk/dashboard';
import * as table from '@grafana/grafana-foundation-sdk/table';
import * as tempo from '@grafana/grafana-foundation-sdk/tempo';
import { METRICS } from '../src/core/metrics.ts';
import { causePanels, objectivePanels, proxyPanels, replicaPanels } from './cause-panels.ts';
import { buildDashboard, OVERVIEW_UID, PERCENTILE, STALLS_UID, TEMPO } from './frame.ts';
import { peakBy } from './panel-queries.ts';
import { graph, NOT_SCRAPED, type Panel } from './panels.ts';
import { stallsByModel, statusPanels } from './status-panels.ts';

export function overviewDashboard(): Dashboard {
  return buildDashboard({
    uid: OVERVIEW_UID,
    title: 'tailspan',
    description: 'Tail latency, stalls and failures of LLM traffic.',
    namesFrom: METRICS.requests,
    ownVariable: PERCENTILE,
    panels: statusPanels(),
    collapsedRows: {
      'Objectives and agent tasks': objectivePanels(),
      'Why is it slow?': causePanels(),
      'Replicas and the fallback': replicaPanels(),
      'The proxy itself': proxyPanels(),
    },
  });
}

/** The stall table's fields, by the names that Grafana gives them, and their headings. */
const STALL_COLUMNS = {
  'Start time': 'Waiting since',
  'tailspan.stall.text': 'What happened',
  'gen_ai.request.model': 'Model',
  'tailspan.upstream': 'Upstream',
  'tailspan.app': 'App',
  'tailspan.id': 'Request',
  'Span ID': 'Trace',
};
const UNWANTED_COLUMNS = ['Trace Service', 'Trace Name', 'Name', 'Duration', 'tailspan.budget'];
/** The attribute that each variable filters. It becomes a column too. */
const STALL_FILTERS = {
  budget: 'tailspan.budget',
  upstream: 'tailspan.upstream',
  model: 'gen_ai.request.model',
  app: 'tailspan.app',
};

function stallTable(): Panel {
  // In a raw string, the backslashes that escape a name reach the regular expression.
  const filters = Object.entries(STALL_FILTERS).map(
    ([variable, attribute]) => `span.${attribute} =~ \`\${${variable}:regex}\``,
  );
  const stalls = `{ name = "stall" && ${filters.join(' && ')} }`;
  const options = {
    excludeByName: Object.fromEntries(UNWANTED_COLUMNS.map((name) => [name, true])),
    indexByName: Object.fromEntries(Object.keys(STALL_COLUMNS).map((name, index) => [name, index])),
    renameByName: STALL_COLUMNS,
  };
  return new table.PanelBuilder()
    .title('Stalls')
    .description(
      'The latest 50 in the time range, from Tempo. Each was sent while its stream was still open.',
    )
    .datasource({ type: 'tempo', uid: '$tempo' })
    .noValue('No stalls in this range')
    .span(24)
    .height(12)
    .withTransformation({ id: 'organize', options })
    .overrideByName(STALL_COLUMNS['tailspan.stall.text'], [
      { id: 'custom.width', value: 560 },
      { id: 'custom.wrapText', value: true },
    ])
    .withTarget(
      new tempo.DataqueryBuilder()
        .refId('A')
        .queryType(tempo.TempoQueryType.Traceql)
        // Without the hint, Tempo returns any matches, not the latest.
        .query(`${stalls} | select(span.tailspan.stall.text, span.tailspan.id) with (most_recent=true)`)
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
    description: 'From a stall alert to what happened, and its trace.',
    // A model whose first request is stalled has no finished one yet.
    namesFrom: METRICS.modelStalls,
    ownVariable: TEMPO,
    panels: [
      stallTable(),
      stallsByModel(),
      graph({
        title: 'Stalled streams',
        description: 'The most open streams that were stalled at once in each step, in every budget.',
        queries: [{ expr: peakBy('kind', METRICS.stalledStreams), legend: '{{kind}}' }],
        unit: 'short',
        whenEmpty: NOT_SCRAPED,
      }),
    ],
  });
}
