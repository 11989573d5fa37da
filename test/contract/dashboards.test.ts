import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parser as traceql } from '@grafana/lezer-traceql';
import { describe, expect, test } from 'vitest';
import { dashboards, interpolate, panelQueries, panelsOf } from '../support/dashboards.ts';
import { describeWith } from '../support/needs.ts';
import { runProcess, tempDir } from '../support/processes.ts';

const isUnique = (values) => new Set(values).size === values.length;

describe.each(dashboards.map((dashboard) => [dashboard.title, dashboard]))('%s', (_, dashboard) => {
  const panels = panelsOf(dashboard);
  const withRows = [...panels, ...dashboard.panels.filter(({ type }) => type === 'row')];
  const variables = dashboard.templating.list;

  test('imports into any Grafana: no id of its own, and data sources only through variables', () => {
    expect(dashboard.id ?? null).toBeNull();
    const sources = variables.filter((each) => each.type === 'datasource');
    const allowed = sources.map((each) => ({ type: each.query, uid: `$${each.name}` }));
    for (const user of [...panels, ...variables.filter((each) => each.type === 'query')]) {
      expect(allowed).toContainEqual(user.datasource);
    }
  });

  test('uses every variable it defines, and no other', () => {
    const used = [...JSON.stringify(dashboard).matchAll(/\$\{?([a-z]\w*)/g)].map(([, name]) => name);
    expect(new Set(used)).toEqual(new Set(variables.map((each) => each.name)));
  });

  test('gives each panel a description, a unit, and words for when it is empty', () => {
    for (const { title, description, type, fieldConfig } of panels) {
      expect(description, title).toMatch(/^.{20,}\.$/);
      expect(fieldConfig.defaults.noValue, title).toMatch(/^[A-Z]/);
      if (type !== 'table') expect(fieldConfig.defaults.unit, title).toBeTruthy();
    }
  });

  test('shows its link to the other dashboard in plain sight', () => {
    expect(dashboard.links).toMatchObject([{ type: 'dashboards', tags: dashboard.tags, asDropdown: false }]);
    expect(JSON.stringify(dashboard)).not.toContain('inControlsMenu');
  });

  test("starts on Grafana's default data source, and offers none of Grafana Cloud's own", () => {
    const { current, regex } = variables.find(({ name }) => name === 'datasource');
    expect(current.value).toBe('default');
    const names = ['grafanacloud-usage', 'grafanacloud-ml-metrics', 'grafanacloud-acme-prom'];
    expect(names.filter((name) => new RegExp(`^${regex}$`).test(name))).toEqual(['grafanacloud-acme-prom']);
  });

  test("matches no metric's name by a pattern, which Google's managed Prometheus refuses", () => {
    expect(JSON.stringify(dashboard)).not.toContain('__name__');
  });

  test('has distinct ids, titles and query names', () => {
    expect(isUnique(withRows.map((panel) => panel.id))).toBe(true);
    expect(isUnique(panels.map((panel) => panel.title))).toBe(true);
    for (const panel of panels) expect(isUnique(panel.targets.map((target) => target.refId))).toBe(true);
  });

  test('fills the grid with no hole and no overlap', () => {
    const cells = withRows.flatMap(({ gridPos: { x, y, w, h } }) =>
      Array.from({ length: w * h }, (_, at) => (y + Math.floor(at / w)) * 24 + x + (at % w)),
    );
    expect(cells.sort((a, b) => a - b)).toEqual(cells.map((_, at) => at));
  });
});

test('the overview opens on one screen of p95s, stalls and failures, and queries nothing else', () => {
  const { panels } = dashboards.find(({ uid }) => uid === 'tailspan');
  const open = panels.filter(({ collapsed }) => !collapsed);
  expect(open.map(({ title }) => title)).toEqual([
    ...['First token p95', 'Total p95', 'Stalled now', 'Stalls', 'Failed', 'Calls'],
    ...[
      'First token by model ($percentile)',
      'Total by model ($percentile)',
      'Stalls by model',
      'Failures by model',
    ],
  ]);
  // A row of the grid is 38 px.
  expect(Math.max(...open.map(({ gridPos }) => gridPos.y + gridPos.h))).toBeLessThanOrEqual(18);
});

test('every selector is narrowed to the job, and filters match as patterns', () => {
  for (const { expr } of panelQueries) {
    for (const [selector] of expr.matchAll(/\{[^}]*\}/g)) {
      expect(selector).toContain('job=~"$job"');
    }
    expect(expr).not.toMatch(/="\$(job|upstream|model|app|budget)"/);
  }
});

test('a rate spans two scrapes a minute apart, whatever the data source says its interval is', () => {
  for (const { expr, interval, instant } of panelQueries) {
    for (const [window] of expr
      .replaceAll(/max_over_time\([^)]*\[\$__interval\]/g, '')
      .matchAll(/\[.*?\]/g)) {
      expect(window).toBe(instant ? '[$__range]' : '[$__rate_interval]');
    }
    if (!instant) expect(interpolate(interval)).toBe('30s');
  }
});

test('percentiles come from buckets summed over instances', () => {
  for (const { expr } of panelQueries) {
    for (const rest of expr.split('histogram_quantile(').slice(1))
      expect(rest).toMatch(/^\S+, sum by \(le\b/);
  }
});

test("the stall table leads its dashboard with each stall's sentence, and follows an alert's link", () => {
  const [{ targets, transformations }] = dashboards.find(({ uid }) => uid === 'tailspan-stalls').panels;
  const query = interpolate(targets[0].query, { budget: 'chat', upstream: 'gpu', model: 'm' });
  for (const part of [
    'budget =~ `chat`',
    'upstream =~ `gpu`',
    'model =~ `m`',
    'select(span.tailspan.stall.text',
  ])
    expect(query).toContain(part);
  expect(transformations[0].options.indexByName['tailspan.stall.text']).toBe(1);
});

test("the stall table's query is valid TraceQL", () => {
  const faultsIn = (query) => traceql.parse(query).toString().split('⚠').length - 1;
  const { query } = dashboards.flatMap(panelsOf).find((panel) => panel.type === 'table').targets[0];
  expect(faultsIn(interpolate(query))).toBe(0);
  expect(faultsIn(interpolate(query).replace('select', 'selekt'))).toBeGreaterThan(0);
});

describeWith({ programs: ['promtool'] }, 'the tile of calls, over the last 30 minutes', () => {
  test.each([
    ['counts those before the first scrape', '_x40 7x20', '_x40 2390x20', 7],
    ['keeps those before a restart', '_x40 0 7x8 0 2x9', '_x40 2390x9 2990x10', 9],
    ['leaves out the history of an old proxy that is newly scraped', '_x40 7x20', '_x40 0x20', 0],
  ])('%s', async (_, calls, startTimes, value) => {
    const { expr } = panelQueries.find(({ panel }) => panel.title === 'Calls');
    const inputs = { tailspan_upstream_requests_total: calls, process_start_time_seconds: startTimes };
    const check = {
      interval: '1m',
      input_series: Object.entries(inputs).map(([name, values]) => ({
        series: `${name}{job="llm",instance="a"}`,
        values,
      })),
      promql_expr_test: [
        { expr: interpolate(expr), eval_time: '60m', exp_samples: [{ labels: '{}', value }] },
      ],
    };
    const file = join(tempDir(), 'test.yml');
    writeFileSync(file, JSON.stringify({ tests: [check] }));
    expect(await runProcess('promtool', ['test', 'rules', file])).toMatchObject({ code: 0, stderr: '' });
  });
});
