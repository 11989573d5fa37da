import { expect, test } from 'vitest';
import { whyOf } from '../../src/explain/why.ts';
import { metered } from '../support/metered.ts';
import { CHAT, chat, until } from '../support/proxy.ts';

const WHOLE = { ...CHAT, stream: false };
const REASONS = { ...CHAT, reasoning_effort: 'high' };
const ANSWER = JSON.stringify({ choices: [{ message: { content: 'Hi' }, finish_reason: 'stop' }] });

function rig(stall) {
  const meter = metered(stall);
  const { clock, open, records } = meter;
  return {
    ...meter,
    /** Good calls, side by side. */
    learn(count, body, waitMs, gapMs = 0) {
      const calls = Array.from({ length: count }, () => open(body));
      clock.advance(waitMs);
      for (const call of calls)
        body.stream ? call.write(chat.token()) : call.write(ANSWER, 'application/json');
      clock.advance(gapMs);
      for (const call of calls) {
        if (body.stream) call.write(chat.token() + chat.end());
        call.end();
      }
    },
    /** The record of a call whose client leaves `waitMs` after `begin`. */
    async leave(body, waitMs, begin = () => {}, options = {}) {
      const stream = open(body, options);
      begin(stream);
      clock.advance(waitMs);
      stream.finish('client_closed');
      return until(() => records.find(({ id }) => id === stream.call.id));
    },
  };
}

const flags = ({ stalls }) => stalls.map(({ kind, limitMs, cause }) => `${kind} ${limitMs} ${cause}`);
const token = ({ write }) => write(chat.token());
const observe = (observation) => (stream) => stream.call.observe(observation);

test.each([
  ['no headers', CHAT, undefined, 'first_token 20000 provider'],
  ['only pings', CHAT, ({ write }) => write(': ping\n\n'), 'first_token 20000 provider'],
  ['a silence after a token', CHAT, token, 'gap 20000 provider'],
  ['no whole reply', WHOLE, undefined, 'total 20000 provider'],
  [
    'half a whole reply',
    WHOLE,
    ({ write }) => write('{"choices":[', 'application/json'),
    'total 20000 provider',
  ],
  ['only blanks', WHOLE, ({ write }) => write('\n\n', 'application/json'), 'total 20000 provider'],
  ['no connection', CHAT, observe({ type: 'connecting' }), 'first_token 20000 connect'],
  ['no slot', CHAT, undefined, 'first_token 20000 queue'],
])('%s: giving up is a stall only after the patience', async (name, body, begin, flag) => {
  const { leave, stalls } = rig();
  const queued = (stream) => name === 'no slot' || observe({ type: 'queued', waitedMs: 0 })(stream);
  const start = (stream) => [queued(stream), begin?.(stream)];
  expect(flags(await leave(body, 20_000, start))).toEqual([]);
  const record = await leave(body, 20_001, start);
  expect([record.outcome, ...flags(record)]).toEqual(['client_closed', flag]);
  expect(stalls).toMatchObject([{ id: record.id, atMs: 20_001 }]);
  expect(whyOf(record)).toMatchObject({
    cause: flag.split(' ')[2],
    text: expect.stringContaining('the client gave up, and that is a stall after 20 s'),
  });
});

test('the patience is twice the p95 of 20 good calls of the same sort, and at least 5 s', () => {
  const { learn, open } = rig();
  const patience = (body, begin) => {
    const stream = open(body);
    begin?.(stream);
    const ms = stream.call.patienceMs();
    stream.finish('client_closed');
    return ms;
  };
  learn(19, CHAT, 4000, 100);
  expect(patience(CHAT)).toBe(20_000);
  learn(1, CHAT, 9000, 100);
  expect([patience(CHAT), patience(CHAT, token)]).toEqual([8000, 5000]);
  expect([WHOLE, REASONS, { ...CHAT, model: 'other' }].map((body) => patience(body))).toEqual([
    20_000, 20_000, 20_000,
  ]);
  learn(20, WHOLE, 7000);
  learn(20, REASONS, 100);
  learn(20, { ...CHAT, service_tier: 'flex' }, 50_000);
  expect([CHAT, WHOLE, REASONS].map((body) => patience(body))).toEqual([8000, 14_000, 20_000]);
  learn(20, REASONS, 40_000);
  expect(patience(REASONS)).toBe(80_000);
});

test.each([
  ['its ceiling is off', { firstTokenMs: false }, CHAT],
  ['the total ceiling is off', { totalMs: false }, WHOLE],
  ['it is on the flex tier', {}, { ...CHAT, service_tier: 'flex' }],
  ['it is no call to a model', {}, CHAT, undefined, { path: '/v1/files' }],
  ['it was not reading', {}, CHAT, (stream) => [token(stream), observe({ type: 'clientBlocked' })(stream)]],
  ['it had the whole answer', {}, CHAT, ({ write }) => write(chat.token() + chat.finish)],
])('a client that leaves has not stalled if %s', async (_name, stall, body, begin, options) => {
  expect(flags(await rig(stall).leave(body, 25_000, begin, options))).toEqual([]);
});

test.each([
  ['/v1/responses', { model: 'm', input: 'Hi', stream: true }, 'first_token'],
  ['/v1/messages', WHOLE, 'total'],
  ['/v1beta/models/m:streamGenerateContent', { contents: [] }, 'first_token'],
  ['/api/chat', { model: 'm', messages: [] }, 'first_token'],
  ['/model/m/converse', { messages: [] }, 'total'],
  ['/v1/embeddings', { model: 'm', input: 'Hi' }, 'total'],
])('giving up on %s is a stall', async (path, body, kind) => {
  expect((await rig().leave(body, 25_000, undefined, { path })).stalls).toMatchObject([{ kind }]);
});

test('a listener who stops a long speech has not stalled', async () => {
  const { leave, clock } = rig();
  const speak = ({ write }) => {
    for (let seconds = 0; seconds < 30; seconds++) [clock.advance(1000), write('ID3 sound', 'audio/mpeg')];
  };
  const record = await leave({ model: 'm', input: 'Hi' }, 100, speak, { path: '/v1/audio/speech' });
  expect(record).toMatchObject({ outcome: 'client_closed', stalls: [] });
});

test('nor while tokens flow, nor after a pause of ours', async () => {
  const { leave, clock } = rig();
  const flow = (stream) => {
    for (let tokens = 0; tokens < 300; tokens++) [clock.advance(100), token(stream)];
  };
  expect(flags(await leave(CHAT, 100, flow))).toEqual([]);
  expect(flags(await leave(CHAT, 0, () => clock.freeze(25_000)))).toEqual([]);
});

test.each([
  ['first_token', CHAT, () => {}],
  ['gap', CHAT, token],
  ['total', WHOLE, () => {}],
])('the short pauses of a busy host hide no %s stall', async (kind, body, begin) => {
  const { leave, clock } = rig();
  const busy = (stream) => {
    begin(stream);
    for (let seconds = 0; seconds < 21; seconds++) [clock.freeze(300), clock.advance(700)];
  };
  expect((await leave(body, 0, busy)).stalls).toMatchObject([{ kind, limitMs: 20_000 }]);
});

test('a silence that ends between two checks is flagged all the same, unless we stood still', () => {
  const { clock, open } = metered({ gapMs: 500 });
  const kindsAfter = (wait) => {
    const stream = open();
    token(stream);
    wait();
    token(stream);
    clock.advance(107);
    const kinds = stream.flags().map(({ kind }) => kind);
    stream.finish('client_closed');
    return kinds;
  };
  for (let tries = 0; tries < 20; tries++) {
    expect(kindsAfter(() => clock.advance(501))).toEqual(['gap']);
    expect(kindsAfter(() => clock.advance(499))).toEqual([]);
  }
  expect(kindsAfter(() => clock.freeze(900))).toEqual([]);
});
