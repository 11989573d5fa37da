import { expect, test } from 'vitest';
import { answerChat, CHAT, chat, SSE, send, until } from '../support/proxy.ts';
import { startFleet } from '../support/replicas.ts';

/** Twenty good calls whose first token takes 100 ms. */
async function learn({ proxy, next, clock }) {
  for (let calls = 0; calls < 20; calls++) {
    send(proxy.url);
    const call = await next();
    clock.advance(100);
    answerChat(call);
    await proxy.nextRecord();
  }
}

async function leave({ proxy, clock }, client, waitMs) {
  clock.advance(waitMs);
  client.close();
  return proxy.nextRecord();
}

test.each([
  [201, 1],
  [199, 0],
])('a replica that clients leave after %i ms, with a p95 of 100: %i rests', async (waitMs, resting) => {
  const fleet = await startFleet();
  await learn(fleet);
  for (let calls = 0; calls < 14; calls++) {
    const client = send(fleet.proxy.url);
    const call = await fleet.next();
    // It answers once, so only the length of the waits speaks against it.
    if (call.replica === 1 && calls !== 7) expect((await leave(fleet, client, waitMs)).stalls).toEqual([]);
    else await Promise.all([answerChat(call), fleet.proxy.nextRecord()]);
  }
  expect(await fleet.sum('replica_resting', { replica: fleet.names[1] })).toBe(resting);
  expect(await fleet.sum('upstream_unanswered_total')).toBe(0);
});

test("giving up in our queue is a stall, and none of a replica's", async () => {
  const fleet = await startFleet({ upstream: { maxConcurrent: 1, maxQueueWaitMs: 60_000 } });
  const busy = [send(fleet.proxy.url), send(fleet.proxy.url)];
  for (const _ of busy) (await fleet.next()).response.writeHead(200, SSE).write(chat.token());
  await until(() => busy.every(({ status }) => status));
  const clients = Array.from({ length: 12 }, () => send(fleet.proxy.url));
  await until(async () => (await fleet.sum('queue_depth')) === clients.length);
  fleet.clock.advance(21_000);
  for (const client of clients)
    expect((await leave(fleet, client, 0)).stalls).toMatchObject([{ kind: 'first_token', cause: 'queue' }]);
  expect(await fleet.sum('replica_resting')).toBe(0);
});

test('under hedge, tokens that the app has not seen are progress', async () => {
  const fleet = await startFleet({ hedge: { until: 'end', after: 1000 } });
  const race = async (flows) => {
    const client = send(fleet.proxy.url);
    const first = await fleet.next();
    fleet.clock.advance(1000);
    await fleet.next();
    fleet.clock.advance(24_000);
    if (flows) {
      first.response.writeHead(200, SSE).write(chat.token());
      await fleet.seen(({ firstTokenMs }) => firstTokenMs !== null);
    }
    return (await leave(fleet, client, 1000)).stalls;
  };
  expect(await race(true)).toEqual([]);
  expect(await race(false)).toMatchObject([{ kind: 'first_token', limitMs: 20_000, atMs: 26_000 }]);
});

test('whole replies are not hedged by the percentile of streams', async () => {
  const fleet = await startFleet({ hedge: { after: 'p95' } });
  for (let round = 0; round < 5; round++) await learn(fleet);
  send(fleet.proxy.url, { body: { ...CHAT, stream: false } });
  const { response } = await fleet.next();
  fleet.clock.advance(3000);
  await fleet.seen(({ ageMs }) => ageMs === 3000);
  response.end(JSON.stringify({ choices: [{ message: { content: 'Hi' }, finish_reason: 'stop' }] }));
  expect(await fleet.proxy.nextRecord()).not.toHaveProperty('attempts');
});

test("a call is unanswered if the provider errs or it is aborted, and not if it is the app's mistake", async () => {
  const fleet = await startFleet({ count: 1, stall: { firstTokenMs: 1000, action: 'abort' } });
  const counts = [await fleet.sum('upstream_unanswered_total')];
  for (const status of [400, 429, 503, null]) {
    send(fleet.proxy.url);
    const { response } = await fleet.next();
    if (status === null) fleet.clock.advance(1300);
    else response.writeHead(status).end();
    await fleet.proxy.nextRecord();
    counts.push(await fleet.sum('upstream_unanswered_total'));
  }
  expect(counts).toEqual([0, 0, 1, 2, 3]);
});
