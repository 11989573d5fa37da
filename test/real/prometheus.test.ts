import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { METRICS, PROCESS_METRICS } from '../../src/core/metrics.ts';
import { dashboards, interpolate, panelQueries } from '../support/dashboards.ts';
import { describeWith } from '../support/needs.ts';
import { tempDir } from '../support/processes.ts';
import { startPrometheus, startVictoriaMetrics } from '../support/prometheus.ts';
import { CHAT, chat, event, SSE, send, startServe, startUpstream } from '../support/proxy.ts';

const CONFIG = `
tasks: { idle: 200ms }
budgets:
  - { name: frozen, match: { model: frozen }, stall: { gap: 200ms } }
  - { name: search, match: { stage: retrieval }, p95: { total: 150ms } }
  - name: chat
    p95: { queue: 1m, firstToken: 2m, firstContent: 2m, maxGap: 2m, total: 3m, task: 4m }
`;
/** Another program's metrics, under the names that it shares with ours. */
const STRANGER = `${METRICS.total.name}_bucket{le="1"} NOW
${METRICS.total.name}_bucket{le="+Inf"} NOW
${PROCESS_METRICS.memory} NOW
${PROCESS_METRICS.cpu} NOW
`;
const EVERY_SCRAPE = { timeout: 50_000, interval: 500 };
const USAGE = event({
  choices: [],
  usage: { prompt_tokens: 7, completion_tokens: 2, prompt_tokens_details: { cached_tokens: 4 } },
});
/** Continues `CHAT`, under a system prompt that it did not have. */
const CHANGED = {
  ...CHAT,
  messages: [
    { role: 'system', content: 'New rules.' },
    ...CHAT.messages,
    { role: 'assistant', content: ' word word' },
    { role: 'user', content: 'Go on.' },
  ],
};

const FIRST_SCREEN = dashboards
  .find(({ uid }) => uid === 'tailspan')
  .panels.filter(({ type }) => type !== 'row');

function answer({ response, body }) {
  const { model, user } = JSON.parse(body);
  if (user === 'failing') return response.writeHead(500).end();
  response.writeHead(200, SSE).write(chat.token());
  if (model === 'frozen') return;
  // The proxy samples its own lag only if the stream lasts a while.
  setTimeout(() => response.end(chat.token() + chat.finish + USAGE + chat.done), 250);
}

const PROGRAMS = { programs: ['prometheus', 'prometheus-alertmanager'] };
describeWith(PROGRAMS, 'under Prometheus, with classic histograms', () => under(startPrometheus, false));
describeWith(PROGRAMS, 'under Prometheus, with native histograms', () => under(startPrometheus, true));
describeWith({ programs: ['victoria-metrics'] }, 'under VictoriaMetrics', () =>
  under(startVictoriaMetrics, false),
);

function under(start, native) {
  let prometheus = null;
  let instances = [];
  let plain = null;
  let collector = null;
  let tasks = 0;
  let frozen = null;

  beforeAll(async () => {
    const upstream = await startUpstream(answer);
    const replica = await startUpstream(answer);
    collector = await startUpstream(({ response }) => response.end('{}'));
    const stranger = await startUpstream(({ response }) =>
      response.end(STRANGER.replaceAll('NOW', Date.now())),
    );
    const config = join(tempDir(), 'tailspan.yaml');
    writeFileSync(
      config,
      `${CONFIG}upstreams: [{ name: default, url: ["${upstream.url}", "${replica.url}"] }]`,
    );
    const kind = { TAILSPAN_METRICS_NATIVE: String(native) };
    const env = { ...kind, TAILSPAN_CONFIG: config, OTEL_EXPORTER_OTLP_ENDPOINT: collector.url };
    [plain, ...instances] = await Promise.all([
      startServe(['--quiet', '--upstream', upstream.url], { env: kind }),
      startServe(['--quiet'], { env }),
      startServe(['--quiet'], { env }),
    ]);
    prometheus = await start(
      {
        gateway: instances.map(({ adminUrl }) => adminUrl),
        plain: [plain.adminUrl],
        stranger: [stranger.url],
      },
      { native },
    );
  });

  function sendTraffic() {
    const busy = instances.flatMap(({ url }) => [
      ...[CHAT, CHAT, CHANGED].map((body) =>
        send(url, { body, headers: { 'x-tailspan-app': 'shop', 'x-tailspan-task': `t${tasks++}` } }),
      ),
      send(url, { path: '/_tailspan/stage', body: { stage: 'retrieval', totalMs: 40, app: 'shop' } }),
    ]);
    return Promise.all([...busy, send(plain.url)].map(({ done }) => done));
  }

  /** One stream on each instance, which stalls and stays open. */
  function freeze() {
    frozen ??= instances.map(({ url }) => send(url, { body: { ...CHAT, model: 'frozen' } }));
  }

  /** What one panel query draws over the last ten seconds. */
  async function valuesOf({ expr, instant }, chosen) {
    const query = interpolate(expr, chosen);
    if (instant) return (await prometheus.query(query)).map(({ value }) => value);
    const end = Date.now() / 1000;
    const { result } = await prometheus.api('query_range', { query, start: end - 10, end, step: 1 });
    return result.flatMap(({ values = [], histograms = [] }) =>
      [...values, ...histograms].map(([, value]) => Number(value.count ?? value)),
    );
  }

  /** The titles of panels in which one of `queries` draws nothing. */
  async function emptyPanels(queries, chosen) {
    const empty = new Set();
    for (const query of queries) {
      const values = await valuesOf(query, chosen);
      expect(values.every(Number.isFinite), query.expr).toBe(true);
      if (values.length === 0) empty.add(query.panel.title);
    }
    return [...empty];
  }

  const withTraffic = (read) => expect.poll(() => sendTraffic().then(read), EVERY_SCRAPE);
  const allPanelsFill = (chosen) => withTraffic(() => emptyPanels(panelQueries, chosen)).toEqual([]);
  const queriesOf = (title) => panelQueries.filter(({ panel }) => panel.title === title);

  test('before any request, only panels that speak of requests are empty', async () => {
    const always = panelQueries.filter(
      ({ panel }) => panel.fieldConfig.defaults.noValue === 'No tailspan found',
    );
    expect(always.length).toBeGreaterThan(8);
    await expect.poll(() => emptyPanels(always), EVERY_SCRAPE).toEqual([]);
  });

  test("with no config, a model's first request fills the first screen, and is counted once", async () => {
    await send(plain.url, { body: { ...CHAT, model: 'once' } }).done;
    const drawn = panelQueries.filter(({ panel, refId }) => FIRST_SCREEN.includes(panel) && refId === 'A');
    expect(drawn).toHaveLength(FIRST_SCREEN.length);
    await expect.poll(() => emptyPanels(drawn, { job: 'plain' }), EVERY_SCRAPE).toEqual([]);
    const scrapes = 'count_over_time(tailspan_requests_total{gen_ai_request_model="once"}[1m]) > 2';
    await expect.poll(() => prometheus.query(scrapes), EVERY_SCRAPE).toHaveLength(1);
    const tile = async (title) => (await valuesOf(queriesOf(title)[0], { job: 'plain' }))[0];
    expect([await tile('Calls'), await tile('Failed'), await tile('Stalls')]).toEqual([1, 0, 0]);
    const [{ firstTokenMs, totalMs }] = plain.lines().filter(({ model }) => model === 'once');
    // One sample can lie anywhere in its bucket.
    for (const [title, ms] of [
      ['First token p95', firstTokenMs],
      ['Total p95', totalMs],
    ])
      expect(Math.abs(Math.log((1000 * (await tile(title))) / ms)), title).toBeLessThan(Math.log(2.5));
    // Once the request is older than the window, nothing is drawn.
    const [byModel] = queriesOf('Total by model ($percentile)');
    const later = interpolate(byModel.expr, { model: 'once', __rate_interval: '3s' });
    await expect.poll(() => prometheus.query(later), EVERY_SCRAPE).toEqual([]);
  });

  test('it stores the one kind of histogram', async () => {
    const stored = async (name) =>
      (await prometheus.api('series', { 'match[]': `${name}{job="plain"}` })).length > 0;
    expect([await stored(METRICS.total.name), await stored(`${METRICS.total.name}_bucket`)]).toEqual([
      native,
      !native,
    ]);
  });

  test('every query of every panel returns data, as imported and with each variable set', async () => {
    await allPanelsFill();
    const chosen = {
      job: 'gateway',
      upstream: 'default',
      model: '(m|x)',
      app: 'shop',
      budget: '(chat|search)',
    };
    await allPanelsFill(chosen);
  });

  test("another program's metrics of the same name stay out", async () => {
    await expect
      .poll(() => prometheus.query('count_over_time(up{job="stranger"}[1m]) > 1'), EVERY_SCRAPE)
      .toHaveLength(1);
    expect(await prometheus.query(`${PROCESS_METRICS.memory}{job="stranger"}`)).toHaveLength(1);
    for (const query of panelQueries)
      expect(await valuesOf(query, { job: 'stranger' }), query.expr).toEqual([]);
  });

  test("the proxy's CPU and memory are live figures", async () => {
    await allPanelsFill();
    for (const query of [...queriesOf('CPU'), ...queriesOf('Memory')]) {
      expect(Math.max(...(await valuesOf(query))), query.expr).toBeGreaterThan(0);
    }
  });

  test("a request's objective is drawn with the requests, and a stage's is not", async () => {
    await allPanelsFill();
    const linesIn = async (title) => await prometheus.query(interpolate(queriesOf(title).at(-1).expr));
    expect(await linesIn('Total by model ($percentile)')).toEqual([{ budget: 'chat', value: 180 }]);
  });

  test('each variable offers the values in use', async () => {
    await allPanelsFill();
    const offered = {};
    for (const { name, query } of dashboards
      .find(({ uid }) => uid === 'tailspan')
      .templating.list.filter(({ type }) => type === 'query')) {
      const [, selector, label] = interpolate(query).match(/^label_values\((.+), (\w+)\)$/);
      offered[name] = await prometheus.api(`label/${label}/values`, { 'match[]': selector });
    }
    expect(offered).toEqual({
      job: ['gateway', 'plain'],
      upstream: ['default'],
      model: ['m', 'once'],
      app: ['shop'],
      budget: ['chat', 'default', 'frozen', 'search'],
    });
  });

  // VictoriaMetrics stores no exemplars, and evaluates no rules.
  if (start === startPrometheus) {
    test('each panel that asks for exemplars gets ids of traces that were exported', async () => {
      await allPanelsFill();
      for (const { expr } of panelQueries.filter(({ exemplar }) => exemplar)) {
        const found = await prometheus.api('query_exemplars', { query: interpolate(expr) });
        expect(found, expr).not.toEqual([]);
        const traceId = found[0].exemplars[0].labels.trace_id;
        await expect.poll(() => collector.calls.some(({ body }) => body.includes(traceId, 'hex'))).toBe(true);
      }
    });

    test('healthy traffic raises no alert, and frozen streams reach the webhook while they are open', async () => {
      await allPanelsFill();
      const [{ rules }] = (await prometheus.api('rules', {})).groups;
      expect(rules.filter(({ health }) => health !== 'ok')).toEqual([]);
      expect(prometheus.notified()).toEqual([]);

      const startedAt = Date.now();
      freeze();
      await expect.poll(prometheus.notified, EVERY_SCRAPE).not.toEqual([]);
      expect(prometheus.notified()[0]).toMatchObject({
        status: 'firing',
        labels: {
          alertname: 'TailspanStreamStalled',
          job: 'gateway',
          budget: 'frozen',
          kind: 'gap',
          upstream: 'default',
          gen_ai_request_model: 'frozen',
        },
        annotations: {
          summary: expect.stringMatching(/^[12] gap stall\(s\) of model frozen on upstream default/),
          dashboard: expect.stringMatching(
            /^http:\/\/localhost:3001\/d\/tailspan-stalls\?from=\d+&to=\d+&var-budget=frozen&var-upstream=default&var-model=frozen$/,
          ),
        },
      });
      const link = new URL(prometheus.notified()[0].annotations.dashboard).searchParams;
      expect(Number(link.get('from'))).toBeLessThan(startedAt);
      expect(Number(link.get('to'))).toBeGreaterThan(Date.now());
      expect(link.get('to') - link.get('from')).toBeCloseTo(20 * 60_000, -1);
      expect(frozen.map(({ response }) => response.destroyed)).toEqual([false, false]);
    });
  }

  test('each stall and each failure counts once', async () => {
    freeze();
    await send(plain.url, { body: { ...CHAT, user: 'failing' } }).done;
    const latest = (title) =>
      expect.poll(() => prometheus.query(interpolate(queriesOf(title)[0].expr)), EVERY_SCRAPE);
    const counted = 'count_over_time(tailspan_requests_total{outcome="upstream_error"}[1m]) > 2';
    await expect.poll(() => prometheus.query(counted), EVERY_SCRAPE).toHaveLength(1);
    await latest('Stalls by model').toEqual([
      { upstream: 'default', gen_ai_request_model: 'frozen', kind: 'gap', value: 2 },
    ]);
    await latest('Failures by model').toEqual([
      { upstream: 'default', gen_ai_request_model: 'm', outcome: 'upstream_error', value: 1 },
    ]);
    await latest('Stalls').toEqual([{ value: 2 }]);
    await latest('Stalled now').toEqual([{ value: 2 }]);

    // A stall that is over by the end of a step still shows at that step.
    for (const { close } of frozen) close();
    await expect.poll(() => valuesOf(queriesOf('Stalled now')[0]), EVERY_SCRAPE).toEqual([0]);
    const peaks = await prometheus.query(
      interpolate(queriesOf('Stalled streams')[0].expr, { __interval: '5m' }),
    );
    expect(peaks).toContainEqual({ kind: 'gap', value: 2 });
  });
}
