import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { answerChat, CHAT, chat, listenOnLoopback, SSE, send, until } from '../support/proxy.ts';
import { ask, startFleet } from '../support/replicas.ts';
import { connectSocket, PATHS, responses, steered } from '../support/websocket.ts';

const refuse = (status, headers) => (call) => call.response.writeHead(status, headers).end('{}');
const onlyAtFirst = (misbehave) => (call) => (call.replica === 0 ? misbehave : answerChat)(call);
const toFirst = (replicas) => replicas.filter((replica) => replica === 0).length;

test.each([
  ...[400, 401, 403, 404].map((status) => [status, refuse(status)]),
  ['an empty stream', ({ response }) => response.writeHead(200, SSE).end(chat.finish + chat.done)],
  ['an empty 200', ({ response }) => response.writeHead(200).end()],
  ['a web page', ({ response }) => response.writeHead(200, { 'content-type': 'text/html' }).end('<p>Hi')],
])('a replica that alone answers with %s rests, fails its test, and returns', async (_name, misbehave) => {
  const fleet = await startFleet({ count: 3, answer: onlyAtFirst(misbehave) });
  expect([toFirst(await ask(fleet, 22)), await fleet.sum('replica_resting')]).toEqual([6, 1]);
  fleet.clock.advance(5000);
  expect(toFirst(await ask(fleet, 3))).toBe(1);
  fleet.answer = answerChat;
  fleet.clock.advance(10_000);
  expect([toFirst(await ask(fleet, 3)), await fleet.sum('replica_resting')]).toEqual([3, 0]);
});

test('a replica that fails at once draws no more than its share, though it is the least busy', async () => {
  const fleet = await startFleet({ count: 3, answer: (call) => call.replica === 0 && refuse(404)(call) });
  for (let sent = 0; sent < 20; sent++) {
    const client = send(fleet.proxy.url);
    if ((await fleet.next()).replica === 0) await client.done;
  }
  expect(toFirst(fleet.calls.map(({ replica }) => replica))).toBeLessThanOrEqual(8);
});

test('a 404 from all alike is no sickness, however well they did before', async () => {
  const fleet = await startFleet({ count: 3, answer: answerChat });
  await ask(fleet, 9);
  fleet.answer = refuse(404);
  expect([toFirst(await ask(fleet, 30)), await fleet.sum('replica_resting')]).toEqual([10, 0]);
});

test('a client with a wrong key rests no replica by always finding the idle one', async () => {
  const fleet = await startFleet();
  const streams = [1, 2, 3, 4, 5, 6].map(() => send(fleet.proxy.url));
  await until(() => fleet.calls.length === 6);
  for (const call of fleet.calls) if (call.replica === 0) answerChat(call);
  await until(() => fleet.proxy.records.length === 3);
  fleet.answer = refuse(401);
  for (let sent = 0; sent < 16; sent++) await send(fleet.proxy.url).done;
  for (const call of fleet.calls.slice(0, 6)) if (call.replica === 1) answerChat(call);
  await Promise.all(streams.map(({ done }) => done));
  for (let sent = 0; sent < 4; sent++) await send(fleet.proxy.url).done;
  expect(await fleet.sum('replica_resting')).toBe(0);
});

test('a replica that hangs rests before any p95 is known, and a task on it loses one call', async () => {
  const fleet = await startFleet({ answer: answerChat });
  const task = { headers: { 'x-tailspan-task': 'one' } };
  const call = async (request) => {
    const before = fleet.calls.length;
    const client = send(fleet.proxy.url, request);
    const { replica } = await until(() => fleet.calls[before]);
    if (replica === 0) fleet.clock.advance(3000) ?? client.close();
    await fleet.proxy.nextRecord();
    return replica;
  };
  expect(await ask(fleet, 2, task)).toEqual([0, 0]);
  fleet.answer = onlyAtFirst(() => {});
  expect([await call(task), await call(task), await call(task)]).toEqual([0, 1, 1]);
  for (let sent = 0; sent < 10; sent++) await call();
  expect(await fleet.sum('replica_resting', { replica: fleet.names[0] })).toBe(1);
});

test.each([
  { 'retry-after': '60' },
  { 'retry-after-ms': '60000' },
  { 'retry-after': 'Fri, 01 Jan 2100 00:00:00 GMT' },
])(
  'a replica that answers 429 with %j gets nothing for a minute, while another has room',
  async (headers) => {
    const fleet = await startFleet({
      upstream: { maxConcurrent: 1 },
      answer: onlyAtFirst(refuse(429, headers)),
    });
    await ask(fleet, 1);
    fleet.clock.advance(59_000);
    expect(await ask(fleet, 3)).toEqual([1, 1, 1]);
    fleet.answer = null;
    for (const _ of [1, 2]) send(fleet.proxy.url);
    await until(() => fleet.calls.length === 6);
    expect(toFirst(fleet.calls.slice(4).map(({ replica }) => replica))).toBe(1);
    fleet.calls.slice(4).forEach(answerChat);
    for (const _ of [1, 2]) await fleet.proxy.nextRecord();
    fleet.answer = answerChat;
    fleet.clock.advance(1000);
    expect(toFirst(await ask(fleet, 2))).toBe(1);
  },
);

test.each([
  ['a later call of a task', { 'x-tailspan-task': 'one' }],
  ['a call on its own', { 'x-stainless-retry-count': '1' }],
])(
  'the retry of %s leaves the replica that failed, though that is the least busy',
  async (_name, headers) => {
    const fleet = await startFleet({ answer: answerChat });
    await ask(fleet, 1, { headers });
    fleet.answer = null;
    send(fleet.proxy.url);
    await until(() => fleet.calls.length === 2);
    fleet.answer = onlyAtFirst(refuse(500));
    expect(await ask(fleet, 2, { headers })).toEqual([0, 1]);
  },
);

/** Two replicas that take WebSockets, the first only while its `status` is 101. Each answers turns and HTTP calls. */
async function startSocketFleet() {
  const state = { status: 101, turnFails: false, sockets: [], calls: [] };
  const urls = [];
  for (const replica of [0, 1]) {
    const server = createServer((request, response) => {
      state.calls.push(replica);
      request.resume().on('end', () => response.end('{}'));
    });
    const verifyClient = (_info, done) => done(replica === 1 || state.status === 101, state.status);
    new WebSocketServer({ server, verifyClient }).on('connection', (socket) => {
      const id = `resp_${state.sockets.push(replica)}`;
      const { say } = steered(socket);
      const failure = { type: 'response.failed', response: { id, error: { code: 'server_error' } } };
      const rest =
        replica === 0 && state.turnFails ? [failure] : [responses.delta(), responses.completed(id)];
      socket.on('message', () => say(responses.created(id), ...rest));
    });
    urls.push((await listenOnLoopback(server)).url);
  }
  const fleet = await startFleet({ count: 0, urls });
  const connect = () => connectSocket(fleet.proxy.url, PATHS.responses);
  const countConnected = async (count) => {
    let connected = 0;
    for (let tried = 0; tried < count; tried++)
      connected += await connect().then(
        () => 1,
        () => 0,
      );
    return connected;
  };
  return Object.assign(state, { fleet, connect, countConnected });
}

test.each([503, 401])(
  'a replica that answers handshakes with %i rests, and WebSockets alone bring it back',
  async (status) => {
    const rig = Object.assign(await startSocketFleet(), { status });
    expect([await rig.countConnected(30), await rig.fleet.sum('replica_resting')]).toEqual([24, 1]);
    rig.status = 101;
    rig.fleet.clock.advance(5000);
    expect([await rig.countConnected(3), await rig.fleet.sum('replica_resting')]).toEqual([3, 0]);
  },
);

test('a replica whose turns all fail rests', async () => {
  const rig = Object.assign(await startSocketFleet(), { turnFails: true });
  const clients = [await rig.connect(), await rig.connect()];
  for (let turn = 0; turn < 12; turn++) {
    clients[turn % 2].say(responses.create());
    await rig.fleet.proxy.nextRecord();
  }
  expect(await rig.fleet.sum('replica_resting')).toBe(1);
});

test('a reply from a WebSocket is continued over HTTP on its own replica', async () => {
  const { fleet, connect, sockets, calls } = await startSocketFleet();
  const client = await connect();
  client.say(responses.create());
  await client.heard(3);
  const body = { model: 'm', input: 'b', previous_response_id: 'resp_1' };
  await send(fleet.proxy.url, { path: '/v1/responses', body }).done;
  expect([sockets, calls]).toEqual([[0], [0]]);
});

test.each([true, false])(
  "a trace's prompts spread, and each is continued on its replica (infer: %s)",
  async (infer) => {
    const fleet = await startFleet({ count: 3, answer: answerChat, settings: { tasks: { infer } } });
    const headers = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01` };
    const call = async (topic, ...more) => {
      const messages = [{ role: 'user', content: `topic ${topic}` }, ...more];
      return (await ask(fleet, 1, { headers, body: { ...CHAT, messages } }))[0];
    };
    const more = [
      { role: 'assistant', content: ' word word' },
      { role: 'user', content: 'go on' },
    ];
    expect([await call(0), await call(1), await call(2), await call(3)]).toEqual([0, 1, 2, 0]);
    expect([await call(2, ...more), await call(3, ...more), await call(1, ...more)]).toEqual([2, 0, 1]);
    expect(new Set(fleet.proxy.records.map(({ task }) => task))).toEqual(new Set(['a'.repeat(32)]));
  },
);

test("a record says that a 4xx was one sick replica's, once its peers have shown that", async () => {
  const fleet = await startFleet({ answer: onlyAtFirst(refuse(404)) });
  await ask(fleet, 12);
  const refused = fleet.proxy.records.filter(({ status }) => status === 404);
  expect(refused.map(({ replicaSick }) => replicaSick)).toEqual([...Array(5).fill(undefined), true]);
});

test("a chat stays on its replica over a person's pause, though that starts a new task", async () => {
  const fleet = await startFleet({ count: 3, answer: answerChat });
  const messages = [];
  const replicas = [];
  for (const content of ['first', 'second', 'third', 'fourth', 'fifth']) {
    fleet.answer = content === 'third' ? refuse(500) : answerChat;
    messages.push({ role: 'user', content });
    replicas.push(...(await ask(fleet, 1, { body: { ...CHAT, messages } })));
    if (content === 'third') messages.pop();
    else messages.push({ role: 'assistant', content: ' word word' });
    fleet.clock.advance(20_000);
  }
  expect(replicas).toEqual([0, 0, 0, 1, 1]);
  expect(new Set(fleet.proxy.records.map(({ task }) => task)).size).toBe(5);
});
