// Values that are each fine alone, but cannot all be meant.
import { isWildcard } from '../core/hosts.ts';
import { type Address, DEFAULT_SETTINGS, MEASURES, PERCENTILES } from '../core/settings.ts';
import { valuesOf } from './fields.ts';
import { formatPath, type Path, type Problem } from './problem.ts';
import type { BudgetEntry, ConfigFile, FallbackEntry } from './schema.ts';

/** Whether a value was refused already. It then looks absent, which must not cause a second error. */
type IsRefused = (path: Path) => boolean;

const CONNECTION_HEADER = /^(?:connection|keep-alive|upgrade|expect|transfer-encoding|content-length)$/i;
const CEILINGS = ['firstToken', 'gap', 'thinking', 'minTokensPerSecond', 'total', 'client'] as const;

export function* findConflicts(config: ConfigFile, isRefused: IsRefused): Generator<Problem> {
  const { listen = DEFAULT_SETTINGS.listen, admin = DEFAULT_SETTINGS.admin } = config;
  if (overlap(listen, admin) && !isRefused(['listen']) && !isRefused(['admin'])) {
    const [key, other] = config.admin ? ['admin', 'listen'] : ['listen', 'admin'];
    yield { path: [key], text: `expected a port of its own, but ${other} has the same one` };
  }

  const upstreams = config.upstreams ?? [];
  const prefixes = upstreams.map((entry, index) =>
    entry && !isRefused(['upstreams', index, 'prefix']) ? (entry.prefix ?? '') : undefined,
  );
  yield* repeats(
    'upstreams',
    'name',
    upstreams.map((entry) => entry?.name),
  );
  yield* repeats('upstreams', 'prefix', prefixes);
  for (const [index, entry] of upstreams.entries()) {
    const path = ['upstreams', index, 'url'];
    if (entry && valuesOf(entry.url).length === 0 && !isRefused(path) && !isRefused([...path, 0])) {
      yield { path, text: "expected the provider's base URL, but there is none", lacking: true };
    }
    if (entry?.fallback)
      yield* fallbackConflicts(entry.fallback, ['upstreams', index, 'fallback'], isRefused);
  }

  for (const [key, other] of [
    ['cert', 'key'],
    ['key', 'cert'],
  ] as const) {
    if (config.tls?.[other] === undefined || config.tls[key] !== undefined || isRefused(['tls', key]))
      continue;
    yield {
      path: ['tls', key],
      text: `expected a file beside tls.${other}, but there is none`,
      lacking: true,
    };
  }
  for (const [index, entry] of (config.notify ?? []).entries()) {
    const path = ['notify', index, 'url'];
    if (entry && entry.url === undefined && !isRefused(path)) {
      yield { path, text: "expected the webhook's URL, but there is none", lacking: true };
    }
  }

  const budgets = config.budgets ?? [];
  yield* repeats(
    'budgets',
    'name',
    budgets.map((entry) => entry?.name),
  );
  for (const [index, entry] of budgets.entries()) {
    const path = ['budgets', index];
    if (entry?.match?.stage !== undefined) yield* stageConflicts(entry, path);
    else if (entry?.stall?.action === 'abort') yield* abortConflicts(entry, path, isRefused);
  }
}

/** Whether two servers could not both listen. */
export function overlap(a: Address, b: Address): boolean {
  const wildcard = [a, b].some(({ host }) => isWildcard(host));
  return a.port !== 0 && a.port === b.port && (wildcard || a.host === b.host);
}

function* repeats(section: string, key: string, values: (string | undefined)[]): Generator<Problem> {
  for (const [index, value] of values.entries()) {
    const first = values.indexOf(value);
    if (value === undefined || first === index) continue;
    const clash = value === '' ? 'already takes the requests that match no prefix' : 'has the same one';
    const text = `expected a ${key} of its own, since ${formatPath([section, first])} ${clash}`;
    yield { path: [section, index, key], text };
  }
}

function* fallbackConflicts(entry: FallbackEntry, path: Path, isRefused: IsRefused): Generator<Problem> {
  const isLacking = (key: 'url' | 'for'): boolean =>
    valuesOf(entry[key]).length === 0 && !isRefused([...path, key]) && !isRefused([...path, key, 0]);
  if (isLacking('url'))
    yield {
      path: [...path, 'url'],
      text: "expected the fallback's base URL, but there is none",
      lacking: true,
    };
  const names = Object.keys(entry.headers ?? {});
  // A name is not quoted: with no space after its colon, it holds the value too.
  if (names.some((name) => !/^[\w.-]+$/.test(name) || CONNECTION_HEADER.test(name))) {
    const text = "expected entries such as api-key: KEY, and no header that is the connection's own";
    yield { path: [...path, 'headers'], text };
  }
  const url = entry.url === undefined ? null : new URL(entry.url);
  url?.searchParams.delete('api-version');
  if (isLacking('for') && (names.length > 0 || url?.username || url?.password || url?.search)) {
    const text = "expected the app keys that may spend the fallback's credentials, or anyone";
    yield { path: [...path, 'for'], text, lacking: true };
  }
}

function* abortConflicts({ stall }: BudgetEntry, budget: Path, isRefused: IsRefused): Generator<Problem> {
  if (CEILINGS.some((key) => stall?.[key] || isRefused([...budget, 'stall', key]))) return;
  const text =
    'abort acts only at a ceiling written in this budget, so expected one beside it, such as gap: 30s';
  yield { path: [...budget, 'stall', 'action'], text };
}

function* stageConflicts(entry: BudgetEntry, budget: Path): Generator<Problem> {
  for (const key of ['model', 'upstream', 'api'] as const) {
    if (entry.match?.[key] === undefined) continue;
    yield {
      path: [...budget, 'match', key],
      text: `a stage has no ${key}, so expected only app beside stage`,
    };
  }
  for (const key of ['hedge', 'max'] as const) {
    if (entry[key])
      yield { path: [...budget, key], text: `a stage is not a request, so expected no ${key} beside stage` };
  }
  if (Object.values(entry.stall ?? {}).some((rule) => rule !== undefined)) {
    const text =
      'a stage is reported after it ends and cannot stall, so expected an objective, such as p95: { total: 300ms }';
    yield { path: [...budget, 'stall'], text };
  }
  for (const quantile of PERCENTILES) {
    for (const measure of MEASURES) {
      if (measure === 'total' || entry[quantile]?.[measure] === undefined) continue;
      yield {
        path: [...budget, quantile, measure],
        text: 'expected total, the only measure that a stage has',
      };
    }
  }
}
