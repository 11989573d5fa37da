import { expect, test } from 'vitest';
import { HEADER_NAME } from '../../src/config/values.ts';
import { seededRandom } from '../../src/core/random.ts';
import {
  chosenHeaders,
  providerMsOf,
  providerRequestIdOf,
  retryOf,
  serviceTierOf,
} from '../../src/measure/stalls/evidence.ts';
import { TokenHistory } from '../../src/measure/tokens/token-history.ts';

const lookUp = (headers) => (name) => headers[name];

test.each([
  [{ 'x-request-id': 'inner', 'apim-request-id': 'azure' }, { providerRequestId: 'azure' }],
  [{ 'x-request-id': '', 'request-id': 'req_1' }, { providerRequestId: 'req_1' }],
  [{ 'x-request-id': 'x'.repeat(9000) }, { providerRequestId: 'x'.repeat(256) }],
  [{ 'openai-processing-ms': '0', 'x-envoy-upstream-service-time': '9' }, { providerMs: 0 }],
  [{ 'fireworks-server-processing-time': '0.245' }, { providerMs: 245 }],
  [{ 'server-timing': 'cfL4;dur=3, gfet4t7; dur=812' }, { providerMs: 812 }],
  [{ 'openai-processing-ms': 'soon', 'server-timing': 'cfL4;dur=3' }, { providerMs: null }],
  [{ 'x-gemini-service-tier': 'standard' }, { serviceTier: 'standard' }],
  [{ 'set-cookie': 'a=b' }, { providerRequestId: null, headers: null }],
])('reply headers %#', (headers, evidence) => {
  const header = lookUp(headers);
  expect({
    providerRequestId: providerRequestIdOf(header),
    providerMs: providerMsOf(header),
    serviceTier: serviceTierOf(header),
    headers: chosenHeaders(header, ['x-served-by', 'constructor']),
  }).toMatchObject(evidence);
});

test('a header that counts tokens may be kept, and one that carries a token may not', () => {
  for (const name of [
    'x-amzn-bedrock-input-token-count',
    'x-ratelimit-remaining-tokens',
    'x-time-to-first-token',
  ])
    expect(HEADER_NAME.read(name)).toBe(name);
  for (const name of ['x-access-token', 'Set-Cookie', 'x-goog-api-key'])
    expect(HEADER_NAME.read(name)).toBeNull();
});

test.each([
  [{}, null],
  [{ 'x-stainless-retry-count': '0' }, 0],
  [{ 'x-stainless-retry-count': '-1' }, null],
  [{ 'amz-sdk-request': 'ttl=20260727T080000Z; attempt=3; max=3' }, 2],
])('%o is retry %s', (headers, retry) => {
  expect(retryOf(lookUp(headers))).toBe(retry);
});

test('a timeline of any stream has at most 64 true points, with its ends and its longest silences', () => {
  const random = seededRandom(17);
  for (let round = 0; round < 100; round++) {
    const history = new TokenHistory();
    const truth = [];
    const length = Math.ceil(10 ** (random() * 3.7));
    const waitOf = [
      () => 20,
      (index) => index,
      () => 1 / random(),
      () => (random() < 0.8 ? 0 : 90 * random()),
    ][round % 4];
    for (let index = 1, atMs = 300; index <= length; index++, atMs += Math.floor(waitOf(index))) {
      history.add(atMs, index);
      truth.push([atMs, index]);
    }
    const points = history.points();
    const known = new Set(truth.map(String));
    expect(points.length).toBeLessThanOrEqual(64);
    expect(points.filter((point) => !known.has(String(point)))).toEqual([]);
    expect([points[0][0], points.at(-1)]).toEqual([300, truth.at(-1)]);

    const silences = truth.slice(1).map(([toMs], index) => [truth[index], toMs - truth[index][0]]);
    for (const [from, lengthMs] of silences.sort((a, b) => b[1] - a[1]).slice(0, 12)) {
      const index = points.findIndex((point) => String(point) === String(from));
      if (lengthMs > 0) expect(points[index + 1][0] - from[0]).toBe(lengthMs);
    }
  }
});
