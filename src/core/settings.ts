// The config after loading: defaults filled in, durations in milliseconds, sizes in bytes.

export const MEASURES = ['queue', 'firstToken', 'firstContent', 'maxGap', 'total', 'task'] as const;
export type Measure = (typeof MEASURES)[number];

export const QUANTILES = { p50: 0.5, p95: 0.95, p99: 0.99 } as const;
export type Quantile = keyof typeof QUANTILES;
export const PERCENTILES: readonly Quantile[] = ['p50', 'p95', 'p99'];

export interface Address {
  host: string;
  port: number;
}

/** A standby for an upstream, which speaks the same API. Its URL, headers and keys are secrets. */
export interface FallbackSettings {
  url: string;
  /** Sent in place of the app's credentials. The names are in lower case. */
  headers: Readonly<Record<string, string>>;
  /** The only models that may use it, each with its name there. Null stands for all, as they are. */
  models: ReadonlyMap<string, string> | null;
  /** The app keys that may use it. Null stands for anyone. */
  keys: readonly string[] | null;
  /** Null stands for the patience. With false, slowness alone moves no request. */
  afterMs: number | false | null;
}

export interface Upstream {
  name: string;
  url: string;
  /** The further replicas, which serve the same as `url`. */
  furtherUrls: readonly string[];
  /** Those of its URLs that were written with `dns+`: each address of the name is a replica. */
  dnsUrls: readonly string[];
  /** Starts with a slash and ends without one; empty for the upstream that takes the rest. */
  prefix: string;
  connectTimeoutMs: number;
  maxConcurrent: number | null;
  maxQueueWaitMs: number;
  requestUsage: boolean;
  websocket: boolean;
  /** The upstream's `traceparent` names our span. */
  propagate: boolean;
  /** The path at which each replica's gauges are read. */
  engineMetrics: string | false;
  fallback: FallbackSettings | null;
}

/**
 * A budget's `stall` section as the user wrote it. An absent key takes its default and `false` turns it off.
 * Defaults are not filled in, because only a written ceiling aborts or outranks the thinking allowance.
 */
export interface StallRules {
  firstTokenMs?: number | false;
  gapMs?: number | false;
  thinkingMs?: number | false;
  minTokensPerSecond?: number | false;
  windowMs?: number | false;
  totalMs?: number | false;
  clientMs?: number | false;
  action?: 'flag' | 'abort';
}

export const DEFAULT_STALL_RULES = {
  firstTokenMs: 60_000,
  gapMs: 30_000,
  thinkingMs: 240_000,
  minTokensPerSecond: 3,
  windowMs: 20_000,
  totalMs: 900_000,
  clientMs: 30_000,
  action: 'flag',
} as const satisfies Required<StallRules>;

export interface Objective {
  measure: Measure;
  quantile: Quantile;
  limitMs: number;
}

export const MATCH_KEYS = ['model', 'app', 'upstream', 'api', 'stage'] as const;
export type MatchKey = (typeof MATCH_KEYS)[number];

export const HEDGE_QUANTILES = { p90: 0.9, p95: 0.95, p99: 0.99 } as const;
export type HedgeQuantile = keyof typeof HEDGE_QUANTILES;

export interface HedgePolicy {
  /** Milliseconds, or a percentile of recent first attempts. With false, slowness alone starts no second attempt. */
  after: number | HedgeQuantile | false;
  until: 'firstToken' | 'end';
  /** The share of requests that may be sent twice, from 0 to 1. */
  limit: number;
}

export const DEFAULT_HEDGE: HedgePolicy = { after: 'p95', until: 'firstToken', limit: 0.1 };

/** A budget starts with this many second attempts, and saves up no more. */
export const MAX_SAVED_HEDGES = 10;
/** What is usual for a call is judged from so many of the latest. */
export const RECENT_CALLS = 1000;

export const SHARE_MEASURES = ['failed', 'stalled'] as const;
export type ShareMeasure = (typeof SHARE_MEASURES)[number];

export interface Budget {
  name: string;
  /** Globs, all of which must match. */
  match: Partial<Record<MatchKey, string>>;
  stall: StallRules;
  objectives: Objective[];
  /** Objectives on shares of requests, from 0 to 1. */
  max?: Partial<Record<ShareMeasure, number>>;
  hedge?: HedgePolicy;
}

export interface LabelLimits {
  models: number;
  apps: number;
  stages: number;
  labelSets: number;
}

export type NotifyFormat = 'json' | 'slack' | 'discord' | 'teams';

export interface NotifyTarget {
  /** A secret. */
  url: string;
  format: NotifyFormat;
  everyMs: number;
}

export const DEFAULT_NOTIFY_EVERY_MS = 60_000;

export interface LogSettings {
  dir: string;
  /** Only if somebody wrote it: the default yields to the limit that the folder is kept under. */
  maxBytes?: number;
  maxAgeMs?: number;
  /** The reply headers to keep in the record, in lower case. */
  headers?: readonly string[];
  /** The same, of the request. */
  requestHeaders?: readonly string[];
}

export interface DatabaseSettings {
  /** A secret. */
  url: string;
  /** `log.maxAge`, if somebody wrote it. Infinite for `false`. */
  maxAgeMs?: number;
}

export interface Settings {
  listen: Address;
  admin: Address;
  adminToken: string | null;
  drainMs: number;
  /** Where people open the live page, without a slash at its end. Null stands for the admin address. */
  publicUrl: string | null;
  /** The paths of the proxy port's certificate and key. */
  tls: { cert: string; key: string } | null;
  log: LogSettings | null;
  database: DatabaseSettings | null;
  /** `omit` holds globs of metric names. */
  metrics: { native: boolean; omit: readonly string[] };
  notify: readonly NotifyTarget[];
  upstreams: Upstream[];
  budgets: Budget[];
  /** `idleMs` is there only if somebody wrote it. The default depends on the task's last reply: see `idleMsAfter`. */
  tasks: { idleMs?: number; infer: boolean };
  limits: LabelLimits;
}

export const DEFAULT_LOG = { dir: '.tailspan', maxBytes: 1e9 } as const;

export const DEFAULT_UPSTREAM: Omit<Upstream, 'url'> = {
  name: 'default',
  prefix: '',
  connectTimeoutMs: 10_000,
  maxConcurrent: null,
  maxQueueWaitMs: 30_000,
  requestUsage: false,
  websocket: true,
  engineMetrics: false,
  furtherUrls: [],
  dnsUrls: [],
  propagate: false,
  fallback: null,
};

export const DEFAULT_SETTINGS: Settings = {
  listen: { host: '127.0.0.1', port: 4080 },
  admin: { host: '127.0.0.1', port: 9464 },
  adminToken: null,
  drainMs: 600_000,
  publicUrl: null,
  tls: null,
  log: { dir: DEFAULT_LOG.dir },
  database: null,
  metrics: { native: false, omit: [] },
  notify: [],
  upstreams: [],
  budgets: [],
  tasks: { infer: true },
  limits: { models: 100, apps: 20, stages: 50, labelSets: 300 },
};
