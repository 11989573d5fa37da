import { UserError } from '../core/errors.ts';
import { DEFAULT_LOG, DEFAULT_SETTINGS, type Settings } from '../core/settings.ts';
import { type IsUnused, readConfigFile } from './config-file.ts';
import { overlap } from './conflicts.ts';
import { budgetsOf, notifyTargetsOf, upstreamsOf, withoutUndefined } from './entries.ts';
import { valuesOf } from './fields.ts';
import type { ConfigFile } from './schema.ts';
import {
  ADDRESS,
  DATABASE_URL,
  FILE_PATH,
  mismatch,
  REPLICA_URL,
  SWITCH,
  type ValueKind,
  WEBHOOK_URL,
} from './values.ts';
import { variable } from './variables.ts';

export interface Flags {
  config?: string;
  upstream?: string;
  listen?: string;
  admin?: string;
  logDir?: string;
  notify?: string;
  database?: string;
}

export type BudgetSettings = Pick<Settings, 'budgets' | 'tasks' | 'log' | 'database'>;

/** A flag beats its variable, which beats the file. Having no upstream is not an error here. */
export function loadSettings(flags: Flags, env: NodeJS.ProcessEnv = process.env): Settings {
  const upstream = option(REPLICA_URL, 'upstream', flags.upstream, env);
  const listen = option(ADDRESS, 'listen', flags.listen, env);
  const admin = option(ADDRESS, 'admin', flags.admin, env);
  const logDir = option(FILE_PATH, 'log-dir', flags.logDir, env);
  const database = option(DATABASE_URL, 'database', flags.database, env);
  const native = option(SWITCH, 'metrics-native', undefined, env);
  const config = readConfig(flags, env, ([section, key, inner], { upstreams }) => {
    if (section === 'upstreams')
      return upstream !== undefined && inner === 'url' && !upstreams?.[Number(key)]?.prefix;
    if (section === 'database') return database !== undefined;
    if (section === 'metrics') return key === 'native' && native !== undefined;
    if (section === 'log') return key === 'dir' && logDir !== undefined;
    return (section === 'listen' && listen !== undefined) || (section === 'admin' && admin !== undefined);
  });
  const { cert, key } = config.tls ?? {};
  const settings = {
    listen: listen ?? config.listen ?? DEFAULT_SETTINGS.listen,
    admin: admin ?? config.admin ?? DEFAULT_SETTINGS.admin,
    adminToken: variable(env, 'TAILSPAN_ADMIN_TOKEN') ?? null,
    drainMs: config.drain ?? DEFAULT_SETTINGS.drainMs,
    publicUrl: config.publicUrl ?? null,
    tls: cert === undefined || key === undefined ? null : { cert, key },
    metrics: { native: native ?? config.metrics?.native ?? false, omit: valuesOf(config.metrics?.omit) },
    notify: notifyTargetsOf(config, option(WEBHOOK_URL, 'notify', flags.notify, env)),
    upstreams: upstreamsOf(config, upstream),
    limits: { ...DEFAULT_SETTINGS.limits, ...withoutUndefined(config.limits ?? {}) },
    ...budgetSettingsOf(config, logDir, database),
  };
  if (overlap(settings.listen, settings.admin)) {
    throw new UserError('the proxy and the admin server have the same port, so change --listen or --admin.');
  }
  return settings;
}

/** The part that reading logs needs. A CI job that lacks the variables of the other sections can load it. */
export function loadBudgetSettings(
  flags: Pick<Flags, 'config' | 'database'> & { needsDatabase?: boolean },
  env: NodeJS.ProcessEnv = process.env,
): BudgetSettings {
  const database = flags.needsDatabase ? option(DATABASE_URL, 'database', flags.database, env) : undefined;
  const logDir = option(FILE_PATH, 'log-dir', undefined, env);
  const config = readConfig(flags, env, ([section, key]) => {
    if (section === 'database') return !flags.needsDatabase || database !== undefined;
    if (section === 'log') return key !== 'dir' || logDir !== undefined;
    return section !== 'budgets' && section !== 'tasks';
  });
  return budgetSettingsOf(config, logDir, database);
}

function readConfig(flags: Flags, env: NodeJS.ProcessEnv, isUnused: IsUnused): ConfigFile {
  const file = option(FILE_PATH, 'config', flags.config, env);
  return file === undefined ? {} : readConfigFile(file, env, isUnused);
}

function budgetSettingsOf(
  config: ConfigFile,
  logDir: string | undefined,
  url = config.database,
): BudgetSettings {
  const section = (typeof config.log === 'object' && config.log) || {};
  const log = {
    dir: logDir ?? section.dir ?? DEFAULT_LOG.dir,
    ...withoutUndefined({
      maxBytes: section.maxSize,
      maxAgeMs: section.maxAge || undefined,
      headers: section.headers === undefined ? undefined : valuesOf(section.headers),
      requestHeaders: section.requestHeaders === undefined ? undefined : valuesOf(section.requestHeaders),
    }),
  };
  return {
    log: config.log === false && logDir === undefined ? null : log,
    database: url ? { url, maxAgeMs: section.maxAge === false ? Infinity : section.maxAge } : null,
    budgets: budgetsOf(config),
    tasks: {
      ...DEFAULT_SETTINGS.tasks,
      ...withoutUndefined({ idleMs: config.tasks?.idle, infer: config.tasks?.infer }),
    },
  };
}

/** The value of `--name`, else of `TAILSPAN_NAME`. */
function option<Value>(
  kind: ValueKind<Value>,
  name: string,
  flag: string | undefined,
  env: NodeJS.ProcessEnv,
): Value | undefined {
  const variableName = `TAILSPAN_${name.toUpperCase().replace('-', '_')}`;
  const text = flag ?? variable(env, variableName);
  if (text === undefined) return undefined;
  const value = kind.read(text.trim());
  if (value !== null) return value;
  throw new UserError(`${flag === undefined ? variableName : `--${name}`}: ${mismatch(kind, text)}.`);
}
