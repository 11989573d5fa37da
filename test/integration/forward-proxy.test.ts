import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { startForwardProxy } from '../support/forward-proxy.ts';
import { answerChat, send, startProxy, startUpstream } from '../support/proxy.ts';
import { connectSocket, PATHS, startSocketUpstream } from '../support/websocket.ts';

const URL = 'http://models.test:8000';

test('an http upstream needs no tunnel, and its connection is used again', async () => {
  const upstream = await startUpstream(answerChat);
  const forward = await startForwardProxy(createServer(), 'http', upstream.port);
  const proxy = await startProxy(`${URL}/v1?v=1`, { proxyEnv: { http_proxy: forward.withPassword } });
  for (const connectMs of [expect.any(Number), null]) {
    await send(proxy.url).done;
    expect(await proxy.nextRecord()).toMatchObject({ outcome: 'ok', outputTokens: 2, connectMs });
  }
  expect([forward.tunnels, forward.relayed]).toEqual([[], Array(2).fill(`${URL}/v1/chat/completions?v=1`)]);
  expect(upstream.calls[0].request.headers.host).toBe('models.test:8000');
});

test("the forward proxy's demand for a password is our error, and not a reply", async () => {
  const forward = await startForwardProxy(createServer(), 'http', (await startUpstream()).port);
  const proxy = await startProxy(URL, { proxyEnv: { HTTP_PROXY: forward.url } });
  expect((await send(proxy.url).done).status).toBe(502);
  expect(await proxy.nextRecord()).toMatchObject({ outcome: 'unreachable', error: 'PROXY_407' });
});

test('a WebSocket gets a tunnel, even while a connection for plain requests is idle', async () => {
  const upstream = await startSocketUpstream();
  upstream.server.on('request', (_request, response) => answerChat({ response }));
  const forward = await startForwardProxy(createServer(), 'http', upstream.port);
  const proxy = await startProxy(URL, { proxyEnv: { HTTP_PROXY: forward.withPassword } });
  await send(proxy.url).done;
  const client = await connectSocket(proxy.url, PATHS.responses);
  (await upstream.next()).say({ type: 'hello' });
  await client.heard(1);
  expect([client.messages, forward.tunnels]).toEqual([['{"type":"hello"}'], ['models.test:8000']]);
});

test('the forward proxy sees nothing of a call to an upstream on this machine', async () => {
  const upstream = await startUpstream(answerChat);
  const forward = await startForwardProxy(createServer(), 'http', upstream.port);
  const proxy = await startProxy(upstream.url, { proxyEnv: { HTTP_PROXY: forward.withPassword } });
  expect([(await send(proxy.url).done).status, forward.sockets.size]).toEqual([200, 0]);
});
