import zlib from 'node:zlib';
import { describe, expect, test } from 'vitest';
import {
  awsEvent,
  awsFrame,
  chatChunk,
  chunksOf,
  decodeReply,
  events,
  lines,
  openReply,
} from '../support/decoding.ts';

const token = (content) => chatChunk({ content });
const USAGE = { choices: [], usage: { prompt_tokens: 7, completion_tokens: 3 } };
const STREAM = events(token('a€'), token('😀'), chatChunk({}, 'stop'), USAGE, '[DONE]');
const textOf = ({ outputs }) => outputs.map(([, text]) => text).join('');
const FAILURE = { status: 504, code: 'stalled', message: 'No token came.' };
const GEMINI = { path: '/v1beta/models/m:streamGenerateContent', type: 'application/json' };
const OLLAMA = { path: '/api/chat', type: 'application/x-ndjson' };
const BEDROCK = { path: '/model/m/converse-stream', type: 'application/vnd.amazon.eventstream' };
const candidate = (text) => ({ candidates: [{ content: { parts: [{ text }] } }] });
const bedrockText = (text) => awsEvent('contentBlockDelta', { delta: { text } });

describe('server-sent events', () => {
  test.each([
    ['LF', STREAM],
    ['CRLF', STREAM.replaceAll('\n', '\r\n')],
    ['CR', STREAM.replaceAll('\n', '\r')],
    ['a byte order mark', `\ufeff${STREAM}`],
    ['no space after the colon', STREAM.replaceAll('data: ', 'data:')],
    ['data on several lines', STREAM.replaceAll('"choices":', '"choices":\ndata: ')],
    [
      'comments, ids and empty events',
      STREAM.replaceAll('data: ', ': hi\n\ndata:\n\nid: 1\nretry: 5\ndata: '),
    ],
  ])('are read with %s, wherever they are cut', async (_, body) => {
    for (const size of [1, 2, 7, 1000]) {
      const reply = await decodeReply(chunksOf(body, size));
      expect(textOf(reply)).toBe('a€😀');
      expect(reply).toMatchObject({ timed: true, finish: 'stop', terminal: true, unmeasured: [] });
    }
  });

  test('an unfinished event at the end is dropped', async () => {
    const reply = await decodeReply(events(token('a'), chatChunk({}, 'stop')).slice(0, -1));
    expect(reply).not.toHaveProperty('finish');
    expect(reply).toMatchObject({ timed: true, unmeasured: [] });
  });

  test('a malformed event is counted and the next is read', async () => {
    const reply = await decodeReply(events(token('a'), '{"choices":[', token('b')));
    expect(textOf(reply)).toBe('ab');
    expect(reply).toMatchObject({ timed: true, unmeasured: ['malformed'] });
  });

  test.each(['', '\n'])('an error without "data:" is found, ending in %j', async (ending) => {
    const error = JSON.stringify({ error: { code: 503, status: 'UNAVAILABLE' } }, null, 2);
    const body = chunksOf(events(candidate('a')) + error + ending, 3);
    expect(await decodeReply(body, { ...GEMINI, type: 'text/event-stream' })).toMatchObject({
      error: 'UNAVAILABLE',
    });
  });

  test.each(['application/json', 'text/plain', ''])('are recognised when typed as %j', async (type) => {
    expect(await decodeReply(chunksOf(STREAM, 2), { type })).toMatchObject({ timed: true, terminal: true });
  });

  test('lines of JSON typed as events are read as they come', () => {
    const { push, seen } = openReply({ ...OLLAMA, type: 'text/event-stream' });
    push(lines({ message: { content: 'a' } }, { message: { content: 'b' } }));
    expect(textOf(seen)).toBe('ab');
  });
});

describe('a reply is not timed', () => {
  test.each([
    ['when it is plain', JSON.stringify({ choices: [] }), { type: 'application/json' }, []],
    ['when its status is an error', STREAM, { status: 500 }, []],
    ['in an unknown encoding', STREAM, { headers: { 'content-encoding': 'lzma' } }, ['encoding']],
    [
      'when it is not what its encoding says',
      STREAM,
      { headers: { 'content-encoding': 'gzip' } },
      ['encoding'],
    ],
    ["when its events are another API's", events({ word: 'a' }, { word: 'b' }, '[DONE]'), {}, ['malformed']],
    ['when it is a web page', '<html>\n<body>\n', {}, []],
    ['when it is one unfinished line of something else', 'Service Unavailable', {}, ['malformed']],
    ["when its lines are another API's", lines({ word: 'a' }), OLLAMA, ['malformed']],
    ['after a frame with a bad checksum', [bedrockText('a'), Buffer.alloc(40, 1)], BEDROCK, ['malformed']],
  ])('%s', async (_, body, options, unmeasured) => {
    const reply = await decodeReply(body, options);
    expect(reply).toMatchObject({ timed: false, unmeasured });
    expect(reply.terminal).toBeUndefined();
  });

  test('only until an event of its own format comes', () => {
    const { reader, push } = openReply();
    push(': wait\n\n', events({ type: 'ping' }, {}), 'event: ping\ndata: now\n\n');
    expect(reader.timed).toBe(true);
    push(events({ notice: 1 }));
    expect(reader.timed).toBe(false);
    push(events(token('a'), { notice: 2 }));
    expect(reader.timed).toBe(true);
  });
});

describe('compression', () => {
  const gzip = { headers: { 'content-encoding': 'gzip' } };

  test('deflate is read with and without its header', async () => {
    for (const body of [zlib.deflateSync(STREAM), zlib.deflateRawSync(STREAM)]) {
      const reply = await decodeReply(chunksOf(body, 1), { headers: { 'content-encoding': 'Deflate' } });
      expect(reply).toMatchObject({ terminal: true, unmeasured: [] });
    }
  });

  test('an event has the arrival time of its own chunk', async () => {
    const chunks = ['a', 'b', 'c'].map((text) => zlib.gzipSync(events(token(text))));
    const [a, b, c] = chunks.map((chunk) => chunk.length);
    expect((await decodeReply(chunks, gzip)).times).toEqual([a, a + b, a + b + c]);
  });

  test('a stream that is cut off gives what it had', async () => {
    const { push, end } = openReply(gzip);
    push(zlib.gzipSync(events(token('a')), { finishFlush: zlib.constants.Z_SYNC_FLUSH }));
    expect(await end(false)).toMatchObject({ timed: true, outputs: [['answer', 'a']], unmeasured: [] });
  });

  test('a bomb is given up on', async () => {
    const member = zlib.gzipSync(Buffer.alloc(2 ** 24, ':'));
    const reply = await decodeReply(Array(10).fill(member), gzip);
    expect(reply).toMatchObject({ timed: false, unmeasured: ['oversized'] });
  });

  test('so is one that comes in many small reads', async () => {
    const member = zlib.gzipSync(Buffer.alloc(2 ** 20, ':'));
    const { reader, end } = openReply(gzip);
    for (let sent = 0; sent < 20; sent++) reader.push(member, 0);
    expect(end()).toMatchObject({ timed: false, unmeasured: ['oversized'] });
  });

  test('a large body is no bomb', async () => {
    const member = zlib.gzipSync(Buffer.alloc(2 ** 20, ':'), { level: 0 });
    const { reader, end } = openReply(gzip);
    for (let sent = 0; sent < 40; sent++) reader.push(member, 0);
    expect(end().unmeasured).toEqual([]);
  });

  test('nor is what packs very well but comes at a real pace, as silence does', async () => {
    const member = zlib.gzipSync(Buffer.alloc(2 ** 19, ':'));
    const { reader, end } = openReply(gzip);
    for (let second = 0; second < 40; second++) reader.push(member, second * 1000);
    expect(end().unmeasured).toEqual([]);
  });

  test('a burst of small events is read whole', async () => {
    const { reader, end } = openReply(gzip);
    const member = zlib.gzipSync(events(token('a')));
    for (let sent = 0; sent < 20_000; sent++) reader.push(member, Math.floor(sent / 500));
    const { times, unmeasured } = await end();
    expect([times.length, times[499], times[500], unmeasured]).toEqual([20_000, 0, 1, []]);
  });
});

describe('the event that ends a stream with an error', () => {
  test.each([
    ['chat', {}, events(token('a')), 'stalled'],
    ['Responses', { path: '/v1/responses' }, events({ type: 'response.created' }), 'stalled'],
    ['Anthropic', { path: '/v1/messages' }, events({ type: 'message_start' }), 'timeout_error'],
    ['Gemini', GEMINI, `[${JSON.stringify(candidate('a'))}`, 'DEADLINE_EXCEEDED'],
    ['Ollama', OLLAMA, lines({ done: false }), 'error'],
    ['Bedrock', BEDROCK, bedrockText('a'), 'modelStreamErrorException'],
  ])('is one that %s takes for an error, and comes only between events', (_, options, start, code) => {
    const { reader, push, seen } = openReply(options);
    const bytes = Buffer.from(start);
    push(bytes.subarray(0, -1));
    expect(reader.errorEvent(FAILURE, '')).toBeNull();
    push(bytes.subarray(-1));
    const event = reader.errorEvent(FAILURE, '');
    expect(event.includes(FAILURE.message)).toBe(true);
    push(event);
    expect(seen).toMatchObject({ error: code, unmeasured: [] });
  });

  test.each(['[', '[{}', '[{},\r\n'])('makes a whole array of %j', (start) => {
    const { reader, push } = openReply(GEMINI);
    push(start);
    expect(JSON.parse(start + reader.errorEvent(FAILURE, '')).at(-1).error.code).toBe(504);
  });

  test('is a frame as Bedrock writes it', () => {
    const headers = {
      ':message-type': 'exception',
      ':exception-type': 'modelStreamErrorException',
      ':content-type': 'application/json',
    };
    expect(openReply(BEDROCK).reader.errorEvent(FAILURE, '')).toEqual(
      awsFrame(headers, { message: FAILURE.message }),
    );
  });

  test.each([
    ['after the terminal event', {}, STREAM],
    ['in a compressed stream', { headers: { 'content-encoding': 'gzip' } }, ''],
    ['in a plain reply', { type: 'application/json' }, ''],
    ['in sound', { path: '/v1/audio/speech', type: 'audio/mpeg' }, 'ID3'],
  ])('cannot be sent %s', (_, options, start) => {
    const { reader, push } = openReply(options);
    push(start);
    expect(reader.errorEvent(FAILURE, '')).toBeNull();
  });
});

test.each([
  [{ error: { code: 'context_length_exceeded', type: 'invalid_request_error' } }, 'context_length_exceeded'],
  [[{ error: { code: 429, status: 'RESOURCE_EXHAUSTED' } }], 'RESOURCE_EXHAUSTED'],
  [{ error: 'secret' }, '400'],
  [{ error: { code: 'a message with spaces' } }, '400'],
])('the error %j gives a code and never a message', async (body, error) => {
  expect(await decodeReply(JSON.stringify(body), { status: 400, type: 'application/json' })).toMatchObject({
    error,
  });
});

test('an empty error member is no error', async () => {
  const reply = await decodeReply(
    events(...[null, '', {}, { message: '' }].map((error) => ({ ...token('a'), error }))),
  );
  expect(textOf(reply)).toBe('aaaa');
  expect(reply.error).toBeUndefined();
});
