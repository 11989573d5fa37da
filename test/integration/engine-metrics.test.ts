import { expect, test } from 'vitest';
import { whyOf } from '../../src/explain/why.ts';
import { LineParser } from '../../src/log/parse-line.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { fallbackAt } from '../support/fallback.ts';
import { answerChat, chat, event, SSE, send, startProxy, startUpstream, until } from '../support/proxy.ts';

const gauges = (waiting) => `vllm:num_requests_running 2\nvllm:num_requests_waiting ${waiting}\n`;

/** A server whose `polls` and `chats` the test answers. */
async function startEngine() {
  const [polls, chats] = [[], []];
  const { url } = await startUpstream((call) => (call.request.method === 'GET' ? polls : chats).push(call));
  return { url, polls, chats };
}

async function setUp(settings) {
  const [engine, clock, notices] = [await startEngine(), fakeClock(), []];
  const upstream = { url: `${engine.url}/v1`, engineMetrics: '/metrics', ...settings };
  const proxy = await startProxy(upstream, { clock, onNotice: (text) => notices.push(text) });
  await until(() => engine.polls[0]);
  /** A read that is still under way makes the proxy skip a second. */
  const nextPoll = async () => {
    const count = engine.polls.length;
    clock.advance(1000);
    return (await until(() => engine.polls[count])).response;
  };
  /** The proxy has read the answer once it closes the connection. */
  const answer = async (response, text) => {
    const { socket } = response;
    response.writeHead(200, { connection: 'close', 'content-length': text.length }).end(text);
    await until(() => socket.destroyed);
    await proxy.streams();
  };
  return { engine, clock, notices, proxy, nextPoll, answer };
}

test('a record has the highest readings of its own wait, and none from before or after', async () => {
  const { engine, clock, proxy, nextPoll, answer } = await setUp();
  clock.advance(10);
  const client = send(proxy.url);
  const { response } = await until(() => engine.chats[0]);
  await answer(engine.polls[0].response, gauges(50));
  await answer(await nextPoll(), gauges(6));
  await answer(await nextPoll(), gauges(1));
  response.writeHead(200, SSE).write(chat.token());
  await until(() => client.bytes().length > 0);
  await answer(await nextPoll(), gauges(70));
  const metrics = { queue_time_ms: 2900.04, time_to_first_token_ms: 85.2 };
  response.end(event({ choices: [], metrics }) + chat.end());
  const record = await proxy.nextRecord();
  expect(record.engine).toEqual({ running: 2, waiting: 6, kvCache: null });
  expect(record).toMatchObject({ serverQueueMs: 2900, prefillMs: 85.2 });

  send(proxy.url);
  answerChat(await until(() => engine.chats[1]));
  expect(await proxy.nextRecord()).not.toHaveProperty('engine');
  expect(engine.polls.map(({ request }) => request.url)).toEqual(Array(4).fill('/metrics'));
});

test('a request that left a full queue for the fallback still tells of that queue', async () => {
  const standby = await startEngine();
  const fallback = fallbackAt(standby.url, { afterMs: 1500 });
  const { engine, clock, proxy, nextPoll, answer } = await setUp({ fallback });
  send(proxy.url);
  await until(() => engine.chats[0]);
  await answer(engine.polls[0].response, gauges(6));
  await answer(await nextPoll(), gauges(6));
  clock.advance(1000);
  answerChat(await until(() => standby.chats[0]));
  const record = await proxy.nextRecord();
  expect(record).not.toHaveProperty('engine');
  const logged = new LineParser().parse(JSON.stringify(record));
  expect(whyOf(logged).text).toContain("and won. The first one's server had 2 running, 6 waiting.");
  expect(standby.polls).toEqual([]);
});

test.each([
  ['no answer in time', (response, clock) => response.write(gauges(5), () => clock.advance(2000))],
  ['too large', (response) => response.end(gauges(5) + '#'.repeat(3e6))],
  ['HTTP 307', (response) => response.writeHead(307, { location: '/elsewhere' }).end(gauges(5))],
  ['no known gauges', (response) => response.end(Buffer.from([0xff, 0, 0x1b]))],
  ['ECONNRESET', (response) => response.write(gauges(5), () => response.destroy())],
])('a bad /metrics (%s) is told once, and harms no request', async (failure, misbehave) => {
  const { engine, clock, notices, proxy } = await setUp();
  const client = send(proxy.url);
  const call = await until(() => engine.chats[0]);
  misbehave(engine.polls[0].response, clock);
  await until(() => notices.length > 0);
  answerChat(call);
  expect((await client.done).status).toBe(200);
  expect(await proxy.nextRecord()).not.toHaveProperty('engine');
  expect(notices).toEqual([expect.stringContaining(`(${failure})`)]);
  expect(engine.polls.every(({ request }) => request.url === '/metrics')).toBe(true);
});

test('each replica has its own readings and histogram, and a reload ends the reading', async () => {
  const other = await startEngine();
  const { engine, clock, proxy, answer } = await setUp({ furtherUrls: [other.url] });
  send(proxy.url);
  send(proxy.url);
  const calls = await until(() => engine.chats[0] && other.chats[0] && [engine.chats[0], other.chats[0]]);
  await answer(engine.polls[0].response, gauges(5));
  await answer((await until(() => other.polls[0])).response, gauges(0));
  for (const [index, waiting] of [5, 0].entries()) {
    clock.advance(500);
    answerChat(calls[index]);
    expect((await proxy.nextRecord()).engine.waiting).toBe(waiting);
  }
  const { text } = await proxy.metrics();
  const sumOf = ({ url }) => `first_token_seconds_sum{upstream="default",replica="${new URL(url).host}"}`;
  expect(text).toContain(`tailspan_replica_${sumOf(engine)} 0.5\n`);
  expect(text).toContain(`tailspan_replica_${sumOf(other)} 1\n`);

  const poll = await until(() => engine.polls[1]);
  proxy.app.reload({ upstreams: [{ ...proxy.upstreams[0], engineMetrics: false }], budgets: [] });
  await until(() => poll.closed);
});
