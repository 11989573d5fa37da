// The official clients, with their own retries off, through a provider's outage of a minute.
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';
import { whyOf } from '../../src/explain/why.ts';
import { answerStatus, startPair } from '../support/fallback.ts';
import { answerHello } from '../support/hello.ts';
import { startUpstream, until } from '../support/proxy.ts';

const AFTER_MS = 3000;
const options = { apiKey: 'ours', maxRetries: 0 };
const request = { model: 'm', messages: [{ role: 'user', content: 'Hello' }], max_tokens: 9 };
const hello = ({ request, response }) => answerHello(request, response);

describe.each([
  [
    'OpenAI',
    (url) => new OpenAI({ ...options, baseURL: `${url}/v1` }).chat.completions.stream(request).finalContent(),
  ],
  ['Anthropic', (url) => new Anthropic({ ...options, baseURL: url }).messages.stream(request).finalText()],
])('%s', (_, ask) => {
  test.each([
    ['hangs', null],
    ['resets', ({ response }) => response.socket.destroy()],
    ['answers 529', answerStatus(529)],
  ])(
    'gets no error from a provider that %s, and its owner is told',
    { timeout: 60_000 },
    async (_, fault) => {
      const webhook = await startUpstream(({ response }) => response.end());
      const { clock, own, standby, proxy } = await startPair({
        fallback: { afterMs: AFTER_MS, headers: { 'api-key': 'theirs' }, keys: ['ours'] },
        settings: { notify: [{ url: webhook.url, format: 'json', everyMs: 10_000 }] },
      });
      standby.answer = hello;
      const answers = [];
      const hanging = new Set();

      /** One call a second. Time moves only when all that can answer have. */
      async function pass(seconds, answer) {
        own.answer = answer ?? (() => hanging.add(clock.now()));
        for (let second = 0; second < seconds; second++) {
          answers.push(ask(proxy.url).catch(String));
          const waiting = () => [...hanging].filter((at) => at + AFTER_MS > clock.now()).length;
          await until(() => proxy.records.length + waiting() === answers.length);
          clock.advance(1000);
        }
      }

      await pass(5, hello);
      expect(standby.calls).toEqual([]);
      await pass(60, fault);
      expect(own.calls.length - 5).toBeLessThan(24);
      await pass(30, hello);
      const moved = standby.calls.length;
      await pass(5, hello);
      expect(standby.calls).toHaveLength(moved);

      expect(new Set(await Promise.all(answers))).toEqual(new Set(['Hello there']));
      expect(Math.max(...proxy.records.map(({ totalMs }) => totalMs))).toBeLessThanOrEqual(AFTER_MS);
      const saidSo = proxy.records.filter((record) => whyOf(record).text.includes('the fallback'));
      expect(saidSo).toHaveLength(moved);
      const won = { replica: 'fallback', result: 'won' };
      expect((await proxy.metrics()).sum('tailspan_attempts_total', won)).toBe(moved);
      await until(() => {
        clock.advance(100);
        return webhook.calls.length >= 2;
      });
      expect(webhook.calls.map(({ body }) => JSON.parse(body))).toMatchObject([
        { type: 'moved', upstream: 'default' },
        { type: 'back', upstream: 'default' },
      ]);
    },
  );
});
