import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { expect, test } from 'vitest';
import { describeWith, shared, which } from '../support/needs.ts';
import { atEnd, runCli, tempDir } from '../support/processes.ts';
import { studyLog } from '../support/study.ts';

async function report(...args) {
  const path = join(tempDir(), 'study.jsonl');
  writeFileSync(path, studyLog());
  return (await runCli(['report', path, ...args])).stdout;
}

/** Looks a group up by model and concurrency. Chains have no concurrency. */
async function groupsBy(method) {
  const { groups } = JSON.parse(await report('--by', 'model,inFlight', '--method', method, '--json'));
  return (model, level = null) =>
    groups.find(({ key }) => key.model === model && key.inFlight === (level && Number(level)));
}

/** The cells of the study's four tables, from its own README. */
function published() {
  const tables = readFileSync(shared('study', 'README.md'), 'utf8').match(/(^\|.*\n)+/gm);
  return tables.map((table) =>
    table
      .trim()
      .split('\n')
      .slice(2)
      .map((row) => row.slice(2, -2).split(' | ')),
  );
}

function expectPercentiles(summary, text, tolerance) {
  const errors = text.split(' / ').map((ms, at) => Math.abs(summary[['p50', 'p95', 'p99'][at]] - Number(ms)));
  expect(Math.max(...errors), `${JSON.stringify(summary)} against ${text}`).toBeLessThanOrEqual(tolerance);
}

describeWith({ data: ['study'] }, 'the tail-latency study', () => {
  test('--method linear gives its published tables', async () => {
    const group = await groupsBy('linear');
    const [percentiles, sequential] = published();
    expect([percentiles.length, sequential.length]).toEqual([12, 3]);
    for (const [model, measure, n, text] of percentiles) {
      const level = /\d+$/.exec(measure)?.[0];
      const summary = group(model, level).measures[level ? 'firstToken' : 'task'];
      expect(summary.n).toBe(Number(n));
      expectPercentiles(summary, text, 0.0501);
    }
    for (const [model, text, ...rest] of sequential) {
      const { measures, tokensPerSecond } = group(model, 1);
      const { p50, p99, cv } = measures.total;
      expectPercentiles(measures.total, text, 0.501);
      expect([(p99 / p50).toFixed(2), `${Math.round(cv * 100)}%`, tokensPerSecond.p50.toFixed(0)]).toEqual(
        rest,
      );
    }
  });

  test('the default method gives the rank tables', async () => {
    const group = await groupsBy('rank');
    const [, , calls, chains] = published();
    expect([calls.length, chains.length]).toEqual([10, 3]);
    for (const [model, level, firstN, firstText, totalN, totalText] of calls) {
      const { firstToken, total } = group(model, level).measures;
      expect([firstToken.n, total.n]).toEqual([Number(firstN), Number(totalN)]);
      expectPercentiles(firstToken, firstText, 0);
      expectPercentiles(total, totalText, 0);
    }
    for (const [model, text] of chains) expectPercentiles(group(model).measures.task, text, 0);
  });

  test('the report finds its inversion, and no other', async () => {
    const { findings } = JSON.parse(await report('--json'));
    expect(findings.filter(({ kind }) => kind === 'inversion').map(({ text }) => text)).toEqual([
      expect.stringMatching(
        /^llama-4-maverick beats openai-gpt-oss-120b to the first token .* loses the 10-call task/,
      ),
    ]);
  });
});

describeWith({ data: ['study'], programs: ['chromium'] }, "the study's page in a browser", () => {
  test('draws every chart, fetches nothing and fits a phone', async () => {
    const path = join(tempDir(), 'report.html');
    await report('--html', path);
    const browser = await chromium.launch({ executablePath: which('chromium') });
    atEnd(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 390, height: 800 } });
    const fetched = [];
    page.on('request', (request) => fetched.push(request.url()));
    await page.goto(pathToFileURL(path).href);
    expect(await page.locator('figure:has(polyline) figcaption').allTextContents()).toEqual([
      'First token over time',
      'Total over time',
      'Total: distribution',
      'First token: distribution',
      'Whole task: distribution',
    ]);
    expect(await page.locator('table').last().locator('tbody tr').first().textContent()).toContain(
      '19.8 min',
    );
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
    expect(fetched).toHaveLength(1);
  });
});
