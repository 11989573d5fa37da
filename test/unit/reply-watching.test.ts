import { describe, expect, test } from 'vitest';
import { chatChunk, chunksOf, events, lines } from '../support/decoding.ts';
import {
  chatFinish,
  GEMINI_PATH,
  gemini,
  interaction,
  JSON_TYPE,
  messages,
  played,
  responses,
  STREAMS,
  TIGHT,
  times,
} from '../support/played.ts';
import { CHAT, chat } from '../support/proxy.ts';

const RESPONSES = { path: '/v1/responses' };
const ABORT = { ...TIGHT, action: 'abort' };
const HEALTHY = { outcome: 'ok', kinds: [], unmeasured: [] };
const SSE_STREAMS = STREAMS.filter(({ call }) => !call.type);

describe('what we cannot read is still watched', () => {
  test.each(SSE_STREAMS)('an unknown first event in $api', async ({ call, text, end }) => {
    const reply = [events({ type: 'codex.rate_limits' }), 1500, text(), end()];
    expect(await played(reply, { ...call, stall: ABORT })).toMatchObject({
      ...HEALTHY,
      kinds: ['first_token'],
      firstTokenMs: 1500,
    });
  });

  test.each([
    ['events of another format', {}, events({ word: 'a' })],
    ['lines of another format', { type: JSON_TYPE }, lines({ word: 'a' })],
    ['bare words', { type: 'text/plain' }, 'word '],
    ['an unknown encoding', { replyHeaders: { 'content-encoding': 'lzma' } }, 'xx'],
  ])('in %s any byte is progress, and silence is only flagged', async (_, options, bytes) => {
    const flowing = times(20, () => [bytes, 400]);
    const play = (steps) => played(steps, { ...options, stall: { ...ABORT, windowMs: 1000 } });
    expect(await play(flowing)).toMatchObject({ outcome: 'ok', kinds: [], firstTokenMs: null });
    expect(await play([flowing, 1000, bytes])).toMatchObject({ outcome: 'ok', kinds: ['gap'] });
    expect(await play([1000])).toMatchObject({ kinds: options.type === JSON_TYPE ? [] : ['first_token'] });
  });

  test('an unknown event in a stream that we can read is no progress', async () => {
    const reply = [chat.token(), times(10, () => [200, events({ status: 'busy' })]), chat.end()];
    expect((await played(reply)).kinds).toEqual(['gap']);
  });

  test('the bytes of one large event are progress, until they stop', async () => {
    const pieces = chunksOf(gemini([{ inlineData: { data: 'A'.repeat(400_000) } }], 'STOP'), 40_000);
    const arriving = pieces.map((piece) => [300, piece]);
    const options = { path: GEMINI_PATH, stall: ABORT };
    expect(await played(arriving, options)).toMatchObject(HEALTHY);
    expect((await played([arriving.slice(0, 5), 1000], options)).outcome).toBe('aborted');
  });
});

test.each([
  ['reasoning that is called `thinking`', {}, chat.token(), chat.delta({ thinking: 'hm' }), chat.end()],
  [
    'events with spaces before them',
    {},
    chat.token(),
    chunksOf(`  ${chat.token()}`, 1),
    ` ${chatFinish('stop')}`,
  ],
  [
    'citations',
    { path: '/v1/messages' },
    messages.start(),
    events({ type: 'content_block_delta', delta: { type: 'citations_delta', citation: {} } }),
    messages.end(),
  ],
])('a flow of %s is no stall', async (_, options, start, event, end) => {
  expect(await played([start, times(5, () => [400, event]), end], options)).toMatchObject(HEALTHY);
});

describe('the body decides its framing', () => {
  const usage = { prompt_tokens: 7, completion_tokens: 2 };
  const completion = { choices: [{ message: { content: 'Hi' }, finish_reason: 'stop' }], usage };
  const UNTIMED = { ...HEALTHY, firstTokenMs: null, lastTokenMs: null, inputTokens: 7, outputTokens: 2 };

  test.each(['text/event-stream', 'application/x-ndjson', JSON_TYPE, null])(
    'a plain reply typed %s',
    async (type) => {
      for (const keepAlive of ['', '\n', ': wait\n\n']) {
        const reply = [keepAlive, 1300, JSON.stringify(completion, null, 2)];
        expect(await played(reply, { type, body: { ...CHAT, stream: false } })).toMatchObject({
          ...UNTIMED,
          stream: false,
        });
      }
    },
  );

  test.each([
    ['/v1/chat/completions', completion],
    [
      '/v1/messages',
      { type: 'message', stop_reason: 'end_turn', usage: { input_tokens: 7, output_tokens: 2 } },
    ],
    ['/v1/responses', { object: 'response', status: 'completed', usage }],
  ])('a plain reply where %s promised a stream', async (path, reply) => {
    expect(await played([100, reply], { path })).toMatchObject(UNTIMED);
  });

  test.each(STREAMS)(
    'a stream of $api, whatever was asked and however it is typed',
    async ({ call, text, end }) => {
      const unreadable = { body: Buffer.from('?'), headers: { 'content-encoding': 'lzma' } };
      for (const type of [
        null,
        JSON_TYPE,
        'text/plain',
        'text/html',
        'text/event-stream',
        'application/x-ndjson',
      ])
        for (const request of [{}, { body: { ...CHAT, stream: false } }, unreadable]) {
          const reply = [100, text(), 100, text(), 1500, text(), end()];
          expect(await played(reply, { ...call, ...request, type }), `${type}`).toMatchObject({
            outcome: 'ok',
            stream: true,
            firstTokenMs: 100,
            lastTokenMs: 1700,
            kinds: ['gap'],
          });
        }
    },
  );

  test('a request that we could not read may have asked for the stream that its reply promises', async () => {
    const request = { body: Buffer.from('?'), headers: { 'content-encoding': 'lzma' } };
    expect((await played([1500, chat.token(), chat.end()], request)).kinds).toEqual(['first_token']);
  });

  test.each(SSE_STREAMS)('events of $api with no blank line between them', async ({ call, text, end }) => {
    for (const eol of ['\n', '\r\n']) {
      const squeezed = (bytes) => bytes.replace(/\n+/g, eol);
      const reply = [times(12, () => [100, squeezed(text())]), squeezed(end()).trimEnd()];
      expect(await played(reply, call)).toMatchObject({
        ...HEALTHY,
        firstTokenMs: 100,
        lastTokenMs: 1200,
        maxGapMs: 100,
      });
    }
  });

  test('chunks as bare lines of JSON', async () => {
    const reply = [100, lines(chatChunk({ content: 'a' })), 100, lines(chatChunk({ content: 'b' }, 'stop'))];
    expect(await played(reply)).toMatchObject({ ...HEALTHY, firstTokenMs: 100, lastTokenMs: 200 });
  });
});

describe('work that shows no token is no stall', () => {
  const tools = [{ type: 'function', function: { name: 'f' } }];
  const call = { tool_calls: [{ id: 'c', function: { name: 'f', arguments: '{}' } }] };
  const geminiCall = gemini([{ functionCall: { name: 'f', args: {} } }], 'STOP');
  const ollamaText = events({ ...chatChunk({ content: 'a' }), system_fingerprint: 'fp_ollama' });

  test.each([
    ['Gemini', { path: GEMINI_PATH }, gemini([{ text: 'a' }]), geminiCall],
    [
      'Gemini by a bridge',
      { body: { ...CHAT, model: 'google/gemini-3' } },
      chat.token(),
      chat.delta(call) + chat.end(),
    ],
    [
      'Ollama',
      { path: '/api/chat' },
      lines({ message: { content: 'a' } }),
      lines({ message: call, done: true }),
    ],
    ["Ollama's OpenAI endpoint", {}, ollamaText, chat.delta(call) + chat.end()],
  ])(
    '%s, which sends a call when it is whole, if the request has tools',
    async (_, options, sentence, whole) => {
      const withTools = { ...options, body: { ...CHAT, ...options.body, tools } };
      expect(await played([sentence, 1700, whole], withTools)).toMatchObject({ ...HEALTHY, maxGapMs: 1700 });
      expect((await played([sentence, 11_000, whole], withTools)).stalls).toMatchObject([
        { limitMs: 10_000 },
      ]);
      expect((await played([sentence, 1700, whole], options)).kinds).toEqual(['gap']);
    },
  );

  test('an image that Gemini draws', async () => {
    const body = { generationConfig: { responseModalities: ['TEXT', 'IMAGE'] } };
    const reply = [gemini([{ text: 'a' }]), 5000, gemini([{ inlineData: { data: 'AAAA' } }], 'STOP')];
    expect(await played(reply, { path: GEMINI_PATH, body })).toMatchObject(HEALTHY);
  });

  test('but tools excuse no crawl', async () => {
    const body = { ...CHAT, tools };
    const crawl = times(60, () => [500, lines({ message: { content: 'a' } })]);
    expect((await played(crawl, { path: '/api/chat', body })).kinds).toEqual(['trickle']);
  });

  const item = (index) => ({ type: index % 2 ? 'web_search_call' : 'reasoning' });
  const search = (index) => [responses.event('web_search_call.searching', { output_index: 0, index }), 350];
  test.each([
    ['items', 'Responses', (n) => [responses.added(n, item(n)), 350, responses.done(n, item(n))]],
    ['items that are only ever done', 'Responses', (n) => [350, responses.done(n, item(n))]],
    ['steps of one search', 'Responses', search],
    ['blocks', 'Messages', (n) => [messages.block(n, { type: 'redacted_thinking' }), 350, messages.stop(n)]],
    ['encrypted details', 'chat', () => [chat.delta({ reasoning_details: [{ data: 'x' }] }), 350]],
    ['searches', 'Gemini', () => [gemini([{ toolCall: {} }]), 350, gemini([{ toolResponse: {} }])]],
    [
      'steps',
      'Interactions',
      (index) => [interaction('step.start', { index, step: { type: 'thought' } }), 350],
    ],
  ])('twelve %s in %s each restart the allowance', async (_, name, work) => {
    const { call, text, end } = STREAMS.find(({ api }) => api === name);
    const options = { ...call, stall: { ...TIGHT, thinkingMs: 3000 } };
    expect(await played([times(12, work), text(), end()], options)).toMatchObject({
      ...HEALTHY,
      firstTokenMs: 4200,
    });
    expect((await played([times(12, work), 3300, text(), end()], options)).kinds).toEqual(['first_token']);
  });

  test('a heartbeat restarts nothing', async () => {
    const beats = times(12, () => [
      350,
      events({ type: 'keepalive' }),
      responses.event('in_progress', { response: {} }),
    ]);
    const options = { ...RESPONSES, stall: { ...TIGHT, thinkingMs: 3000 } };
    expect((await played([responses.added(0, item(0)), beats], options)).kinds).toEqual(['first_token']);
  });

  test.each([
    [
      'a field',
      {},
      [chat.delta({ reasoning_content: 'hm' }), chat.token('\n\n')],
      chat.delta(call) + chat.end(),
    ],
    ['tags', {}, [chat.token('<think>hm</think>'), chat.token('\n\n')], chat.delta(call) + chat.end()],
    [
      'a block',
      { path: '/v1/messages' },
      [messages.block(0, { type: 'thinking', thinking: 'hm' }), messages.stop(0), messages.text('\n\n')],
      messages.block(2, { type: 'tool_use', name: 'f' }) + messages.end(),
    ],
  ])('blanks between reasoning in %s and a call', async (_, options, before, after) => {
    expect(await played([before, 1400, after], options)).toMatchObject({ ...HEALTHY, firstContentMs: null });
  });
});

test.each([
  ['/v1beta/interactions', { gapMs: 500 }, STREAMS[5].text()],
  ['/v1/images/generations', { totalMs: 500 }, []],
  ['/api/embed', { totalMs: 500 }, []],
  ['/v1/rerank', { totalMs: 500 }, []],
])('%s is flagged, and aborted only by a budget that names an API', async (path, ceiling, reply) => {
  const options = { path, stall: { ...ceiling, action: 'abort' }, ending: 'client_closed' };
  expect(await played([reply, 1000], options)).toMatchObject({ outcome: 'client_closed', stalls: [{}] });
  expect((await played([reply, 1000], { ...options, match: { api: '*' } })).outcome).toBe('aborted');
});
