import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { LLAMA_NEEDS, startLlama } from '../support/llama.ts';
import { describeWith } from '../support/needs.ts';
import { runCli, tempDir } from '../support/processes.ts';
import { send } from '../support/proxy.ts';

// Of one length in tokens, and more than a sweep sends: a prompt that it repeats gets a prefix.
const PROMPTS = Array.from({ length: 200 }, (_, index) => `Tell me of river ${100 + index}.`);

describeWith(LLAMA_NEEDS, 'a sweep of llama.cpp with two slots', () => {
  test.each(['openai', 'anthropic'])("completes with the server's own token counts (%s)", async (api) => {
    const { url } = await startLlama({ slots: 2 });
    const prompts = join(tempDir(), 'prompts.txt');
    writeFileSync(prompts, PROMPTS.join('\n'));
    const flags = `--api ${api} --model tiny --shapes file/short,file/20 --concurrency 1,2,4 --requests 6 --chains 2 --steps 2`;
    const run = await runCli(['sweep', '--url', url, '--prompts', prompts, '--json', ...flags.split(' ')]);
    expect(run.code, run.stderr).toBe(0);
    const { cells, chains, estimate } = JSON.parse(run.stdout);

    const counters = await (await fetch(`${url}/metrics`)).text();
    expect(Number(/^llamacpp:tokens_predicted_total (\S+)/m.exec(counters)[1])).toBe(estimate.outputTokens);
    const direct = await send(url, {
      body: { max_tokens: 1, messages: [{ role: 'user', content: PROMPTS[0] }] },
    }).done;
    const input = 6 * JSON.parse(direct.text()).usage.prompt_tokens;
    expect(cells).toHaveLength(6);
    for (const { outcomes, tokens, measures } of cells) {
      expect(outcomes).toEqual({ ok: 6 });
      expect(tokens).toMatchObject({ input, output: 6 * tokens.outputLimit, estimated: false });
      expect(measures.firstToken.n).toBe(6);
    }
    expect(chains).toMatchObject([{ completed: 2, outcomes: { ok: 4 } }]);
  });

  test('shows its batch size and queue, and how many replicas a demand takes', async () => {
    const { url } = await startLlama({ slots: 2 });
    const flags =
      '--shapes short/200 --concurrency 6 --duration 2s --chains 0 --slo 1ms,2m --demand 500 --json';
    const run = await runCli(['sweep', '--url', url, ...flags.split(' ')]);
    expect(run.code, run.stderr).toBe(0);
    const { cells, playbook } = JSON.parse(run.stdout);
    expect(cells[0].engine.running).toBe(2);
    expect(cells[0].engine.waiting).toBeGreaterThan(0);
    const needed = Math.ceil(500 / cells[0].requestsPerSecond);
    expect(playbook[0].slos.map(({ replicas }) => replicas)).toEqual([null, needed]);
  });

  test('finds its model, and at a rate that it cannot serve shows the backlog', async () => {
    const { url } = await startLlama({ slots: 2 });
    const flags = '--shapes short/200 --rate 2000 --requests 30 --chains 0 --slo maxGap=1m,1m --json';
    const run = await runCli(['sweep', '--url', url, ...flags.split(' ')]);
    expect(run.code, run.stderr).toBe(0);
    const { cells, playbook, recommendation, estimate } = JSON.parse(run.stdout);

    const counters = await (await fetch(`${url}/metrics`)).text();
    expect(Number(/^llamacpp:tokens_predicted_total (\S+)/m.exec(counters)[1])).toBe(estimate.outputTokens);
    expect(cells).toMatchObject([{ model: 'tiny', outcomes: { ok: 30 }, tokens: { meanOutput: 200 } }]);
    expect(cells[0].maxInFlight).toBeGreaterThan(2);
    expect(playbook[0].fallsBehindAt).toBe(2000);
    expect(recommendation).toMatchObject({ rate: null, reason: expect.stringContaining('backlog') });
  });
});
