import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { LLAMA_NEEDS, startLlama } from '../support/llama.ts';
import { toJsonl } from '../support/log-lines.ts';
import { describeWith } from '../support/needs.ts';
import { runCli, tempDir } from '../support/processes.ts';
import { budget, CHAT, send, startProxy, until } from '../support/proxy.ts';

const ask = (fields) => ({ ...CHAT, model: 'tiny', stream_options: { include_usage: true }, ...fields });
const lastPayload = (text) => JSON.parse(text.match(/\{.*\}/g).at(-1));

async function setUp() {
  const llama = await startLlama();
  const settings = { budgets: [budget({ stall: { gapMs: 1500 } })] };
  return { llama, proxy: await startProxy(`${llama.url}/v1`, { settings }) };
}

describeWith(LLAMA_NEEDS, 'a real llama.cpp server', () => {
  test('our token counts equal its own', async () => {
    const { proxy } = await setUp();
    for (const path of ['/chat/completions', '/completions']) {
      for (const stream of [true, false]) {
        const client = await send(proxy.url, { path, body: ask({ stream, prompt: 'Hello', max_tokens: 40 }) })
          .done;
        const { usage, timings } = lastPayload(client.text());
        expect(timings.predicted_n).toBe(40);
        expect(await proxy.nextRecord()).toMatchObject({
          stream,
          outcome: 'ok',
          tokenSource: 'reported',
          inputTokens: usage.prompt_tokens,
          outputTokens: timings.predicted_n,
        });
      }
    }
  });

  test('streams that follow each other at once all succeed, though it closes each connection', async () => {
    const llama = await startLlama();
    const proxy = await startProxy({ url: llama.url, maxConcurrent: 2 });
    const replies = await Promise.all(
      Array.from({ length: 100 }, () => send(proxy.url, { body: ask({ max_tokens: 4 }) }).done),
    );
    expect(replies.map(({ status }) => status)).toEqual(Array(100).fill(200));
  });

  test('with one slot, `show` and `report` see five requests in its queue', async () => {
    const llama = await startLlama({ slots: 1 });
    const proxy = await startProxy({ url: `${llama.url}/v1`, engineMetrics: '/metrics' });
    const holder = send(proxy.url, { body: ask({ max_tokens: 8000 }) });
    await until(() => holder.bytes().length > 0);
    const waiting = Array.from({ length: 5 }, () => send(proxy.url, { body: ask({ max_tokens: 4 }) }).done);
    const seen = ({ engine, ageMs }) => engine?.waiting === 5 && ageMs > 1500;
    await vi.waitUntil(async () => (await proxy.streams()).filter(seen).length === 5, {
      timeout: 30_000,
      interval: 100,
    });
    holder.request.destroy();
    await Promise.all(waiting);
    await until(() => proxy.records.length === 6);

    const queued = proxy.records.find(({ outputTokens, outcome }) => outputTokens === 4 && outcome === 'ok');
    expect(queued.engine).toEqual({ running: 1, waiting: 5, kvCache: null });
    expect(queued.prefillMs).toBeLessThan(queued.firstTokenMs / 2);
    const log = join(tempDir(), 'log.jsonl');
    writeFileSync(log, toJsonl(proxy.records));
    expect((await runCli(['show', queued.id, log])).stdout).toContain("in the server's queue, with 4 others");
    const { findings } = JSON.parse((await runCli(['report', log, '--json'])).stdout);
    expect(findings[0]).toMatchObject({ kind: 'serverQueue', requests: 5 });
  });

  test('our generation time agrees with its timings', async () => {
    const { proxy } = await setUp();
    const client = await send(proxy.url, { body: ask({ max_tokens: 2500 }) }).done;
    const { predicted_ms: theirsMs } = lastPayload(client.text()).timings;
    const { firstTokenMs, lastTokenMs, loopLagMs } = await proxy.nextRecord();
    expect(Math.abs(lastTokenMs - firstTokenMs - theirsMs)).toBeLessThan(0.05 * theirsMs + 50 + loopLagMs);
  });

  test('freezing it raises a gap stall while the stream is open, and the stream goes on', async () => {
    const { llama, proxy } = await setUp();
    const client = send(proxy.url, { body: ask({ max_tokens: 2000 }) });
    await until(() => client.text().includes('"content":" '));
    llama.child.kill('SIGSTOP');
    expect(await until(() => proxy.stalls[0])).toMatchObject({ kind: 'gap', model: 'tiny' });
    expect([proxy.records, (await proxy.metrics()).sum('tailspan_stalled_streams')]).toEqual([[], 1]);
    llama.child.kill('SIGCONT');
    expect((await client.done).complete).toBe(true);
    const record = await proxy.nextRecord();
    expect(record).toMatchObject({ outcome: 'ok', outputTokens: 2000, stalls: [{ kind: 'gap' }] });
    expect(record.maxGapMs).toBeGreaterThanOrEqual(1500);
  });

  test('killing it gives truncated, and a broken reply', async () => {
    const { llama, proxy } = await setUp();
    const client = send(proxy.url, { body: ask({ max_tokens: 6000 }) });
    await until(() => client.text().includes('"content":" '));
    llama.child.kill('SIGKILL');
    expect((await client.done).complete).toBe(false);
    expect(await proxy.nextRecord()).toMatchObject({
      outcome: 'truncated',
      flushMs: null,
      tokenSource: 'estimated',
    });
  });
});
