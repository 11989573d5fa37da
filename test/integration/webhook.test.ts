import { expect, test } from 'vitest';
import { Webhook } from '../../src/telemetry/notify/webhook.ts';
import { fakeClock } from '../support/fake-clock.ts';
import { startUpstream, until } from '../support/proxy.ts';

/** Delivers one message. `waits` lists the pauses between its tries, which pass at once. */
async function deliver(url, env = {}) {
  const waits = [];
  const after = (delayMs, action) => {
    const isTimeout = delayMs === 5000;
    if (!isTimeout) waits.push(delayMs) && setImmediate(action);
    return () => {};
  };
  const failure = await new Webhook(url, { ...fakeClock(), after }, env).deliver('{"a":"é"}');
  return { failure, waits };
}

test("a post keeps its URL's path, query and credentials, and needs only the reply's status", async () => {
  const receiver = await startUpstream(({ response }) => response.writeHead(202).write('never ends'));
  const url = `${receiver.url.replace('//', '//me:p%40ss@')}/hook/a?key=b`;
  expect(await deliver(url)).toEqual({ failure: null, waits: [] });
  const [{ request, body }] = receiver.calls;
  expect([request.url, String(body)]).toEqual(['/hook/a?key=b', '{"a":"é"}']);
  expect(request.headers).toMatchObject({
    'content-type': 'application/json',
    authorization: `Basic ${btoa('me:p@ss')}`,
  });
  await until(() => receiver.sockets.size === 0);
});

test.each([
  [503, {}, [1000, 4000, 15_000]],
  [429, { 'retry-after': '10' }, [10_000, 10_000, 15_000]],
  [429, { 'retry-after': '86400' }, [60_000, 60_000, 60_000]],
  [404, {}, []],
  [307, { location: '/elsewhere' }, []],
])('after a %i with %j the pauses are %j', async (status, headers, waits) => {
  const receiver = await startUpstream(({ response }) => response.writeHead(status, headers).end());
  expect(await deliver(receiver.url)).toEqual({ failure: `the receiver answered ${status}`, waits });
  expect(receiver.calls).toHaveLength(waits.length + 1);
});

test.each([
  ['channel_is_archived', ': channel_is_archived'],
  ['{"message": "Unknown Webhook", "code": 10015}', ': 10015'],
  ['{"error":{"code":"WorkflowTriggerIsNotEnabled","message":"Off."}}', ': WorkflowTriggerIsNotEnabled'],
  ['Cannot POST /SECRET', ''],
  ['SECRET', ''],
])('a refusal with %s gives its code, and no part of the URL', async (reply, reason) => {
  const receiver = await startUpstream(({ response }) => response.writeHead(404).end(reply));
  expect((await deliver(`${receiver.url}/SECRET`)).failure).toBe(`the receiver answered 404${reason}`);
});

test('a message arrives once a receiver that resets is back', async () => {
  const receiver = await startUpstream(({ response }) =>
    receiver.calls.length < 3 ? response.socket.resetAndDestroy() : response.end(),
  );
  expect(await deliver(receiver.url)).toEqual({ failure: null, waits: [1000, 4000] });
});

test('a receiver that hangs is hung up on, and a stop cuts the retries short', async () => {
  const [receiver, clock] = [await startUpstream(), fakeClock()];
  const webhook = new Webhook(receiver.url, clock, {});
  const delivery = webhook.deliver('{}');
  const first = await receiver.next();
  clock.advance(5000);
  await until(() => first.closed);
  webhook.hurry();
  await receiver.next();
  clock.advance(5000);
  expect([await delivery, receiver.calls.length]).toEqual(['the post failed: no answer', 2]);
});

test('posts go through the forward proxy, unless the receiver is on this machine', async () => {
  const receiver = await startUpstream(({ response }) => response.end());
  const forward = await startUpstream(({ response }) => response.end());
  for (const url of ['http://hooks.test/a', `${receiver.url}/b`])
    await deliver(url, { HTTP_PROXY: forward.url });
  expect([forward, receiver].map(({ calls }) => calls.map(({ request }) => request.url))).toEqual([
    ['http://hooks.test/a'],
    ['/b'],
  ]);
});
