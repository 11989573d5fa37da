import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, expect, test } from 'vitest';
import {
  answerChat,
  CHAT,
  listenOnLoopback,
  send,
  startProxy,
  startUpstream,
  until,
} from '../support/proxy.ts';

async function setUp(answer = answerChat, base = '', options = {}) {
  const upstream = await startUpstream(answer);
  const proxy = await startProxy(upstream.url + base, options);
  return { upstream, proxy, ask: (request) => send(proxy.url, request).done };
}

/** Sends bytes as they are and returns all that comes back before the connection closes. */
async function raw(url, text) {
  const socket = connect(new URL(url).port, '127.0.0.1').setEncoding('latin1');
  socket.write(text, 'latin1');
  let reply = '';
  for await (const part of socket) reply += part;
  return reply;
}

const rawUpstream = (reply) =>
  listenOnLoopback(createServer((socket) => socket.once('data', () => socket.end(reply, 'latin1'))));

test('request headers keep their order, case and repeats, less the hop-by-hop ones and ours', async () => {
  const { upstream, proxy } = await setUp();
  const lines = [
    'POST /v1/chat/completions?a=%20b&a=c HTTP/1.1',
    'Host: evil.test',
    'Anthropic-Beta: one',
    'Connection: close, X-Hop',
    'x-hop: 1',
    'Keep-Alive: timeout=5',
    'TE: trailers',
    'Proxy-Authorization: Basic eA==',
    'anthropic-beta: two',
    'X-Latin: caf\xe9',
    'x-tailspan-app: shop',
    'x-tailspan-task: job',
    'Transfer-Encoding: chunked',
  ];
  expect(await raw(proxy.url, `${lines.join('\r\n')}\r\n\r\n2\r\n{}\r\n0\r\n\r\n`)).toMatch(/^HTTP\/1.1 200/);
  const [{ request, body }] = upstream.calls;
  expect([request.url, body.toString()]).toEqual(['/v1/chat/completions?a=%20b&a=c', '{}']);
  expect(request.rawHeaders.slice(0, -2)).toEqual(
    [
      ['host', `127.0.0.1:${upstream.port}`],
      ['connection', 'keep-alive'],
      ['Anthropic-Beta', 'one'],
      ['anthropic-beta', 'two'],
      ['X-Latin', 'caf\xe9'],
    ].flat(),
  );
  expect(await proxy.nextRecord()).toMatchObject({ app: 'shop', task: 'job' });
});

test.each(['', 'ok'])('reply headers likewise, with only our id added (body %j)', async (body) => {
  const kept = `Set-Cookie: a=1\r\nX-Latin: caf\xe9\r\nset-cookie: b=2\r\nContent-Length: ${body.length}\r\n`;
  const upstream = await rawUpstream(
    `HTTP/1.1 299 Fine\r\nConnection: x-hop\r\nX-Hop: 1\r\n${kept}\r\n${body}`,
  );
  const proxy = await startProxy(upstream.url);
  const reply = await raw(proxy.url, 'GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n');
  const { id } = await proxy.nextRecord();
  expect(reply).toBe(`HTTP/1.1 299 Fine\r\n${kept}x-tailspan-id: ${id}\r\nConnection: close\r\n\r\n${body}`);
});

test.each([
  ['HEAD', 'HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\n', 200, '', '12'],
  ['DELETE', 'HTTP/1.1 204 No Content\r\n\r\n', 204, '', undefined],
  ['GET', 'HTTP/1.1 304 Not Modified\r\nContent-Length: 12\r\n\r\n', 304, '', '12'],
  ['GET', 'HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok', 200, 'ok', '2'],
  ['POST', 'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok', 200, 'ok', '2'],
  ['GET', 'HTTP/1.0 200 OK\r\n\r\nto the end', 200, 'to the end', undefined],
])('%s answered with %j', async (method, reply, status, text, length) => {
  const proxy = await startProxy((await rawUpstream(reply)).url);
  const client = await send(proxy.url, { method, path: '/v1/models', body: '' }).done;
  expect([client.status, client.text(), client.complete]).toEqual([status, text, true]);
  expect(client.headers['content-length']).toBe(length);
  expect(await proxy.nextRecord()).toMatchObject({ api: 'other', outcome: 'ok', status });
});

test.each([
  ['garbage', 'this is not HTTP\r\n\r\n', 502, 'unreachable'],
  ['a short body', 'HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\nshort', 200, 'truncated'],
  [
    'a cut chunked body',
    'HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n',
    200,
    'truncated',
  ],
])('%s from the upstream is never passed off as whole', async (_name, reply, status, outcome) => {
  const proxy = await startProxy((await rawUpstream(reply)).url);
  const client = await send(proxy.url).done;
  expect([client.status, client.complete]).toEqual([status, status === 502]);
  expect((await proxy.nextRecord()).outcome).toBe(outcome);
});

test('a file name in Content-Disposition keeps its bytes', async () => {
  const disposition = Buffer.from('Content-Disposition: attachment; filename="é中.txt"').toString('latin1');
  const upstream = await rawUpstream(`HTTP/1.1 200 OK\r\nContent-Length: 2\r\n${disposition}\r\n\r\nok`);
  const { url } = await startProxy(upstream.url);
  expect(await raw(url, 'GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n')).toContain(disposition);
});

test('a reset of a body that has no framing is no clean end', async () => {
  const upstream = await listenOnLoopback(
    createServer((socket) => socket.once('data', () => socket.write('HTTP/1.0 200 OK\r\n\r\n{"half'))),
  );
  const proxy = await startProxy(upstream.url);
  const client = send(proxy.url);
  await until(() => client.text());
  for (const socket of upstream.sockets) socket.resetAndDestroy();
  expect([(await client.done).complete, (await proxy.nextRecord()).outcome]).toEqual([false, 'truncated']);
});

test('trailers are passed on', async () => {
  const { ask } = await setUp(({ response }) => {
    response.write('a');
    response.addTrailers({ 'x-sum': '1' });
    response.end();
  });
  expect((await ask()).response.trailers).toEqual({ 'x-sum': '1' });
});

test('Expect: 100-continue gets one interim reply and is not forwarded', async () => {
  const { upstream, proxy } = await setUp();
  const client = send(proxy.url, { headers: { expect: '100-continue', 'content-length': 2048 }, body: null });
  await once(client.request, 'continue');
  client.request.end('x'.repeat(2048));
  expect((await client.done).status).toBe(200);
  expect([upstream.calls[0].body.length, upstream.calls[0].request.headers.expect]).toEqual([
    2048,
    undefined,
  ]);
});

test('an offer of h2c is ignored and the call is measured', async () => {
  const { upstream, proxy, ask } = await setUp();
  const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AA' };
  expect((await ask({ headers })).status).toBe(200);
  expect(JSON.parse(upstream.calls[0].body)).toEqual(CHAT);
  expect(await proxy.nextRecord()).toMatchObject({ model: 'm', outcome: 'ok' });
});

test.each([302, 307])('a %i is passed on, not followed', async (status) => {
  const elsewhere = await startUpstream(answerChat);
  const { ask } = await setUp(({ response }) =>
    response.writeHead(status, { location: elsewhere.url }).end(),
  );
  const client = await ask();
  expect([client.status, client.headers.location, elsewhere.calls]).toEqual([status, elsewhere.url, []]);
});

test('headers pass up to their limit both ways, and are refused beyond it', async () => {
  const { ask } = await setUp(({ request, response }) =>
    response.setHeader('x-big', request.headers['x-big']).end(),
  );
  expect((await ask({ headers: { 'x-big': 'a'.repeat(100_000) } })).headers['x-big']).toHaveLength(100_000);
  expect((await ask({ headers: { 'x-big': 'a'.repeat(132_000) } })).status).toBe(431);
});

test('past the limit of open requests, a new one is refused at once', async () => {
  const { upstream, proxy, ask } = await setUp(() => {}, '', { maxOpenRequests: 1 });
  send(proxy.url);
  await upstream.next();
  const refused = await ask();
  expect([refused.status, refused.headers['retry-after']]).toEqual([503, '1']);
});

test('there is no cap of ours on connections to an upstream', async () => {
  const { upstream, proxy } = await setUp(() => {});
  const clients = Array.from({ length: 300 }, () => send(proxy.url));
  await until(() => upstream.calls.length === 300);
  for (const call of upstream.calls) answerChat(call);
  await Promise.all(clients.map(({ done }) => done));
  expect(clients.filter(({ complete }) => complete)).toHaveLength(300);
});

describe('paths', () => {
  test.each([
    ['', '/v1/chat/completions', '/v1/chat/completions'],
    ['/v1', '/v1/chat/completions', '/v1/chat/completions'],
    ['/v1/', '/chat/completions', '/v1/chat/completions'],
    ['/team/v1', '/v1/chat/completions', '/team/v1/chat/completions'],
    ['/team/v1', '/team/v1/models', '/team/v1/models'],
    ['/v1', '/v1beta/models', '/v1/v1beta/models'],
    ['/api', '/api/chat', '/api/api/chat'],
    ['', '//other.test/a..b/%2Fc', '//other.test/a..b/%2Fc'],
    ['/x?api-version=1&k=2', '/chat?k=3', '/x/chat?k=3&api-version=1'],
  ])('base %j and %s give %s', async (base, path, expected) => {
    const { upstream, ask } = await setUp(answerChat, base);
    await ask({ path });
    expect(upstream.calls[0].request.url).toBe(expected);
  });

  test("no target can leave the upstream's path or choose a host", async () => {
    const elsewhere = await startUpstream(answerChat);
    const { upstream, proxy, ask } = await setUp(answerChat, '/team/v1');
    const dots = [
      '/../admin',
      '/a/%2e%2E/b',
      '/.%2e%2fadmin',
      '/a\\..\\b',
      '/..;/admin',
      '/%252e%252e/x',
      '/..',
      '/..#',
    ];
    for (const path of [...dots, `${elsewhere.url}/v1/models`, '*']) {
      expect([
        path,
        (await ask({ path, method: path === '*' ? 'OPTIONS' : 'POST', body: '' })).status,
      ]).toEqual([path, 400]);
    }
    expect(await raw(proxy.url, `CONNECT 127.0.0.1:${elsewhere.port} HTTP/1.1\r\nHost: x\r\n\r\n`)).toMatch(
      /^HTTP\/1.1 400/,
    );
    expect([upstream.calls, elsewhere.calls]).toEqual([[], []]);
  });

  test('the longest prefix wins, by whole segments, and is removed', async () => {
    const upstream = await startUpstream(answerChat);
    const proxy = await startProxy(
      ['/a', '/a/b'].map((prefix) => ({ name: prefix, prefix, url: `${upstream.url}/to${prefix.length}` })),
    );
    const statuses = [];
    for (const path of ['/a/x', '/a/b/x', '/a/bc', '/ab/v1/messages', '/_tailspan/x']) {
      statuses.push((await send(proxy.url, { path }).done).status);
    }
    expect(statuses).toEqual([200, 200, 200, 404, 404]);
    expect(upstream.calls.map(({ request }) => request.url)).toEqual(['/to2/x', '/to4/x', '/to2/bc']);
    expect(proxy.records.at(-1)).toMatchObject({ upstream: null, outcome: 'rejected', error: 'no_upstream' });
  });

  test("credentials in the upstream's URL are sent unless the request has its own", async () => {
    const upstream = await startUpstream(answerChat);
    const proxy = await startProxy(upstream.url.replace('//', '//me:p%40ss@'));
    await send(proxy.url).done;
    await send(proxy.url, { headers: { authorization: 'Bearer k' } }).done;
    expect(upstream.calls.map(({ request }) => request.headers.authorization)).toEqual([
      `Basic ${btoa('me:p@ss')}`,
      'Bearer k',
    ]);
  });
});

describe('WebSockets', () => {
  const HANDSHAKE =
    'GET /v1/responses HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n';

  test('are tunnelled both ways, with the bytes that came early', async () => {
    const { upstream, proxy } = await setUp();
    upstream.server.on('upgrade', (_request, socket) => {
      socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n');
      socket.write('Sec-WebSocket-Accept: abc\r\n\r\nhello ');
      socket.once('data', (data) => socket.end(`echo ${data}`));
    });
    expect(await raw(proxy.url, `${HANDSHAKE}early`)).toMatch(
      /^HTTP\/1.1 101 .*Accept: abc.*\r\n\r\nhello echo early$/s,
    );
    expect(await proxy.nextRecord()).toMatchObject({ api: 'other', status: 101, outcome: 'ok' });
  });

  test('a refused handshake is relayed', async () => {
    const { proxy } = await setUp(({ response }) => response.writeHead(401).end('no key'));
    expect(await raw(proxy.url, HANDSHAKE)).toMatch(/^HTTP\/1.1 401 .*no key/s);
  });

  test('get a 426 when they are turned off', async () => {
    const upstream = await startUpstream(answerChat);
    const proxy = await startProxy({ url: upstream.url, websocket: false });
    expect(await raw(proxy.url, HANDSHAKE)).toMatch(/^HTTP\/1.1 426 /);
    expect(await proxy.nextRecord()).toMatchObject({ api: 'other', outcome: 'rejected' });
  });
});
