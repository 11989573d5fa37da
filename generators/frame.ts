// What every dashboard has around its panels: variables, links, ids and rows.
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import { METRICS, type MetricDefinition } from '../src/core/metrics.ts';
import { QUANTILES } from '../src/core/settings.ts';
import { inPlainSight, type Panel, PROMETHEUS } from './panels.ts';
import { IN_JOB, MODEL, proxies, series } from './promql.ts';

export const OVERVIEW_UID = 'tailspan';
export const STALLS_UID = 'tailspan-stalls';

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

const DATA_SOURCE = new dashboard.DatasourceVariableBuilder('datasource')
  .label('Data source')
  .type('prometheus')
  // Grafana would take the first by name, and in Grafana Cloud offer two that hold only its own figures.
  .current({ text: 'default', value: 'default' })
  .regex('(?!grafanacloud-(?:usage|ml-metrics)).+');
const STEP = choice('step', ['5s', '15s', '30s', '1m', '5m', '15m'], '30s').description(
  'Least time between two points. Each point covers at least four steps, which must hold two scrapes.',
);
export const TEMPO = new dashboard.DatasourceVariableBuilder('tempo').label('Tempo').type('tempo');
export const PERCENTILE = choice('percentile', Object.values(QUANTILES).map(String), String(QUANTILES.p95));

interface DashboardSpec {
  uid: string;
  title: string;
  description: string;
  /** Its labels give the models and apps to choose from. */
  namesFrom: MetricDefinition;
  ownVariable: typeof TEMPO | typeof PERCENTILE;
  panels: Panel[];
  /** Rows below those, by title. Grafana sends their queries only once they are opened. */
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
    .variables([
      DATA_SOURCE,
      filter('job', proxies()),
      filter('upstream', series(METRICS.openStreams.name, IN_JOB)),
      filter('model', series(spec.namesFrom.name, IN_JOB), MODEL),
      filter('app', series(spec.namesFrom.name, IN_JOB)),
      // Other programs export the same gen_ai_server_* names. Only ours have a budget, so "All" demands one.
      filter('budget', series(METRICS.stalls.name, IN_JOB), 'budget', '.+'),
      spec.ownVariable,
      STEP,
    ]);
  let lastId = 0;
  for (const panel of spec.panels) builder.withPanel(panel.id(++lastId));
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
