import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadSettings } from '../../src/config/load.ts';
import { ROOT } from '../support/needs.ts';
import { tempDir } from '../support/processes.ts';

const folder = join(ROOT, 'config/kubernetes');
const read = (file) => parse(readFileSync(join(folder, file), 'utf8'));
const byKind = Object.fromEntries(
  readdirSync(folder, { recursive: true })
    .filter((file) => file.endsWith('.yaml') && file !== 'page-service.yaml')
    .map(read)
    .map((manifest) => [manifest.kind, manifest]),
);
const { template } = byKind.Deployment.spec;
const [container] = template.spec.containers;
const portNamed = (name) => container.ports.find((port) => port.name === name)?.containerPort;

function settingsInPod(edit = (text) => text) {
  const path = container.env.find(({ name }) => name === 'TAILSPAN_CONFIG').value;
  const { mountPath } = container.volumeMounts.find(({ name }) => name === 'config');
  const config = join(tempDir(), 'tailspan.yaml');
  writeFileSync(config, edit(byKind.ConfigMap.data[path.replace(`${mountPath}/`, '')]));
  const ofImage = readFileSync(join(ROOT, 'Dockerfile'), 'utf8').matchAll(/(TAILSPAN_\w+)=(\S+)/g);
  return loadSettings({ config }, Object.fromEntries([...ofImage].map((match) => match.slice(1))));
}

test('the grace period covers preStop, the drain and the last flush', () => {
  const preStopS = Number(container.lifecycle.preStop.exec.command[1]);
  expect(template.spec.terminationGracePeriodSeconds).toBeGreaterThan(
    preStopS + settingsInPod().drainMs / 1000 + 10,
  );
});

test('the service, probes and scrapes go to the ports that the image listens on', () => {
  const { listen, admin } = settingsInPod();
  expect(portNamed(byKind.Service.spec.ports[0].targetPort)).toBe(listen.port);
  const [keep] = read('monitoring/prometheus.yml').scrape_configs[0].relabel_configs;
  for (const name of [
    container.readinessProbe.httpGet.port,
    container.livenessProbe.httpGet.port,
    byKind.PodMonitor.spec.podMetricsEndpoints[0].port,
    keep.regex.split(';')[0],
  ]) {
    expect(portNamed(name)).toBe(admin.port);
  }
});

test('the log has a volume with room for it, since the root is read-only', () => {
  const { log } = settingsInPod();
  const mount = container.volumeMounts.find(({ mountPath }) => mountPath === log.dir);
  const { sizeLimit } = template.spec.volumes.find(({ name }) => name === mount.name).emptyDir;
  expect(Number(sizeLimit.replace('Gi', '')) * 2 ** 30).toBeGreaterThan(log.maxBytes);
});

test('native histograms are off until their lines are uncommented', () => {
  expect(settingsInPod().metrics.native).toBe(false);
  expect(settingsInPod((text) => text.replace(/^# (metrics:| +native:)/gm, '$1')).metrics.native).toBe(true);
});

test('pods start with or without the database, and are never more than the cap that the config suggests', () => {
  const { secretKeyRef } = container.env.find(({ name }) => name === 'TAILSPAN_DATABASE').valueFrom;
  expect(secretKeyRef).toEqual({ name: 'tailspan-database', key: 'url', optional: true });
  const [upstream] = settingsInPod((text) => text.replace('# maxConcurrent', 'maxConcurrent')).upstreams;
  expect(byKind.HorizontalPodAutoscaler.spec.maxReplicas).toBeLessThanOrEqual(upstream.maxConcurrent);
});

test("links lead to the page's service", () => {
  const { selector, ports } = read('page-service.yaml').spec;
  const { admin, publicUrl } = settingsInPod();
  expect(selector).toEqual(template.metadata.labels);
  expect(portNamed(ports[0].targetPort)).toBe(admin.port);
  expect(Number(new URL(publicUrl).port)).toBe(ports[0].port);
});

test('everything selects the pods', () => {
  const { Service, PodDisruptionBudget, PodMonitor, Deployment, HorizontalPodAutoscaler } = byKind;
  expect(Service.spec.selector).toEqual(template.metadata.labels);
  for (const { spec } of [Deployment, PodDisruptionBudget, PodMonitor]) {
    expect(spec.selector.matchLabels).toEqual(template.metadata.labels);
  }
  expect(HorizontalPodAutoscaler.spec.scaleTargetRef.name).toBe(Deployment.metadata.name);
});
