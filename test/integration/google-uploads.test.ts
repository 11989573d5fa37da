import { GoogleGenAI } from '@google/genai';
import { expect, test } from 'vitest';
import { answerHello } from '../support/hello.ts';
import { startProxy, startUpstream } from '../support/proxy.ts';

const [START, FILE] = ['/upload/v1beta/files', '/upload/v1beta/files?upload_id=1'];
const startProvider = () => startUpstream(({ request, response }) => answerHello(request, response));
const urlsAt = ({ calls }) => calls.map(({ request }) => request.url);
const upload = (baseUrl) =>
  new GoogleGenAI({ apiKey: 'key', vertexai: false, httpOptions: { baseUrl } }).files.upload({
    file: new Blob(['a private file'], { type: 'text/plain' }),
  });

test.each([
  ['Gemini under a prefix', { name: 'gemini', prefix: '/gemini' }, { name: 'openai' }],
  ['a gateway under a prefix', { name: 'team', prefix: '/team' }, { name: 'gemini' }],
  ['a gateway with no prefix', { name: 'team' }, { name: 'gemini', prefix: '/gemini' }],
  ['one of two prefixes', { name: 'team', prefix: '/team' }, { name: 'openai', prefix: '/openai' }],
])("a file that Google's client uploads to %s goes nowhere else", async (_, meant, beside) => {
  const [provider, other] = [await startProvider(), await startProvider()];
  const proxy = await startProxy([
    { ...meant, url: provider.url },
    { ...beside, url: other.url },
  ]);

  expect(await upload(proxy.url + (meant.prefix ?? ''))).toEqual({ name: 'files/1' });

  expect(urlsAt(provider)).toEqual([START, FILE]);
  expect(String(provider.calls[1].body)).toBe('a private file');
  expect(urlsAt(other)).toEqual([]);
});

test('a file whose upload began at another instance goes to Gemini', async () => {
  const [gemini, openai] = [await startProvider(), await startProvider()];
  const proxy = await startProxy([
    { name: 'openai', url: openai.url },
    { name: 'gemini', prefix: '/gemini', url: gemini.url },
  ]);

  await (await fetch(proxy.url + FILE, { method: 'POST', body: 'a private file' })).text();

  expect([urlsAt(gemini), urlsAt(openai)]).toEqual([[FILE], []]);
});
