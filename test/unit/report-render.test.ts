import stringWidth from 'string-width';
import { expect, test } from 'vitest';
import { renderChart } from '../../src/analysis/documents/chart.ts';
import { startProgress } from '../../src/analysis/documents/progress.ts';
import { renderReport, renderReportPage } from '../../src/analysis/documents/report-document.ts';
import { renderTable } from '../../src/analysis/documents/text.ts';
import { buildReport, ReportBuilder } from '../../src/analysis/report.ts';
import { atMs, requests } from '../support/log-lines.ts';

const NAMES = ['模型'.repeat(100), 'x'.repeat(250), '👩‍👩‍👧'.repeat(30), '\x1b[2J\n\u202e<img src=x>"'];
const lines = requests(400, (index) => ({
  model: NAMES[index % 4],
  outcome: index % 9 === 0 ? NAMES[index % 4] : 'ok',
  firstTokenMs: 100,
  inFlight: 1,
  totalMs: index % 4 === 3 ? 1e6 + index : 500 + index,
}));

function pageOf(records) {
  const builder = new ReportBuilder();
  for (const line of records) builder.add(line);
  const { report, plots } = builder.finish();
  return renderReportPage(report, plots());
}

test('a table lines up wide characters, and shortens the middle of a name', () => {
  const columns = [{ title: 'model', align: 'left' }, { title: 'n' }];
  const rows = [
    ['模型', '1'],
    ['llama-with-a-long-name-70b', '200'],
  ];
  expect(renderTable(columns, rows, 18).split('\n')).toEqual([
    'model            n',
    '模型             1',
    'llama-…me-70b  200',
  ]);
});

test('a report fits 100 columns and holds no control character, whatever the names', () => {
  const objectives = [{ measure: 'firstContent', quantile: 'p95', limitMs: 1 }];
  const budgets = [{ name: NAMES[0], match: {}, stall: {}, objectives }];
  const text = renderReport(buildReport(lines, { budgets, baseline: buildReport(lines) }));
  expect(text).toContain('Over budget');
  expect(Math.max(...text.split('\n').map((line) => stringWidth(line)))).toBeLessThanOrEqual(100);
  expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
});

test('a percentile on too few samples, and an estimated speed, are marked', () => {
  const text = renderReport(
    buildReport(requests(50, () => ({ tokensPerSecond: 40, tokenSource: 'estimated' }))),
  );
  expect(text).toMatch(/^m +50 +1 s +1 s +1 s +1 s\* /m);
  expect(text).toContain('* too few samples');
  expect(text).toContain('~40');
  expect(renderReport(buildReport(requests(100)))).not.toContain('*');
});

test('the page keeps names as text and refers to nothing outside', () => {
  const page = pageOf(lines);
  expect(page).toContain('&#60;img src=x&#62;&#34;');
  expect(page).not.toMatch(/<img|<script|<link|https?:|url\(/);
});

test.each([0, 1, 25])('a page of %i requests that took no time has only real coordinates', (count) => {
  expect(pageOf(requests(count, () => ({ totalMs: 0 })))).not.toMatch(/NaN|Infinity|undefined/);
});

test('a log axis gives each decade the same room', () => {
  const series = [
    {
      name: 's',
      points: [
        [1, 0],
        [10, 1],
        [100, 2],
      ],
    },
  ];
  const svg = renderChart({ title: 't', x: { label: 'x', scale: 'log' }, y: { label: 'y' }, series });
  const [a, b, c] = /points="(.*?)"/.exec(svg)[1].split(' ').map(Number.parseFloat);
  expect(b - a).toBeGreaterThan(100);
  expect(b - a).toBeCloseTo(c - b, 0);
});

test.each([
  [true, /^\r.\[KReading \[#{6}\.{18}\] 25%, 3 s left\r.\[K$/],
  [false, /^$/],
])('a progress bar shows the time left only at a terminal (%s)', (isTTY, expected) => {
  const written = [];
  let now = 0;
  const progress = startProgress(
    'Reading',
    100,
    { isTTY, write: (text) => written.push(text) },
    { now: () => now },
  );
  now = 1000;
  progress.update(25);
  progress.finish();
  expect(written.join('')).toMatch(expected);
});

test('the stages of each task are ranked by their own p95', () => {
  const stage = (name, totalMs) => ({
    type: 'stage',
    at: atMs(0),
    stage: name,
    totalMs,
    task: 't',
    app: null,
    budget: 'default',
  });
  const text = renderReport(buildReport([stage('once', 300), stage('twice', 200), stage('twice', 200)]));
  expect(text.match(/^(once|twice)/gm)).toEqual(['once', 'twice', 'twice', 'once']);
});
