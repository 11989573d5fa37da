// Values that are each fine alone, but cannot all be meant.
import { isWildcard } from '../core/hosts.ts';
import { type Address, DEFAULT_SETTINGS, MEASURES, PERCENTILES } from '../core/settings.ts';
import { valuesOf } from './fields.ts';
import { formatPath, type Path, type Problem } from './problem.ts';
import type { BudgetEntry, ConfigFile, FallbackEntry, UpstreamEntry } from './schema.ts';

/** Whether a value, or a part of it, was refused already. It then looks absent, which must not cause a second error. */
type IsRefused = (path: Path) => boolean;

const CONNECTION_HEADER = /^(?:connection|keep-alive|upgrade|expect|transfer-encoding|content-length)$/i;
const NOT_A_KEY = /^bearer |,|^(?:\*|all|any|anyone|everyone|true)$/i;
const CEILINGS = ['firstToken', 'gap', 'thinking', 'minTokensPerSecond', 'total', 'client'] as const;

const nameOf = (entry: { name?: string } | null): string | undefined => entry?.name;

export function* findConflicts(config: ConfigFile, isRefused: IsRefused): Generator<Problem> {
  const { listen = DEFAULT_SETTINGS.listen, admin = DEFAULT_SETTINGS.admin } = config;
  if (overlap(listen, admin) && !isRefused(['listen']) && !isRefused(['admin'])) {
    const [key, other] = config.admin ? ['admin', 'listen'] : ['listen', 'admin'];
    yield { path: [key], text: `expected a port of its own, but ${other} has the same one` };
  }

  const upstreams = config.upstreams ?? [];
  const budgets = config.budgets ?? [];
  const prefixes = upstreams.map((entry, index) =>
    entry && !isRefused(['upstreams', index, 'prefix']) ? (entry.prefix ?? '') : undefined,
  );
  yield* repeats('upstreams', 'name', upstreams.map(nameOf));
  yield* repeats('upstreams', 'prefix', prefixes);
  yield* repeats('budgets', 'name', budgets.map(nameOf));
  for (const [path, value, what] of neededValues(config)) {
    if (valuesOf(value).length > 0 || isRefused(path)) continue;
    yield { path, text: `expected ${what}, but there is none`, lacking: true };
  }
  for (const [index, entry] of upstreams.entries()) {
    if (entry?.fallback) yield* fallbackConflicts(entry.fallback, ['upstreams', index, 'fallback']);
  }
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

/** The values that the rest of the file calls for. */
function* neededValues(config: ConfigFile): Generator<[Path, UpstreamEntry['url'], what: string]> {
  const { cert, key } = config.tls ?? {};
  if (key) yield [['tls', 'cert'], cert, 'a file beside tls.key'];
  if (cert) yield [['tls', 'key'], key, 'a file beside tls.cert'];
  for (const [index, entry] of (config.notify ?? []).entries())
    if (entry) yield [['notify', index, 'url'], entry.url, "the webhook's URL"];
  for (const [index, entry] of (config.upstreams ?? []).entries()) {
    if (entry) yield [['upstreams', index, 'url'], entry.url, "the provider's base URL"];
    if (!entry?.fallback) continue;
    const path = ['upstreams', index, 'fallback'];
    yield [[...path, 'url'], entry.fallback.url, "the fallback's base URL"];
    if (hasCredentials(entry.fallback))
      yield [[...path, 'for'], entry.fallback.for, 'the app keys that may spend its credentials, or anyone'];
  }
}

/** A key or model that no request can match would go unnoticed until the outage. */
function* fallbackConflicts({ headers, models, for: keys }: FallbackEntry, path: Path): Generator<Problem> {
  // A name is not quoted: with no space after its colon, it holds the value too.
  if (Object.keys(headers ?? {}).some((name) => !/^[\w.-]+$/.test(name) || CONNECTION_HEADER.test(name))) {
    const text = "expected entries such as api-key: KEY, and no header that is the connection's own";
    yield { path: [...path, 'headers'], text };
  }
  if (valuesOf(keys).some((key) => key !== 'anyone' && NOT_A_KEY.test(key)))
    yield { path: [...path, 'for'], text: 'expected anyone, or keys without "Bearer", as in [KEY1, KEY2]' };
  if (Object.keys(models ?? {}).some((name) => name.includes('*')))
    yield { path: [...path, 'models'], text: 'expected whole model names, with no *' };
}

function hasCredentials({ url = '', headers }: FallbackEntry): boolean {
  const parsed = URL.parse(url);
  parsed?.searchParams.delete('api-version');
  return (
    Object.keys(headers ?? {}).length > 0 || Boolean(parsed?.username || parsed?.password || parsed?.search)
  );
}

function* abortConflicts({ stall }: BudgetEntry, budget: Path, isRefused: IsRefused): Generator<Problem> {
  if (CEILINGS.some((key) => stall?.[key] || isRefused([...budget, 'stall', key]))) return;
  const text =
    'abort acts only at a ceiling written in this budget, so expected one beside it, such as gap: 30s';
  yield { path: [...budget, 'stall', 'action'], text };
}

function* stageConflicts(entry: BudgetEntry, budget: Path): Generator<Problem> {
  const at = (path: Path, text: string): Problem => ({ path: [...budget, ...path], text });
  for (const key of ['model', 'upstream', 'api'] as const) {
    if (entry.match?.[key] !== undefined)
      yield at(['match', key], `a stage has no ${key}, so expected only app beside stage`);
  }
  for (const key of ['hedge', 'max'] as const)
    if (entry[key]) yield at([key], `a stage is not a request, so expected no ${key} beside stage`);
  if (Object.values(entry.stall ?? {}).some((rule) => rule !== undefined))
    yield at(['stall'], 'a stage is reported after it ends, so expected an objective such as p95.total');
  for (const quantile of PERCENTILES) {
    for (const measure of MEASURES) {
      if (measure !== 'total' && entry[quantile]?.[measure] !== undefined)
        yield at([quantile, measure], 'expected total, the only measure that a stage has');
    }
  }
}
