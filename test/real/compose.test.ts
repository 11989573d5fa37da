// No container is started here: the stack's files go through the programs that can check them without an engine.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadSettings } from '../../src/config/load.ts';
import { describeWith, ROOT } from '../support/needs.ts';
import { runProcess, tempDir } from '../support/processes.ts';
import { startProxy, startServe, startUpstream } from '../support/proxy.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');

async function stackWith(env) {
  const args = ['--env-file', '/dev/null', 'config', '--format', 'json'];
  const { code, stdout, stderr } = await runProcess('docker-compose', args, { cwd: ROOT, env });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return JSON.parse(stdout);
}
const servicesWith = async (env) => (await stackWith(env)).services;

/** The project's file behind a path in a container. */
function mounted(service, path) {
  const mount = service.volumes.find(({ type, target }) => type === 'bind' && path.startsWith(target));
  return mount.source + path.slice(mount.target.length);
}
const configPathOf = (service) => service.command.join(' ').match(/-config\.file=(\S+)/)[1];
const yamlIn = (service, path = configPathOf(service)) => parse(readFileSync(mounted(service, path), 'utf8'));

describeWith({ programs: ['docker-compose'] }, 'the compose stack', () => {
  let services = {};
  beforeAll(async () => {
    services = await servicesWith({});
  });

  test('has pinned images, loopback ports, a data volume each, and every mounted file', () => {
    expect(Object.keys(services).sort()).toEqual([
      'alertmanager',
      'grafana',
      'prometheus',
      'tailspan',
      'tempo',
    ]);
    for (const { image, build, ports, volumes } of Object.values(services)) {
      const pinned = build
        ? readFileSync(join(build.context, build.dockerfile), 'utf8').split('\n')[0]
        : image;
      expect(pinned).toMatch(/:v?\d+\.\d+\.\d+/);
      for (const port of ports) expect(port.host_ip).toBe('127.0.0.1');
      expect(volumes.filter(({ type }) => type === 'volume')).toHaveLength(1);
      const sources = volumes.filter(({ type }) => type === 'bind').map(({ source }) => source);
      expect(sources.filter((source) => !existsSync(source))).toEqual([]);
    }
  });

  test('is wired from the proxy to Prometheus, Alertmanager, Tempo and Grafana', () => {
    const { tailspan, prometheus, alertmanager, tempo, grafana } = services;
    const scraper = yamlIn(prometheus);
    const adminPort = read('Dockerfile').match(/TAILSPAN_ADMIN=0\.0\.0\.0:(\d+)/)[1];
    expect(scraper.scrape_configs[0].static_configs[0].targets).toEqual([`tailspan:${adminPort}`]);
    expect(scraper.alerting.alertmanagers[0].static_configs[0].targets).toEqual([
      `alertmanager:${alertmanager.ports[0].target}`,
    ]);
    const rules = posix.join(configPathOf(prometheus), '..', scraper.rule_files[0]);
    expect(mounted(prometheus, rules)).toBe(join(ROOT, 'config/alerts.yml'));

    const { distributor, server } = yamlIn(tempo);
    const otlp = distributor.receivers.otlp.protocols.http.endpoint.replace('0.0.0.0', 'http://tempo');
    expect(tailspan.environment.OTEL_EXPORTER_OTLP_ENDPOINT).toBe(otlp);

    const [traces, metrics] = yamlIn(
      grafana,
      '/etc/grafana/provisioning/datasources/tailspan.yml',
    ).datasources;
    expect(traces.url).toBe(`http://tempo:${server.http_listen_port}`);
    expect(metrics.url).toBe(`http://prometheus:${prometheus.ports[0].target}`);
    expect(metrics.jsonData).toEqual({
      timeInterval: scraper.global.scrape_interval,
      exemplarTraceIdDestinations: [{ name: 'trace_id', datasourceUid: traces.uid }],
    });
    const [provider] = yamlIn(grafana, '/etc/grafana/provisioning/dashboards/tailspan.yml').providers;
    expect(mounted(grafana, provider.options.path)).toBe(join(ROOT, 'grafana'));
    expect(existsSync(mounted(grafana, grafana.environment.GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH))).toBe(
      true,
    );
  });

  test.each([
    [{}, 'demo --quiet'],
    [{ TAILSPAN_UPSTREAM: 'http://127.0.0.1:8000/v1' }, 'serve --quiet'],
    [{ TAILSPAN_CONFIG: './mine.yaml' }, 'serve --quiet'],
  ])('with %j the container runs `tailspan %s`', async (env, command) => {
    const { entrypoint, environment } = (await servicesWith(env)).tailspan;
    const bin = tempDir();
    writeFileSync(join(bin, 'tailspan'), '#!/bin/sh\necho "$@"', { mode: 0o755 });
    const [shell, ...args] = entrypoint.map((word) => word.replaceAll('$$', '$'));
    const { stdout, stderr } = await runProcess(shell, args, {
      env: { ...environment, PATH: `${bin}:/bin` },
    });
    expect(stdout.trim()).toBe(command);
    expect(stderr).toContain('Grafana is at http://localhost:3000');
  });

  test("only the proxy prints, and both it and the alerts give Grafana's address at the chosen port", async () => {
    const { tailspan, prometheus, grafana, ...rest } = await servicesWith({ GRAFANA_PORT: '3111' });
    expect([prometheus, grafana, ...Object.values(rest)].map(({ attach }) => attach)).toEqual([
      false,
      false,
      false,
      false,
    ]);
    const address = `http://localhost:${grafana.ports[0].published}`;
    expect(tailspan.entrypoint.at(-1)).toContain(address);
    const label = yamlIn(prometheus).global.external_labels.grafana;
    expect(label.replace(/\$\{(\w+)\}/, (_, name) => prometheus.environment[name])).toBe(address);
  });

  test('the profile `database` adds PostgreSQL, and only then does the proxy look for it', async () => {
    expect(loadSettings({}, services.tailspan.environment).database).toBeNull();
    const { tailspan, postgres } = await servicesWith({ COMPOSE_PROFILES: 'database' });
    const { POSTGRES_USER: user, POSTGRES_PASSWORD: password } = postgres.environment;
    expect(loadSettings({}, tailspan.environment).database.url).toBe(
      `postgres://${user}:${password}@postgres/${user}`,
    );
    expect(postgres.ports).toBeUndefined();
  });

  test('has native histograms on at both ends', () => {
    expect(loadSettings({}, services.tailspan.environment).metrics.native).toBe(true);
    expect(yamlIn(services.prometheus).scrape_configs[0].scrape_native_histograms).toBe(true);
  });

  test('passes on a webhook and an admin token, and gives the token to Prometheus too', async () => {
    const env = { TAILSPAN_NOTIFY: 'http://127.0.0.1:1/hook', TAILSPAN_ADMIN_TOKEN: 'a-long-enough-token' };
    const { services: chosen, configs } = await stackWith(env);
    expect(loadSettings({}, chosen.tailspan.environment)).toMatchObject({
      notify: [{ url: env.TAILSPAN_NOTIFY }],
      adminToken: env.TAILSPAN_ADMIN_TOKEN,
    });
    const [{ source, target }] = chosen.prometheus.configs;
    const { credentials_file: file } = yamlIn(chosen.prometheus).scrape_configs[0].authorization;
    expect(posix.join(configPathOf(chosen.prometheus), '..', file)).toBe(target);
    expect(configs[source].content).toBe(env.TAILSPAN_ADMIN_TOKEN);
  });

  test('with neither set, nothing is notified, and the scrape with its stand-in token is answered', async () => {
    expect(loadSettings({}, services.tailspan.environment)).toMatchObject({ notify: [], adminToken: null });
    const { adminUrl } = await startServe(['--upstream', (await startUpstream()).url]);
    const authorization = `Bearer ${(await stackWith({})).configs['admin-token'].content}`;
    expect((await fetch(`${adminUrl}/metrics`, { headers: { authorization } })).status).toBe(200);
  });

  test('TAILSPAN_CONFIG names a file on the host', async () => {
    const { tailspan } = await servicesWith({ TAILSPAN_CONFIG: './mine.yaml' });
    expect(mounted(tailspan, tailspan.environment.TAILSPAN_CONFIG)).toBe(join(ROOT, 'mine.yaml'));
  });
});

describeWith({ programs: ['promtool', 'amtool'] }, "the stack's config files", () => {
  test('promtool accepts the Prometheus config and finds its rules', async () => {
    // This promtool is older than the stack's Prometheus, and does not know the setting for native histograms.
    const known = read('config/stack/prometheus.yml').replace(/^ +scrape_native_histograms: .*$/m, '');
    const file = join(tempDir(), 'prometheus.yml');
    writeFileSync(join(file, '../admin-token'), 'none');
    writeFileSync(file, known.replace('../alerts.yml', join(ROOT, 'config/alerts.yml')));
    const result = await runProcess('promtool', ['check', 'config', file]);
    expect(result).toMatchObject({ code: 0, stdout: expect.stringMatching(/\d+ rules found/) });
  });

  test('amtool accepts the Alertmanager config, as it is and with its receivers uncommented', async () => {
    const shipped = read('config/stack/alertmanager.yml');
    const files = [shipped, shipped.replace(/^ {4}# /gm, '    ')].map((text) => {
      const file = join(tempDir(), 'alertmanager.yml');
      writeFileSync(file, text);
      return file;
    });
    expect(parse(readFileSync(files[1], 'utf8')).receivers[0]).toHaveProperty('slack_configs');
    expect(await runProcess('amtool', ['check-config', ...files])).toMatchObject({ code: 0 });
  });
});

test('the Dockerfile copies only files that exist and that .dockerignore lets through', () => {
  const sources = [...read('Dockerfile').matchAll(/^COPY (?!--from)(.+) \S+$/gm)].flatMap(([, list]) =>
    list.split(' '),
  );
  const allowed = [...read('.dockerignore').matchAll(/^!(.+)$/gm)].map(([, path]) => path);
  expect(new Set(sources)).toEqual(new Set(allowed));
  expect(sources.filter((path) => !existsSync(join(ROOT, path)))).toEqual([]);
});

test("the image's health check passes on a running proxy, and fails on an error", async () => {
  const [, ...args] = JSON.parse(read('Dockerfile').match(/^ +CMD (.+)$/m)[1]);
  const exitCodeFor = async (url) =>
    (await runProcess(process.execPath, args, { env: { TAILSPAN_ADMIN: `0.0.0.0:${new URL(url).port}` } }))
      .code;
  const broken = await startUpstream(({ response }) => response.writeHead(500).end());
  const proxy = await startProxy(broken.url, { settings: { adminToken: 'secret' } });
  expect(await exitCodeFor(proxy.adminUrl)).toBe(0);
  expect(await exitCodeFor(broken.url)).toBe(1);
});
