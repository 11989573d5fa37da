import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadSettings } from '../../src/config/load.ts';
import { VERSION } from '../../src/core/version.ts';
import { configFile } from '../support/config.ts';
import { anchorsOf, codeBlocks, linksOf, PAGES, readPage } from '../support/markdown.ts';
import { ROOT } from '../support/needs.ts';
import { runCli } from '../support/processes.ts';

const blocks = PAGES.flatMap(codeBlocks);

/** The first keys of the examples that configure another program: Prometheus, and GitHub Actions. */
const FOREIGN_KEYS = ['global', 'jobs'];

test.each(blocks.filter(({ language }) => language === 'yaml'))('the YAML at $place is valid', ({ text }) => {
  const keys = Object.keys(parse(text, { merge: true }) ?? {});
  if (keys.some((key) => FOREIGN_KEYS.includes(key))) return void expect(keys).not.toContain('budgets');
  const variables = [...text.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [name, 'http://127.0.0.1:8000']);
  expect(() => loadSettings({ config: configFile(text) }, Object.fromEntries(variables))).not.toThrow();
});

function leadsSomewhere(from, target) {
  const [path, anchor] = target.split('#');
  const file = path === '' ? from : join(dirname(from), path);
  return existsSync(join(ROOT, file)) && (!anchor || anchorsOf(file).includes(anchor));
}

test.each(PAGES)('every link in %s leads to a file and a heading', (page) => {
  const relative = linksOf(page).filter((target) => !/^https?:/.test(target));
  expect(relative.filter((target) => !leadsSomewhere(page, target))).toEqual([]);
});

test('every page that an alert, a dashboard or the code names is there', () => {
  const named = ['src', 'config', 'grafana', 'examples']
    .flatMap((folder) =>
      readdirSync(join(ROOT, folder), { recursive: true }).map((file) => join(folder, file)),
    )
    .filter((file) => /\.\w+$/.test(file))
    .flatMap((file) => readFileSync(join(ROOT, file), 'utf8').match(/docs\/[\w-]+\.md(#[\w-]+)?/g) ?? []);
  expect(named).toContain('docs/alerts.md#tailspanstreamstalled');
  expect(named.filter((target) => !leadsSomewhere('README.md', target))).toEqual([]);
});

test('the runbooks that the alerts of release 0.2.0 link to are still there', () => {
  const alerts =
    `StreamStalled ObjectiveFastBurn ObjectiveSlowBurn UpstreamErrors StreamsTruncated RequestsRejected
    QueueSaturated ReplicaResting HedgeLimitExhausted TelemetryDropped ProxyDown ProxiesGone`.split(/\s+/);
  const links = alerts.map((name) => `docs/alerts.md#tailspan${name.toLowerCase()}`);
  expect(links.filter((target) => !leadsSomewhere('README.md', target))).toEqual([]);
});

test('the index lists every page', () => {
  const listed = linksOf('docs/README.md').map((target) => join('docs', target.split('#')[0]));
  expect(
    PAGES.filter((page) => page !== 'docs/README.md' && page.startsWith('docs') && !listed.includes(page)),
  ).toEqual([]);
});

test('every command in an example exists, with the flags that it is given', async () => {
  const lines = blocks
    .filter(({ language }) => /^(sh|console)$/.test(language))
    .map(({ text }) => text)
    .join('');
  const flagsByCommand = new Map();
  for (const [, command, rest] of lines
    .replaceAll('\\\n', ' ')
    .matchAll(/(?:^|[ /])tailspan ([a-z]+)(.*)/gm)) {
    const ownFlags = rest.split(/ (?:--|#|\|) /)[0].match(/--[a-z-]+/g) ?? [];
    flagsByCommand.set(command, [...(flagsByCommand.get(command) ?? []), ...ownFlags]);
  }
  expect([...flagsByCommand.keys()]).toContain('serve');
  for (const [command, flags] of flagsByCommand) {
    const { stdout } = await runCli([command, '--help']);
    expect(stdout).toContain(`Usage: tailspan ${command}`);
    expect(stdout.match(/--[a-z-]+/g)).toEqual(expect.arrayContaining(flags));
  }
});

test('the changelog and the deployment name this version', () => {
  expect(/^## (.*)$/m.exec(readPage('CHANGELOG.md'))[1]).toBe(VERSION);
  expect(readPage('config/kubernetes/deployment.yaml')).toContain(`tailspan:${VERSION}`);
});
