// Every hook that measuring calls is made to throw in turn. The app must notice nothing, and the record must come.
import { gzipSync } from 'node:zlib';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { AttemptMeter } from '../../src/measure/attempt-meter.ts';
import { BodyMeter } from '../../src/measure/body-meter.ts';
import { TaskLinker } from '../../src/measure/tasks/task-linker.ts';
import { TaskTracker } from '../../src/measure/tasks/task-tracker.ts';
import { Estimator } from '../../src/measure/tokens/estimator.ts';
import { openaiChat } from '../../src/protocols/dialects/openai-chat.ts';
import { freePort } from '../support/processes.ts';
import { CHAT, chat, SSE, send, startProxy, startUpstream } from '../support/proxy.ts';
import { startScripted } from '../support/scripted.ts';

const fail = () => {
  throw new Error('a planted fault');
};
const plant = (owner, hook) => {
  return vi.spyOn(owner, hook).mockImplementation(fail);
};
afterEach(() => vi.restoreAllMocks());

const STREAM = chat.token() + chat.token() + chat.finish + chat.done;
const PLAIN = JSON.stringify({ choices: [{ message: { content: 'hi' }, finish_reason: 'stop' }] });

describe.each(['identity', 'gzip'])('with %s bodies', (encoding) => {
  const encode = (text) => (encoding === 'gzip' ? gzipSync(text) : Buffer.from(text));
  const headers = { 'content-encoding': encoding };

  test.each([
    ['request', openaiChat, true],
    ['event', openaiChat, true],
    ['whole', openaiChat, false],
    ['push', BodyMeter.prototype, true],
    ['apply', AttemptMeter.prototype, true],
    ['onOutput', AttemptMeter.prototype, true],
    ['link', TaskLinker.prototype, true],
    ['remember', TaskLinker.prototype, true],
    ['callOpened', TaskTracker.prototype, true],
    ['callFinished', TaskTracker.prototype, true],
    ['count', Estimator.prototype, true],
  ])('a throwing %s (%#) is counted, and breaks no request', async (hook, owner, stream) => {
    const reply = encode(stream ? STREAM : PLAIN);
    const upstream = await startUpstream(({ response }) =>
      response.writeHead(200, { ...(stream ? SSE : {}), ...headers }).end(reply),
    );
    const proxy = await startProxy(upstream.url);
    const fault = plant(owner, hook);
    const body = encode(JSON.stringify({ ...CHAT, stream }));
    const client = await send(proxy.url, { body, headers }).done;
    expect([client.status, client.complete, client.bytes(), upstream.calls[0].body]).toEqual([
      200,
      true,
      reply,
      body,
    ]);
    expect((await proxy.nextRecord()).outcome).toBe('ok');
    expect(fault).toHaveBeenCalled();
    expect((await proxy.metrics()).sum('tailspan_unmeasured_total', { reason: 'internal' })).toBeGreaterThan(
      0,
    );
  });
});

test('a dialect that cannot word an error still refuses in a common shape', async () => {
  const proxy = await startProxy(`http://127.0.0.1:${await freePort()}`);
  plant(openaiChat, 'errorBody');
  const client = await send(proxy.url).done;
  expect([client.status, JSON.parse(client.text()).error.code]).toEqual([502, 'ECONNREFUSED']);
});

test('an abort whose error event cannot be worded breaks the connection', async () => {
  const { proxy, clock, open } = await startScripted({ budget: { stall: { gapMs: 500, action: 'abort' } } });
  const { client, write } = await open();
  await write(0, chat.token());
  plant(openaiChat, 'errorBody');
  clock.advance(750);
  expect([(await client.done).complete, (await proxy.nextRecord()).outcome]).toEqual([false, 'aborted']);
});

test('a stall check that throws, and a sink that throws from every hook, leave the stream alone', async () => {
  const hooks = ['onOpen', 'onFirstToken', 'onGap', 'onStall', 'onRecord'];
  const sink = { name: 'faulty', ...Object.fromEntries(hooks.map((hook) => [hook, fail])) };
  const { proxy, open } = await startScripted({ budget: { stall: { gapMs: 500 } }, sinks: [sink] });
  const { client, upstream, write } = await open();
  await write(0, chat.token());
  await write(750, chat.token());
  const fault = plant(AttemptMeter.prototype, 'check');
  await write(750, chat.end());
  upstream.response.end();
  expect([(await client.done).complete, (await proxy.nextRecord()).outcome]).toEqual([true, 'ok']);
  expect(fault).toHaveBeenCalled();
  expect((await proxy.metrics()).sum('tailspan_dropped_total', { sink: 'faulty' })).toBe(hooks.length);
});
