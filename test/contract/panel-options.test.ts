// Grafana ignores an option that it does not know, so each panel is compiled against Grafana's own types.
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { dashboards, panelsOf } from '../support/dashboards.ts';
import { ROOT } from '../support/needs.ts';
import { runProcess, tempDir } from '../support/processes.ts';

const PLUGINS = { stat: 'Stat', timeseries: 'TimeSeries', table: 'Table' };
const COMPOSABLE = '@grafana/schema/dist/esm/raw/composable';

const HEAD = [
  "import type * as schema from '@grafana/schema';",
  `import type { TempoQuery } from '${COMPOSABLE}/tempo/dataquery/x/TempoDataQuery_types.gen';`,
  ...Object.entries(PLUGINS).map(
    ([type, name]) =>
      `import type * as ${type} from '${COMPOSABLE}/${type}/panelcfg/x/${name}PanelCfg_types.gen';`,
  ),
  // JSON holds an enum's value, and Grafana fills in whatever is left out.
  // biome-ignore lint/suspicious/noTemplateCurlyInString: this is TypeScript source.
  'type Json<T> = unknown extends T ? unknown : T extends string ? `${T}` : T extends object ? { [K in keyof T]?: Json<T[K]> } : T;',
];

/** Pairs of a type and a value that must have it. */
function claimsOf(panel) {
  const { type, options, fieldConfig, targets, datasource } = panel;
  const { custom = {} } = fieldConfig.defaults;
  const overridden = fieldConfig.overrides
    .flatMap(({ properties }) => properties)
    .map(({ id, value }) =>
      id.startsWith('custom.')
        ? [`${type}.FieldConfig`, { [id.slice(7)]: value }]
        : ['schema.FieldConfig', { [id]: value }],
    );
  return [
    ['schema.Panel', panel],
    [`${type}.Options`, options],
    ...(Object.keys(custom).length > 0 ? [[`${type}.FieldConfig`, custom]] : []),
    ...overridden,
    ...(datasource.type === 'tempo' ? targets.map((target) => ['TempoQuery', target]) : []),
  ];
}

/** The compiler's complaints. */
async function faultsIn(claims) {
  const cwd = tempDir();
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  const lines = claims.map(
    ([type, value], at) => `const claim${at}: Json<${type}> = ${JSON.stringify(value)};`,
  );
  writeFileSync(join(cwd, 'claims.ts'), [...HEAD, ...lines].join('\n'));
  const flags = '--noEmit --strict --skipLibCheck --pretty false --module preserve claims.ts';
  const { stdout, stderr } = await runProcess(join(ROOT, 'node_modules/.bin/tsc'), flags.split(' '), { cwd });
  return (stdout + stderr).split('\n').filter((line) => /^\S/.test(line));
}

const panels = dashboards.flatMap(panelsOf);

test('every panel, row, variable and link has only options that Grafana knows', async () => {
  const frames = dashboards.flatMap(({ panels: all, ...frame }) => [
    ['schema.Dashboard', frame],
    ...all.filter(({ type }) => type === 'row').map((row) => ['schema.RowPanel', row]),
  ]);
  expect(await faultsIn([...frames, ...panels.flatMap(claimsOf)])).toEqual([]);
});

test('a misspelt option, a wrong value and a wrong type are each found', async () => {
  const spoilt = (type, options) => claimsOf({ ...panels.find((panel) => panel.type === type), options });
  const faults = await faultsIn([
    ...spoilt('timeseries', { legend: { showLegnd: true } }),
    ...spoilt('stat', { graphMode: 'nothing' }),
    ...spoilt('table', { frameIndex: 'first' }),
  ]);
  expect(faults).toEqual([/showLegnd/, /nothing/, /'string'/].map((cause) => expect.stringMatching(cause)));
});
