// The committed dashboards, and their queries as Grafana would send them.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './needs.ts';

export const dashboards = readdirSync(join(ROOT, 'grafana')).map((file) =>
  JSON.parse(readFileSync(join(ROOT, 'grafana', file), 'utf8')),
);

export const panelsOf = (dashboard) =>
  dashboard.panels.flatMap((panel) => (panel.type === 'row' ? panel.panels : panel));

/** Every Prometheus query, with its panel. */
export const panelQueries = dashboards
  .flatMap(panelsOf)
  .filter((panel) => panel.datasource.type === 'prometheus')
  .flatMap((panel) => panel.targets.map((target) => ({ ...target, panel })));

export const variables = dashboards.flatMap((dashboard) => dashboard.templating.list);

const onImport = Object.fromEntries(
  variables.map((each) => [each.name, each.allValue ?? each.current?.value]),
);

/** Fills in variables: those in `chosen`, and the rest as they stand after an import. */
export function interpolate(query, chosen = {}) {
  const values = {
    ...onImport,
    __interval: '30s',
    __rate_interval: '2m',
    __range: '30m',
    __range_s: '1800',
    ...chosen,
  };
  return query.replace(/\$(\w+)|\$\{(\w+):regex\}/g, (_, plain, formatted) => {
    const name = plain ?? formatted;
    if (!values[name]) throw new Error(`no value for $${name} in ${query}`);
    return values[name];
  });
}
