// Turns short panel descriptions into Grafana's JSON, filling in what the SDK leaves out.
import * as common from '@grafana/grafana-foundation-sdk/common';
import * as dashboard from '@grafana/grafana-foundation-sdk/dashboard';
import * as prometheus from '@grafana/grafana-foundation-sdk/prometheus';
import * as stat from '@grafana/grafana-foundation-sdk/stat';
import * as timeseries from '@grafana/grafana-foundation-sdk/timeseries';

export const PROMETHEUS = { type: 'prometheus', uid: '$datasource' };
export const NOT_SCRAPED = 'No tailspan found';
// Not "none": a rate needs two scrapes.
export const NO_TRAFFIC = 'Too few requests to show';
export const NO_STREAMS = 'Too few streams to show';

export interface PanelQuery {
  expr: string;
  legend: string;
  /** Grafana fetches exemplars once for each metric in a panel, so one query asks for them. */
  exemplars?: boolean;
  /** Drawn as a dashed red line. */
  limit?: boolean;
}

interface PanelSpec {
  title: string;
  description: string;
  unit: 's' | 'short' | 'percentunit' | 'bytes' | 'reqps';
  /** Shown in place of "No data". An unmeasured latency is never drawn as 0. */
  whenEmpty: string;
}

export interface Panel {
  id(id: number): Panel;
  build(): dashboard.Panel;
}

const refIdAt = (index: number): string => String.fromCharCode('A'.charCodeAt(0) + index);

function described<Builder extends stat.PanelBuilder | timeseries.PanelBuilder>(
  builder: Builder,
  spec: PanelSpec,
): Builder {
  builder
    .title(spec.title)
    .description(spec.description)
    .datasource(PROMETHEUS)
    .unit(spec.unit)
    .noValue(spec.whenEmpty);
  return builder;
}

/**
 * Grafana makes `$__rate_interval` at least four times a query's minimum step. Left unset, that is the data
 * source's scrape interval, whose default of 15 s leaves every rate empty when the real one is a minute.
 */
function rangeQuery(query: PanelQuery, index: number): prometheus.DataqueryBuilder {
  return new prometheus.DataqueryBuilder()
    .refId(refIdAt(index))
    .expr(query.expr)
    .legendFormat(query.legend)
    .exemplar(query.exemplars ?? false)
    .interval('$step')
    .range();
}

/** The SDK puts every link into the dashboard's drop-down menu, and has no way to take it out. */
export function inPlainSight(link: dashboard.DashboardLinkBuilder): { build(): dashboard.DashboardLink } {
  return { build: () => ({ ...link.build(), placement: undefined }) };
}

/** One figure, as of the end of the time range. It turns red at `redAt`. */
export function figure(spec: PanelSpec & { expr: string; redAt?: number; link?: string }): Panel {
  const steps =
    spec.redAt === undefined
      ? [{ value: null, color: 'text' }]
      : [
          { value: null, color: 'green' },
          { value: spec.redAt, color: 'red' },
        ];
  const query = new prometheus.DataqueryBuilder().refId('A').expr(spec.expr).instant();
  const panel = described(new stat.PanelBuilder(), spec)
    .span(4)
    .height(4)
    .withTarget(query)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(['lastNotNull']))
    .graphMode(common.BigValueGraphMode.None)
    .thresholds(new dashboard.ThresholdsConfigBuilder().mode(dashboard.ThresholdsMode.Absolute).steps(steps));
  if (spec.link === undefined) return panel;
  return panel.dataLinks([inPlainSight(new dashboard.DashboardLinkBuilder('Details').url(spec.link))]);
}

export function graph(spec: PanelSpec & { queries: PanelQuery[] }): Panel {
  const panel = described(new timeseries.PanelBuilder(), spec)
    .span(12)
    .height(7)
    .targets(spec.queries.map(rangeQuery))
    .min(0)
    .tooltip(
      new common.VizTooltipOptionsBuilder()
        .mode(common.TooltipDisplayMode.Multi)
        .sort(common.SortOrder.Descending),
    )
    .legend(
      new common.VizLegendOptionsBuilder()
        .showLegend(true)
        .displayMode(common.LegendDisplayMode.List)
        .placement(common.LegendPlacement.Bottom),
    );
  for (const [index, query] of spec.queries.entries()) {
    if (!query.limit) continue;
    panel.overrideByQuery(refIdAt(index), [
      { id: 'custom.lineStyle', value: { fill: 'dash', dash: [10, 10] } },
      { id: 'custom.showPoints', value: 'never' },
      { id: 'color', value: { mode: 'fixed', fixedColor: 'red' } },
    ]);
  }
  return panel;
}
