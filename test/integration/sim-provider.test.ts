import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { startSimProvider } from '../../src/demo/provider.ts';
import { atEnd } from '../support/processes.ts';
import { limitConcurrency } from '../support/slots.ts';

const QUICK = { name: 'quick', firstTokenMs: 1, tokenMs: 0, answerTokens: 9, reasoningTokens: 3, spread: 0 };
const SLOW = { ...QUICK, name: 'slow', tokenMs: 3_600_000 };
const messages = [{ role: 'user', content: 'Hello' }];

async function start(options = {}) {
  const sim = await startSimProvider({ models: [QUICK, SLOW], ...options });
  atEnd(sim.close);
  const settings = { apiKey: 'none', maxRetries: 0 };
  return {
    url: sim.url,
    openai: new OpenAI({ ...settings, baseURL: `${sim.url}/v1` }),
    anthropic: new Anthropic({ ...settings, baseURL: sim.url }),
  };
}

test('the OpenAI SDK reads the same reply streamed and whole, for any model name', async () => {
  const request = { model: 'my-own', messages, max_tokens: 10 };
  const whole = await (await start()).openai.chat.completions.create(request);
  const streamed = await (await start()).openai.chat.completions
    .stream({ ...request, stream_options: { include_usage: true } })
    .finalChatCompletion();
  expect(whole).toMatchObject({ model: 'my-own', usage: { completion_tokens: 10 } });
  expect(whole.choices[0].message.content.trim().split(' ')).toHaveLength(7);
  expect(streamed.choices[0].message.content).toBe(whole.choices[0].message.content);
  expect(streamed.choices[0].finish_reason).toBe('length');
  expect(streamed.usage).toEqual(whole.usage);
});

test('the Anthropic SDK reads the same reply streamed and whole', async () => {
  const request = { model: 'quick', messages, max_tokens: 100 };
  const whole = await (await start()).anthropic.messages.create(request);
  const streamed = await (await start()).anthropic.messages.stream(request).finalMessage();
  expect(whole.content.map((block) => block.type)).toEqual(['thinking', 'text']);
  expect(whole).toMatchObject({ stop_reason: 'end_turn', usage: { output_tokens: 12 } });
  expect(streamed).toMatchObject({ ...whole });
});

test('it lists its models and explains a bad request', async () => {
  const { openai, url } = await start();
  expect((await openai.models.list()).data.map((model) => model.id)).toEqual(['quick', 'slow']);
  await expect(openai.chat.completions.create({ model: 'quick' })).rejects.toThrow(/400.*messages/s);
  expect((await fetch(`${url}/v1/messages`, { method: 'POST', body: '{' })).status).toBe(400);
  expect((await fetch(`${url}/v1/files`)).status).toBe(404);
});

test('a client that leaves frees its slot', async () => {
  const { openai } = await start({ inSlot: limitConcurrency(1) });
  const holder = await openai.chat.completions.create({ model: 'slow', messages, stream: true });
  let answered = false;
  const waiter = openai.chat.completions.create({ model: 'quick', messages }).then(() => {
    answered = true;
  });
  await openai.models.list();
  expect(answered).toBe(false);
  holder.controller.abort();
  await waiter;
});

test('a cut stream breaks at the client', async () => {
  const { openai } = await start();
  const headers = { 'x-sim-fault': 'cut' };
  const stream = openai.chat.completions.stream({ model: 'quick', messages }, { headers });
  await expect(stream.finalChatCompletion()).rejects.toThrow(/terminated/);
});
