// Inputs past every inspection limit, through a proxy whose heap is far too small to hold them.
import { createHash } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { chat, SSE, send, startServe, startUpstream, until } from '../support/proxy.ts';

const MEGA = 1_000_000;
const hashOf = (bytes) => createHash('sha1').update(bytes).digest('hex');
const asking = (messages) => `{"messages":${messages},"model":"m","stream":true}`;
const around = (middle) => chat.token() + middle + chat.token() + chat.end(7, 3);

let upstream;
let serve;
beforeAll(async () => {
  upstream = await startUpstream();
  serve = await startServe(['--upstream', upstream.url], {
    env: { NODE_OPTIONS: '--max-old-space-size=128' },
  });
});

test.each([
  ['a 16 MB prompt', () => asking(`[{"role":"user","content":"${'word '.repeat(3.2 * MEGA)}"}]`)],
  ['a 150 MB prompt', () => asking(`[{"role":"user","content":"${'x'.repeat(150 * MEGA)}"}]`)],
  ['15 MB of empty objects', () => asking(`[${'{},'.repeat(5 * MEGA)}{}]`)],
  ['nesting five million deep', () => asking('['.repeat(5 * MEGA) + ']'.repeat(5 * MEGA))],
  ['a 150 MB event', () => asking('[]'), () => around(chat.token('x'.repeat(150 * MEGA)))],
  [
    'an event of 15 MB of empty objects',
    () => asking('[]'),
    () => around(`data: [${'{},'.repeat(5 * MEGA)}{}]\n\n`),
  ],
])('%s is forwarded whole, and measuring goes on', async (_name, makeBody, makeReply = () => around('')) => {
  const [body, reply] = [makeBody(), makeReply()];
  const client = send(serve.url, { body });
  const call = await upstream.next();
  call.response.writeHead(200, SSE).end(reply);
  await client.done;
  expect([hashOf(call.body), hashOf(client.bytes())]).toEqual([hashOf(body), hashOf(reply)]);
  call.body = null;
  const record = await until(() => serve.records().find(({ id }) => id === client.headers['x-tailspan-id']));
  expect(record).toMatchObject({ model: 'm', outcome: 'ok', inputTokens: 7, outputTokens: 3 });
});
