// The whole process stands still, as when it is stopped or its machine is paused. Blocking this thread is the same to it.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, test } from 'vitest';
import { createPort } from '../../src/proxy/port.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { listenOnLoopback, send, startProxy, until } from '../support/proxy.ts';

const REQUEST = 'GET / HTTP/1.1\r\nHost: a\r\n\r\n';
const standStill = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** A port whose limits pass in a moment, and a connection that it has accepted. */
async function connected() {
  const options = { connectionsCheckingInterval: 20, keepAliveTimeout: 0 };
  const server = createPort(options, null, (_request, response) => response.end('served'));
  const { port } = await listenOnLoopback(server);
  const client = { server, socket: connect(port, '127.0.0.1'), text: '' };
  client.socket
    .on('error', () => {})
    .on('data', (data) => Object.assign(client, { text: client.text + data }));
  [[client.accepted]] = await Promise.all([once(server, 'connection'), once(client.socket, 'connect')]);
  return client;
}

test.each([
  ['headers', ({ server }) => Object.assign(server, { headersTimeout: 50 })],
  ['an idle connection', ({ accepted }) => accepted.setTimeout(50)],
])(
  'the limit on %s spares a request that came during a pause, and not a silent client',
  async (name, limit) => {
    const client = await connected();
    await new Promise(setImmediate);
    limit(client);
    client.socket.write(REQUEST);
    standStill(100);
    await until(() => client.text !== '' || client.socket.destroyed);
    expect(client.text).toMatch(/^HTTP\/1.1 200 .*served$/s);

    const silent = await connected();
    limit(silent);
    await until(() => silent.socket.destroyed);
    expect(silent.text).toMatch(name === 'headers' ? /^HTTP\/1.1 408 / : /^$/);
  },
);

test('a pause does not use up the time for a connect', async () => {
  const clock = fakeClock();
  const silent = await listenOnLoopback(
    createServer((socket) => socket.resume()),
    'https',
  );
  const proxy = await startProxy({ url: silent.url, connectTimeoutMs: 1000 }, { clock });
  send(proxy.url);
  await until(() => silent.sockets.size === 1);
  clock.freeze(5000);
  clock.advance(1000);
  expect(await proxy.nextRecord()).toMatchObject({ error: 'CONNECT_TIMEOUT', totalMs: 6000 });
});
