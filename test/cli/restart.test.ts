import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { freePort, runCli, startCli, tempDir } from '../support/processes.ts';
import { answerChat, chat, SSE, send, startServe, startUpstream, until } from '../support/proxy.ts';

/** A proxy with a stream open, and the arguments that give another the same ports. */
async function busyProxy() {
  const [slow, quick] = [await startUpstream(), await startUpstream(answerChat)];
  const env = { TAILSPAN_ADMIN_TOKEN: 'token' };
  const old = await startServe(['--upstream', slow.url], { env });
  const client = send(old.url);
  const { response } = await slow.next();
  response.writeHead(200, SSE).write(chat.token());
  const args = [
    '--upstream',
    quick.url,
    '--listen',
    new URL(old.url).host,
    '--admin',
    new URL(old.adminUrl).host,
  ];
  return { old, client, args, finish: () => response.end(chat.end()) };
}

async function drain(serve) {
  serve.child.kill('SIGTERM');
  await until(() => serve.stderr.includes('stopping'));
}

test('a replacement serves during the drain, and takes the admin port after it', async () => {
  const { old, client, args, finish } = await busyProxy();
  await drain(old);
  const next = await startServe(args);
  expect((await send(old.url).done).status).toBe(200);
  finish();
  expect([(await client.done).complete, await old.exited]).toEqual([true, 0]);
  await until(() => next.stderr.includes('took over the admin port'));
  expect((await fetch(`${old.adminUrl}/readyz`)).status).toBe(200);
  expect((await next.metrics()).sum('tailspan_requests_total')).toBe(1);
});

test('a replacement that never got the admin port stops cleanly', async () => {
  const { old, args } = await busyProxy();
  await drain(old);
  const next = await startServe(args);
  next.child.kill('SIGTERM');
  expect(await next.exited).toBe(0);
});

test('--standby waits for the proxy port, and can be stopped while it waits', async () => {
  const { old, args } = await busyProxy();
  const [next, spare] = [1, 2].map(() => startCli(['serve', '--standby', ...args]));
  await until(() => next.stderr.includes('standing by') && spare.stderr.includes('standing by'));
  spare.child.kill('SIGTERM');
  expect(await spare.exited).toBe(0);
  await drain(old);
  await until(() => next.stderr.includes('is running'));
  expect((await send(old.url).done).status).toBe(200);
});

test.concurrent.for([
  ['a tailspan that is not stopping', async () => (await busyProxy()).old.adminUrl],
  [
    'a server that is not ready either',
    async () => (await startUpstream(({ response }) => response.writeHead(503).end('not ready\n'))).url,
  ],
  ['a server that never answers', async () => (await startUpstream()).url],
])('an admin port held by %s is an error', async ([_name, hold], { expect }) => {
  const ports = ['--listen', `127.0.0.1:${await freePort()}`, '--admin', new URL(await hold()).host];
  const { code, stderr } = await runCli(['serve', '--upstream', (await startUpstream()).url, ...ports]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^tailspan: .*already in use.*--admin\.\n$/)]);
});

test('the banner lists every replica without its secrets, under a base URL that fits the API', async () => {
  const [a, b] = [await startUpstream(), await startUpstream()];
  const config = join(tempDir(), 'tailspan.yaml');
  writeFileSync(config, `upstreams: [{ prefix: /bedrock, url: ["${a.url}", "${b.url}?key=secret"] }]`);
  const { stderr, url } = await startServe(['--config', config]);
  expect(stderr.replace(/ +/g, ' ')).toContain(
    `Base URL ${url}/bedrock → ${a.url} (bedrock)\n → ${b.url}\n Live page`,
  );
});
