// The config file's shape. The loader and the editors' JSON Schema both come from here.
import { z } from 'zod';
import { formatDuration } from '../core/format.ts';
import { DEFAULT_LOG, DEFAULT_SETTINGS, DEFAULT_STALL_RULES, DEFAULT_UPSTREAM } from '../core/settings.ts';
import { dictionary, type Field, field, list, mapping, oneOrList } from './fields.ts';
import * as kinds from './values.ts';

export type ConfigFile = z.output<ReturnType<typeof configSchema>>;
export type UpstreamEntry = NonNullable<NonNullable<ConfigFile['upstreams']>[number]>;
export type FallbackEntry = NonNullable<UpstreamEntry['fallback']>;
export type BudgetEntry = NonNullable<NonNullable<ConfigFile['budgets']>[number]>;

// The functions below leave their return types to inference, which is where the types above come from.

export function configSchema(env: NodeJS.ProcessEnv) {
  const { listen, admin, drainMs, tasks, limits } = DEFAULT_SETTINGS;
  const limit = (what: string, fallback: number): Field<number> =>
    field(env, kinds.COUNT, `Most ${what}. Default: ${fallback}.`);
  return mapping({
    listen: field(env, kinds.ADDRESS, `The proxy's address. Default: ${listen.host}:${listen.port}.`),
    admin: field(
      env,
      kinds.ADDRESS,
      `The address of the metrics and the live page. Default: ${admin.host}:${admin.port}.`,
    ),
    drain: field(
      env,
      kinds.DURATION_OR_ZERO,
      `How long open streams may run on after SIGTERM. Default: ${formatDuration(drainMs)}.`,
    ),
    publicUrl: field(
      env,
      kinds.PUBLIC_URL,
      'Where people open the live page, for links. Default: the admin address.',
    ),
    tls: mapping({
      cert: field(env, kinds.FILE_PATH, 'The certificate chain, in PEM.'),
      key: field(env, kinds.FILE_PATH, 'Its private key, in PEM.'),
    })
      .nullish()
      .describe('With these files the proxy port speaks HTTPS. SIGHUP reads both again.'),
    metrics: mapping({
      native: field(
        env,
        kinds.SWITCH,
        'Native histograms, for a scraper that asks for protobuf. Default: false.',
      ),
      omit: oneOrList(env, kinds.GLOB, 'Metric names, or globs of them, to leave out.'),
    })
      .nullish()
      .describe('What the metrics hold.'),
    notify: list(
      mapping({
        url: field(env, kinds.WEBHOOK_URL, 'The webhook that is told of stalls.'),
        format: field(env, kinds.oneOf('json', 'slack', 'discord', 'teams'), "Default: by the URL's host."),
        every: field(
          env,
          kinds.DURATION,
          'At most one message this often for each group of stalls. Default: 1m.',
        ),
      }),
    )
      .nullish()
      .describe('Who is told of stalls.'),
    log: logSchema(env).nullish().describe('The request log, or false to keep none.'),
    database: field(env, kinds.DATABASE_URL, 'A PostgreSQL URL. Instances that share it act as one proxy.'),
    upstreams: list(upstreamSchema(env))
      .nullish()
      .describe('Where requests go. The longest matching prefix wins.'),
    budgets: list(budgetSchema(env))
      .nullish()
      .describe('Stall ceilings and latency objectives. The first match wins.'),
    tasks: mapping({
      idle: field(
        env,
        kinds.DURATION,
        'A task ends after this long without a call. Default: 2 min, or an hour if its last reply called a tool.',
      ),
      infer: field(
        env,
        kinds.SWITCH,
        `Join calls that extend one conversation into a task. Default: ${tasks.infer}.`,
      ),
    })
      .nullish()
      .describe('How calls are joined into agent tasks.'),
    limits: mapping({
      models: limit('model names', limits.models),
      apps: limit('app names', limits.apps),
      stages: limit('stage names', limits.stages),
      labelSets: limit('combinations of labels', limits.labelSets),
    })
      .nullish()
      .describe('Bounds on metric labels. Further names are counted as "other", in metrics only.'),
  });
}

function logSchema(env: NodeJS.ProcessEnv) {
  const section = mapping({
    dir: field(env, kinds.FILE_PATH, `The log folder. Default: ${DEFAULT_LOG.dir}.`),
    maxSize: field(
      env,
      kinds.SIZE,
      `Past this total the oldest files are deleted. Default: ${DEFAULT_LOG.maxBytes / 1e9}GB.`,
    ),
    maxAge: field(
      env,
      kinds.orOff(kinds.DURATION),
      'Older files are deleted. Default: no limit but maxSize.',
    ),
    headers: oneOrList(env, kinds.HEADER_NAME, 'Reply headers to keep in the record. Default: none.'),
    requestHeaders: oneOrList(
      env,
      kinds.REQUEST_HEADER_NAME,
      "Request headers to keep in the record, such as a customer's id. Default: none.",
    ),
  });
  const onOrOff = {
    ...kinds.SWITCH,
    expected: 'false, or the keys dir, maxSize, maxAge, headers and requestHeaders',
  };
  return z.union([section, field(env, onOrOff, 'false keeps no log.')]);
}

function upstreamSchema(env: NodeJS.ProcessEnv) {
  const { connectTimeoutMs, maxQueueWaitMs, requestUsage, websocket } = DEFAULT_UPSTREAM;
  return mapping({
    name: field(env, kinds.NAME, 'Its name in records and metrics. Default: its prefix, or "default".'),
    url: oneOrList(
      env,
      kinds.REPLICA_URL,
      "The provider's base URL, or a list of replicas. It may hold credentials and a query. With dns+http://, each address is a replica.",
    ),
    prefix: field(
      env,
      kinds.PREFIX,
      'The path that selects it, removed before forwarding. With none it takes the rest.',
    ),
    connectTimeout: field(
      env,
      kinds.DURATION,
      `Time to open a connection, then 504. Default: ${formatDuration(connectTimeoutMs)}.`,
    ),
    maxConcurrent: field(
      env,
      kinds.orOff(kinds.COUNT),
      'Most requests open at once on each replica; further ones queue. Default: no cap.',
    ),
    maxQueueWait: field(
      env,
      kinds.DURATION_OR_ZERO,
      `Longest wait for a slot, then 429. Default: ${formatDuration(maxQueueWaitMs)}.`,
    ),
    requestUsage: field(
      env,
      kinds.SWITCH,
      `Ask OpenAI-style streams for usage and hide the extra chunk. Default: ${requestUsage}.`,
    ),
    websocket: field(env, kinds.SWITCH, `false answers WebSocket upgrades with 426. Default: ${websocket}.`),
    engineMetrics: field(
      env,
      kinds.METRICS_PATH,
      "Read each replica's batch, queue and KV cache once a second, from /metrics or this path. Default: false.",
    ),
    propagate: field(env, kinds.SWITCH, "The upstream's traceparent names our span. Default: false."),
    fallback: fallbackSchema(env).nullish().describe('A standby that answers while this upstream fails.'),
  });
}

function fallbackSchema(env: NodeJS.ProcessEnv) {
  return mapping({
    url: field(env, kinds.WEBHOOK_URL, 'Its base URL. It must speak the same API.'),
    headers: dictionary(field(env, kinds.SECRET, "The header's value."), 'api-key: KEY').describe(
      "Sent in place of the app's credentials.",
    ),
    models: dictionary(field(env, kinds.NAME, 'Its name at the fallback.'), 'gpt-4o: acme-gpt-4o').describe(
      'Only these models may use it, renamed. Default: all, as they are.',
    ),
    for: oneOrList(env, kinds.SECRET, 'The app keys that may use it, or anyone.'),
    after: field(env, kinds.orOff(kinds.DURATION), 'When a slow request moves to it. Default: the patience.'),
  });
}

function budgetSchema(env: NodeJS.ProcessEnv) {
  const objectives = mapping({
    queue: field(env, kinds.DURATION, 'The wait for an upstream slot.'),
    firstToken: field(env, kinds.DURATION, 'Request received to first token.'),
    firstContent: field(env, kinds.DURATION, 'Request received to first answer text.'),
    maxGap: field(env, kinds.DURATION, 'The longest wait between two tokens of a stream.'),
    total: field(env, kinds.DURATION, 'A whole request or stage.'),
    task: field(env, kinds.DURATION, 'A whole agent task.'),
  }).nullish();
  return mapping({
    name: field(env, kinds.NAME, 'Its name in records, metrics and reports.'),
    match: mapping({
      model: field(env, kinds.GLOB, 'The model that the request names.'),
      app: field(env, kinds.GLOB, 'The x-tailspan-app header.'),
      upstream: field(env, kinds.GLOB, "The upstream's name."),
      api: field(env, kinds.API_GLOB, 'The API that was called, such as openai.chat.'),
      stage: field(env, kinds.GLOB, "A stage's name. The budget then takes stages and no requests."),
    })
      .nullish()
      .describe('Globs with * and ?, all of which must match. With none, every request matches.'),
    stall: stallSchema(env).nullish().describe('When an open request is flagged. false turns a ceiling off.'),
    p50: objectives.describe('Objectives for the median.'),
    p95: objectives.describe('Objectives for the 95th percentile.'),
    p99: objectives.describe('Objectives for the 99th percentile.'),
    max: mapping({
      failed: field(env, kinds.SHARE, 'The share of requests that may fail.'),
      stalled: field(env, kinds.SHARE, 'The share of requests that may stall.'),
    })
      .nullish()
      .describe('Objectives for shares of requests.'),
    hedge: hedgeSchema(env)
      .nullish()
      .describe('Lets a slow or failed request be sent a second time. true takes the defaults.'),
  });
}

function hedgeSchema(env: NodeJS.ProcessEnv) {
  const section = mapping({
    after: field(
      env,
      kinds.orOff(kinds.HEDGE_DELAY),
      'When a slow first attempt gets a second. Default: p95, or false with until: end.',
    ),
    until: field(
      env,
      kinds.oneOf('firstToken', 'end'),
      'How long the reply is held back. Default: firstToken.',
    ),
    limit: field(env, kinds.SHARE, 'The share of requests that may be sent twice. Default: 10%.'),
  });
  const onOrOff = { ...kinds.SWITCH, expected: 'true, false, or the keys after, until and limit' };
  return z.union([section, field(env, onOrOff, 'true takes the defaults.')]);
}

function stallSchema(env: NodeJS.ProcessEnv) {
  const defaults = DEFAULT_STALL_RULES;
  const ceiling = (what: string, defaultMs: number): Field<number | false> =>
    field(env, kinds.orOff(kinds.DURATION), `${what}. Default: ${formatDuration(defaultMs)}.`);
  return mapping({
    firstToken: ceiling("Longest wait for a stream's first token", defaults.firstTokenMs),
    gap: ceiling('Longest wait between two tokens', defaults.gapMs),
    thinking: ceiling('Longest silence while a model reasons or builds a tool call', defaults.thinkingMs),
    minTokensPerSecond: field(
      env,
      kinds.orOff(kinds.RATE),
      `A slower stream is a trickle. Default: ${defaults.minTokensPerSecond}.`,
    ),
    window: ceiling('The time over which a trickle is judged', defaults.windowMs),
    total: ceiling(
      'Longest time that a request is open. Unless it is written, it starts afresh whenever a stream moves',
      defaults.totalMs,
    ),
    client: ceiling('Longest time that the client does not read or send', defaults.clientMs),
    action: field(
      env,
      kinds.oneOf('flag', 'abort'),
      `abort ends a stream at a ceiling written in this budget. Default: ${defaults.action}.`,
    ),
  });
}
