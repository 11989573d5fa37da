import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir } from '../support/processes.ts';
import { chat, SSE, send, startServe, startUpstream, until } from '../support/proxy.ts';

/** A proxy with one stream that has stalled and is still open. */
async function stalledBehind(yaml, args, env) {
  const upstream = await startUpstream();
  const config = join(tempDir(), 'tailspan.yaml');
  writeFileSync(config, `budgets: [{ name: chat, stall: { gap: 200ms } }]\n${yaml}`);
  const serve = await startServe(['--upstream', upstream.url, '--config', config, ...args], { env });
  const client = send(serve.url, { headers: { 'x-tailspan-app': 'support' } });
  const { response } = await upstream.next();
  response.writeHead(200, SSE).write(chat.token());
  await until(() => client.headers);
  return { serve, client, finish: () => response.end(chat.end()) };
}

const nextMessage = async (receiver) => JSON.parse((await receiver.next()).body);
const startReceiver = (status = 200) => startUpstream(({ response }) => response.writeHead(status).end());

test('each receiver hears of a stall while its stream is open, and later that it is over', async () => {
  const [hook, slack] = [await startReceiver(), await startReceiver()];
  const yaml = `notify: [{ url: "${slack.url}", format: slack, every: 300ms }]`;
  const { serve, client, finish } = await stalledBehind(yaml, ['--notify', hook.url]);
  const id = client.headers['x-tailspan-id'];
  const url = `${serve.adminUrl}/#id=${id}`;
  expect(await nextMessage(hook)).toMatchObject({
    type: 'stall',
    count: 1,
    kind: 'gap',
    cause: 'provider',
    budget: 'chat',
    upstream: 'default',
    model: 'm',
    app: 'support',
    id,
    url,
    text: expect.stringContaining('the ceiling is 200 ms'),
  });
  expect((await nextMessage(slack)).text).toContain(`<${url}|`);
  finish();
  expect((await nextMessage(slack)).text).toMatch(/^Resolved: no stall of `m`/);
});

test('Discord gets an embed, and Teams a card', async () => {
  const [discord, teams] = [await startReceiver(204), await startReceiver(202)];
  const yaml = `notify: [{ url: "${discord.url}", format: discord }, { url: "${teams.url}", format: teams }]`;
  const { serve, client } = await stalledBehind(yaml, []);
  const url = `${serve.adminUrl}/#id=${client.headers['x-tailspan-id']}`;
  expect((await nextMessage(discord)).embeds[0].description).toContain(`[Open the request](${url})`);
  expect(await nextMessage(teams)).toMatchObject({
    type: 'message',
    attachments: [
      {
        contentType: 'application/vnd.microsoft.card.adaptive',
        content: {
          type: 'AdaptiveCard',
          body: [{ inlines: [{ text: expect.stringMatching(/^Stall of "m"/) }] }],
          actions: [{ type: 'Action.OpenUrl', url }],
        },
      },
    ],
  });
});

test('links begin with publicUrl', async () => {
  const hook = await startReceiver();
  await stalledBehind('publicUrl: https://tailspan.test/live/', [], { TAILSPAN_NOTIFY: hook.url });
  expect((await nextMessage(hook)).url).toMatch(/^https:\/\/tailspan\.test\/live\/#id=\w{26}$/);
});

test('a receiver that refuses costs a counted message, and its URL is shown nowhere', async () => {
  const hook = await startReceiver(403);
  const url = `${hook.url.replace('//', '//me:SECRET@')}/SECRET?key=SECRET`;
  const { serve, client, finish } = await stalledBehind('', ['--notify', url]);
  await until(() => serve.stderr.includes('dropping notify telemetry (the receiver answered 403)'));
  finish();
  expect((await client.done).complete).toBe(true);
  const metrics = await serve.metrics();
  expect(metrics.sum('tailspan_dropped_total', { sink: 'notify' })).toBe(1);
  serve.child.kill('SIGTERM');
  expect(await serve.exited).toBe(0);
  expect(serve.stdout + serve.stderr + metrics.text + JSON.stringify(serve.lines())).not.toContain('SECRET');
});
