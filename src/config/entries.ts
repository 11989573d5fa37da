// From the file's lists to the settings' upstreams and budgets.

import { DEFAULT_BUDGET } from '../core/budget.ts';
import { UserError } from '../core/errors.ts';
import {
  type Budget,
  DEFAULT_HEDGE,
  DEFAULT_NOTIFY_EVERY_MS,
  DEFAULT_UPSTREAM,
  type FallbackSettings,
  type HedgePolicy,
  MEASURES,
  type NotifyFormat,
  type NotifyTarget,
  type Objective,
  PERCENTILES,
  type Upstream,
} from '../core/settings.ts';
import { valuesOf } from './fields.ts';
import type { BudgetEntry, ConfigFile, FallbackEntry, UpstreamEntry } from './schema.ts';
import { DNS_SCHEME } from './values.ts';

/** `defaultUrl` comes from `--upstream`, and takes the place of the entry that has no prefix. */
export function upstreamsOf(config: ConfigFile, defaultUrl: string | undefined): Upstream[] {
  let entries = (config.upstreams ?? []).filter((entry) => entry !== null);
  if (defaultUrl !== undefined) {
    const { name } = DEFAULT_UPSTREAM;
    const replaced = entries.find((entry) => !entry.prefix && (entry.name ?? name) === name);
    entries = entries.filter((entry) => entry.prefix);
    if (entries.some((entry) => entry.name === name)) {
      throw new UserError(
        `--upstream and TAILSPAN_UPSTREAM add an upstream named "${name}", so give the config's prefixed one another name.`,
      );
    }
    entries.push({ ...replaced, name, url: defaultUrl });
  }
  return withNames(entries, ({ prefix }) => (prefix ? prefix.slice(1) : DEFAULT_UPSTREAM.name)).map(
    upstreamOf,
  );
}

export function budgetsOf(config: ConfigFile): Budget[] {
  const entries = (config.budgets ?? []).filter((entry) => entry !== null);
  const nameFor = ({ match }: BudgetEntry, index: number): string =>
    Object.keys(withoutUndefined(match ?? {})).length === 0 ? DEFAULT_BUDGET.name : `budget-${index + 1}`;
  return withNames(entries, nameFor).map(budgetOf);
}

/** `addedUrl` comes from `--notify`. */
export function notifyTargetsOf(config: ConfigFile, addedUrl: string | undefined): NotifyTarget[] {
  const entries = (config.notify ?? []).filter((entry) => entry !== null);
  if (!entries.some(({ url }) => url === addedUrl)) entries.push({ url: addedUrl });
  return entries.flatMap(({ url, format, every = DEFAULT_NOTIFY_EVERY_MS }) =>
    url === undefined ? [] : { url, format: format ?? formatAt(new URL(url)), everyMs: every },
  );
}

function formatAt({ hostname, pathname }: URL): NotifyFormat {
  if (hostname === 'hooks.slack.com') return 'slack';
  if (/(^|\.)discord(app)?\.com$/.test(hostname)) return pathname.endsWith('/slack') ? 'slack' : 'discord';
  return /\.(api\.powerplatform|logic\.azure|webhook\.office)\.com$/.test(hostname) ? 'teams' : 'json';
}

/** Drops the keys that the user left out, so that spreading the rest keeps the defaults. */
export function withoutUndefined<Values extends object>(
  values: Values,
): { [Key in keyof Values]?: Exclude<Values[Key], undefined> } {
  // Object.fromEntries forgets which value belongs to which key.
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as never;
}

/** Gives each unnamed entry a name that no other has. */
function withNames<Entry extends { name?: string }>(
  entries: Entry[],
  suggest: (entry: Entry, index: number) => string,
): (Entry & { name: string })[] {
  const taken = new Set(entries.map(({ name }) => name));
  return entries.map((entry, index) => {
    if (entry.name !== undefined) return { ...entry, name: entry.name };
    const base = suggest(entry, index);
    let name = base;
    for (let copy = 2; taken.has(name); copy++) name = `${base}-${copy}`;
    taken.add(name);
    return { ...entry, name };
  });
}

function upstreamOf({
  url: urls,
  connectTimeout,
  maxQueueWait,
  maxConcurrent,
  fallback,
  ...rest
}: UpstreamEntry): Upstream {
  const withoutDns = (text: string): string => text.replace(DNS_SCHEME, '');
  const [url = '', ...furtherUrls] = valuesOf(urls).map(withoutDns);
  return {
    ...DEFAULT_UPSTREAM,
    ...withoutUndefined({ ...rest, connectTimeoutMs: connectTimeout, maxQueueWaitMs: maxQueueWait }),
    url,
    furtherUrls,
    dnsUrls: valuesOf(urls)
      .filter((text) => DNS_SCHEME.test(text))
      .map(withoutDns),
    maxConcurrent: maxConcurrent || null,
    fallback: fallback ? fallbackOf(fallback) : null,
  };
}

function fallbackOf({ url = '', headers, models, for: allowed, after }: FallbackEntry): FallbackSettings {
  const keys = valuesOf(allowed);
  return {
    url,
    headers: Object.fromEntries(
      Object.entries(headers ?? {}).flatMap(([name, value]) => (value ? [[name.toLowerCase(), value]] : [])),
    ),
    models: models ? new Map(Object.entries(models).map(([ours, theirs]) => [ours, theirs ?? ours])) : null,
    keys: keys.length === 0 || keys.includes('anyone') ? null : keys,
    afterMs: after ?? null,
  };
}

function budgetOf(entry: BudgetEntry & { name: string }): Budget {
  const stall = entry.stall ?? {};
  return {
    name: entry.name,
    match: withoutUndefined(entry.match ?? {}),
    stall: withoutUndefined({
      firstTokenMs: stall.firstToken,
      gapMs: stall.gap,
      thinkingMs: stall.thinking,
      minTokensPerSecond: stall.minTokensPerSecond,
      windowMs: stall.window,
      totalMs: stall.total,
      clientMs: stall.client,
      action: stall.action,
    }),
    ...(entry.max && { max: withoutUndefined(entry.max) }),
    ...(entry.hedge && { hedge: hedgeOf(entry.hedge === true ? {} : entry.hedge) }),
    objectives: MEASURES.flatMap((measure) =>
      PERCENTILES.flatMap((quantile): Objective[] => {
        const limitMs = entry[quantile]?.[measure];
        return limitMs === undefined ? [] : [{ measure, quantile, limitMs }];
      }),
    ),
  };
}

function hedgeOf(entry: Partial<HedgePolicy>): HedgePolicy {
  // A long reply is not a sick one.
  const after = entry.until === 'end' ? false : DEFAULT_HEDGE.after;
  return { ...DEFAULT_HEDGE, after, ...withoutUndefined(entry) };
}
