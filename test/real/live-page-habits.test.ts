// The page behaves as people expect a page to.
import { expect, test } from 'vitest';
import { call, shows, startSteered, useBrowser } from '../support/live-page.ts';
import { ago, burst, DAY, HOUR, MINUTE, startOverLog } from '../support/logged-proxy.ts';
import { describeWith } from '../support/needs.ts';
import { send } from '../support/proxy.ts';

const LLAMAS = ['70b', '405b'].map((size) => `accounts/fireworks/models/llama-v3p1-${size}-instruct`);

describeWith({ programs: ['chromium'] }, "the live page's habits", () => {
  const visit = useBrowser();

  test('choices live in the address, and Back closes the details', async () => {
    const wanted = ago(MINUTE, { model: 'wanted', firstTokenMs: 123 });
    const proxy = await startOverLog([wanted, ago(MINUTE)]);
    const { page, problems, recent, details, rows } = await visit(proxy.adminUrl);
    await page.getByLabel('Filter by model').selectOption('wanted');
    await page.getByRole('button', { name: 'First token' }).click();
    await page.getByRole('button', { name: 'Week' }).click();
    const address = `${proxy.adminUrl}/?model=wanted&measure=firstToken&range=week`;
    expect(page.url()).toBe(address);

    await page.reload();
    await shows(rows('Tails by model')).toContain('123 ms');
    await expect.poll(() => recent.count()).toBe(1);
    for (const close of [() => page.goBack(), () => page.keyboard.press('Escape'), () => page.goBack()]) {
      await recent.getByRole('button').click();
      await shows(details).toContain(wanted.id);
      await close();
      await expect.poll(async () => [await details.count(), page.url()]).toEqual([0, address]);
      await shows(page.locator(':focus')).toBe('wanted');
    }
    expect(problems).toEqual([]);
  });

  test('an id is found whatever its case, its quotes and the other filters, in the log too', async () => {
    const old = ago(30 * DAY, { model: 'old', providerRequestId: 'req_AbC' });
    const late = ago(MINUTE, { model: 'late' });
    const proxy = await startOverLog([old, ...burst(2000, HOUR), late]);
    const { page, recent } = await visit(`${proxy.adminUrl}/?model=m&outcome=stalled&range=hour`);
    for (const [typed, model] of [
      [` "${old.id.toLowerCase()}", `, 'old'],
      [`${proxy.adminUrl}/#id=${late.id}`, 'late'],
      ['REQ_abc', 'old'],
    ]) {
      await page.getByLabel('Filter by id').fill(typed);
      await shows(recent.getByRole('button')).toBe(model);
    }
  });

  test('rows hold still under the pointer, and the table is one stop for Tab', async () => {
    const { clock, proxy, stream } = await startSteered();
    const [first, second] = [await stream('first'), await stream('second'), await stream('third')];
    const { page, open } = await visit(proxy.adminUrl);
    const names = open.getByRole('button');
    await open.nth(1).hover();
    const box = await open.nth(1).boundingBox();

    await first.end();
    clock.advance(1500);
    await second.token();
    clock.advance(1500);
    await shows(open).toMatch(/^first\s+No longer.*second.*generating.*third.*stalled/s);
    expect(await open.nth(1).boundingBox()).toEqual(box);
    await page.mouse.move(0, 0);
    await shows(names).toBe('third\nsecond');

    await names.first().focus();
    await page.keyboard.press('ArrowDown');
    await shows(page.locator(':focus')).toBe('second');
    await page.keyboard.press('Home');
    await page.keyboard.press('Tab');
    await shows(page.locator(':focus')).toBe('Total');
  });

  test('a stall far down a list that is held still is named above it', async () => {
    const { clock, proxy, stream } = await startSteered();
    const healthy = [];
    for (let count = 0; count < 10; count++) healthy.push(await stream('healthy'));
    const stuck = await stream('stuck');
    const { page, open, details } = await visit(proxy.adminUrl);
    await open.first().hover();
    clock.advance(1500);
    await Promise.all(healthy.map(({ token }) => token()));
    clock.advance(1500);
    await shows(open.last()).toMatch(/^stuck.*stalled/s);
    await page.getByRole('button', { name: 'Newest stall: stuck' }).click();
    await shows(details).toContain(stuck.id);
  });

  test('a cut list says so, grows without a jump, and a double click leaves the details open', async () => {
    const proxy = await startOverLog(burst(60, MINUTE));
    const { page, recent, details } = await visit(proxy.adminUrl, { reducedMotion: 'reduce' });
    const more = page.getByRole('button', { name: 'Show more' });
    await page.locator('.charts').waitFor();
    await more.hover();
    await shows(page.locator('.more')).toContain('These are the latest 25.');
    const box = await recent.nth(24).boundingBox();
    await more.click();
    await shows(page.locator('.more')).toContain('These are the latest 50.');
    expect(await recent.nth(24).boundingBox()).toEqual(box);
    await more.click();
    await expect.poll(async () => [await recent.count(), await more.count()]).toEqual([60, 0]);

    await recent.last().getByRole('button').dblclick({ delay: 60 });
    await shows(details).toContain('It did not stall or fail');
    await page.mouse.click(20, 20);
    await expect.poll(() => details.count()).toBe(0);
  });

  test('long names are shown whole at any width, and a line keeps its colour', async () => {
    const proxy = await startOverLog(LLAMAS.map((model) => ago(MINUTE, { model, app: model })));
    const { page, recent, rows } = await visit(proxy.adminUrl);
    await expect.poll(() => recent.count()).toBe(2);
    await expect.poll(() => rows('Tails by model').count()).toBe(2);
    const cut = (boxes) =>
      boxes.filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.textContent);
    for (const width of [1280, 1050, 390]) {
      await page.setViewportSize({ width, height: 800 });
      await expect
        .poll(() => page.locator('html, section, .model, .model button, .app').evaluateAll(cut))
        .toEqual([]);
      // A column that is too narrow would break a badge into letters.
      expect((await recent.locator('.badge').first().boundingBox()).height).toBeLessThan(25);
    }

    const colours = () =>
      page.locator('.swatch').evaluateAll((swatches) => swatches.map(({ style }) => style.background));
    const before = await colours();
    await call(proxy, 'a-newcomer').done;
    await shows(rows('Tails by model')).toMatch(/^a-newcomer/);
    const after = await colours();
    expect([after.slice(1), new Set(after).size]).toEqual([before, 3]);
  });

  test("every time is in the browser's zone, which the page names", async () => {
    const record = ago(0, { at: '2026-07-27T08:00:00.250Z' });
    const proxy = await startOverLog([record]);
    const { page, recent, details } = await visit(`${proxy.adminUrl}/#id=${record.id}`, {
      timezoneId: 'Asia/Kolkata',
    });
    await shows(details).toContain('Jul 27, 2026 13:30:00.250 UTC+5:30');
    await shows(recent).toContain('13:30:00');
    await shows(page.locator('main')).toContain('Times are in UTC+5:30');
    expect(await page.locator('body').innerText()).not.toContain('08:00');
  });

  test('a stray GET is listed below the welcome, which stays until a model is called', async () => {
    const proxy = await startOverLog([]);
    await send(proxy.url, { method: 'GET', path: '/favicon.ico' }).done;
    const { page, recent } = await visit(proxy.adminUrl);
    await shows(recent).toContain('/favicon.ico');
    await shows(page.locator('main')).toMatch(/^Waiting for the first request/);
    await call(proxy, 'm').done;
    await shows(page.locator('main')).toMatch(/^Open streams/);
  });
});
