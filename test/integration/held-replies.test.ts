import { connect } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ByteAllowance } from '../../src/proxy/byte-allowance.ts';
import { CHAT, chat, SSE, until } from '../support/proxy.ts';
import { startFleet } from '../support/replicas.ts';

const REPLY = chat.token() + `: ${'x'.repeat(1000)}\n\n`.repeat(1000) + chat.end();

test.each([
  ['has read it', (_socket, ahead) => ahead.response.end()],
  ['has left', (socket) => socket.destroy()],
])('a reply that was held counts against the shared bound until its client %s', async (_name, release) => {
  const spies = ['take', 'giveBack'].map((name) => vi.spyOn(ByteAllowance.prototype, name));
  onTestFinished(() => vi.restoreAllMocks());
  const held = () => {
    const [taken, givenBack] = spies.map(({ mock }) => mock.calls.reduce((sum, [bytes]) => sum + bytes, 0));
    return taken - givenBack;
  };
  const { proxy, next, seen } = await startFleet({ count: 1, hedge: { until: 'end' } });
  // Behind an unfinished reply nothing can be written, however much the kernel would take.
  const socket = connect(new URL(proxy.url).port, '127.0.0.1').resume();
  socket.write('GET /v1/models HTTP/1.1\r\nHost: a\r\n\r\n');
  const ahead = await next();
  const body = JSON.stringify(CHAT);
  socket.write(
    `POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
  );
  (await next()).response.writeHead(200, SSE).end(REPLY);
  await seen(({ committedMs }) => committedMs != null);
  expect(held()).toBeGreaterThan(REPLY.length - 1000);
  release(socket, ahead);
  await until(() => held() === 0);
  socket.destroy();
});
