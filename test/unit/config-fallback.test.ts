import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { configFile } from '../support/config.ts';

const ENV = { THEIRS: 'hush-1\n', OURS: 'hush-2' };
const load = (fallback) =>
  loadSettings({ config: configFile(`upstreams:\n  - url: http://a/v1\n    fallback: ${fallback}\n`) }, ENV)
    .upstreams[0].fallback;

test('a fallback is read with its variables', () => {
  const text = `{ url: http://b/v1, headers: { Api-Key: "\${THEIRS}" }, models: { a: b, 4.10: }, for: ["\${OURS}"], after: 3s }`;
  expect(load(text)).toEqual({
    url: 'http://b/v1',
    headers: { 'api-key': 'hush-1' },
    models: new Map(Object.entries({ a: 'b', '4.10': '4.10' })),
    keys: ['hush-2'],
    afterMs: 3000,
  });
});

test.each(['{ url: "http://b/v1?api-version=1" }', '{ url: http://b, headers: { a: b }, for: anyone }'])(
  '%s is open to anyone',
  (text) => expect(load(text)).toMatchObject({ keys: null, models: null, afterMs: null }),
);

test.each([
  ['{ url: http://b, headers: { api-key: hush } }', 'fallback.for: expected the app keys'],
  ['{ url: "http://u:hush@b" }', 'fallback.for: expected the app keys'],
  ['{ url: "http://b?key=hush", for: [] }', 'fallback.for: expected the app keys'],
  [`{ url: http://b, headers: { a: hush }, for: ["\${UNSET:-}"] }`, 'fallback.for: expected the app keys'],
  ['{ url: http://b, headers: { api-key:hush }, for: anyone }', 'fallback.headers: expected entries'],
  ['{ url: http://b, headers: Bearer hush, for: anyone }', 'fallback.headers: expected keys with values'],
  ['{ url: http://b, headers: { a: "hush\\nb: c" }, for: anyone }', 'headers.a: expected one line'],
  ['{ url: http://b, models: [a] }', 'fallback.models: expected keys with values'],
  ['{ url: http://b, for: Bearer hush }', 'fallback.for: expected anyone, or keys'],
  ['{ url: http://b, for: "hush,hush" }', 'fallback.for: expected anyone, or keys'],
  ['{ url: http://b, for: "*" }', 'fallback.for: expected anyone, or keys'],
  ['{ url: http://b, for: Anyone }', 'fallback.for: expected anyone, or keys'],
  ['{ url: http://b, models: { "gpt-*": a } }', 'fallback.models: expected whole model names'],
  ['{ after: 1s }', "fallback.url: expected the fallback's base URL"],
  ['http://u:hush@b', 'fallback: expected keys with values'],
])('%s is refused, and no secret is shown', (text, message) => {
  expect(() => load(text)).toThrow(message);
  expect(() => load(text)).not.toThrow('hush');
});
