import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { METRICS, PROCESS_METRICS } from '../../src/core/metrics.ts';
import { interpolate, panelQueries, variables } from '../support/dashboards.ts';
import { describeWith } from '../support/needs.ts';
import { tempDir } from '../support/processes.ts';
import { startPrometheus } from '../support/prometheus.ts';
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

function answer({ response, body }) {
  response.writeHead(200, SSE).write(chat.token());
  if (JSON.parse(body).model === 'frozen') return;
  // A stream has a speed, and the proxy samples its own lag, only if the stream lasts a while.
  setTimeout(() => response.end(chat.token() + chat.finish + USAGE + chat.done), 250);
}

const PROGRAMS = { programs: ['prometheus', 'prometheus-alertmanager'] };
describeWith(PROGRAMS, 'under Prometheus, with classic histograms', () => underPrometheus(false));
describeWith(PROGRAMS, 'under Prometheus, with native histograms', () => underPrometheus(true));

function underPrometheus(native) {
  let prometheus = null;
  let instances = [];
  let plain = null;
  let collector = null;
  let tasks = 0;

  beforeAll(async () => {
    const upstream = await startUpstream(answer);
    collector = await startUpstream(({ response }) => response.end('{}'));
    const stranger = await startUpstream(({ response }) =>
      response.end(STRANGER.replaceAll('NOW', Date.now())),
    );
    const config = join(tempDir(), 'tailspan.yaml');
    writeFileSync(config, CONFIG);
    const args = ['--quiet', '--upstream', upstream.url];
    const kind = { TAILSPAN_METRICS_NATIVE: String(native) };
    const env = { ...kind, TAILSPAN_CONFIG: config, OTEL_EXPORTER_OTLP_ENDPOINT: collector.url };
    [plain, ...instances] = await Promise.all(
      [{ env: kind }, { env }, { env }].map((options) => startServe(args, options)),
    );
    prometheus = await startPrometheus(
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
    expect(always.length).toBeGreaterThan(10);
    await expect.poll(() => emptyPanels(always), EVERY_SCRAPE).toEqual([]);
  });

  test("a model's first request shows in the latency panels, and is counted once", async () => {
    await send(plain.url, { body: { ...CHAT, model: 'once' } }).done;
    const latencies = panelQueries.filter(
      ({ expr }) => /gen_ai_server_|_gap_|_first_content_/.test(expr) && !expr.startsWith('max by'),
    );
    expect(latencies.length).toBeGreaterThan(15);
    await expect.poll(() => emptyPanels(latencies, { model: 'once' }), EVERY_SCRAPE).toEqual([]);
    const scrapes = 'count_over_time(tailspan_requests_total{gen_ai_request_model="once"}[1m]) > 2';
    await expect.poll(() => prometheus.query(scrapes), EVERY_SCRAPE).toHaveLength(1);
    const [heatmap] = queriesOf('Total heatmap');
    expect(Math.max(...(await valuesOf(heatmap, { model: 'once' })))).toBe(1);
    // Once the request is older than the window, nothing is drawn.
    const [byModel] = queriesOf('Total by model ($percentile)');
    const later = interpolate(byModel.expr, { model: 'once', __rate_interval: '3s' });
    await expect.poll(() => prometheus.query(later), EVERY_SCRAPE).toEqual([]);
  });

  test('Prometheus stores the one kind of histogram', async () => {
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

  test('with no config, app or task, only the panels for objectives, prompt changes, tasks and stages are empty', async () => {
    const drawn = panelQueries.filter(({ expr }) => !expr.startsWith('max by (budget, percentile)'));
    await withTraffic(() => emptyPanels(drawn, { job: 'plain' })).toEqual([
      'Allowance used',
      'Share over objective',
      'Prompt changes a minute',
      'Task time',
      'Task time by model ($percentile)',
      'Stages ($percentile)',
    ]);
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

  test("a stage's objective is drawn with the stages, and a request's with the requests", async () => {
    await allPanelsFill();
    const linesIn = async (title) => await prometheus.query(interpolate(queriesOf(title).at(-1).expr));
    expect(await linesIn('Total')).toEqual([{ budget: 'chat', percentile: '0.95', value: 180 }]);
    expect(await linesIn('Stages ($percentile)')).toEqual([
      { budget: 'search', percentile: '0.95', value: 0.15 },
    ]);
  });

  test('each variable offers the values in use', async () => {
    await allPanelsFill();
    const offered = {};
    for (const { name, query } of variables.filter(({ type }) => type === 'query')) {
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
    const tiles = () => prometheus.query(interpolate(queriesOf('Firing alerts')[0].expr));
    expect(await tiles()).toEqual([{ alertname: 'None', value: 0 }]);

    const streams = instances.map(({ url }) => send(url, { body: { ...CHAT, model: 'frozen' } }));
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
        dashboard:
          'http://localhost:3001/d/tailspan-stalls?var-budget=frozen&var-upstream=default&var-model=frozen',
      },
    });
    await expect
      .poll(tiles, EVERY_SCRAPE)
      .toMatchObject([{ alertname: 'TailspanStreamStalled', gen_ai_request_model: 'frozen' }]);
    await expect
      .poll(() => prometheus.query(interpolate(queriesOf('Stalls by model')[0].expr)), EVERY_SCRAPE)
      .toEqual([{ upstream: 'default', gen_ai_request_model: 'frozen', kind: 'gap', value: 2 }]);
    await expect.poll(() => valuesOf(queriesOf('Stalled now')[0]), EVERY_SCRAPE).toEqual([2]);
    expect(streams.map(({ response }) => response.destroyed)).toEqual([false, false]);

    // A stall that is over by the end of a step still shows at that step.
    for (const { close } of streams) close();
    await expect.poll(() => valuesOf(queriesOf('Stalled now')[0]), EVERY_SCRAPE).toEqual([0]);
    const peaks = await prometheus.query(
      interpolate(queriesOf('Stalled streams')[0].expr, { __interval: '5m' }),
    );
    expect(peaks).toContainEqual({ kind: 'gap', value: 2 });
  });
}
