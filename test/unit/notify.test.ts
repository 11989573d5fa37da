import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { NotifySink } from '../../src/telemetry/notify/notify-sink.ts';
import { fakeClock } from '../support/fake-clock.ts';

const EVERY = 60_000;
const settle = async () => {
  for (let step = 0; step < 100; step++) await null;
};

/** A sink whose receiver takes each message `answerMs` after it was sent. */
function notifying({ format = 'json', answerMs = 0 } = {}) {
  const clock = fakeClock();
  const messages = [];
  const drops = [];
  const deliver = (body) => {
    messages.push({ ...JSON.parse(body), sentAt: clock.now() });
    return answerMs === 0
      ? Promise.resolve(null)
      : new Promise((done) => clock.after(answerMs, () => done(null)));
  };
  const sink = new NotifySink({
    target: { url: 'http://127.0.0.1/', format, everyMs: EVERY },
    webhook: { deliver, hurry() {} },
    clock,
    losses: { dropped: (...drop) => drops.push(drop) },
    pageUrl: () => 'https://tailspan.test',
  });
  let count = 0;
  /** Flags a stall of a new request, which stays stalled until `end()`. */
  function stall({ model = 'm', kind = 'gap', app = 'support', upstream = 'fleet', budget = 'chat' } = {}) {
    const id = `id-${++count}`;
    const line = { id, kind, model, budget, atMs: 1600, limitMs: 1500, cause: 'provider', replica: null };
    const request = { upstream, stalledNow: [kind] };
    const times = { firstTokenMs: 50, lastTokenMs: 100, silentMs: 1500, ageMs: 1600, tokensSoFar: 6 };
    sink.onStall(line, request, {
      ...times,
      app,
      outcome: null,
      totalMs: null,
      stalls: [line],
      stalledNow: [kind],
    });
    return { request, end: () => sink.onRecord({ stalls: [line] }, request) };
  }
  async function pass(ms) {
    await settle();
    for (let passed = 0; passed < ms; passed += 1000) {
      clock.advance(1000);
      await settle();
    }
  }
  const told = () => messages.map(({ type, count }) => [type, count]);
  return { sink, clock, messages, drops, stall, pass, told };
}

const stallsIn = (messages) => messages.reduce((sum, { count }) => sum + count, 0);

test('the first stall is posted at once, 3,000 more are one message, and then the group is resolved', async () => {
  const { stall, pass, messages, told, clock } = notifying();
  stall().end();
  expect(messages[0]).toMatchObject({
    v: 1,
    type: 'stall',
    count: 1,
    kind: 'gap',
    cause: 'provider',
    budget: 'chat',
    upstream: 'fleet',
    model: 'm',
    app: 'support',
    id: 'id-1',
    url: 'https://tailspan.test/#id=id-1',
  });
  expect(messages[0].text).toMatch(
    /^Stall of "m" \(gap, upstream "fleet", budget "chat", app "support"\)\. .*1\.5 s/,
  );
  for (let index = 0; index < 3000; index++) stall().end();
  await pass(EVERY - 1000);
  expect(messages).toHaveLength(1);
  await pass(3 * EVERY);
  expect(told()).toEqual([
    ['stall', 1],
    ['stall', 3000],
    ['resolved', 0],
  ]);
  expect(messages.map(({ sentAt }) => sentAt)).toEqual([0, EVERY, 2 * EVERY]);
  expect(messages[2]).toMatchObject({ model: 'm', total: 3001, id: 'id-3001' });
  expect(clock.pendingTimers()).toBe(0);

  stall();
  expect(messages[3]).toMatchObject({ type: 'stall', count: 1, total: 1 });
});

test.each([
  ['ends', (stream) => stream.end()],
  ['recovers', (stream) => stream.request.stalledNow.pop()],
])('a group is not resolved until a whole `every` after its stalled stream %s', async (_, relieve) => {
  const { stall, pass, told } = notifying();
  const stream = stall();
  await pass(5 * EVERY);
  relieve(stream);
  await pass(EVERY);
  expect(told()).toEqual([['stall', 1]]);
  await pass(1000);
  expect(told()).toEqual([
    ['stall', 1],
    ['resolved', 0],
  ]);
});

test('budget, upstream, model and kind each make a group, and the app does not', async () => {
  const { stall, pass, messages } = notifying();
  for (const labels of [
    {},
    { budget: 'b' },
    { upstream: 'u' },
    { model: null },
    { kind: 'total' },
    { app: 'a' },
  ]) {
    stall(labels);
    await pass(0);
  }
  expect(messages.map(({ id }) => id)).toEqual(['id-1', 'id-2', 'id-3', 'id-4', 'id-5']);
});

test.each([30, 5000])(
  'of %i groups nine are told singly and the tenth message sums the rest',
  async (groups) => {
    const { stall, pass, messages, clock } = notifying();
    for (let index = 0; index < groups; index++) stall({ model: `m${index}` }).end();
    await pass(EVERY - 1000);
    expect(messages.map(({ count }) => count)).toEqual([...Array(9).fill(1), groups - 9]);
    expect(messages[9]).toMatchObject({ type: 'stall', model: null, groups: Math.min(groups, 1001) - 9 });
    await pass(EVERY);
    const resolved = messages.slice(10);
    expect(resolved.map(({ type }) => type)).toEqual(Array(10).fill('resolved'));
    expect(resolved.reduce((sum, { total }) => sum + total, 0)).toBe(groups);
    expect(clock.pendingTimers()).toBe(0);
  },
);

test('whatever the stalls, each is counted once, the limits hold, and all comes to rest', async () => {
  const burst = fc.record({ models: fc.array(fc.nat(25), { maxLength: 30 }), pauseS: fc.nat(70) });
  const property = fc.asyncProperty(fc.array(burst, { maxLength: 8 }), fc.nat(3), async (bursts, answerS) => {
    const { stall, pass, messages, clock } = notifying({ answerMs: answerS * 1000 });
    for (const { models, pauseS } of bursts) {
      for (const model of models) stall({ model: `m${model}` }).end();
      await pass(pauseS * 1000);
    }
    await pass(5 * EVERY);
    expect(stallsIn(messages)).toBe(bursts.flatMap(({ models }) => models).length);
    for (const [index, { sentAt, model }] of messages.entries()) {
      const recent = messages.slice(0, index).filter((earlier) => earlier.sentAt > sentAt - EVERY);
      expect(recent.length).toBeLessThan(10);
      const repeats = recent.filter((earlier) => earlier.type === 'stall' && earlier.model === model);
      if (model !== null) expect(repeats).toEqual([]);
    }
    expect(clock.pendingTimers()).toBe(0);
  });
  await fc.assert(property, { seed: 18, numRuns: 30 });
});

test('a stop sends the stalls that are untold and resolves nothing', async () => {
  const { sink, stall, told, clock } = notifying();
  for (const model of ['a', 'a', 'a', 'b']) stall({ model }).end();
  await sink.close();
  expect([told(), clock.pendingTimers()]).toEqual([
    [
      ['stall', 1],
      ['stall', 3],
    ],
    0,
  ]);
});

test('a stop keeps to the limit, and counts the message that it could not send', async () => {
  const { sink, stall, pass, messages, drops } = notifying();
  for (let index = 0; index < 12; index++) stall({ model: `m${index}` });
  await pass(10_000);
  stall();
  await sink.close();
  expect([messages.length, drops]).toEqual([10, [['notify', 1, expect.stringContaining('stopped')]]]);
});

test("names stay text in Slack's markup", () => {
  const { stall, messages } = notifying({ format: 'slack' });
  stall({ model: '<!channel> `*x*` &lt;\n', app: '<https://a.test|click>' });
  const [{ text, blocks }] = messages;
  expect(text).toContain("`&lt;!channel&gt; '*x*' &amp;lt;\ufffd`");
  expect(text.match(/<.*?>/g)).toEqual(['<https://tailspan.test/#id=id-1|Open the request>']);
  expect(blocks).toEqual([{ type: 'section', text: { type: 'mrkdwn', text, verbatim: true } }]);
});

test('names stay text in Discord, which is told to ping nobody', () => {
  const { stall, messages } = notifying({ format: 'discord' });
  stall({ model: '@everyone `**x**`\n# y', app: '[click](https://a.test) <@1>' });
  const [{ embeds, allowed_mentions: mentions }] = messages;
  expect(mentions).toEqual({ parse: [] });
  expect(embeds[0].description).toContain("`@everyone '**x**'\ufffd# y`");
  expect(embeds[0].description.replace(/`[^`]*`/g, 'NAME')).toMatch(
    /^Stall of NAME [\w ,.;()]+ \[Open the request\]\(https:\/\/tailspan\.test\/#id=id-1\)$/,
  );
});

test('names stay text in Teams: in a run, which has no Markdown, and with no date to fill in', () => {
  const { stall, messages } = notifying({ format: 'teams' });
  stall({ model: '[click](https://a.test) <at>all</at>', app: '{{{DATE(2026-01-01T00:00:00Z)}}' });
  const { body } = messages[0].attachments[0].content;
  expect(body).toEqual([
    {
      type: 'RichTextBlock',
      inlines: [{ type: 'TextRun', text: expect.stringContaining('"[click](https://a.test) <at>all</at>"') }],
    },
  ]);
  expect(body[0].inlines[0].text).not.toContain('{{');
});

test.each([
  ['https://hooks.slack.com/services/a', 'slack'],
  ['https://discord.com/api/webhooks/1/a?thread_id=2', 'discord'],
  ['https://CANARY.discordapp.com/api/webhooks/1/a', 'discord'],
  ['https://discord.com/api/webhooks/1/a/slack', 'slack'],
  ['https://a.0b.environment.api.powerplatform.com:443/powerautomate/automations/direct/c', 'teams'],
  ['https://prod-1.uksouth.logic.azure.com/workflows/a', 'teams'],
  ['https://acme.webhook.office.com/webhookb2/a', 'teams'],
  ['https://notdiscord.com/a', 'json'],
  ['https://discord.com.example.com/a', 'json'],
])('the settings give %s the format %s', (url, format) => {
  expect(loadSettings({}, { TAILSPAN_NOTIFY: url }).notify).toMatchObject([{ format }]);
});

test.each([
  ['slack', 3000, '&', ({ text }) => text],
  ['discord', 4096, 'x', ({ embeds }) => embeds[0].description],
  ['teams', 28_000, '語', JSON.stringify],
])("a sum of the longest names fits in %s's limit of %i", async (format, limit, letter, textOf) => {
  const { stall, pass, messages } = notifying({ format });
  const long = letter.repeat(250);
  for (let index = 0; index < 30; index++) stall({ model: long + index, upstream: long, budget: long });
  await pass(5000);
  expect(textOf(messages[9])).toContain('21 more stalls in 21 groups: ');
  expect(Buffer.byteLength(textOf(messages[9]))).toBeLessThan(limit);
});
