import { describe, expect, test } from 'vitest';
import { buildReport } from '../../src/analysis/report.ts';
import { seededRandom } from '../../src/core/random.ts';
import { atMs, logNormal, requests } from '../support/log-lines.ts';

const seeds = (count) => Array.from({ length: count }, (_, index) => (index + 1) * 7919);

/** Every factor varies, and none affects the time unless `change` makes it. */
function traffic(seed, count, change = () => {}) {
  const random = seededRandom(seed);
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  return requests(count, (index) => {
    const model = pick('a', 'b');
    const one = {
      at: atMs((index / count) * 6 * 3_600_000),
      model,
      responseModel: `${model}-${pick(1, 2)}`,
      app: pick('web', null),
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

describe('where calls are worse than others of their kind', () => {
  test('noise names no cause', () => {
    const kinds = seeds(120).flatMap((seed, index) =>
      buildReport(traffic(seed, [60, 400, 1500][index % 3])).findings.map(({ kind }) => kind),
    );
    expect(kinds).toEqual([]);
  });

  test.each([
    ['responseModel', (one) => one.responseModel === 'a-2', /version a-2 /],
    ['upstream', (one) => one.upstream === 'west', /upstream west /],
    ['concurrency', (one) => one.inFlight > 32, /over 3\d in flight/],
    ['newConnection', (one) => one.connectMs !== null, /new connection/],
  ])('a planted %s is named, and nothing else', (factor, applies, text) => {
    for (const seed of seeds(5)) {
      expect(found(traffic(seed, 1500, slowWhen(applies)), 'concentration')).toMatchObject([
        { kind: 'concentration', factor, text: expect.stringMatching(text) },
      ]);
    }
  });

  test('a cause that delays only the first token is named for it, with its size', () => {
    const lines = traffic(1, 1500, (one) => {
      one.generationMs *= 30;
      if (one.upstream === 'west') one.firstTokenMs *= 3;
    });
    expect(found(lines, 'concentration')).toMatchObject([
      { text: expect.stringMatching(/upstream west .* first token was 1\.\d+ s, against \d{3} ms/) },
    ]);
  });

  test('one of two replicas is named, and not the requests that pile up on it', () => {
    const lines = traffic(1, 1500, (one, random) => {
      one.replica = random() < 0.5 ? 'sick' : 'well';
      if (one.replica === 'sick') one.firstTokenMs *= 2.5;
      if (one.replica === 'sick') one.inFlight += 10;
    });
    expect(factorsIn(lines)).toEqual(['replica']);
  });

  test('an upstream that always fails more is named', () => {
    const lines = traffic(1, 1500, (one, random) => {
      if (random() < (one.upstream === 'west' ? 0.3 : 0.01)) one.outcome = 'upstream_error';
    });
    expect(found(lines, 'concentration')).toMatchObject([
      { text: expect.stringMatching(/upstream west stalled or failed more often: [23]\d%/) },
    ]);
  });

  test('requests that all end at the same timeout are the slow ones', () => {
    const lines = requests(400, (index) => (index % 10 ? {} : { upstream: 'far', totalMs: 60_000 }));
    expect(factorsIn(lines)).toEqual(['upstream']);
  });

  test.each([{ app: 'batch' }, { model: 'large' }, { stream: false }])(
    'a batch job with %o beside a chat is no finding, though it is slow and has its own upstream',
    (apart) => {
      const lines = traffic(1, 3000, (one, random) => {
        if (random() > 0.2) return;
        Object.assign(one, apart, { upstream: 'bulk', inFlight: 64, generationMs: 40 * one.generationMs });
      });
      expect(buildReport(lines).findings).toEqual([]);
    },
  );
});

describe('an inversion', () => {
  const race = (seed, quickTaskMs, quickApp = null) => {
    const random = seededRandom(seed);
    return requests(120, (index) => ({
      task: `t${index}`,
      taskSource: 'header',
      app: index % 2 ? quickApp : null,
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

  test("is not named between two apps' different work", () => {
    expect(found(race(1, 20_000, 'batch'), 'inversion')).toEqual([]);
  });

  test('is not named when it wins or ties', () => {
    const races = seeds(20).flatMap((seed) => [race(seed, 5000), race(seed, 10_000)]);
    expect(races.flatMap((lines) => found(lines, 'inversion'))).toEqual([]);
  });
});
