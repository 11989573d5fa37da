import { randomBytes } from 'node:crypto';
import zlib from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { chunksOf, events, lines, namedEvents } from '../support/decoding.ts';
import { budget, CHAT, chat, SSE } from '../support/proxy.ts';
import { startTimedProxy } from '../support/timed-reply.ts';

const MESSAGES = { request: { path: '/v1/messages' } };
const RESPONSES = { request: { path: '/v1/responses' } };
const JSON_TYPE = { 'content-type': 'application/json' };
const messageStart = (usage) => namedEvents({ type: 'message_start', message: { usage } });
const blockStart = (content_block) => namedEvents({ type: 'content_block_start', index: 0, content_block });
const messageText = namedEvents({ type: 'content_block_delta', delta: { type: 'text_delta', text: 'Hi' } });
const messageEnd = (usage) =>
  namedEvents({ type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage }, { type: 'message_stop' });
const ping = namedEvents({ type: 'ping' });
const responseText = namedEvents({ type: 'response.output_text.delta', delta: 'Hi' });
const responseEnd = (usage) => namedEvents({ type: 'response.completed', response: { usage } });
const atOnce = (...parts) => parts.map((part) => [0, part]);

let proxy = null;
let play = null;
beforeAll(async () => {
  const stall = { gapMs: 500, thinkingMs: 5000 };
  ({ proxy, play } = await startTimedProxy({ budgets: [budget({ stall })] }));
});

/** The record of a reply, which must reach the client unchanged. */
async function recordOf(steps, options) {
  const { record, unchanged } = await play(steps, options);
  expect(unchanged).toBe(true);
  return record;
}

async function unmeasuredDuring(reason, action) {
  const count = async () => (await proxy.metrics()).sum('tailspan_unmeasured_total', { reason });
  const before = await count();
  await action();
  return (await count()) - before;
}

describe('the first token', () => {
  test.each(['', null, undefined])('is not a role with the content %j', async (content) => {
    const role = [10, chat.delta({ role: 'assistant', content })];
    expect(await recordOf([role, [400, chat.token() + chat.end()]])).toMatchObject({
      headersMs: 10,
      firstTokenMs: 400,
    });
    expect(await recordOf([role, [400, chat.end()]])).toMatchObject({ firstTokenMs: null, outcome: 'ok' });
  });

  test.each([
    { reasoning_content: 'r' },
    { reasoning: 'r' },
    { tool_calls: [{ function: { arguments: '{' } }] },
  ])('can be %j, while the first content is answer text', async (delta) => {
    const steps = [100, 500, 900, 1300].map((atMs) => [atMs, chat.delta(delta)]);
    const record = await recordOf([...steps, [1500, chat.token() + chat.end()]]);
    expect(record).toMatchObject({ firstTokenMs: 100, firstContentMs: 1500, stalls: [] });
    expect((await recordOf([...steps, [1500, chat.end()]])).firstContentMs).toBeNull();
  });

  test.each([
    [
      'Messages',
      MESSAGES,
      messageStart({}) + blockStart({ type: 'text', text: '' }) + ping,
      messageText + messageEnd({}),
    ],
    [
      'Responses',
      RESPONSES,
      namedEvents({ type: 'response.created' }, { type: 'keepalive' }),
      responseText + responseEnd({}),
    ],
  ])('is not the opening of %s', async (_, options, opening, rest) => {
    expect(
      await recordOf(
        [
          [10, opening],
          [400, rest],
        ],
        options,
      ),
    ).toMatchObject({ firstTokenMs: 400, outcome: 'ok' });
  });
});

describe('silence', () => {
  test('after text is a stall, but not inside a tool call', async () => {
    const call = chat.delta({ tool_calls: [{ id: 'c', function: { name: 'f', arguments: '' } }] });
    const after = (start) =>
      recordOf([
        [100, start],
        [2100, chat.token() + chat.end()],
      ]);
    expect(await after(chat.token())).toMatchObject({ maxGapMs: 2000, stalls: [{ kind: 'gap' }] });
    expect(await after(chat.token() + call)).toMatchObject({ maxGapMs: 2000, stalls: [] });
  });

  test('inside an empty thinking block is no stall', async () => {
    const opening = messageStart({}) + messageText + blockStart({ type: 'thinking', thinking: '' });
    const steps = [
      [100, opening],
      [1600, ping],
      [3100, messageText + messageEnd({})],
    ];
    expect(await recordOf(steps, MESSAGES)).toMatchObject({ maxGapMs: 3000, stalls: [], outcome: 'ok' });
  });
});

describe('token counts', () => {
  test('are estimated, and say so, when the provider gives none', async () => {
    const { record, call } = await play(atOnce(chat.token().repeat(5) + chat.finish + chat.done));
    expect(JSON.parse(call.body)).toEqual(CHAT);
    expect(record).toMatchObject({ inputTokens: 8, outputTokens: 5, tokenSource: 'estimated' });
  });

  test('are extrapolated for a prompt of 16 MB, with the model behind it', async () => {
    const body = {
      messages: [{ role: 'user', content: ' word'.repeat(3_300_000) }],
      model: 'last',
      stream: true,
    };
    const record = await recordOf(atOnce(chat.token('<|endoftext|>') + chat.finish), { request: { body } });
    expect(record).toMatchObject({ model: 'last', stream: true, tokenSource: 'estimated' });
    expect(record.inputTokens / 3_300_000).toBeCloseTo(1, 1);
  });

  const opening = {
    input_tokens: 10,
    cache_read_input_tokens: 100,
    cache_creation_input_tokens: 20,
    output_tokens: 1,
  };
  test.each([{ ...opening, output_tokens: 30 }, { output_tokens: 30 }])(
    'are not added twice: %j',
    async (closing) => {
      const record = await recordOf(
        atOnce(messageStart(opening), messageText, messageEnd(closing)),
        MESSAGES,
      );
      expect(record).toMatchObject({
        inputTokens: 130,
        outputTokens: 30,
        cachedTokens: 100,
        tokenSource: 'reported',
      });
    },
  );

  test('include reasoning once', async () => {
    const usage = { input_tokens: 12, output_tokens: 8, output_tokens_details: { reasoning_tokens: 3 } };
    const record = await recordOf(atOnce(responseText, responseEnd(usage)), RESPONSES);
    expect(record).toMatchObject({ inputTokens: 12, outputTokens: 8, reasoningTokens: 3 });
  });
});

describe('the outcome', () => {
  const error = { type: 'overloaded_error', message: 'Busy.' };
  test.each([
    ['chat', {}, chat.token() + events({ error })],
    ['Messages', MESSAGES, messageText + namedEvents({ type: 'error', error })],
    ['Responses', RESPONSES, responseText + namedEvents({ type: 'response.failed', response: { error } })],
  ])('of an error inside a %s stream is upstream_error, even before [DONE]', async (_, options, body) => {
    for (const steps of [atOnce(body), atOnce(body, chat.done)]) {
      expect(await recordOf(steps, options)).toMatchObject({
        status: 200,
        outcome: 'upstream_error',
        error: error.type,
      });
    }
  });

  test('of a reset is truncated, and the client sees a broken reply', async () => {
    const end = ({ response }) => response.socket.resetAndDestroy();
    const { record, client, unchanged } = await play(atOnce(chat.token()), { end });
    expect([record.outcome, client.complete, unchanged]).toEqual(['truncated', false, true]);
  });

  test('of a clean end depends on a finish reason', async () => {
    expect((await recordOf(atOnce(chat.token()))).outcome).toBe('truncated');
    expect((await recordOf(atOnce(chat.token(), chat.finish))).outcome).toBe('ok');
  });

  test('is truncated while one of two choices is open', async () => {
    const record = await recordOf(
      atOnce(events({ choices: [{ index: 1, delta: { content: 'a' } }] }), chat.finish),
      {
        request: { body: { ...CHAT, n: 2 } },
      },
    );
    expect(record.outcome).toBe('truncated');
  });

  test('is ok when the client hangs up on the terminal event', async () => {
    const record = await recordOf(atOnce(chat.token() + chat.end(7, 3)), {
      end: (_, client) => client.close(),
    });
    expect(record).toMatchObject({ outcome: 'ok', inputTokens: 7, outputTokens: 3 });
  });
});

const ENCODINGS = [
  ['gzip', zlib.createGzip],
  ['deflate', zlib.createDeflate],
  ['br', zlib.createBrotliCompress],
  ...(zlib.createZstdCompress ? [['zstd', zlib.createZstdCompress]] : []),
];

/** One compressed stream, flushed after each part. */
async function compress(createEncoder, parts) {
  const encoder = createEncoder();
  const pieces = [];
  for (const part of parts) {
    encoder.write(part);
    await new Promise((flushed) => encoder.flush(flushed));
    pieces.push(encoder.read());
  }
  pieces.push(Buffer.concat([pieces.pop(), ...(await encoder.end().toArray())]));
  return pieces;
}

describe('compression', () => {
  test.each(ENCODINGS)(
    '%s stays on the wire both ways, and each event is timed',
    async (encoding, createEncoder) => {
      const parts = [
        messageStart({ input_tokens: 7 }) + messageText,
        messageText,
        messageText + messageEnd({ output_tokens: 3 }),
      ];
      const steps = (await compress(createEncoder, parts)).map((piece, index) => [100 + 200 * index, piece]);
      const [body] = await compress(createEncoder, [JSON.stringify(CHAT)]);
      const headers = { 'content-encoding': encoding };

      const { record, call, client, unchanged } = await play(steps, {
        request: { path: '/v1/messages', headers, body },
        headers: { ...SSE, ...headers },
      });

      expect([unchanged, call.body.equals(body), client.headers['content-encoding']]).toEqual([
        true,
        true,
        encoding,
      ]);
      expect(record).toMatchObject({ model: 'm', outcome: 'ok', inputTokens: 7, outputTokens: 3 });
      expect(record).toMatchObject({ firstTokenMs: 100, lastTokenMs: 500, maxGapMs: 200 });
    },
  );

  test('a compressed error keeps its status, encoding and length', async () => {
    const body = zlib.gzipSync('{"error":{"code":"model_not_found"}}');
    const headers = { ...JSON_TYPE, 'content-encoding': 'gzip', 'content-length': String(body.length) };
    const { record, client, unchanged } = await play(atOnce(body), { status: 404, headers });
    expect(client).toMatchObject({ status: 404, headers });
    expect([unchanged, record.outcome]).toEqual([true, 'upstream_error']);
  });

  test.each(['gzip', 'lzma'])(
    'what is called %s but cannot be decoded is forwarded and counted',
    async (encoding) => {
      const counted = await unmeasuredDuring('encoding', async () => {
        const record = await recordOf(atOnce('not compressed'), {
          headers: { ...SSE, 'content-encoding': encoding },
        });
        expect(record).toMatchObject({
          outcome: 'ok',
          firstTokenMs: null,
          inputTokens: null,
          outputTokens: null,
        });
      });
      expect(counted).toBe(1);
    },
  );
});

describe('framing', () => {
  test('characters survive one byte at a time', async () => {
    const record = await recordOf(atOnce(...chunksOf(chat.token('€😀'), 1), chat.finish));
    expect(record).toMatchObject({ outcome: 'ok', outputTokens: 2 });
  });

  test.each([
    ['oversized', () => chat.token('x'.repeat(20e6))],
    ['malformed', () => `data: ${'x'.repeat(20e6)}\n\n`],
  ])('an %s event of 20 MB is forwarded and counted, and the next is read', async (reason, huge) => {
    const counted = await unmeasuredDuring(reason, async () => {
      const record = await recordOf(atOnce(chat.token(), ...chunksOf(huge(), 2e6), chat.end(7, 3)));
      expect(record).toMatchObject({ outcome: 'ok', inputTokens: 7, outputTokens: 3 });
    });
    expect(counted).toBe(1);
  });

  test("lines of JSON are timed if they are the API's, and are never called truncated if not", async () => {
    const line = lines({ message: { content: 'a' }, done: false });
    const steps = [
      [200, line],
      [400, line],
      [2000, lines({ done: true })],
    ];
    const headers = { 'content-type': 'application/x-ndjson' };
    const known = await recordOf(steps, { headers, request: { path: '/api/chat' } });
    expect(known).toMatchObject({ outcome: 'ok', firstTokenMs: 200, lastTokenMs: 400 });
    expect(await recordOf(steps, { headers })).toMatchObject({
      outcome: 'ok',
      firstTokenMs: null,
      stalls: [],
    });
  });

  test('a plain reply to a request for a stream has counts and no token times', async () => {
    const body = JSON.stringify({
      choices: [{ message: { content: 'Hi' } }],
      usage: { prompt_tokens: 7, completion_tokens: 1 },
    });
    const record = await recordOf([[900, body]], { headers: JSON_TYPE });
    expect(record).toMatchObject({
      outcome: 'ok',
      firstTokenMs: null,
      totalMs: 900,
      inputTokens: 7,
      outputTokens: 1,
    });
  });

  test('the usage behind 20 MB of embeddings is read', async () => {
    const data = Array(1000).fill({ embedding: Array(1536).fill(-0.0123456789) });
    const record = await recordOf(atOnce(JSON.stringify({ data, usage: { prompt_tokens: 4000 } })), {
      request: { path: '/v1/embeddings', body: { model: 'e', input: ['a'] } },
      headers: JSON_TYPE,
    });
    expect(record).toMatchObject({
      outcome: 'ok',
      inputTokens: 4000,
      outputTokens: null,
      tokenSource: 'reported',
    });
  });
});

describe('audio', () => {
  test('speech is timed by its chunks', async () => {
    const record = await recordOf(
      [
        [150, randomBytes(900)],
        [300, randomBytes(900)],
      ],
      {
        request: { path: '/v1/audio/speech', body: { model: 'tts', input: 'Hello' } },
        headers: { 'content-type': 'audio/mpeg' },
      },
    );
    expect(record).toMatchObject({
      api: 'openai.speech',
      outcome: 'ok',
      firstTokenMs: 150,
      lastTokenMs: 300,
      outputTokens: null,
    });
  });

  test('an upload of 5 MB with the model last gets a plain-text transcript', async () => {
    const form = new FormData();
    form.set('file', new Blob([randomBytes(5e6)]), 'a.wav');
    form.set('model', 'whisper-1');
    const encoded = new Response(form);
    const body = Buffer.from(await encoded.arrayBuffer());
    const { record, call, unchanged } = await play([[900, 'Hello.']], {
      request: { path: '/v1/audio/transcriptions', headers: Object.fromEntries(encoded.headers), body },
      headers: { 'content-type': 'text/plain' },
    });
    expect(unchanged && call.body.equals(body)).toBe(true);
    expect(record).toMatchObject({
      model: 'whisper-1',
      outcome: 'ok',
      totalMs: 900,
      firstTokenMs: null,
      stalls: [],
    });
  });
});
