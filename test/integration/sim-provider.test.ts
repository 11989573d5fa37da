import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { startSimProvider } from '../../src/demo/provider.ts';
import { atEnd } from '../support/processes.ts';

const messages = [{ role: 'user', content: 'Hello' }];

async function start() {
  const sim = await startSimProvider();
  atEnd(sim.close);
  return { url: sim.url, openai: new OpenAI({ apiKey: 'none', maxRetries: 0, baseURL: `${sim.url}/v1` }) };
}

test('the OpenAI SDK reads the same reply streamed and whole, for any model name', async () => {
  const request = { model: 'my-own', messages, max_tokens: 10 };
  const whole = await (await start()).openai.chat.completions.create(request);
  const streamed = await (await start()).openai.chat.completions
    .stream({ ...request, stream_options: { include_usage: true } })
    .finalChatCompletion();
  expect(whole).toMatchObject({ model: 'my-own', usage: { completion_tokens: 10 } });
  expect(whole.choices[0].message.content.trim().split(' ')).toHaveLength(10);
  expect(streamed.choices[0].message.content).toBe(whole.choices[0].message.content);
  expect(streamed.choices[0].finish_reason).toBe('length');
  expect(streamed.usage).toEqual(whole.usage);
});

test('it explains a bad request', async () => {
  const { openai, url } = await start();
  await expect(openai.chat.completions.create({ model: 'quick' })).rejects.toThrow(/400.*messages/s);
  expect((await fetch(`${url}/v1/chat/completions`, { method: 'POST', body: '{' })).status).toBe(400);
  expect((await fetch(`${url}/v1/files`)).status).toBe(404);
});

test('a cut stream breaks at the client', async () => {
  const { openai } = await start();
  const headers = { 'x-sim-fault': 'cut' };
  const stream = openai.chat.completions.stream({ model: 'quick', messages }, { headers });
  await expect(stream.finalChatCompletion()).rejects.toThrow(/terminated/);
});
