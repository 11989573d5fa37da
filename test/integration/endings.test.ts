import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, expect, test } from 'vitest';
import { freePort } from '../support/processes.ts';
import { answerChat, CHAT, chat, SSE, send, startProxy, startUpstream, until } from '../support/proxy.ts';
import { startScripted } from '../support/scripted.ts';

const reset = (response) => response.socket.resetAndDestroy();
const close = (response) => response.socket.end();
const end = (response) => response.end();

test.each([
  [
    'a reset mid-stream',
    '',
    reset,
    false,
    { outcome: 'truncated', error: 'ECONNRESET', flushMs: null, maxGapMs: 50 },
  ],
  ['a closed socket mid-stream', '', close, false, { outcome: 'truncated', error: 'ECONNRESET' }],
  ['a clean end with no finish reason', '', end, true, { outcome: 'truncated', error: null, flushMs: null }],
  ['a finish reason and a clean end', chat.finish, end, true, { outcome: 'ok', flushMs: 60, maxGapMs: null }],
  ['a finish reason and a reset', chat.finish, reset, false, { outcome: 'truncated' }],
  ['a reset after the terminal event', chat.end(), reset, false, { outcome: 'ok' }],
])('%s', async (_name, tail, stop, complete, expected) => {
  const { proxy, clock, open } = await startScripted();
  const { client, upstream, write } = await open();
  await write(10, chat.token() + tail);
  clock.advance(50);
  stop(upstream.response);
  await client.done;
  expect([client.text(), client.complete]).toEqual([chat.token() + tail, complete]);
  expect(await proxy.nextRecord()).toMatchObject({ status: 200, ...expected });
});

test('an HTTP/1.0 client, for which closing means the end, gets a reset when the upstream breaks', async () => {
  const { proxy, mock } = await startScripted();
  const socket = connect(new URL(proxy.url).port, '127.0.0.1');
  socket.write('GET /v1/stream HTTP/1.0\r\n\r\n');
  const { response } = await mock.next();
  response.writeHead(200, SSE).write(chat.token());
  await once(socket, 'data');
  reset(response);
  await expect(once(socket, 'end')).rejects.toMatchObject({ code: 'ECONNRESET' });
});

describe('a client that leaves cancels the upstream', () => {
  test.each([
    ['before the headers', CHAT, '', 'client_closed'],
    ['mid-stream', CHAT, chat.token(), 'client_closed'],
    ['during a plain call', { ...CHAT, stream: false }, '', 'client_closed'],
    ['after the terminal event', CHAT, chat.token() + chat.end(), 'ok'],
  ])('%s', async (_name, body, sent, outcome) => {
    const { proxy, clock, mock, open } = await startScripted({
      budget: { stall: { gapMs: 500, totalMs: 500 } },
    });
    const { client, upstream, write } = await open({ body });
    if (sent) await write(10, sent);
    client.close();
    await until(() => upstream.closed && mock.sockets.size === 0);
    expect(await proxy.nextRecord()).toMatchObject({ outcome, flushMs: outcome === 'ok' ? 10 : null });
    clock.advance(100_000);
    expect([proxy.stalls.length, proxy.records.length]).toEqual([0, 1]);
    expect((await proxy.metrics()).sum('tailspan_open_streams')).toBe(0);
  });

  test('with a pipelined request still waiting its turn', async () => {
    const { proxy, mock } = await startScripted();
    const socket = connect(new URL(proxy.url).port, '127.0.0.1');
    socket.write('GET /a HTTP/1.1\r\nHost: x\r\n\r\nGET /b HTTP/1.1\r\nHost: x\r\n\r\n');
    await until(() => mock.calls.length === 2);
    socket.destroy();
    await until(() => proxy.records.length === 2 && mock.sockets.size === 0);
    expect(proxy.records.map(({ outcome }) => outcome)).toEqual(['client_closed', 'client_closed']);
  });
});

test.each([
  [
    '/v1/chat/completions',
    { error: { code: 'ECONNREFUSED', message: expect.stringContaining('ECONNREFUSED') } },
  ],
  [
    '/v1/messages',
    { type: 'error', error: { type: 'api_error', message: expect.stringContaining('default') } },
  ],
])("an unreachable upstream is a 502 in the shape of %s's API", async (path, shape) => {
  const proxy = await startProxy(`http://127.0.0.1:${await freePort()}`);
  const client = await send(proxy.url, { path }).done;
  expect([client.status, JSON.parse(client.text())]).toMatchObject([502, shape]);
  expect(await proxy.nextRecord()).toMatchObject({
    id: client.headers['x-tailspan-id'],
    model: 'm',
    status: 502,
    outcome: 'unreachable',
    error: 'ECONNREFUSED',
    headersMs: null,
  });
});

test('a kept-alive socket that dies under a request gives a 502, and nothing is sent twice', async () => {
  const upstream = await startUpstream((call) =>
    upstream.calls.length === 2 ? close(call.response) : answerChat(call),
  );
  const proxy = await startProxy(upstream.url);
  const replies = [];
  for (let index = 0; index < 3; index++) replies.push(await send(proxy.url).done);
  expect(replies.map(({ status }) => status)).toEqual([200, 502, 200]);
  expect(replies[1].text()).toContain('reset');
  expect(upstream.calls).toHaveLength(3);
});

test('an idle socket that the upstream has closed is not used', async () => {
  const upstream = await startUpstream(answerChat);
  const proxy = await startProxy(upstream.url);
  await send(proxy.url).done;
  for (const socket of upstream.sockets) socket.end();
  await until(() => upstream.sockets.size === 0);
  expect((await send(proxy.url).done).status).toBe(200);
});

describe('action: abort', () => {
  const aborting = (stall) => startScripted({ budget: { stall: { action: 'abort', ...stall } } });

  test('before the headers is a 504', async () => {
    const { proxy, clock, open } = await aborting({ firstTokenMs: 500 });
    const { client, upstream } = await open();
    clock.advance(750);
    await client.done;
    expect([client.status, JSON.parse(client.text()).error.code]).toEqual([504, 'stall_first_token']);
    expect(await proxy.nextRecord()).toMatchObject({
      outcome: 'aborted',
      status: 504,
      error: 'stall_first_token',
    });
    await until(() => upstream.closed);
  });

  test.each([
    ['between events adds an error event', '', true, /^data: \{"error":.*stall_gap.*\n\n$/],
    ['inside an event breaks the connection', 'data: {"cho', false, /^$/],
  ])('%s', async (_name, partial, complete, added) => {
    const { proxy, clock, open } = await aborting({ gapMs: 500 });
    const { client, upstream, write } = await open();
    await write(10, chat.token() + partial);
    clock.advance(750);
    expect((await client.done).complete).toBe(complete);
    expect(client.text().slice((chat.token() + partial).length)).toMatch(added);
    expect(await proxy.nextRecord()).toMatchObject({ outcome: 'aborted', status: 200, flushMs: null });
    await until(() => upstream.closed);
  });
});
