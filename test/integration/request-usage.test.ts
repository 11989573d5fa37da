import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import { CHAT, chat, event, SSE, send, startProxy, startUpstream } from '../support/proxy.ts';

const OPENING = event({ choices: [], prompt_filter_results: [] }) + chat.token() + chat.finish;
const WITHOUT_USAGE = OPENING + chat.done;
const WITH_USAGE = OPENING + chat.usage(7, 5) + chat.done;

let upstream = null;
let proxy = null;
beforeAll(async () => {
  // Like OpenAI, it reports usage only when asked, and compresses when it may.
  upstream = await startUpstream(({ request, response, body }) => {
    const reply = body.includes('"include_usage":true') ? WITH_USAGE : WITHOUT_USAGE;
    if (!request.headers['accept-encoding']?.includes('gzip')) response.writeHead(200, SSE).end(reply);
    else response.writeHead(200, { ...SSE, 'content-encoding': 'gzip' }).end(gzipSync(reply));
  });
  proxy = await startProxy({ url: upstream.url, requestUsage: true });
});

async function exchange(request) {
  const client = await send(proxy.url, request).done;
  return { reply: client.text(), sent: (await upstream.next()).body, record: await proxy.nextRecord() };
}

test.each([
  ['a chat stream', {}],
  ['a completions stream', { path: '/v1/completions' }],
  ['a client that accepts gzip', { headers: { 'accept-encoding': 'gzip' } }],
  ['a chunked upload', { headers: { 'transfer-encoding': 'chunked' } }],
  ['a large prompt', { body: { ...CHAT, user: 'x'.repeat(2e6) } }],
])('%s gets exact counts, and its client the reply that it asked for', async (_, request) => {
  const { reply, sent, record } = await exchange(request);
  expect(JSON.parse(sent)).toEqual({ ...(request.body ?? CHAT), stream_options: { include_usage: true } });
  expect(reply).toBe(WITHOUT_USAGE);
  expect(record).toMatchObject({ outcome: 'ok', inputTokens: 7, outputTokens: 5, tokenSource: 'reported' });
});

test('a client that asked for usage itself keeps the chunk', async () => {
  const { reply } = await exchange({ body: { ...CHAT, stream_options: { include_usage: true } } });
  expect(reply).toBe(WITH_USAGE);
});

test.each([
  ['an explicit false', { body: JSON.stringify({ ...CHAT, stream_options: { include_usage: false } }) }],
  ['a request for no stream', { body: JSON.stringify({ ...CHAT, stream: false }) }],
  ['a Responses request', { path: '/v1/responses', body: JSON.stringify(CHAT) }],
  ['a compressed request', { headers: { 'content-encoding': 'gzip' }, body: gzipSync(JSON.stringify(CHAT)) }],
  ['a request over 16 MB', { body: JSON.stringify({ ...CHAT, user: 'x'.repeat(17e6) }) }],
])('%s goes on unchanged', async (_, request) => {
  const { reply, sent } = await exchange(request);
  expect(sent.equals(Buffer.from(request.body))).toBe(true);
  expect(reply).toBe(WITHOUT_USAGE);
});
