import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startCollector } from '../support/collector.ts';
import { tempDir } from '../support/processes.ts';
import { answerChat, CHAT, send, startServe, startUpstream, until } from '../support/proxy.ts';

async function serving(options) {
  const serve = await startServe(['--upstream', (await startUpstream(answerChat)).url], options);
  const dropped = async (sink) => (await serve.metrics()).sum('tailspan_dropped_total', { sink });
  /** Sends `count` streams, twenty at a time, and checks that each arrives whole. */
  async function load(count, body = CHAT) {
    for (let sent = 0; sent < count; sent += 20) {
      const replies = await Promise.all(Array.from({ length: 20 }, () => send(serve.url, { body }).done));
      expect(replies.filter(({ status, complete }) => status !== 200 || !complete)).toEqual([]);
    }
  }
  return { serve, dropped, load };
}

test('a collector that resets, hangs or answers 503 costs counted spans, and export resumes', async () => {
  const collector = await startCollector();
  const env = { ...collector.env, OTEL_EXPORTER_OTLP_TIMEOUT: '300', OTEL_BSP_MAX_QUEUE_SIZE: '30' };
  const { serve, dropped, load } = await serving({ env });
  for (const [index, mode] of ['reset', 'hang', 503].entries()) {
    collector.mode = mode;
    await load(100);
    await until(async () => (await dropped('spans')) === 100 * (index + 1));
  }
  collector.mode = 'ok';
  await load(20);
  await until(() => collector.spans.length >= 20);
  expect(serve.stderr.match(/dropping spans/g)).toHaveLength(1);
});

test('a stop gives up on a collector that hangs, and the log is whole', async () => {
  const collector = await startCollector('hang');
  const { serve, load } = await serving({ env: { ...collector.env, OTEL_EXPORTER_OTLP_TIMEOUT: '600000' } });
  await load(20);
  serve.child.kill('SIGTERM');
  expect([await serve.exited, serve.records().length]).toEqual([0, 20]);
});

test('a log folder that cannot be written costs counted lines, and logging resumes', async () => {
  const cwd = tempDir();
  writeFileSync(join(cwd, '.tailspan'), 'in the way');
  const { serve, dropped, load } = await serving({ cwd });
  await load(40);
  await until(async () => (await dropped('log')) === 40);
  rmSync(join(cwd, '.tailspan'));
  await load(20);
  await until(() => serve.records().length === 20);
  expect(serve.stderr.match(/dropping log/g)).toHaveLength(1);
});

test('closed stdout and stderr cost counted lines', async () => {
  const { serve, dropped, load } = await serving();
  serve.child.stdout.destroy();
  serve.child.stderr.destroy();
  await load(40);
  await until(async () => (await dropped('terminal')) >= 40);
  await load(20);
});

test('an unread stdout holds nothing up, and printing resumes', async () => {
  const { serve, dropped, load } = await serving();
  serve.child.stdout.pause();
  const wide = { ...CHAT, model: '語'.repeat(256) };
  for (let sent = 0; (await dropped('terminal')) === 0; sent += 500) {
    expect(sent).toBeLessThan(20_000);
    await load(500, wide);
  }
  serve.child.stdout.resume();
  await until(async () => {
    await load(20, { ...CHAT, model: 'resumed' });
    return serve.stdout.includes('resumed');
  });
});
