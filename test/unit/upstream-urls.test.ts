import { hostname } from 'node:os';
import { expect, test } from 'vitest';
import { checkUpstreamUrls } from '../../src/cli/upstream-urls.ts';
import { DEFAULT_SETTINGS, DEFAULT_UPSTREAM } from '../../src/core/settings.ts';
import { freePort, runCli } from '../support/processes.ts';

function check([url, ...furtherUrls], host = '127.0.0.1', env = {}) {
  const upstreams = [{ ...DEFAULT_UPSTREAM, name: 'a', url, furtherUrls }];
  return checkUpstreamUrls({ ...DEFAULT_SETTINGS, listen: { host, port: 4080 }, upstreams }, env);
}

test.each([
  ['http://127.0.0.1:4080/v1', '127.0.0.1', 'own address'],
  ['https://LOCALHOST.:4080', '127.0.0.1', 'own address'],
  ['http://0.0.0.0:4080', 'localhost', 'own address'],
  ['http://127.0.0.2:4080', '0.0.0.0', 'own address'],
  ['http://[::1]:4080', '::', 'own address'],
  [`http://${hostname()}:4080`, '0.0.0.0', 'own address'],
  ['http://localhost:9464', '127.0.0.1', 'own admin port'],
  ['http://localhost:0', '127.0.0.1', 'port 0'],
  ['https://https://models.test/v1', '127.0.0.1', 'scheme twice'],
])('%s cannot be the upstream of a proxy on %s', (url, host, reason) => {
  expect(() => check([url], host)).toThrow(new RegExp(`^the URL of upstream "a" .*${reason}`));
});

test.each([
  ['http://127.0.0.1:4081', '127.0.0.1'],
  ['http://127.0.0.2:4080', '127.0.0.1'],
  ['http://[::1]:4080', '0.0.0.0'],
  ['http://models.test:4080/v1', '0.0.0.0'],
])('%s can be the upstream of a proxy on %s', (url, host) => {
  expect(check([url], host)).toEqual([]);
});

test('a replica is named by its place, and a forward proxy must be another server', () => {
  expect(() => check(['http://models.test', 'http://localhost:4080'])).toThrow(/^URL 2 of upstream "a"/);
  expect(() => check(['https://models.test'], '127.0.0.1', { HTTPS_PROXY: 'localhost:4080' })).toThrow(
    /through tailspan itself/,
  );
});

test("a call's whole URL is a warning, since a client that adds no path can use it", () => {
  expect(check(['https://models.test/v1/chat/completions?key=secret'])).toEqual([
    expect.stringMatching(/^(?!.*secret).*the path of a call/),
  ]);
});

test('serve does not start as its own upstream, and quotes no key', async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const upstream = `http://me:secret@${address}/v1`;
  const { code, stderr } = await runCli([
    'serve',
    '--listen',
    address,
    '--admin',
    '0',
    '--upstream',
    upstream,
  ]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/^(?!.*secret).*own address/)]);
});
