// Each test holds one thing about Node or undici that src/internals relies on, and that neither of them promises.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, createServer as createRawServer } from 'node:net';
import { join } from 'node:path';
import { buildConnector, Client } from 'undici';
import { expect, test, vi } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { framed, NOTHING, outlastUpload, stopAccepting } from '../../src/internals/client-socket.ts';
import { IncomingRequest, responseOn } from '../../src/internals/incoming-request.ts';
import {
  rawHeadersOf,
  readBeforeFailing,
  startConnect,
  tolerateContinue,
} from '../../src/internals/upstream-socket.ts';
import { describeWith, ROOT } from '../support/needs.ts';
import { runProcess } from '../support/processes.ts';
import { listenOnLoopback, send, until } from '../support/proxy.ts';

const textOf = async (socket) => Buffer.concat(await socket.toArray()).toString();

test('undici is pinned, so that an upgrade is a choice', () => {
  const { dependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  expect(dependencies.undici).toMatch(/^\d+\.\d+\.\d+$/);
});

test('an empty write sends the head, after which a framed chunk may go straight to the socket', async () => {
  let chunked;
  const server = createServer((_request, response) => {
    response.writeHead(200).write(NOTHING);
    chunked = response.chunkedEncoding;
    response.socket.write(framed(Buffer.from('direct, ')));
    response.end('then through the response');
  });
  const client = await send((await listenOnLoopback(server)).url).done;
  expect([chunked, client.complete, client.text()]).toEqual([
    true,
    true,
    'direct, then through the response',
  ]);
});

test('Node closes a connection after its last reply by calling destroySoon', async () => {
  const server = createServer((request, response) => {
    outlastUpload(request, systemClock);
    response.end('early');
  });
  const { port } = await listenOnLoopback(server);
  const socket = connect({ port, host: '127.0.0.1', allowHalfOpen: true }).resume();
  socket.write(`POST / HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: ${2e7}\r\n\r\n`);
  await once(socket, 'end');
  await expect(once(socket.end(Buffer.alloc(2e7)), 'finish')).resolves.toEqual([]);
});

test('a server that has stopped accepting keeps its idle connections', async () => {
  const { server, port } = await listenOnLoopback(
    createServer((_request, response) => response.end('served')),
  );
  const socket = connect(port, '127.0.0.1');
  socket.write('GET / HTTP/1.1\r\nHost: x\r\n\r\n');
  await once(socket, 'data');
  stopAccepting(server);
  socket.write('GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n');
  expect([server.listening, await textOf(socket)]).toEqual([false, expect.stringContaining('served')]);
});

test.each([
  ['h2c', 'as a request'],
  ['websocket', 'as an upgrade'],
])("Node asks a request's `upgrade` property: an offer of %s is served %s", async (offer, served) => {
  const server = createServer({ IncomingMessage: IncomingRequest }, (_request, response) =>
    response.end('as a request'),
  );
  server.on('upgrade', (request, _socket, early) => responseOn(request, early).end('as an upgrade'));
  const headers = { connection: 'upgrade', upgrade: offer };
  expect((await send((await listenOnLoopback(server)).url, { method: 'GET', headers }).done).text()).toBe(
    served,
  );
});

test("undici's connector returns its socket, so that a connect can be given up", async () => {
  const { port, sockets } = await listenOnLoopback(createRawServer((socket) => socket.resume()));
  const target = { protocol: 'https:', hostname: '127.0.0.1', host: '127.0.0.1', port };
  const giveUp = startConnect(buildConnector({ timeout: 0 }), target, () => {});
  await until(() => sockets.size === 1);
  giveUp();
  await expect.poll(() => sockets.size).toBe(0);
});

test('undici reads its socket on `readable`, skips a 102 and keeps the raw headers', async () => {
  const reply = 'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nX-MiXed: \xe9\r\nContent-Length: 0\r\n\r\n';
  const { url, port } = await listenOnLoopback(
    createRawServer((socket) => socket.once('data', () => socket.write(reply, 'latin1'))),
  );
  const client = new Client(url, {
    connect(_target, done) {
      const socket = connect(port, '127.0.0.1', () => done(null, socket));
      tolerateContinue(socket);
    },
  });
  const headers = await new Promise((resolve, reject) =>
    client.dispatch(
      { method: 'GET', path: '/' },
      {
        onRequestStart() {},
        onResponseStart: (controller, status) => status === 200 && resolve(rawHeadersOf(controller)),
        onResponseError: (_controller, error) => reject(error),
      },
    ),
  );
  await client.destroy();
  expect(headers).toEqual(['X-MiXed', '\xe9', 'Content-Length', '0']);
});

test('a socket writes through its own _write and _writev', async () => {
  const { port } = await listenOnLoopback(createRawServer((socket) => socket.resume()));
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect');
  const spies = [vi.spyOn(socket, '_write'), vi.spyOn(socket, '_writev')];
  readBeforeFailing(socket);
  await new Promise((resolve) => socket.write('one', resolve));
  socket.cork();
  socket.write('two');
  // A server that is closed with these bytes unread would reset the socket.
  await once(socket.end('three'), 'close');
  expect(spies.map((spy) => spy.mock.calls.length)).toEqual([1, 1]);
});

describeWith({ programs: ['python3'] }, 'on a terminal that nobody reads', () => {
  test('writes do not block the event loop', async () => {
    const script = `
      const { withoutBlocking } = await import(${JSON.stringify(join(ROOT, 'dist/internals/terminal-stream.js'))});
      withoutBlocking(process.stdout, { after() {} }).write('x'.repeat(1e6));
      console.error(process.stdout.isTTY ? 'went on' : 'no terminal');
      process.exit(0);`;
    const onTerminal =
      'import pty, subprocess, sys; subprocess.run(sys.argv[1:], stdout=pty.openpty()[1], timeout=30)';
    const args = ['-c', onTerminal, process.execPath, '--input-type=module', '-e', script];
    expect((await runProcess('python3', args)).stderr).toBe('went on\n');
  });
});
