// What every dashboard has around its panels: variables, links, ids and rows.
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import { METRICS } from '../src/core/metrics.ts';
import { QUANTILES } from '../src/core/settings.ts';
import { inPlainSight, type Panel, PROMETHEUS } from './panels.ts';
import { proxies, series } from './promql.ts';

export const OVERVIEW_UID = 'tailspan';
export const STALLS_UID = 'tailspan-stalls';

const IN_JOB = 'job=~"$job"';

function filter(name: string, selector: string, label = name, all = '.*'): dashboard.QueryVariableBuilder {
  const query = `label_values(${selector}, ${label})`;
  return new dashboard.QueryVariableBuilder(name)
    .datasource(PROMETHEUS)
    .query(query)
    .refresh(dashboard.VariableRefresh.OnTimeRangeChanged)
    .sort(dashboard.VariableSort.AlphabeticalAsc)
    .multi(true)
    .includeAll(true)
    .allValue(all)
    .current({ text: 'All', value: '$__all' });
}

function choice(name: string, values: string[], chosen: string): dashboard.CustomVariableBuilder {
  return new dashboard.CustomVariableBuilder(name)
    .values(values.join(','))
    .options(values.map((value) => ({ text: value, value, selected: value === chosen })))
    .current({ text: chosen, value: chosen });
}

// A model whose first request is stalled has no finished one yet.
const requests = series('', `__name__=~"${METRICS.requests.name}|${METRICS.modelStalls.name}"`, IN_JOB);
const budgeted = series('', `__name__=~"${METRICS.stalls.name}|${METRICS.objective.name}"`, IN_JOB);

const VARIABLES = {
  datasource: new dashboard.DatasourceVariableBuilder('datasource').label('Data source').type('prometheus'),
  tempo: new dashboard.DatasourceVariableBuilder('tempo').label('Tempo').type('tempo'),
  job: filter('job', proxies()),
  upstream: filter('upstream', series(METRICS.openStreams.name, IN_JOB)),
  model: filter('model', requests, 'gen_ai_request_model'),
  app: filter('app', requests),
  // Other programs export the same gen_ai_server_* names. Only ours have a budget, so "All" demands one.
  budget: filter('budget', budgeted, 'budget', '.+'),
  percentile: choice('percentile', Object.values(QUANTILES).map(String), String(QUANTILES.p95)),
  step: choice('step', ['5s', '15s', '30s', '1m', '5m', '15m'], '30s').description(
    'Least time between two points. Each point covers at least four steps, which must hold two scrapes.',
  ),
};

interface DashboardSpec {
  uid: string;
  title: string;
  description: string;
  variables: (keyof typeof VARIABLES)[];
  /** Panels under each row's title. */
  rows: Record<string, Panel[]>;
  /** Rows below those. Grafana sends their queries only once they are opened. */
  collapsedRows?: Record<string, Panel[]>;
}

export function buildDashboard(spec: DashboardSpec): dashboard.Dashboard {
  const siblings = new dashboard.DashboardLinkBuilder('tailspan')
    .type(dashboard.DashboardLinkType.Dashboards)
    .tags(['tailspan'])
    .includeVars(true)
    .keepTime(true);
  const builder = new dashboard.DashboardBuilder(spec.title)
    .uid(spec.uid)
    .description(spec.description)
    .tags(['tailspan'])
    .time({ from: 'now-30m', to: 'now' })
    .refresh('30s')
    .tooltip(dashboard.DashboardCursorSync.Crosshair)
    .link(inPlainSight(siblings))
    .variables(spec.variables.map((name) => VARIABLES[name]));
  let lastId = 0;
  for (const [title, panels] of Object.entries(spec.rows)) {
    builder.withRow(new dashboard.RowBuilder(title).id(++lastId));
    for (const panel of panels) builder.withPanel(panel.id(++lastId));
  }
  for (const [title, panels] of Object.entries(spec.collapsedRows ?? {})) {
    const row = new dashboard.RowBuilder(title).id(++lastId);
    for (const panel of panels) row.withPanel(panel.id(++lastId));
    builder.withRow(row);
  }
  return withoutStaleDefaults(builder.build());
}

/** The SDK writes some options that Grafana's schema has no place for. */
function withoutStaleDefaults(built: dashboard.Dashboard): dashboard.Dashboard {
  const stale = ['auto', 'auto_min', 'auto_count', 'footer'];
  return JSON.parse(JSON.stringify(built, (key, value) => (stale.includes(key) ? undefined : value)));
}
