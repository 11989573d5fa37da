import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { Attempt } from '../../src/proxy/upstream/attempt.ts';
import { ConnectionPool } from '../../src/proxy/upstream/connections.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { listenOnLoopback, until } from '../support/proxy.ts';

test('handshakes that succeed just after they were given up leave no socket open', async () => {
  const asked = [];
  const upstream = await listenOnLoopback(
    createServer((socket) => socket.once('data', () => asked.push(socket))),
  );
  const clock = fakeClock();
  const pool = new ConnectionPool({ url: new URL(upstream.url), proxy: null, connectTimeoutMs: 1000, clock });
  let upgrades = 0;
  const attempts = Array.from({ length: 300 }, () => {
    const attempt = new Attempt(clock, { observe() {} }, { onUpgrade: () => upgrades++ });
    attempt.send(pool, { method: 'GET', path: '/', upgrade: 'websocket' });
    return attempt;
  });
  await until(() => asked.length === attempts.length);
  for (const attempt of attempts) attempt.cancel();
  for (const socket of asked)
    socket.write('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n');
  await until(() => upgrades > 0 || upstream.sockets.size === 0);
  expect(upgrades).toBe(0);
});
