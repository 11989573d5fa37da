import { expect, test } from 'vitest';
import { call, shows, startSteered, useBrowser } from '../support/live-page.ts';
import { describeWith } from '../support/needs.ts';
import { freePort } from '../support/processes.ts';
import { answerChat, budget, startProxy, startUpstream } from '../support/proxy.ts';

describeWith({ programs: ['chromium'] }, 'the live page in Chromium', () => {
  const visit = useBrowser();

  test('a stall rises to the top while its stream is open, clears, and stays in its record', async () => {
    const { clock, proxy, stream } = await startSteered();
    const { page, problems, open, recent } = await visit(proxy.adminUrl);
    await shows(page.locator('main')).toContain(`curl -N ${proxy.url}/v1/chat/completions`);

    const traceId = '4bf92f3577b34da6a3ce929d0e0e4736';
    const healthy = await stream('healthy');
    const stuck = await stream('stuck', {
      'x-tailspan-app': 'support',
      'x-tailspan-task': 'ticket-7',
      traceparent: `00-${traceId}-00f067aa0ba902b7-01`,
    });
    await shows(open).toMatch(/^healthy.*generating.*stuck.*support.*generating/s);

    clock.advance(1500);
    await healthy.token();
    clock.advance(1500);
    await shows(open).toMatch(/^stuck.*stalled: gap.*healthy.*generating/s);
    await expect.poll(() => page.title()).toContain('1 stalled');

    await page.getByLabel('Filter by id').fill(stuck.id);
    await shows(recent).toMatch(/^stuck.*stalled: gap/s);

    await healthy.token();
    await stuck.token();
    await shows(open).toMatch(/^healthy.*stuck.*recovered/s);
    await stuck.end();
    await shows(recent).toMatch(/^stuck.*ok.*stalled: gap/s);
    await recent.click();
    const details = page.getByRole('dialog');
    await shows(details).toMatch(
      /headers at.*first token at.*longest gap 3 s.*7 in.*gap at 2.*Last token.*Flushed/s,
    );
    await shows(details).toMatch(new RegExp(`${stuck.id}.*${traceId}.*ticket-7`, 's'));
    expect(page.url()).toBe(`${proxy.adminUrl}/?find=${stuck.id}#id=${stuck.id}`);

    await page.reload();
    await shows(details).toContain(traceId);
    expect(problems).toEqual([]);
  });

  test('the focus survives rows that move, end or leave the list', async () => {
    const { clock, proxy, stream } = await startSteered();
    const [first, second, third] = [await stream('first'), await stream('second'), await stream('third')];
    const { page, problems, open, recent } = await visit(proxy.adminUrl);
    const focused = page.locator(':focus');
    await open.getByRole('button', { name: 'third' }).focus();

    clock.advance(1500);
    await Promise.all([first.token(), second.token()]);
    clock.advance(1500);
    await shows(open).toMatch(/^third.*stalled/s);
    expect(await focused.innerText()).toBe('third');

    await third.end();
    await shows(open).toMatch(/^third\s+No longer in this list/);
    await page.keyboard.press('Enter');
    await shows(page.getByRole('dialog')).toContain(third.id);
    await page.keyboard.press('Escape');
    await shows(focused).toBe('third');

    await recent.getByRole('button', { name: 'third' }).focus();
    // The second burst pushes the row off the list, and older rows past it.
    for (const burst of [10, 20]) {
      for (let count = 1; count <= burst; count++) await (await stream(`${count} of ${burst}`)).end();
      await shows(recent).toContain(`${burst} of ${burst}`);
      expect(await focused.innerText()).toBe('third');
    }
    expect(problems).toEqual([]);
  });

  test('tails, verdicts and filters work at phone width, and names stay text', async () => {
    const markup = `<img src=x onerror=alert(1)>${'w'.repeat(200)}`;
    const upstream = await startUpstream(answerChat);
    const objectives = [{ measure: 'total', quantile: 'p95', limitMs: 0.01 }];
    const proxy = await startProxy(upstream.url, { settings: { budgets: [budget({ objectives })] } });
    await call(proxy, markup, { 'x-tailspan-app': markup }).done;
    for (let count = 0; count < 30; count++) await call(proxy, 'busy').done;
    const phone = { viewport: { width: 360, height: 740 }, colorScheme: 'dark' };
    const { page, problems, recent, rows } = await visit(proxy.adminUrl, phone);

    await shows(rows('Tails by model')).toMatch(/^<img.*thin: n = 1.*busy.*over by/s);
    await shows(page.locator('main')).toContain('Latest requests (31)');
    await page.getByRole('button', { name: 'First token' }).click();
    await shows(rows('Tails by model')).toContain('no objective');

    await page.getByLabel('Filter by app').selectOption(markup);
    await expect.poll(() => recent.count()).toBe(1);
    await recent.getByRole('button').click();
    await shows(page.getByRole('dialog').getByRole('heading', { level: 2 })).toBe(markup);
    expect(await page.locator('img[src=x]').count()).toBe(0);
    const overflowing = (elements) => elements.filter((box) => box.scrollWidth > box.clientWidth).length;
    expect(await page.locator('html, section, dialog').evaluateAll(overflowing)).toBe(0);
    expect(problems).toEqual([]);
  });

  test('says when the proxy has gone, and recovers when it is back', async () => {
    const upstream = await startUpstream(answerChat);
    const settings = { admin: { host: '127.0.0.1', port: await freePort() } };
    const before = await startProxy(upstream.url, { settings });
    await call(before, 'before').done;
    const { page, recent } = await visit(before.adminUrl);
    await shows(recent).toContain('before');

    await before.app.stop(0);
    await shows(page.getByRole('alert')).toContain('The proxy is not answering');
    await call(await startProxy(upstream.url, { settings }), 'after').done;
    await shows(recent).toMatch(/^after/);
    await shows(page.getByRole('status')).toBe('live');
  });

  test("the token is given in the browser's own password prompt", async () => {
    const proxy = await startProxy('http://127.0.0.1:9', { settings: { adminToken: 'sésame' } });
    const as = (password) => visit(proxy.adminUrl, { httpCredentials: { username: '', password } });
    await shows((await as('wrong')).page.locator('body')).toContain('This needs TAILSPAN_ADMIN_TOKEN');
    const { page, problems } = await as('sésame');
    await shows(page.locator('main')).toContain('Waiting for the first request');
    expect(problems).toEqual([]);
  });
});
