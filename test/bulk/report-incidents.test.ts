import { describe, expect, test } from 'vitest';
import { renderReport } from '../../src/analysis/documents/report-document.ts';
import { buildReport, ReportBuilder } from '../../src/analysis/report.ts';
import { CHAT_MODEL, DAY_START, dayLog, during, stall } from '../support/day-log.ts';

const findingsOf = (change, options) => buildReport(dayLog({ change, ...options })).findings;
const hourOf = (iso) => (Date.parse(iso) - DAY_START) / 3_600_000;
const onSick = (call) => call.replica === 'gpu-2:8000';
const refuse = (call) =>
  Object.assign(call, {
    outcome: 'upstream_error',
    status: 503,
    firstTokenMs: null,
    maxGapMs: null,
    totalMs: 40,
  });

describe('an incident', () => {
  test('is not found where trouble comes at random, or is always there', () => {
    const change = (call, random) => {
      if (random() < (onSick(call) ? 0.2 : 0.02)) stall(call);
      if (random() < 0.02) refuse(call);
    };
    const seeds = Array.from({ length: 20 }, (_, index) => index + 1);
    const kinds = seeds.flatMap((seed) => findingsOf(change, { seed, count: 1500 }).map(({ kind }) => kind));
    expect(kinds).not.toContain('incident');
  });

  test('is not a batch of long replies', () => {
    const kinds = findingsOf((call) => {
      if (during(call, 2, 4)) call.outputTokens *= 10;
    }).map(({ kind }) => kind);
    expect(kinds).not.toContain('incident');
  });

  test.each([
    ['stalls on a replica', onSick, stall, { factor: 'replica', name: 'gpu-2:8000' }, /\d+ stalled/],
    [
      'errors at an upstream',
      (call) => call.upstream === 'bedrock',
      refuse,
      { factor: 'upstream', name: 'bedrock' },
      /failed \(most often upstream_error 503\)/,
    ],
    [
      'a slow pace in one app',
      (call) => call.app === 'search',
      (call) => Object.assign(call, { tokenMs: 50 }),
      { factor: 'app', name: 'search' },
      /unusually slow.* median time per token went from 1\d(\.\d)? ms to 5\d/,
    ],
    ['stalls everywhere', () => true, stall, {}, /^An incident from 2026-07-27 1[34]:/],
  ])('of %s comes first, with its start, end and size', (_, applies, harm, where, text) => {
    for (const seed of [1, 2, 3]) {
      let harmed = 0;
      const change = (call) => {
        if (!applies(call) || !during(call, 14, 15)) return;
        harm(call);
        harmed++;
      };
      const findings = findingsOf(change, { seed });
      const [{ kind, factor, name, from, to, requests }] = findings;
      expect({ kind, factor, name }).toEqual({ kind: 'incident', ...where });
      expect(findings[0].text).toMatch(text);
      expect(findings[1]?.kind).not.toBe('incident');
      expect(Math.max(Math.abs(hourOf(from) - 14), Math.abs(hourOf(to) - 15))).toBeLessThan(0.12);
      expect(Math.abs(requests - harmed)).toBeLessThanOrEqual(0.05 * harmed);
    }
  });

  test('is told once', () => {
    const findings = findingsOf((call) => onSick(call) && during(call, 13.5, 15.5) && stall(call));
    expect(findings).toMatchObject([{ kind: 'incident', name: 'gpu-2:8000' }]);
  });

  test.each([
    ['slow calls are common', (call, random) => random() < 0.25 && Object.assign(call, { tokenMs: 60 })],
    ['another app always fails', (call, random) => call.app === 'research' && random() < 0.9 && refuse(call)],
  ])('is set against the same trouble in the same calls, where %s', (_, background) => {
    const [{ kind, text }] = findingsOf((call, random) => {
      background(call, random);
      if (call.app !== 'research' && during(call, 13, 15) && random() < 0.14) refuse(call);
    });
    const [, share, usual] = /That is ([\d.]+)%, against ([\d.]+)%/.exec(text);
    expect(kind).toBe('incident');
    expect(share - usual).toBeGreaterThan(8);
  });

  test('is found behind a kept header, and request ids are no place', () => {
    const [first] = findingsOf((call, random) => {
      call.headers = { 'x-served-by': `pod-${Math.floor(random() * 4)}`, 'x-request-id': String(random()) };
      if (call.headers['x-served-by'] === 'pod-3' && during(call, 14, 15)) stall(call);
    });
    expect(first).toMatchObject({ kind: 'incident', factor: 'header:x-served-by', name: 'pod-3' });
  });

  test.each([true, false])('is not blamed on its effects (replicas in the log: %s)', (named) => {
    const findings = findingsOf((call, random) => {
      if (onSick(call) && during(call, 13, 16)) {
        stall(call);
        Object.assign(call, {
          connectMs: random() < 0.6 ? 25 : null,
          retry: Number(random() < 0.5),
          inFlight: 40,
        });
      }
      if (!named) call.replica = null;
    });
    expect(findings[0].kind).toBe('incident');
    const effects = findings.filter(({ factor }) =>
      ['newConnection', 'retry', 'concurrency'].includes(factor),
    );
    expect(effects).toEqual([]);
    expect(findings.find(({ kind }) => kind === 'retries').text).toMatch(
      /were retries by an SDK, \d+ of them from app support/,
    );
  });
});

test('a replica that is always slow is named, though a slower model fills the slowest 5%', () => {
  const [first] = findingsOf((call) => {
    if (onSick(call)) call.firstTokenMs *= 2.5;
  });
  expect(first).toMatchObject({ factor: 'replica', text: expect.stringContaining('replica gpu-2:8000') });
});

test("the proxy's own pauses are not filed under the model that met them", () => {
  const findings = findingsOf((call, random) => {
    if (call.model !== CHAT_MODEL || random() > 0.08) return;
    call.loopLagMs = 60_000;
    call.firstTokenMs += 60_000;
  });
  expect(findings[0]).toMatchObject({ kind: 'proxyPause', text: expect.stringContaining('pause was 60 s') });
  expect(findings.filter(({ text }) => text.includes(CHAT_MODEL))).toEqual([]);
});

test('a short pause does not excuse a long stall', () => {
  const [first] = findingsOf((call) => {
    if (during(call, 14, 15)) stall(Object.assign(call, { loopLagMs: 300 }));
  });
  expect(first.kind).toBe('incident');
});

describe('a quiet night with an incident at 03:00', () => {
  const lines = dayLog({ change: (call) => during(call, 3, 3.5) && stall(call) });

  test('is drawn at that time', () => {
    const builder = new ReportBuilder();
    for (const line of lines) builder.add(line);
    const { sliceMs, fromEpochMs, trends } = builder.finish().plots();
    const { values } = trends.total.find(({ name }) => name === CHAT_MODEL);
    const slow = values.flatMap((ms, slice) =>
      ms > 30_000 ? fromEpochMs + slice * sliceMs - DAY_START : [],
    );
    expect([sliceMs, ...slow]).toEqual([900_000, 10_800_000, 11_700_000]);
  });

  test('ends in a summary that fits a screen, however many groups there are', () => {
    const objectives = [{ measure: 'total', quantile: 'p95', limitMs: 100 }];
    const budgets = [{ name: 'all', match: {}, stall: {}, objectives }];
    const text = renderReport(buildReport(lines, { by: ['model', 'hour'], budgets }));
    const summary = text.slice(text.lastIndexOf('\n\n') + 2).trimEnd();
    expect(summary.split('\n').length).toBeLessThanOrEqual(23);
    expect(summary).toMatch(/^Summary.*Over budget in 1 of 1 objective.*An incident from 2026-07-27 0[23]:/s);
  });
});

test('a week against the last names its worst regression first, then when it began and in which wait', () => {
  const DAY_MS = 86_400_000;
  const lines = Array.from({ length: 14 }, (_, day) => {
    const change = (call) => {
      if (day >= 7 && call.model === CHAT_MODEL) call.tokenMs *= 1.3;
      if (day >= 9 && call.app === 'coder') call.firstTokenMs *= 7;
    };
    return dayLog({ seed: day + 1, count: 1000, start: DAY_START + day * DAY_MS, change });
  }).flat();
  const sinceEpochMs = DAY_START + 7 * DAY_MS;
  const earlier = { sinceEpochMs: DAY_START, untilEpochMs: sinceEpochMs };
  const text = renderReport(buildReport(lines, { sinceEpochMs, earlier }), 'start');
  const screen = text.split('\n').slice(0, 25).join(' ').replace(/ +/g, ' ');
  expect(screen).toMatch(
    /Worse than the baseline: arn:[^,]+, whose first token p\d+ .*\(\+[56]\d\d%\)\. - Worse than the baseline: meta-llama.*\(\+[23]\d%\)/,
  );
  expect(screen).toMatch(
    /An incident on .* from 2026-08-05 0\d:.* median first token went from 1\.\d+ s to 8/,
  );
  expect(/^Against the baseline.*\n.*\n(.*)/m.exec(text)[1]).toMatch(/^arn.*firstToken/);
});
