import { homedir } from 'node:os';
import { describe, expect, test } from 'vitest';
import { loadBudgetSettings, loadSettings } from '../../src/config/load.ts';
import { DEFAULT_SETTINGS, DEFAULT_UPSTREAM } from '../../src/core/settings.ts';
import { configFile } from '../support/config.ts';

const load = (content, env = {}, flags = {}) => loadSettings({ config: configFile(content), ...flags }, env);

const EVERY_KEY = `listen: 0.0.0.0:1
admin: "[::1]:2"
drain: 0s
log: { dir: logs, maxSize: 20KB }
upstreams:
  - name: café
    url: https://user:pw@gpu.example/v1?api-version=1
    prefix: onprem/
    connectTimeout: 1.5 s
    maxConcurrent: 8
    maxQueueWait: 0s
    requestUsage: yes
    websocket: False
budgets:
  - name: 007
    match: { model: 4.10, app: "", upstream: caf?, api: openai.* }
    stall:
      firstToken: 1s
      gap: false
      thinking: 2 min
      minTokensPerSecond: 0.5
      window: 4s
      total: 1h30m
      client: 6s
      action: abort
    p50: { queue: 1ms, firstToken: 2ms }
    p95: { firstContent: 3ms, maxGap: 4ms }
    p99: { total: 5ms, task: 6ms }
tasks: { idle: 9s, infer: false }
limits: { models: 1, apps: 2, stages: 3, labelSets: 4 }
`;

describe('the file', () => {
  test('sets every setting', () => {
    expect(load(EVERY_KEY)).toStrictEqual({
      listen: { host: '0.0.0.0', port: 1 },
      admin: { host: '::1', port: 2 },
      adminToken: null,
      publicUrl: null,
      tls: null,
      metrics: { native: false, omit: [] },
      notify: [],
      database: null,
      drainMs: 0,
      log: { dir: 'logs', maxBytes: 20_000 },
      upstreams: [
        {
          name: 'café',
          url: 'https://user:pw@gpu.example/v1?api-version=1',
          furtherUrls: [],
          dnsUrls: [],
          propagate: false,
          engineMetrics: false,
          fallback: null,
          prefix: '/onprem',
          connectTimeoutMs: 1500,
          maxConcurrent: 8,
          maxQueueWaitMs: 0,
          requestUsage: true,
          websocket: false,
        },
      ],
      budgets: [
        {
          name: '007',
          match: { model: '4.10', app: '', upstream: 'caf?', api: 'openai.*' },
          stall: {
            firstTokenMs: 1000,
            gapMs: false,
            thinkingMs: 120_000,
            minTokensPerSecond: 0.5,
            windowMs: 4000,
            totalMs: 5_400_000,
            clientMs: 6000,
            action: 'abort',
          },
          objectives: [
            { measure: 'queue', quantile: 'p50', limitMs: 1 },
            { measure: 'firstToken', quantile: 'p50', limitMs: 2 },
            { measure: 'firstContent', quantile: 'p95', limitMs: 3 },
            { measure: 'maxGap', quantile: 'p95', limitMs: 4 },
            { measure: 'total', quantile: 'p99', limitMs: 5 },
            { measure: 'task', quantile: 'p99', limitMs: 6 },
          ],
        },
      ],
      tasks: { idleMs: 9000, infer: false },
      limits: { models: 1, apps: 2, stages: 3, labelSets: 4 },
    });
  });

  const utf16 = (text) => Buffer.from(text, 'utf16le');
  test.each([
    ['a BOM', `\ufeff${EVERY_KEY}`],
    ['CRLF', EVERY_KEY.replaceAll('\n', '\r\n')],
    ['CR', EVERY_KEY.replaceAll('\n', '\r')],
    ['no-break spaces', EVERY_KEY.replaceAll(' ', '\u00a0')],
    ['UTF-16LE and a BOM', utf16(`\ufeff${EVERY_KEY}`)],
    ['UTF-16BE and a BOM', utf16(`\ufeff${EVERY_KEY}`).swap16()],
    ['a Latin-1 comment', Buffer.concat([Buffer.from('# é\n', 'latin1'), Buffer.from(EVERY_KEY)])],
    ['document markers', `---\n${EVERY_KEY}---\n`],
  ])('reads the same with %s', (_, content) => {
    expect(load(content)).toStrictEqual(load(EVERY_KEY));
  });

  test.each([
    '',
    '# nothing\n',
    '---\n',
    'log:\nupstreams:\nbudgets:\n  -\ntasks:\nlimits: {}\ndrain:',
    'log: true',
  ])('%j gives the defaults', (content) => {
    expect(load(content)).toStrictEqual(DEFAULT_SETTINGS);
  });

  test('shares rules by anchors and merge keys, and fills in no stall defaults', () => {
    const { budgets } = load(`x-tight: &tight { gap: 1s, total: 2s }
budgets:
  - { name: a, stall: *tight }
  - { name: b, stall: { <<: *tight, total: 3s } }`);
    expect(budgets.map(({ stall }) => stall)).toStrictEqual([
      { gapMs: 1000, totalMs: 2000 },
      { gapMs: 1000, totalMs: 3000 },
    ]);
  });

  test('names unnamed entries, around the names that are taken', () => {
    const { upstreams, budgets } = load(`upstreams:
  - { url: "http://a", prefix: /a }
  - { url: "http://b", prefix: /b, name: a }
  - { url: "http://c", prefix: / }
budgets: [{ match: { app: x } }, { p95: { total: 1s } }]`);
    expect(upstreams.map(({ name }) => name)).toEqual(['a-2', 'a', 'default']);
    expect(budgets.map(({ name }) => name)).toEqual(['budget-1', 'default']);
  });

  test('fills in variables of any type, also between braces, and never as YAML', () => {
    const settings = load(
      `log: { dir: ~/\${DIR} } # \${UNSET}
drain: \${EMPTY:-3}s
upstreams: [{ url: \${URL}, maxConcurrent: \${SLOTS}, websocket: \${WS}, name: $\${kept}, prefix: \${UNSET:-} }]`,
      { DIR: `a: {b} \${URL}`, EMPTY: '', URL: 'http://a\n', SLOTS: '4', WS: 'false' },
    );
    expect(settings).toMatchObject({
      log: { dir: `${homedir()}/a: {b} \${URL}` },
      drainMs: 3000,
      upstreams: [{ url: 'http://a', maxConcurrent: 4, websocket: false, name: `\${kept}`, prefix: '' }],
    });
  });
});

describe('flags and variables', () => {
  test('a flag beats its variable, which beats the file, and an empty variable is unset', () => {
    const env = {
      TAILSPAN_CONFIG: configFile('listen: 1\nadmin: 2\nlog: { dir: file }'),
      TAILSPAN_LISTEN: '3',
      TAILSPAN_ADMIN: 'localhost:4',
      TAILSPAN_LOG_DIR: '',
      TAILSPAN_UPSTREAM: 'http://a',
      TAILSPAN_ADMIN_TOKEN: 'token',
    };
    expect(loadSettings({ listen: '0' }, env)).toMatchObject({
      listen: { host: '127.0.0.1', port: 0 },
      admin: { host: 'localhost', port: 4 },
      log: { dir: 'file' },
      upstreams: [{ name: 'default', url: 'http://a' }],
      adminToken: 'token',
    });
  });

  test('--log-dir turns on a log that the file turned off', () => {
    expect(load('log: false').log).toBeNull();
    expect(load('log: false', {}, { logDir: 'here' }).log).toEqual({ dir: 'here' });
  });

  test.each([
    ['name: default, url: "http://old"', 2],
    [`url: \${UNSET}`, 2],
    ['name: default', 2],
    ['name: other, url: "http://old"', null],
  ])('--upstream replaces { %s } and leaves prefixed entries', (keys, maxConcurrent) => {
    const content = `upstreams: [{ ${keys}, maxConcurrent: 2 }, { url: "http://b", prefix: /b }]`;
    expect(load(content, {}, { upstream: 'http://new' }).upstreams).toEqual([
      { ...DEFAULT_UPSTREAM, name: 'b', url: 'http://b', prefix: '/b' },
      { ...DEFAULT_UPSTREAM, url: 'http://new', maxConcurrent },
    ]);
  });

  test.each([
    [{ listen: '70000' }, {}, /^--listen: expected HOST:PORT/],
    [{ listen: '::1:80' }, {}, /^--listen: expected HOST:PORT/],
    [{}, { TAILSPAN_ADMIN: 'localhost' }, /^TAILSPAN_ADMIN: expected HOST:PORT/],
    [{ upstream: 'localhost:8000' }, {}, /^--upstream: expected a URL/],
    [{ config: '' }, {}, /^--config: expected a path/],
    [{ listen: '0.0.0.0:9464' }, {}, /same port/],
    [
      {
        upstream: 'http://a',
        config: configFile('upstreams: [{ name: default, url: "http://b", prefix: /b }]'),
      },
      {},
      /another name/,
    ],
  ])('bad option %# is refused by name', (flags, env, message) => {
    expect(() => loadSettings(flags, env)).toThrow(message);
  });
});

describe('budget settings', () => {
  test('need no variable of the serving sections', () => {
    const config = configFile(
      `listen: \${A}\nupstreams: [{ url: \${B} }]\nbudgets: [{ p95: { total: \${SLO} } }]`,
    );
    expect(loadBudgetSettings({ config }, { SLO: '2s', TAILSPAN_LOG_DIR: 'logs' })).toEqual({
      log: { dir: 'logs' },
      database: null,
      tasks: DEFAULT_SETTINGS.tasks,
      budgets: [
        {
          name: 'default',
          match: {},
          stall: {},
          objectives: [{ measure: 'total', quantile: 'p95', limitMs: 2000 }],
        },
      ],
    });
    expect(() => loadBudgetSettings({ config }, {})).toThrow(
      /^\S+:3: budgets\[0]\.p95\.total: .* SLO is not set\.$/,
    );
  });

  test('still refuse a misspelt section, which could be the budgets', () => {
    expect(() => loadBudgetSettings({ config: configFile('budget: []') }, {})).toThrow(
      'did you mean "budgets"?',
    );
  });
});
