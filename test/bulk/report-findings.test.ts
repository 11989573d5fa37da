import { describe, expect, test } from 'vitest';
import { projectChains } from '../../src/analysis/projection.ts';
import { buildReport } from '../../src/analysis/report.ts';
import { seededRandom } from '../../src/core/random.ts';
import { atMs, logNormal, requests } from '../support/log-lines.ts';

const seeds = (count) => Array.from({ length: count }, (_, index) => (index + 1) * 7919);

/** Every factor varies, and none affects the time unless `change` makes it. */
function traffic(seed, count, change = () => {}, spanHours = 6) {
  const random = seededRandom(seed);
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  return requests(count, (index) => {
    const model = pick('a', 'b', 'c', 'd');
    const one = {
      at: atMs((index / count) * spanHours * 3_600_000),
      model,
      responseModel: `${model}-${pick(1, 2)}`,
      app: pick('web', 'batch', 'cli', null),
      upstream: pick('east', 'west', 'south'),
      inFlight: 1 + Math.floor(random() * 40),
      inputTokens: Math.round(logNormal(random, 2000, 1)),
      outputTokens: Math.round(logNormal(random, 200, 0.5)),
      cachedTokens: pick(0, 512, 512, 1024),
      connectMs: pick(20, null, null, null, null),
      firstTokenMs: logNormal(random, 300, 0.3),
      generationMs: logNormal(random, 1500, 0.3),
    };
    change(one, random);
    const totalMs = one.firstTokenMs + one.generationMs;
    return { ...one, lastTokenMs: totalMs, totalMs };
  });
}
const found = (lines, kind) => buildReport(lines).findings.filter((finding) => finding.kind === kind);
const factorsIn = (lines) => found(lines, 'concentration').map(({ factor }) => factor);
const slowWhen = (applies) => (one) => {
  if (applies(one)) one.generationMs *= 3;
};

describe('where the slowest requests are', () => {
  test('noise names no cause', () => {
    const kinds = seeds(120).flatMap((seed, index) =>
      buildReport(traffic(seed, [60, 400, 1500][index % 3])).findings.map(({ kind }) => kind),
    );
    expect(kinds.filter((kind) => kind !== 'projection')).toEqual([]);
  });

  test.each([
    ['model', (one) => one.model === 'b', /model b /],
    ['responseModel', (one) => one.responseModel === 'c-2', /version c-2 /],
    ['app', (one) => one.app === 'batch', /app batch /],
    ['upstream', (one) => one.upstream === 'west', /upstream west /],
    ['hour', (one) => one.at.includes('T10'), /2026-07-27T10:00Z/],
    ['promptSize', (one) => one.inputTokens > 6000, /prompt of \d{4} input tokens or more/],
    ['outputSize', (one) => one.outputTokens > 350, /output of \d{3} tokens or more/],
    ['concurrency', (one) => one.inFlight > 32, /concurrency of 3\d or more/],
    ['cacheMiss', (one) => one.cachedTokens === 0, /cache miss/],
    ['newConnection', (one) => one.connectMs !== null, /new connection/],
  ])('a planted %s is named, and nothing else', (factor, applies, text) => {
    for (const seed of seeds(5)) {
      expect(found(traffic(seed, 1500, slowWhen(applies)), 'concentration')).toEqual([
        { kind: 'concentration', factor, text: expect.stringMatching(text) },
      ]);
    }
  });

  test('a slow hour on every day is named as that', () => {
    const lines = traffic(
      1,
      6000,
      slowWhen((one) => one.at.includes('T14')),
      24 * 5,
    );
    expect(factorsIn(lines)).toEqual(['hourOfDay']);
  });

  test('one slow hour among days is named with its day', () => {
    const lines = traffic(
      1,
      6000,
      slowWhen((one) => one.at.includes('29T14')),
      24 * 3,
    );
    expect(factorsIn(lines)).toEqual(['hour']);
  });

  test('a cause that delays only the first token is named for it', () => {
    const lines = traffic(1, 1500, (one) => {
      one.generationMs *= 30;
      if (one.cachedTokens === 0) one.firstTokenMs *= 3;
    });
    expect(found(lines, 'concentration')).toMatchObject([
      { text: expect.stringMatching(/first tokens.*cache miss/) },
    ]);
  });

  test('two independent causes are both named', () => {
    const lines = traffic(
      1,
      3000,
      slowWhen((one) => one.responseModel === 'a-1' || one.inFlight > 35),
    );
    expect(factorsIn(lines).sort()).toEqual(['concurrency', 'responseModel']);
  });

  test.each([2, 20])("a slow model's %i times longer output is not blamed", (times) => {
    const change = (one) => {
      if (one.model !== 'b') return;
      one.outputTokens *= times;
      one.generationMs *= 3;
    };
    for (const seed of seeds(10)) expect(factorsIn(traffic(seed, 2000, change))).toEqual(['model']);
  });

  test('a model that only writes more is not blamed', () => {
    const change = (one, random) => {
      if (one.model === 'b') one.outputTokens *= 3;
      one.generationMs = one.outputTokens * logNormal(random, 10, 0.15);
    };
    for (const seed of seeds(10)) expect(factorsIn(traffic(seed, 2000, change))).toEqual(['outputSize']);
  });

  test('requests that all end at the same timeout are the slow ones', () => {
    const lines = requests(400, (index) => (index % 10 ? { app: 'web' } : { app: 'batch', totalMs: 60_000 }));
    expect(factorsIn(lines)).toEqual(['app']);
  });
});

test.each([
  ['first token', 'firstTokenMs'],
  ['generation', 'generationMs'],
])('a tail in the %s phase is named, and is a heavy tail', (phase, field) => {
  const lines = traffic(1, 1000, (one, random) => {
    one.model = 'a';
    if (random() < 0.05) one[field] += 20_000;
  });
  expect(found(lines, 'phase')).toMatchObject([{ text: expect.stringContaining(`in the ${phase} phase`) }]);
  expect(found(lines, 'heavyTail')).toMatchObject([{ text: expect.stringMatching(/^a has a heavy tail/) }]);
});

describe('an inversion', () => {
  const race = (seed, quickTaskMs) => {
    const random = seededRandom(seed);
    return requests(120, (index) => ({
      task: `t${index}`,
      taskSource: 'header',
      model: index % 2 ? 'quick' : 'steady',
      firstTokenMs: logNormal(random, index % 2 ? 200 : 900),
      totalMs: logNormal(random, index % 2 ? quickTaskMs : 10_000),
    }));
  };

  test('is named when the first to a token loses the task', () => {
    expect(found(race(1, 20_000), 'inversion')).toMatchObject([
      { text: expect.stringMatching(/^quick beats steady/) },
    ]);
  });

  test('is not named when it wins or ties', () => {
    const races = seeds(20).flatMap((seed) => [race(seed, 5000), race(seed, 10_000)]);
    expect(races.flatMap((lines) => found(lines, 'inversion'))).toEqual([]);
  });
});

test('a projection repeats, and meets a rare slow call as often as a chain would', () => {
  const totals = Float64Array.from({ length: 100 }, (_, index) => (index < 98 ? 1000 : 61_000));
  const chains = projectChains(totals);
  expect(chains).toEqual(projectChains(totals));
  // 18% of ten-call chains hold one slow call, and under 2% hold two.
  expect([chains[0], chains[9]]).toMatchObject([{ p95: 1000 }, { calls: 10, p50: 10_000, p95: 70_000 }]);
  expect(found(traffic(1, 200), 'projection')[0].text).toMatch(/^Projection, not a measurement/);
});
