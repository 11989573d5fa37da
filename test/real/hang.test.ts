import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { describeWith } from '../support/needs.ts';
import { runCli, tempDir } from '../support/processes.ts';
import { startPrometheus } from '../support/prometheus.ts';
import { answerChat, CHAT, startServe, startUpstream, until } from '../support/proxy.ts';

/** Enough good calls bring the patience down to 5 s. The rest is room for a busy machine, whose pauses are excused. */
const GOOD_CALLS = 20;
const TIMEOUT_MS = 12_000;
const HUNG_CALLS = 5;
const SCRAPES = { timeout: 90_000, interval: 500 };

function answer(call) {
  if (JSON.parse(call.body).stream) return answerChat(call);
  call.response
    .writeHead(200, { 'content-type': 'application/json' })
    .end(JSON.stringify({ choices: [{ message: { content: 'Hi' }, finish_reason: 'stop' }] }));
}

describeWith({ programs: ['prometheus', 'prometheus-alertmanager'] }, 'with no config', () => {
  test('a total hang is stalls, a failed gate, a notification and a critical alert', async () => {
    let hangs = false;
    const provider = await startUpstream((call) => hangs || answer(call));
    const hook = await startUpstream(({ response }) => response.end());
    const serve = await startServe(['--upstream', provider.url, '--notify', hook.url]);
    const prometheus = await startPrometheus({ llm: [serve.adminUrl] });
    const client = new OpenAI({
      apiKey: 'key',
      baseURL: `${serve.url}/v1`,
      timeout: TIMEOUT_MS,
      maxRetries: 0,
    });
    const ask = async (stream) => {
      const reply = await client.chat.completions.create({ ...CHAT, stream });
      if (stream) for await (const _ of reply);
    };
    const config = join(tempDir(), 'gate.yaml');
    writeFileSync(config, 'budgets: [{ name: all, max: { failed: 1% } }]');
    const gate = () => runCli(['check', '--config', config], { cwd: serve.cwd });

    for (let calls = 0; calls < GOOD_CALLS; calls++) await Promise.all([ask(true), ask(false)]);
    await until(() => serve.records().length === 2 * GOOD_CALLS);
    expect((await gate()).code).not.toBe(1);
    await expect
      .poll(() => prometheus.query('tailspan_upstream_unanswered_total'), SCRAPES)
      .toMatchObject([{ value: 0 }]);

    hangs = true;
    const hung = [true, false].flatMap((stream) =>
      Array.from({ length: HUNG_CALLS }, () => ask(stream).catch((error) => error)),
    );
    for (const error of await Promise.all(hung))
      expect(error).toBeInstanceOf(OpenAI.APIConnectionTimeoutError);

    await until(() => serve.records().length === 2 * (GOOD_CALLS + HUNG_CALLS));
    const records = serve.records().filter(({ outcome }) => outcome === 'client_closed');
    expect(records).toHaveLength(hung.length);
    for (const { stream, stalls } of records)
      expect(stalls).toMatchObject([{ kind: stream ? 'first_token' : 'total', cause: 'provider' }]);
    expect((await gate()).code).toBe(1);
    const messages = [await hook.next(), await hook.next()].map(({ body }) => JSON.parse(body));
    expect(messages.map(({ kind }) => kind).sort()).toEqual(['first_token', 'total']);
    expect(messages[0].text).toContain('the client gave up');
    await expect
      .poll(
        () => prometheus.notified().map(({ labels }) => `${labels.severity} ${labels.alertname}`),
        SCRAPES,
      )
      .toEqual(expect.arrayContaining(['warning TailspanStreamStalled', 'critical TailspanUpstreamErrors']));
  }, 180_000);
});
