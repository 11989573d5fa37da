import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { gateOf } from '../../src/analysis/gate.ts';
import { Ledger } from '../../src/analysis/ledger.ts';
import { buildReport } from '../../src/analysis/report.ts';
import { budgetsText } from '../../src/analysis/suggest/budgets-text.ts';
import { workloadsOf } from '../../src/analysis/suggest/workloads.ts';
import { loadBudgetSettings } from '../../src/config/load.ts';
import { matchBudget } from '../../src/core/budget.ts';
import { AGENT_MODEL, CHAT_MODEL, dayLog, during, stall } from '../support/day-log.ts';
import { requests } from '../support/log-lines.ts';
import { describeWith } from '../support/needs.ts';
import { tempDir } from '../support/processes.ts';
import { studyCalls } from '../support/study.ts';

/** The text, and the budgets that the config loader makes of it. */
function suggest(lines) {
  const ledger = new Ledger({});
  for (const line of lines) ledger.add(line);
  const text = budgetsText(workloadsOf(ledger));
  const config = join(tempDir(), 'budgets.yaml');
  writeFileSync(config, text);
  const { budgets } = loadBudgetSettings({ config });
  return { text, budgets, of: (model, app = null) => matchBudget(budgets, { model, app }) };
}
const forChat = (change) =>
  suggest(dayLog({ change: (call, random) => call.model === CHAT_MODEL && change(call, random) }));
const limits = ({ stall, objectives }) => ({ stall, objectives });

test('apps share a budget unless they behave differently', () => {
  expect(suggest(dayLog()).budgets.map(({ match }) => match.app)).toEqual([undefined, undefined, undefined]);
  const { budgets } = forChat(
    (call) => call.app === 'search' && Object.assign(call, { outputTokens: call.outputTokens * 4 }),
  );
  expect(budgets.slice(0, 2).map(({ match }) => match)).toEqual([
    { app: 'search', model: CHAT_MODEL },
    { model: CHAT_MODEL },
  ]);
});

test('another healthy day passes the budgets, and one that is twice as slow does not', () => {
  const { budgets } = suggest(dayLog());
  const result = (options) => gateOf(buildReport(dayLog(options), { budgets, findings: false })).result;
  expect([2, 3, 4].map((seed) => result({ seed }))).toEqual(['ok', 'ok', 'ok']);
  expect(result({ change: (call) => Object.assign(call, { firstTokenMs: call.firstTokenMs * 2 }) })).toBe(
    'over',
  );
});

test.each([
  ['a flagged incident', (call) => during(call, 9, 13) && stall(call)],
  [
    'an incident under every default ceiling',
    (call) => during(call, 9, 13) && Object.assign(call, { firstTokenMs: 2500 }),
  ],
  [
    'scattered hangs that nobody flagged',
    (call, random) => random() < 0.15 && Object.assign(call, { maxGapMs: 20_000 }),
  ],
])('%s does not become the norm', (_, change) => {
  expect(limits(forChat(change).of(CHAT_MODEL))).toEqual(limits(suggest(dayLog()).of(CHAT_MODEL)));
});

test('long prompts that are slow to start are the norm', () => {
  const { of } = forChat(
    (call, random) => random() < 0.1 && Object.assign(call, { inputTokens: 80_000, firstTokenMs: 9000 }),
  );
  expect(of(CHAT_MODEL).stall.firstTokenMs).toBe(30_000);
});

test('a comment says how many calls each ceiling would have flagged', () => {
  let stalled = 0;
  const { text } = forChat((call) => {
    if (!during(call, 9, 10)) return;
    stall(call);
    stalled++;
  });
  expect(text).toMatch(new RegExp(`gap: 2s +# .*would have flagged ${stalled} of`));
  expect(text).toMatch(/firstToken: 2s +# .*would have flagged 0 of/);
  expect(text).toContain('# Left out: an incident from 2026-07-27 09:0');
});

test('reasoning and tool calls get thinking, and plain chat does not', () => {
  const { of } = suggest(dayLog());
  expect(of(CHAT_MODEL).stall.thinkingMs).toBeUndefined();
  expect(of('o4-mini').stall.thinkingMs).toBeGreaterThan(of('o4-mini').stall.firstTokenMs);
  expect(of(AGENT_MODEL).stall).toMatchObject({
    gapMs: 2000,
    thinkingMs: expect.toSatisfy((ms) => ms >= 60_000),
  });
});

describe('a hedge', () => {
  const late = (call) => Object.assign(call, { firstTokenMs: 12_000 });
  const failing = (status) => (call) =>
    Object.assign(call, {
      outcome: 'upstream_error',
      status,
      firstTokenMs: null,
      maxGapMs: null,
      totalMs: 30,
    });
  const sometimes = (share, harm) => (call, random) => random() < share && harm(call);

  test.each([
    ['healthy calls', () => {}, undefined],
    ['scattered late first tokens', sometimes(0.03, late), 'p95'],
    ['more of them than a p95 can see past', sometimes(0.07, late), 'p90'],
    ['a slow spell everywhere', (call) => during(call, 14, 14.5) && late(call), undefined],
    [
      'prompts that are slow for being long',
      sometimes(0.03, (call) => late(Object.assign(call, { inputTokens: 90_000 }))),
      undefined,
    ],
    ['scattered 503s', sometimes(0.03, failing(503)), 'p95'],
    ['scattered 400s', sometimes(0.03, failing(400)), undefined],
    ['an outage', (call) => during(call, 14, 15) && failing(503)(call), undefined],
  ])('for %s', (_, change, after) => {
    expect(forChat(change).of(CHAT_MODEL).hedge?.after).toBe(after);
  });

  test('comes with its gain and its cost', () => {
    const comments = forChat(sometimes(0.03, late)).text.replaceAll('\n    # ', ' ');
    expect(comments).toMatch(
      /first token p99 from 12 s to \d+ ms, for [\d.]+% more requests and about [\d,]+ tokens/,
    );
  });

  test.each([
    [{}, true],
    [{ transport: 'websocket' }, false],
    [{ api: 'openai.images' }, false],
  ])('for calls with %o it is proposed: %s', (fields, proposed) => {
    const lines = requests(1000, (index) => {
      const firstTokenMs = index % 37 === 0 ? 9000 : 300;
      return { model: 'm', firstTokenMs, totalMs: firstTokenMs + 1000, ...fields };
    });
    expect(suggest(lines).of('m').hedge !== undefined).toBe(proposed);
  });

  test('until the end is mentioned for streams that stall halfway, and never set', () => {
    const { text, of } = forChat(sometimes(0.03, stall));
    expect(text.replaceAll('\n    # ', ' ')).toContain('"until: end" could save those');
    expect(of(CHAT_MODEL).hedge).toBeUndefined();
  });
});

test('any name matches its own budget', () => {
  const models = [
    null,
    'default',
    'a/m',
    'b/m',
    '*x',
    'ax',
    // biome-ignore lint/suspicious/noTemplateCurlyInString: a config would take this name for a variable.
    '${HOME}',
    '"\n#: \x1b[2J\u202e',
    '模型',
    '1.0',
    'x'.repeat(256),
    '👍',
    ' m ',
    '$$',
  ];
  const { text, budgets, of } = suggest(
    requests(30 * models.length, (index) => ({ model: models[index % models.length] })),
  );
  expect(new Set(models.map((model) => of(model)))).toEqual(new Set(budgets));
  expect(budgets).toHaveLength(models.length);
  expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
});

describeWith({ data: ['study'] }, 'on the tail-latency study', () => {
  test('hedging is proposed for the two models whose slow calls do not come in spells', () => {
    const { budgets } = suggest(studyCalls());
    expect(budgets.filter(({ hedge }) => hedge).map(({ name }) => name)).toEqual([
      'mistral-3-14B',
      'llama-4-maverick',
    ]);
    expect(budgets).toHaveLength(3);
  });

  test('the stream of 19.8 minutes sets no limit', () => {
    const { of } = suggest(studyCalls());
    for (const app of ['single', 'chain'])
      expect(of('llama-4-maverick', app).stall.totalMs).toBeLessThanOrEqual(120_000);
  });
});
