// Every chart leads to its requests.
import { expect, test } from 'vitest';
import { shows, useBrowser } from '../support/live-page.ts';
import { ago, burst, HOUR, MINUTE, startOverLog } from '../support/logged-proxy.ts';
import { describeWith } from '../support/needs.ts';

const STEP = 10 * MINUTE;
const STEPS = 120;
const [SLOW_STEP, DOWN_STEP] = [30, 80];
const PHONE = { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true };

/** Twenty hours. For 30 minutes `chat` is three times slower, which takes it up to the line of `agent`, and later `agent` is down. */
async function startOverDay() {
  const start = Math.floor(Date.now() / STEP) * STEP - (STEPS + 1) * STEP;
  const lines = Array.from({ length: STEPS * 40 }, (_, index) => {
    const step = Math.floor(index / 40);
    const during = (first) => step >= first && step < first + 3;
    const at = new Date(start + index * 15_000).toISOString();
    const slowness = during(SLOW_STEP) ? 3 : 1;
    if (index % 2)
      return ago(0, {
        at,
        model: 'chat',
        firstTokenMs: 300 * slowness,
        totalMs: 2000 * slowness + (index % 40),
      });
    const down = during(DOWN_STEP) && { outcome: 'upstream_error', status: 503, totalMs: 80 };
    return ago(0, { at, model: 'agent', totalMs: 6000, ...down });
  });
  const timeOf = (step) => new Date(start + step * STEP).toISOString().replace('.000', '');
  return { url: `${(await startOverLog(lines)).adminUrl}/?range=day`, timeOf };
}

/** The place on the screen of a step's middle, at a share of the chart's height from its top. */
async function placeOf(page, chart, step, down) {
  const plot = page.locator(`.${chart} .u-over`);
  await plot.scrollIntoViewIfNeeded();
  const { x, y, width, height } = await plot.boundingBox();
  return [x + (width * (step + 0.5)) / STEPS, y + height * down];
}

const choicesOf = (page) => Object.fromEntries(new URL(page.url()).searchParams);

describeWith({ programs: ['chromium'] }, "the live page's charts", () => {
  const visit = useBrowser();

  test.each([
    ['by mouse', {}],
    ['by touch on a phone', PHONE],
  ])('lead from a slowdown and from an outage to a cause in two clicks, %s', async (_, device) => {
    const { url } = await startOverDay();
    const { page, problems, recent, details } = await visit(url, { ...device, reducedMotion: 'reduce' });
    const press = (x, y) => (device.hasTouch ? page.touchscreen.tap(x, y) : page.mouse.click(x, y));
    // With no scrolling but the page's own.
    const pressFirstRow = async () => {
      const { x, y } = await recent.first().boundingBox();
      await press(x + 20, y + 15);
    };

    await press(...(await placeOf(page, 'p95', SLOW_STEP + 1, 0.3)));
    await shows(recent.getByRole('button')).toMatch(/^(chat\n){19}chat$/);
    await pressFirstRow();
    await shows(details).toMatch(
      /It took 6.04 s.*first token took 900 ms \(usually 300 ms\).*time: the provider/s,
    );
    await page.goBack();
    await expect.poll(() => details.count()).toBe(0);

    await press(...(await placeOf(page, 'failed', DOWN_STEP + 1, 0.5)));
    await shows(recent.first()).toMatch(/^agent.*upstream_error/s);
    await pressFirstRow();
    await shows(details).toMatch(/status 503.*Cause: the provider/s);
    expect(problems).toEqual([]);
  });

  test('take a drag and the keyboard, and keep the choice in the address', async () => {
    const { url, timeOf } = await startOverDay();
    const { page, problems, recent } = await visit(url, { reducedMotion: 'reduce' });
    const listed = { range: 'day', model: 'chat', order: 'slowest' };
    await page.mouse.move(...(await placeOf(page, 'p95', SLOW_STEP + 4, 0.1)));
    await page.mouse.down();
    await page.mouse.move(...(await placeOf(page, 'p95', SLOW_STEP - 2, 0.1)));
    await page.mouse.up();
    expect(choicesOf(page)).toEqual({
      ...listed,
      since: timeOf(SLOW_STEP - 2),
      until: timeOf(SLOW_STEP + 5),
    });
    await page.reload();
    await shows(recent.first()).toMatch(/^chat.*6.04 s/s);
    await shows(page.locator('.more')).toContain('These are the slowest 25.');

    await page.goBack();
    await expect.poll(() => choicesOf(page)).toEqual({ range: 'day' });
    await page.mouse.move(0, 0);
    await page.getByRole('application', { name: 'p95 over time' }).focus();
    await shows(page.locator('.p95 .readout')).toMatch(/^p95 6.04 s \(n = 20\).*chat$/s);
    await page.keyboard.press('Shift+ArrowRight');
    await page.keyboard.press('Enter');
    expect(choicesOf(page)).toEqual({ ...listed, since: timeOf(SLOW_STEP), until: timeOf(SLOW_STEP + 2) });
    await shows(page.locator(':focus')).toBe('Requests');
    expect(problems).toEqual([]);
  });

  test('draw any model whose row is chosen, and the filter has models with no recent call', async () => {
    const old = Array.from({ length: 8 }, (_, index) =>
      burst(10 + index, 5 * HOUR, { model: `old-${index}`, totalMs: 1000 + index }),
    );
    const proxy = await startOverLog([...old.flat(), ...burst(2000, MINUTE)]);
    const { page, recent, rows } = await visit(`${proxy.adminUrl}/?range=day`);
    const row = rows('Tails by model').filter({ hasText: 'old-1' });
    await row.waitFor();
    await shows(page.getByLabel('Filter by model')).toContain('old-0');
    expect(await row.locator('.swatch').count()).toBe(0);
    await row.click();
    await shows(recent.getByRole('button')).toMatch(/^(old-1\n){10}old-1$/);
    expect(await row.locator('.swatch').count()).toBe(1);
  });
});
