import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { expect, test } from 'vitest';
import { CHAT_MODEL, dayLog, during, stall } from '../support/day-log.ts';
import { toJsonl } from '../support/log-lines.ts';
import { describeWith, which } from '../support/needs.ts';
import { atEnd, runCli, tempDir } from '../support/processes.ts';

async function openOnPhone(change, ...flags) {
  const [log, config, html] = ['a.jsonl', 'c.yaml', 'a.html'].map((name) => join(tempDir(), name));
  writeFileSync(log, toJsonl(dayLog({ change })));
  writeFileSync(config, 'budgets:\n  - p95: { total: 2s }\n    max: { stalled: 1% }\n');
  await runCli(['report', log, '--config', config, '--html', html, ...flags]);
  const browser = await chromium.launch({ executablePath: which('chromium') });
  atEnd(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 390, height: 800 } });
  await page.goto(pathToFileURL(html).href);
  return page;
}

const overlappingLabels = (page) =>
  page.locator('svg text').evaluateAll((labels) => {
    const boxes = labels.map((label) => label.getBoundingClientRect());
    const meet = (a, b) =>
      a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return labels
      .filter((_, at) => boxes.some((box) => meet(box, boxes[at])))
      .map((label) => label.textContent);
  });

/** The unbroken runs of a group's line, each as the hours at which it begins and ends, and its highest point. */
const runsOf = (page, title, name) =>
  page.locator('figure', { hasText: title }).evaluate((figure, wanted) => {
    const find = (selector, text) =>
      [...figure.querySelectorAll(selector)].find((one) => one.textContent === text);
    const [six, noon] = ['06:00', '12:00'].map((label) => Number(find('text', label).getAttribute('x')));
    const hourOf = ({ x }) => 6 + (6 * (x - six)) / (noon - six);
    const colour = find('.legend span', wanted).firstChild.className;
    return [...figure.querySelectorAll(`g.${colour} polyline`)].map(({ points: [...points] }) => ({
      from: hourOf(points[0]),
      to: hourOf(points.at(-1)),
      peak: hourOf(points.reduce((a, b) => (b.y < a.y ? b : a))),
    }));
  }, name);

describeWith({ programs: ['chromium'] }, "a day's report at 390 px", () => {
  test('shows every cell and label whole, the incident at its hour, and the tail with room', async () => {
    const page = await openOnPhone((call) => during(call, 3, 3.5) && stall(call));
    const cut = await page.locator('td:visible, svg text, li').evaluateAll((elements) =>
      elements
        .filter((element) => {
          const { left, right } = element.getBoundingClientRect();
          const frame = element.closest('svg, .scroll, body').getBoundingClientRect();
          return left < frame.left - 1 || right > Math.min(390, frame.right + 1);
        })
        .map((element) => element.textContent),
    );
    expect(cut).toEqual([]);
    expect(await overlappingLabels(page)).toEqual([]);
    const finding = await page.locator('li', { hasText: 'An incident' }).boundingBox();
    expect(finding.y + finding.height).toBeLessThan(800);
    expect(await page.locator('tr.bad').textContent()).toContain('over by');

    const chart = (title) => page.locator('figure', { hasText: title });
    const placeOf = async (title, label, axis) =>
      Number(await chart(title).getByText(label, { exact: true }).getAttribute(axis));
    const [six, noon] = [
      await placeOf('Total over time', '06:00', 'x'),
      await placeOf('Total over time', '12:00', 'x'),
    ];
    const incident = Number(await chart('Total over time').locator('.band').getAttribute('x'));
    expect(6 + (6 * (incident - six)) / (noon - six)).toBeCloseTo(3, 0);

    const [p0, p95, p999] = await Promise.all(
      ['p0', 'p95', 'p99.9'].map((label) => placeOf('Total: distribution', label, 'y')),
    );
    expect(p95 - p999).toBeGreaterThan(p0 - p95);
  });

  test('draws the two slowest of 39 models, and a quick one that slowed down for a while', async () => {
    const page = await openOnPhone((call, random) => {
      const draw = random();
      call.model = draw < 0.3 ? 'quick' : `model-${Math.floor(random() * 36)}`;
      if (draw > 0.99)
        Object.assign(call, { model: draw > 0.995 ? 'slowest' : 'slower', firstTokenMs: 90_000 });
      else if (call.model === 'quick') call.firstTokenMs = during(call, 14, 15) ? 300 : 100;
    });
    const legend = (title) =>
      page.locator('figure', { hasText: title }).locator('.legend span').allTextContents();
    for (const title of ['First token over time', 'Total over time', 'Total: distribution'])
      expect(await legend(title)).toEqual(expect.arrayContaining(['slowest', 'slower']));
    expect(await legend('First token over time')).toContain('quick');
    expect(await page.getByText('For any other, pass --model').count()).toBe(2);
  });

  test('draws failures, and ends a line where its calls do', async () => {
    const page = await openOnPhone((call) => {
      if (call.app === 'research' && call.hour > 14.7) call.model = 'successor';
      if (call.model !== CHAT_MODEL || !during(call, 10, 11)) return;
      Object.assign(call, { outcome: 'upstream_error', status: 503, firstTokenMs: null, totalMs: 40 });
    });
    const [before, after] = await runsOf(page, 'Total over time', CHAT_MODEL);
    expect([before.to, after.from].map(Math.round)).toEqual([10, 11]);
    expect(await runsOf(page, 'Stalled or failed', CHAT_MODEL)).toMatchObject([
      { peak: expect.closeTo(10, 0) },
    ]);
    expect((await runsOf(page, 'Total over time', 'o4-mini')).at(-1).to).toBeCloseTo(14.6, 0);
  });

  test('says why its charts differ from a verdict, with aborted calls and a window', async () => {
    const abort = (call) => {
      stall(call);
      Object.assign(call, { outcome: 'aborted', totalMs: 900 });
    };
    const page = await openOnPhone((call) => call.hour > 23 && abort(call), '--window', '200');
    const text = await page.locator('body').textContent();
    expect(text).toContain('on the latest 200 samples. The worst: ');
    expect(text).toContain('the verdicts judge only the latest 200');
    expect(text).toContain('is drawn at the time it had waited');
    expect(await runsOf(page, 'Stalled or failed', CHAT_MODEL)).toMatchObject([
      { peak: expect.closeTo(23, 0) },
    ]);
  });
});
