import { expect, test } from 'vitest';
import { REQUEST_HEADER_NAME } from '../../src/config/values.ts';
import { startSimProvider } from '../../src/demo/provider.ts';
import { atEnd, tempDir } from '../support/processes.ts';
import { send, startProxy, until } from '../support/proxy.ts';

test("the named request headers are kept beside the reply's, and no others", async () => {
  const sim = await startSimProvider();
  atEnd(sim.close);
  const log = { dir: tempDir(), headers: ['cache-control'], requestHeaders: ['x-customer', 'x-absent'] };
  const { url, records } = await startProxy(sim.url, { settings: { log } });
  await send(url, { headers: { 'X-Customer': 'acme', 'x-other': 'no' } }).done;
  await until(() => records.length > 0);
  expect(records[0].headers).toEqual({ 'cache-control': 'no-cache', 'x-customer': 'acme' });
});

test.each([
  'Authorization',
  'x-goog-api-key',
  'cookie',
  'sec-websocket-protocol',
  'x-amzn-oidc-data',
  'x-accesstoken',
  'X-AccessKey',
])('%s carries a credential, and may not be kept', (name) => {
  expect(REQUEST_HEADER_NAME.read(name)).toBeNull();
});
