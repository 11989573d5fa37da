import { expect, test } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import { DEFAULT_UPSTREAM } from '../../src/core/settings.ts';
import { Routes } from '../../src/proxy/routes.ts';
import { checkHostGlobs, hostPattern } from '../../src/run/hosts.ts';
import { planUpstreams, routeTo } from '../../src/run/upstreams.ts';

const upstream = (url, fields = {}) => ({ ...DEFAULT_UPSTREAM, url, ...fields });

test.each([
  ['api.openai.com:443', [], true],
  ['shop.openai.azure.com:443', [], true],
  ['us-east5-aiplatform.googleapis.com:443', [], true],
  ['bedrock-runtime.eu-west-1.amazonaws.com:443', [], true],
  ['bedrock-runtime.s3.amazonaws.com:443', [], false],
  ['oauth2.googleapis.com:443', [], false],
  ['api.openai.com.example.com:443', [], false],
  ['api-openai.com:443', [], false],
  ['api.openai.com:443', ['!*.OpenAI.com'], false],
  ['gpu:8000', ['!gpu:8000', 'gpu'], false],
  ['gpu:80001', ['gpu:8000'], false],
  ['[::1]:8000', ['[::1]'], true],
])('%s with --host %j is read: %s', (address, globs, read) => {
  expect(hostPattern(globs).test(address)).toBe(read);
});

test.each(['https://me:secret@llm.example.com/v1', 'a,b', '', '!'])('--host %j is refused', (glob) => {
  expect(() => checkHostGlobs([glob])).toThrow(/^--host: expected one host name(?!.*secret)/);
});

test.each([
  [[], { OPENAI_BASE_URL: ' ', AZURE_OPENAI_ENDPOINT: 'https://shop.openai.azure.com' }, []],
  [[], { ANTHROPIC_BASE_URL: 'https://api.anthropic.com' }, []],
  [[], { ANTHROPIC_BASE_URL: 'http://gw/team/v1' }, ['ANTHROPIC_BASE_URL=http://gw/team/v1']],
  [[upstream('https://api.openai.com/v1'), upstream('http://gpu', { name: 'gpu', prefix: '/gpu' })], {}, []],
  [[upstream('http://gpu:8000')], {}, ['OPENAI_BASE_URL=http://gpu:8000/v1']],
  [[upstream('http://gw/a/v1', { name: 'anthropic' })], {}, ['ANTHROPIC_BASE_URL=http://gw/a']],
  [
    [upstream('http://a/v1', { name: 'openai' })],
    { OPENAI_BASE_URL: 'http://b' },
    ['OPENAI_BASE_URL=http://b/'],
  ],
])('variables that get a port, case %#', (configured, env, expected) => {
  expect(planUpstreams(configured, env).baseUrls.map(({ key, url }) => `${key}=${url}`)).toEqual(expected);
});

test("a variable's upstream keeps the other keys of the config's", () => {
  const named = upstream('http://a/v1', { name: 'openai', maxConcurrent: 2, furtherUrls: ['http://b/v1'] });
  expect(planUpstreams([named], { OPENAI_BASE_URL: 'http://c/v1' }).upstreams).toEqual([
    { ...named, url: 'http://c', furtherUrls: [] },
  ]);
});

test('a route never changes the origin or the path, and is made once', () => {
  const configured = [
    upstream('https://api.openai.com/v1', { name: 'openai', prefix: '/o' }),
    upstream('https://gw/team', { name: 'team', prefix: '/t' }),
  ];
  const routes = new Routes(systemClock, {});
  routes.set(planUpstreams(configured, {}).upstreams);
  for (const [url, name] of [
    ['https://api.openai.com/v1/responses', 'openai'],
    ['https://api.openai.com/v1/v1/responses', 'api.openai.com'],
    ['https://api.openai.com/health', 'api.openai.com'],
    ['https://api.anthropic.com/v1/messages', 'anthropic'],
    ['https://gw/team/v1/messages', 'team'],
    ['https://gw/teams/v1/messages', 'gw'],
    ['https://gw/upload/v1beta/files', 'gw'],
    ['http://gw/team/v1/messages', 'http://gw'],
  ]) {
    const { origin, pathname } = new URL(url);
    const route = routeTo({ origin }, { headers: {} }, pathname, routes);
    expect([route.origin + route.upstreamPath(pathname), route.upstream.name]).toEqual([url, name]);
  }
  expect(routes.all).toHaveLength(6);
});
