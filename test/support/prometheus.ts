// Real Prometheus and Alertmanager with the project's own rules and routing, and VictoriaMetrics. They scrape every second.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { ROOT } from './needs.ts';
import { freePort, startProcess, tempDir } from './processes.ts';
import { startUpstream, until } from './proxy.ts';

const prometheusFlags = (address) => ['--config.file=config.yml', `--web.listen-address=${address}`];

async function startServer(program, config, flagsAt, env) {
  const cwd = tempDir();
  writeFileSync(join(cwd, 'config.yml'), stringify(config));
  const address = `127.0.0.1:${await freePort()}`;
  const running = startProcess(program, flagsAt(address), { cwd, env });
  await until(async () => {
    if (running.child.exitCode !== null) throw new Error(`${program} exited: ${running.stderr}`);
    return (await fetch(`http://${address}/-/ready`).catch(() => null))?.ok;
  });
  return address;
}

const scrapeConfigs = (jobs) =>
  Object.entries(jobs).map(([name, urls]) => ({
    job_name: name,
    static_configs: [{ targets: urls.map((url) => new URL(url).host) }],
  }));

/** `jobs` maps each job's name to its targets' URLs. `notified()` lists the alerts that reached the webhook. */
export async function startPrometheus(jobs, { native = false } = {}) {
  const stack = parse(readFileSync(join(ROOT, 'config/stack/prometheus.yml'), 'utf8'));
  const webhook = await startUpstream(({ response }) => response.end());
  const routing = parse(readFileSync(join(ROOT, 'config/stack/alertmanager.yml'), 'utf8'));
  routing.receivers[0].webhook_configs = [{ url: webhook.url }];
  const alertmanager = await startServer('prometheus-alertmanager', routing, (address) => [
    ...prometheusFlags(address),
    '--storage.path=data',
    '--cluster.listen-address=',
  ]);
  const config = {
    global: { ...stack.global, scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [join(ROOT, 'config/alerts.yml')],
    alerting: { alertmanagers: [{ static_configs: [{ targets: [alertmanager] }] }] },
    scrape_configs: scrapeConfigs(jobs),
  };
  const address = await startServer(
    'prometheus',
    config,
    (address) => [
      ...prometheusFlags(address),
      '--storage.tsdb.path=data',
      // Prometheus 3 fills in the variables of external labels unasked.
      `--enable-feature=exemplar-storage,expand-external-labels${native ? ',native-histograms' : ''}`,
    ],
    { GRAFANA_PORT: '3001' },
  );
  return {
    ...clientOf(address),
    notified: () => webhook.calls.flatMap(({ body }) => JSON.parse(body).alerts),
  };
}

export async function startVictoriaMetrics(jobs) {
  const config = { global: { scrape_interval: '1s' }, scrape_configs: scrapeConfigs(jobs) };
  const address = await startServer('victoria-metrics', config, (address) => [
    `-httpListenAddr=${address}`,
    '-promscrape.config=config.yml',
    '-storageDataPath=data',
    // By default it leaves out the last 30 s.
    '-search.latencyOffset=1s',
    '-search.disableCache',
  ]);
  return clientOf(address);
}

function clientOf(address) {
  async function api(path, parameters) {
    const reply = await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`);
    const { error, data } = await reply.json();
    if (error) throw new Error(`${error}: ${JSON.stringify(parameters)}`);
    return data;
  }
  return {
    api,
    /** An instant query, as a list of labels with their `value`. */
    query: async (query) =>
      (await api('query', { query })).result.map(({ metric, value }) => ({
        ...metric,
        value: Number(value[1]),
      })),
  };
}
