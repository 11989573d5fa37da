// Whose time an upload is: the client's while we wait for its bytes, and the provider's while it takes none.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { whyOf } from '../../src/explain/why.ts';
import { LineParser } from '../../src/log/parse-line.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { answerChat, budget, CHAT, listenOnLoopback, send, startProxy, until } from '../support/proxy.ts';
import { startFleet } from '../support/replicas.ts';

const BODY = JSON.stringify(CHAT);

async function halfSent({ proxy, streams }) {
  const before = (await streams()).length;
  const client = send(proxy.url, { body: null });
  client.request.write(BODY.slice(0, 20));
  await until(async () => (await streams()).length > before);
  return client;
}

test.each([1, 2])(
  'a slow upload passes no ceiling, and the wait for a token starts at its end (%i replicas)',
  async (count) => {
    const fleet = await startFleet({ count, stall: { firstTokenMs: 1000, totalMs: 1400, action: 'abort' } });
    for (const [waitMs, expected] of [
      [900, { outcome: 'ok', stalls: [], firstTokenMs: 2400 }],
      [1250, { outcome: 'aborted', stalls: [{ kind: 'first_token', limitMs: 1000, cause: 'provider' }] }],
    ]) {
      const client = await halfSent(fleet);
      fleet.clock.advance(1500);
      client.request.end(BODY.slice(20));
      const call = await fleet.next();
      fleet.clock.advance(waitMs);
      answerChat(call);
      expect(await fleet.proxy.nextRecord()).toMatchObject({ uploadMs: 1500, ...expected });
    }
  },
);

test('clients that stop sending are client stalls, and abort frees their slots', async () => {
  const fleet = await startFleet({
    count: 1,
    upstream: { maxConcurrent: 2 },
    stall: { firstTokenMs: 500, clientMs: 1000, action: 'abort' },
    answer: answerChat,
  });
  for (const _ of [1, 2]) await halfSent(fleet);
  fleet.clock.advance(1250);
  const stalled = { outcome: 'aborted', uploadMs: null, stalls: [{ kind: 'client', cause: 'client' }] };
  expect([await fleet.proxy.nextRecord(), await fleet.proxy.nextRecord()]).toMatchObject([stalled, stalled]);
  expect((await send(fleet.proxy.url).done).status).toBe(200);
});

test.each([12e6, 60e6])("an upstream that stops reading %i bytes is the provider's stall", async (bytes) => {
  const clock = fakeClock();
  const server = createServer();
  const settings = { budgets: [budget({ stall: { firstTokenMs: 1000, clientMs: 3000 } })] };
  const proxy = await startProxy((await listenOnLoopback(server)).url, { clock, settings });
  send(proxy.url, { body: { padding: 'x'.repeat(bytes), ...CHAT } });
  await once(server, 'request');
  await until(() => clock.advance(5) ?? proxy.stalls.length > 0);
  clock.advance(5000);
  expect(proxy.stalls).toMatchObject([{ kind: 'first_token', cause: 'provider' }]);
});

test('a slow request is not blamed on a client whose upload the upstream held up', async () => {
  const clock = fakeClock();
  const server = createServer();
  const slow = budget({ objectives: [{ measure: 'firstToken', quantile: 'p95', limitMs: 1000 }] });
  const { url } = await listenOnLoopback(server);
  const proxy = await startProxy(url, { clock, settings: { budgets: [slow] } });
  const client = send(proxy.url, { body: { padding: 'x'.repeat(60e6), ...CHAT } });
  const [request, response] = await once(server, 'request');
  const waitsOnProvider = async () => (await proxy.streams())[0].waitingOn === 'provider';
  await until(() => clock.advance(5) ?? waitsOnProvider());
  clock.advance(20_000);
  await once(request.resume(), 'end');
  answerChat({ response });
  await client.done;
  const record = new LineParser().parse(JSON.stringify(await proxy.nextRecord()));
  expect(record.uploadHeldMs).toBeGreaterThanOrEqual(20_000);
  expect([record.stalls, whyOf(record, slow).cause]).toEqual([[], 'provider']);
});
