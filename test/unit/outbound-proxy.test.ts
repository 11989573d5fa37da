import { expect, test } from 'vitest';
import { outboundProxyFor } from '../../src/proxy/upstream/outbound-proxy.ts';

test.each([
  ['https://api.example.com', '', true],
  ['https://api.example.com', '*', false],
  ['https://api.example.com', 'other.test, example.com', false],
  ['https://api.example.com', '.example.com', false],
  ['https://api.example.com', '*.EXAMPLE.com', false],
  ['https://notexample.com', 'example.com', true],
  ['https://example.com', 'example.com:443', false],
  ['https://example.com', 'example.com:8443', true],
  ['https://192.0.2.7', '192.0.2.0/24', false],
  ['https://198.51.100.7', '192.0.2.0/24,junk/x', true],
  ['https://[2001:db8::1]:8000', '2001:db8::1', false],
  ['https://[2001:db8::1]:8000', '[2001:db8::1]:8000', false],
  ...[
    'localhost',
    'LOCALHOST.',
    'llm.localhost',
    '127.0.0.1',
    '127.8.9.1',
    '127.1',
    '[::1]',
    '[::ffff:127.0.0.1]',
    '0.0.0.0',
    '[::]',
  ].map((host) => [`https://${host}:8000`, '', false]),
  ['https://127.example.com', '', true],
  ['https://localhost.example.com', '', true],
])('%s with NO_PROXY=%s uses the proxy: %s', (url, NO_PROXY, proxied) => {
  const proxy = outboundProxyFor(new URL(url), { HTTPS_PROXY: 'proxy.test:3128', NO_PROXY });
  expect(proxy?.href ?? null).toBe(proxied ? 'http://proxy.test:3128/' : null);
});

test('each scheme has its own variable, and one that cannot be used is named without being quoted', () => {
  expect(outboundProxyFor(new URL('http://example.com'), { HTTPS_PROXY: 'http://proxy.test' })).toBeNull();
  expect(() =>
    outboundProxyFor(new URL('http://example.com'), { http_proxy: 'socks5://u:secret@proxy.test' }),
  ).toThrow(/^HTTP_PROXY must be an http or https URL\.$/);
});
