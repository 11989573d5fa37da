import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { namedEvents } from '../support/decoding.ts';
import { freePort } from '../support/processes.ts';
import { answerChat, CHAT, chat, SSE, send, until } from '../support/proxy.ts';
import { ask, startFleet } from '../support/replicas.ts';

const deadUrl = async () => `http://127.0.0.1:${await freePort()}`;
const fail = ({ response }) => response.writeHead(500).end();

test('ties take turns, and otherwise the replica with the fewest open is chosen', async () => {
  const fleet = await startFleet({ count: 3, answer: answerChat });
  expect(await ask(fleet, 4)).toEqual([0, 1, 2, 0]);
  expect(fleet.proxy.records.map(({ replica }) => replica)).toEqual([...fleet.names, fleet.names[0]]);
  expect(fleet.proxy.records[0]).not.toHaveProperty('attempts');
  fleet.answer = (call) => call.replica === 1 || answerChat(call);
  send(fleet.proxy.url);
  await until(() => fleet.calls.length === 5);
  expect(await ask(fleet, 4)).toEqual([2, 0, 2, 0]);
});

test('each replica has its own path, credentials and name', async () => {
  const fleet = await startFleet({ count: 1, answer: answerChat });
  const [address] = fleet.names;
  const urls = { url: `http://a:b@${address}/one/v1`, furtherUrls: [`http://${address}/two/v1?key=k`] };
  fleet.proxy.app.reload({ upstreams: [{ ...fleet.proxy.upstreams[0], ...urls }], budgets: [] });
  await ask(fleet, 2);
  expect(fleet.calls.map(({ request }) => [request.url, request.headers.authorization])).toEqual([
    ['/one/v1/chat/completions', 'Basic YTpi'],
    ['/two/v1/chat/completions?key=k', undefined],
  ]);
  expect(fleet.proxy.records.map(({ replica }) => replica)).toEqual([address, `${address}#2`]);
});

test.each(['identity', 'gzip'])(
  "an inferred task's calls stay where its prompt is cached (%s)",
  async (encoding) => {
    const fleet = await startFleet({ answer: answerChat });
    const messages = [{ role: 'user', content: 'x'.repeat(400_000) }];
    const replicas = [];
    for (let step = 0; step < 4; step++) {
      const text = JSON.stringify({ ...CHAT, messages });
      const body = encoding === 'gzip' ? gzipSync(text) : text;
      replicas.push(...(await ask(fleet, 1, { body, headers: { 'content-encoding': encoding } })));
      messages.push({ role: 'assistant', content: ' word word' }, { role: 'user', content: `step ${step}` });
    }
    expect(replicas).toEqual([0, 0, 0, 0]);
  },
);

test('the cap is for each replica, a task moves when its own is full, and one queue stands before them', async () => {
  const fleet = await startFleet({ upstream: { maxConcurrent: 1 }, answer: answerChat });
  const request = { headers: { 'x-tailspan-task': 'one' } };
  await ask(fleet, 1, request);
  fleet.answer = null;
  for (let sent = 0; sent < 3; sent++) send(fleet.proxy.url, request);
  await until(async () => fleet.calls.length === 3 && (await fleet.sum('queue_depth')) === 1);
  answerChat(fleet.calls.find(({ replica }) => replica === 1));
  await until(() => fleet.calls.length === 4);
  expect(fleet.calls.map(({ replica }) => replica).sort()).toEqual([0, 0, 1, 1]);
});

test('a request that continues a stored reply waits for the replica that has it', async () => {
  const response = { id: 'resp_1', status: 'completed', output: [] };
  const events = namedEvents(
    { type: 'response.created', response: { id: 'resp_1' } },
    { type: 'response.output_text.delta', delta: 'Hi' },
    { type: 'response.completed', response },
  );
  const answer = (call) => call.response.writeHead(200, SSE).end(events);
  const fleet = await startFleet({ upstream: { maxConcurrent: 1 }, answer });
  const follow = {
    path: '/v1/responses',
    body: { model: 'm', stream: true, input: 'a', previous_response_id: 'resp_1' },
  };
  await ask(fleet, 1, { ...follow, body: { model: 'm', stream: true, input: 'a' } });
  fleet.clock.advance(600_000);
  expect(await ask(fleet, 1, { method: 'GET', path: '/v1/responses/resp_1' })).toEqual([0]);
  fleet.answer = null;
  for (const _ of [1, 2]) send(fleet.proxy.url, follow);
  await until(async () => fleet.calls.length === 3 && (await fleet.sum('queue_depth')) === 1);
  send(fleet.proxy.url);
  await until(() => fleet.calls.length === 4);
  answer(fleet.calls[2]);
  await until(() => fleet.calls.length === 5);
  expect(fleet.calls.map(({ replica }) => replica)).toEqual([0, 0, 0, 1, 0]);
});

test('a replica that takes no connection is skipped, for any request, and soon rests', async () => {
  const fleet = await startFleet({ count: 1, urls: [await deadUrl()], answer: answerChat });
  const body = JSON.stringify({ ...CHAT, background: true, padding: 'x'.repeat(2e6) });
  await ask(fleet, 12, { body });
  const { records } = fleet.proxy;
  expect(records.map(({ outcome }) => outcome)).toEqual(Array(12).fill('ok'));
  expect(fleet.calls.every((call) => call.body.toString() === body)).toBe(true);
  expect(records[0]).toMatchObject({
    replica: fleet.names[0],
    committedMs: null,
    attempts: [
      { reason: 'first', outcome: 'unreachable', error: 'ECONNREFUSED', sent: false, won: false },
      { reason: 'failed', outcome: 'ok', sent: true, won: true, replica: fleet.names[0] },
    ],
  });
  expect([records.at(-1).attempts, await fleet.sum('replica_resting')]).toEqual([undefined, 1]);
});

test('a request whose replica is down waits for one that is full', async () => {
  const fleet = await startFleet({ count: 1, urls: [await deadUrl()], upstream: { maxConcurrent: 1 } });
  const clients = [send(fleet.proxy.url), send(fleet.proxy.url)];
  const first = await fleet.next();
  await until(async () => (await fleet.sum('queue_depth')) === 1);
  answerChat(first);
  answerChat(await fleet.next());
  expect((await Promise.all(clients.map(({ done }) => done))).map(({ status }) => status)).toEqual([
    200, 200,
  ]);
});

test('when all are down the app gets a 502, and they never all rest', async () => {
  const fleet = await startFleet({ count: 0, urls: [await deadUrl(), await deadUrl()] });
  await ask(fleet, 25);
  expect(fleet.proxy.records.at(-1)).toMatchObject({
    status: 502,
    outcome: 'unreachable',
    attempts: [{}, {}],
  });
  expect(await fleet.sum('replica_resting')).toBe(1);
});

test('without hedge, a request that was sent is never sent again', async () => {
  const fleet = await startFleet({ answer: ({ response }) => response.socket.resetAndDestroy() });
  expect([await ask(fleet, 1), fleet.proxy.records[0].status]).toEqual([[0], 502]);
});

test.each([
  ['fails', fail],
  ['cuts its streams', ({ response }) => response.writeHead(200, SSE).end(chat.token())],
])('a replica that %s rests, is tested by single requests, and comes back', async (_name, misbehave) => {
  const fleet = await startFleet({ answer: (call) => (call.replica === 0 ? misbehave : answerChat)(call) });
  const toSick = async (count) => (await ask(fleet, count)).filter((replica) => replica === 0).length;
  expect([await toSick(30), await fleet.sum('replica_resting', { replica: fleet.names[0] })]).toEqual([6, 1]);
  fleet.clock.advance(5000);
  expect(await toSick(5)).toBe(1);
  fleet.answer = answerChat;
  fleet.clock.advance(9000);
  expect(await toSick(5)).toBe(0);
  fleet.clock.advance(1000);
  expect([await toSick(3), await fleet.sum('replica_resting'), await toSick(10)]).toEqual([3, 0, 5]);
});

test('a replica rests while its stalled streams are still open', async () => {
  const fleet = await startFleet({ stall: { firstTokenMs: 500 } });
  for (let sent = 0; sent < 12; sent++) send(fleet.proxy.url);
  await until(() => fleet.calls.length === 12);
  for (const call of fleet.calls) if (call.replica === 1) answerChat(call);
  await until(() => fleet.proxy.records.length === 6);
  fleet.clock.advance(750);
  await expect.poll(() => fleet.sum('replica_resting', { replica: fleet.names[0] })).toBe(1);
});

test('a test that stalls and never ends does not keep its replica from coming back', async () => {
  const fleet = await startFleet({
    stall: { firstTokenMs: 500 },
    answer: (call) => (call.replica === 0 ? fail : answerChat)(call),
  });
  await ask(fleet, 12);
  fleet.clock.advance(5000);
  fleet.answer = () => {};
  send(fleet.proxy.url);
  await until(() => fleet.calls.length === 13);
  fleet.answer = answerChat;
  expect([fleet.calls[12].replica, await ask(fleet, 2)]).toEqual([0, [1, 1]]);
  await until(() => fleet.clock.advance(100) ?? fleet.proxy.stalls.length > 0);
  fleet.clock.advance(10_000);
  expect([await ask(fleet, 3), await fleet.sum('replica_resting')]).toEqual([[0, 0, 0], 0]);
});

test('failures that all share rest no replica', async () => {
  const fleet = await startFleet({
    answer: (call) => (fleet.calls.length % 3 === 0 ? fail : answerChat)(call),
  });
  expect((await ask(fleet, 60)).filter((replica) => replica === 0)).toHaveLength(30);
});

test('a reload changes the list without dropping a stream, and the queue follows it', async () => {
  const fleet = await startFleet({ count: 3 });
  const use = (...replicas) => {
    const [url, ...furtherUrls] = replicas.map((replica) => fleet.mocks[replica].url);
    fleet.proxy.app.reload({
      upstreams: [{ ...fleet.proxy.upstreams[0], url, furtherUrls, maxConcurrent: 1 }],
      budgets: [],
    });
  };
  use(0, 1);
  const clients = [1, 2, 3].map(() => send(fleet.proxy.url));
  await until(async () => fleet.calls.length === 2 && (await fleet.sum('queue_depth')) === 1);
  use(1, 2);
  await until(() => fleet.calls.length === 3);
  fleet.calls.forEach(answerChat);
  await Promise.all(clients.map(({ done }) => done));
  expect([fleet.calls[2].replica, clients.map(({ complete }) => complete)]).toEqual([2, [true, true, true]]);
});

test('a stored reply is found though the app names it before we have read its id', async () => {
  // Its id comes last, so that the client has the bytes before we have read it.
  const reply = gzipSync(JSON.stringify({ instructions: 'x'.repeat(8e6), output: [], id: 'resp_1' }));
  const headers = { 'content-type': 'application/json', 'content-encoding': 'gzip' };
  const { proxy, calls } = await startFleet({
    answer: ({ response }) => response.writeHead(200, headers).end(reply),
  });
  await send(proxy.url, { path: '/v1/responses', body: { model: 'm', input: 'a' } }).done;
  const body = { model: 'm', input: 'b', previous_response_id: 'resp_1' };
  await send(proxy.url, { path: '/v1/responses', body }).done;
  await send(proxy.url, { method: 'GET', path: '/v1/responses/resp_unknown' }).done;
  expect(calls.map(({ replica }) => replica)).toEqual([0, 0, 1]);
});
