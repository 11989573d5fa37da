import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { fallbackAt } from '../support/fallback.ts';
import { LLAMA_NEEDS, startLlama } from '../support/llama.ts';
import { describeWith } from '../support/needs.ts';
import { startProxy } from '../support/proxy.ts';

describeWith(LLAMA_NEEDS, 'a llama.cpp server with another as its fallback', () => {
  test('freezing it costs the app no error, and traffic returns once it runs', {
    timeout: 180_000,
  }, async () => {
    const [own, standby] = await Promise.all([startLlama(), startLlama()]);
    // The real clock, which the test can put forward past a rest.
    let skippedMs = 0;
    const clock = { ...systemClock, now: () => systemClock.now() + skippedMs };
    const fallback = fallbackAt(standby.url, { afterMs: 3000, models: new Map([['ours', 'tiny']]) });
    const proxy = await startProxy({ url: own.url, fallback }, { clock });
    const client = new OpenAI({ apiKey: 'key', maxRetries: 0, baseURL: `${proxy.url}/v1` });

    async function ask() {
      const messages = [{ role: 'user', content: `Request ${proxy.records.length}` }];
      await client.chat.completions.stream({ model: 'ours', messages, max_tokens: 4 }).finalChatCompletion();
      const { outcome, attempts, replica } = await proxy.nextRecord();
      expect(outcome).toBe('ok');
      return (attempts ?? [{ replica }])
        .map((each) => (each.replica === 'fallback' ? 'fallback' : 'own'))
        .join(', ');
    }
    async function inTurn(count) {
      const routes = [];
      while (routes.length < count) routes.push(await ask());
      return routes;
    }

    expect(await inTurn(3)).toEqual(Array(3).fill('own'));
    own.child.kill('SIGSTOP');
    expect(await Promise.all(Array.from({ length: 10 }, ask))).toEqual(Array(10).fill('own, fallback'));
    expect(await inTurn(3)).toEqual(Array(3).fill('fallback'));
    own.child.kill('SIGCONT');
    skippedMs += 20_000;
    await inTurn(3);
    const resting = (await proxy.metrics()).sum('tailspan_replica_resting');
    expect([await inTurn(3), resting]).toEqual([Array(3).fill('own'), 0]);
  });
});
