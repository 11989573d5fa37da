import { join } from 'node:path';
import { test } from 'vitest';
import { runCli, startCli } from '../support/processes.ts';
import { readLog, until } from '../support/proxy.ts';

const DEMO = ['demo', '--listen', '127.0.0.1:0', '--admin', '127.0.0.1:0'];

test.concurrent('the demo times streams, flags a stall, and ends with a report', async ({ expect }) => {
  // Its traffic stays on loopback, whatever proxy the shell names.
  const demo = startCli(DEMO, { env: { HTTP_PROXY: 'http://127.0.0.1:1' } });
  const lines = () => readLog(join(demo.cwd, '.tailspan/tailspan-demo'));
  const timed = () =>
    lines().filter(({ outcome, firstTokenMs }) => outcome === 'ok' && firstTokenMs !== null);
  await until(() => timed().length >= 20 && lines().some(({ type }) => type === 'stall'));
  demo.child.kill('SIGINT');
  expect(await demo.exited).toBe(0);
  expect(demo.stderr).toMatch(/Live page +http:.*STALL/s);
  const requests = lines().filter(({ type }) => type === 'request');
  expect(demo.stdout).toMatch(new RegExp(`^\\s*${requests.length} requests .*p95`, 's'));
});

test.concurrent('--for stops it, and needs a unit', async ({ expect }) => {
  expect((await runCli([...DEMO, '--for', '300ms'])).code).toBe(0);
  expect(await runCli([...DEMO, '--for', '5'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--for'),
  });
});
