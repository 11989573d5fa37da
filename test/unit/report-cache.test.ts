import { expect, test } from 'vitest';
import { renderReport } from '../../src/analysis/documents/report-document.ts';
import { gateOf } from '../../src/analysis/gate.ts';
import { buildReport } from '../../src/analysis/report.ts';
import { seededRandom } from '../../src/core/random.ts';
import { logNormal, requests } from '../support/log-lines.ts';

/** Tasks of ten calls, each of which starts cold. `broken` says which calls carry a timestamp. */
function agentLog(broken, { seed = 1, missMs = 2000, fields = () => ({}) } = {}) {
  const random = seededRandom(seed);
  return requests(1000, (index) => {
    const [isBroken, opens] = [broken(index, random), index % 10 === 0];
    const firstTokenMs = logNormal(random, isBroken || opens ? missMs : 400, 0.2);
    return {
      firstTokenMs,
      totalMs: firstTokenMs + 500,
      inputTokens: 100_000,
      cachedTokens: isBroken || opens ? 0 : 95_000,
      tokenSource: 'reported',
      tokensPerSecond: 50,
      ...(isBroken && !opens && { promptChange: 'system' }),
      ...fields(index),
    };
  });
}
const kindsOf = (log) => buildReport(log).findings.map(({ kind }) => kind);

test.each([0.02, 0.06, 0.31, 0.5, 0.9, 1])(
  'a cache that broke for %d of the calls is the first finding',
  (share) => {
    for (const broken of [(index) => index >= 1000 * (1 - share), (_, random) => random() < share]) {
      expect(buildReport(agentLog(broken)).findings[0]).toMatchObject({
        kind: 'promptCache',
        name: 'system',
      });
    }
  },
);

test('the finding says when, what changed, and what it cost', () => {
  expect(buildReport(agentLog((index) => index >= 700)).findings[0].text).toMatch(
    /^The prompt cache broke for m from 2026-07-27 08:11:41 to 08:16:39 UTC: 270 of 1,000 long prompts changed the system prompt .* first token was [\d.]+ s, against \d+ ms .* fell from 86% to 0%\.$/,
  );
});

test('a few calls are enough in each of many apps, and come before the incident that they make', () => {
  const log = agentLog((index) => index >= 940, {
    fields: (index) => ({ app: `app-${(index + Math.floor(index / 10)) % 10}` }),
  });
  expect(kindsOf(log)[0]).toBe('promptCache');
});

test('calls that continue none are found by the fall of their cached share', () => {
  const log = agentLog((index) => index >= 400 && index < 800, {
    fields: () => ({ promptChange: undefined }),
  });
  const [finding] = buildReport(log).findings;
  expect(finding).toMatchObject({ kind: 'promptCache', from: '2026-07-27T08:06:40.000Z', requests: 401 });
  expect(finding).not.toHaveProperty('name');
});

test('without usage it only suspects the cache, and names requestUsage once', () => {
  const fields = () => ({ cachedTokens: null, tokenSource: 'estimated' });
  const report = buildReport(agentLog((index) => index >= 700, { fields }));
  expect(report.findings[0].text).toContain('may have broken');
  expect(report.groups[0].cachedShare).toBeNull();
  expect(renderReport(report).match(/requestUsage/g)).toHaveLength(1);
});

test('cold starts, expired caches and changes that cost nothing are no broken cache', () => {
  const logs = [
    ...[1, 2, 3, 4, 5].map((seed) => agentLog(() => false, { seed })),
    agentLog((index) => index < 100, { fields: () => ({ promptChange: undefined }) }),
    agentLog((index) => index % 3 === 0, { missMs: 400 }),
    agentLog((index) => index % 10 === 5, {
      fields: (index) => index % 10 === 5 && { resumedAfterMs: 900_000 },
    }),
    agentLog(() => false, { fields: (index) => index % 10 > 0 && { promptChange: 'system' } }),
  ];
  for (const log of logs) expect(kindsOf(log)).not.toContain('promptCache');
});

test('an outage comes before a cache that was broken all along', () => {
  const failed = { outcome: 'upstream_error', status: 503, firstTokenMs: null, inputTokens: null };
  const log = agentLog(() => true, { fields: (index) => index >= 500 && index < 600 && failed });
  expect(kindsOf(log).slice(0, 2)).toEqual(['incident', 'promptCache']);
});

test('a comparison shows a cached share that fell, which alone fails no check', () => {
  const baseline = buildReport(agentLog(() => false, { missMs: 400 }));
  const report = buildReport(
    agentLog(() => true, { missMs: 400 }),
    { baseline },
  );
  expect(report.differences.filter(({ change }) => change === 'worse')).toMatchObject([
    { measure: 'cachedShare', baseline: 0.855, value: 0 },
  ]);
  expect(gateOf(report).result).toBe('ok');
});
