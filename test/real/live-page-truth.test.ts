// What the page shows is what was measured, and what is old says so.
import { expect, test } from 'vitest';
import { call, shows, startSteered, useBrowser } from '../support/live-page.ts';
import { ago, burst, DAY, GAP, HOUR, logOf, MINUTE, startOverLog } from '../support/logged-proxy.ts';
import { describeWith } from '../support/needs.ts';
import { freePort } from '../support/processes.ts';
import { budget, chat, startProxy } from '../support/proxy.ts';

const BUDGETS = [
  budget({ objectives: [{ measure: 'total', quantile: 'p95', limitMs: 1200 }], max: { stalled: 0.01 } }),
];

describeWith({ programs: ['chromium'] }, 'what the live page says', () => {
  const visit = useBrowser();
  const copied = async (page, name) => {
    const button = await page.getByRole('button', { name }).elementHandle();
    await button.click();
    await expect.poll(() => button.innerText()).toBe('Copied');
    return page.evaluate(() => navigator.clipboard.readText());
  };

  test("an open stream's wait is named for whose it is, and measured until now", async () => {
    const { clock, proxy, stream } = await startSteered({ upstream: { maxConcurrent: 2 } });
    const [stuck, unread] = [await stream('stuck'), await stream('unread')];
    clock.advance(20);
    await stuck.token();
    unread.exchange.response.pause();
    const snapshot = async (query) =>
      (await (await fetch(`${proxy.adminUrl}/api/streams?${query}`)).json())[0];
    const floodUntilBlocked = async () => {
      unread.response.write(chat.token('x'.repeat(60_000)).repeat(10));
      return (await snapshot('model=unread')).blockedNowMs;
    };
    await expect.poll(floodUntilBlocked).not.toBeNull();
    call(proxy, 'queued');
    await expect.poll(() => snapshot('model=queued')).toBeDefined();
    clock.advance(6000);

    const { problems, open, details } = await visit(`${proxy.adminUrl}/#id=${stuck.id}`);
    await shows(details.locator('.why')).toMatch(/nothing for 6 s; the ceiling is 2 s.*Cause: the provider/s);
    await shows(details.locator('.facts')).toContain('longest gap 6 s');
    await shows(details.locator('.tokens')).toContain('silent for 6 s');
    await shows(open.filter({ hasText: 'queued' })).toMatch(/stalled: in our queue\s+6 s\s+6 s/);
    const bar = await open.filter({ hasText: 'unread' }).locator('.track').getAttribute('aria-label');
    expect(bar).toMatch(/generating \d+ ms, slow client 6 s$/);
    expect(problems).toEqual([]);
  });

  test('the next morning, a link explains the request, its attempts and its task, and copies them', async () => {
    const task = { task: 'job', taskSource: 'header', firstTokenMs: 200, lastTokenMs: 990 };
    const attempt = { error: null, sent: true, tokensSoFar: 0, totalMs: 4000 };
    const hedged = ago(DAY, {
      ...task,
      ...{ model: 'hedged', replica: 'gpu-2:80', providerRequestId: 'req_B', outputTokens: 40 },
      ...{ firstTokenMs: 2300, lastTokenMs: 3990, committedMs: 4000, totalMs: 4000 },
      attempts: [
        {
          ...attempt,
          replica: 'gpu-1:80',
          reason: 'first',
          startMs: 0,
          firstTokenMs: 90,
          outcome: 'cancelled',
          stalls: GAP,
          won: false,
        },
        {
          ...attempt,
          replica: 'gpu-2:80',
          reason: 'stalled',
          startMs: 2100,
          firstTokenMs: 2300,
          outcome: 'ok',
          stalls: [],
          won: true,
        },
      ],
    });
    const before = ago(DAY + 5000, { ...task, model: 'before' });
    const others = [
      ago(MINUTE, { model: 'turn', transport: 'websocket' }),
      ago(MINUTE, { model: 'ack', timed: false }),
    ];
    const proxy = await startOverLog([before, hedged, ...burst(2000, HOUR), ...others], {
      publicUrl: 'https://ts.example/x',
    });
    const { page, problems, details, recent } = await visit(`${proxy.adminUrl}/#id=${hedged.id}`, {
      permissions: ['clipboard-read', 'clipboard-write'],
    });
    await shows(details).toMatch(/^hedged.*2 attempts.*held to 4 s.*first attempt/s);
    await shows(details.getByRole('list', { name: 'Attempts' })).toMatch(
      /gpu-1:80.*cancelled.*stalled: gap.*After a stall\s+on gpu-2:80.*won/s,
    );
    await shows(details.locator('.facts')).toContain('first token at 2.3 s, held until 4 s');
    expect(await copied(page, 'Copy link')).toBe(`https://ts.example/x/#id=${hedged.id}`);
    // As over plain HTTP, where a page has no clipboard to write to.
    await page.evaluate(() => Object.assign(navigator.clipboard, { writeText: undefined }) && null);
    expect(await copied(page, 'Copy for a ticket')).toMatch(/Provider request id: +req_B/);

    await shows(details.getByRole('list', { name: "The task's calls" })).toMatch(
      /^1\. before.*pause.*2\. hedged.*this call/s,
    );
    await details.getByRole('button', { name: 'before' }).click();
    await shows(details).toContain(before.id);
    await shows(recent).toMatch(/^ack.*not timed.*turn.*WebSocket turn/s);
    expect(problems).toEqual([]);
  });

  test('a request that a shutdown cut off says so', async () => {
    const cut = ago(MINUTE, { outcome: 'shutdown' });
    const { details } = await visit(`${(await startOverLog([cut])).adminUrl}/#id=${cut.id}`);
    await shows(details).toContain("Cause: tailspan's shutdown");
  });

  test('a range reads the log, and each figure says what it covers', async () => {
    const night = burst(30, 5 * HOUR, { totalMs: 1540, stalls: GAP, outcome: 'aborted' });
    const proxy = await startOverLog([...night, ...burst(220, MINUTE, { totalMs: 66 })], {
      budgets: BUDGETS,
    });
    const { page, problems, recent, rows } = await visit(proxy.adminUrl);
    const tails = rows('Tails by model');
    await shows(tails).toMatch(/250.*1.54 s.*p95 66 ms of 1.2 s\s+latest 200 only\s+ok/s);
    expect(await page.getByRole('application', { name: 'against test: p95 1.2 s' }).count()).toBe(1);

    await page.getByRole('button', { name: 'Day' }).click();
    await shows(tails).toMatch(/p95 ≥ 1.54 s of 1.2 s\s+over: unfinished\s+12% stalled, of 1% allowed/);
    await shows(page.getByRole('list', { name: 'Budgets' })).toMatch(
      /over\s+test total p95 ≥ 1.54 s.*over\s+test 12% stalled, of 1% allowed/s,
    );
    await shows(page.locator('.charts')).toContain('30 requests stalled and never finished');
    await page.getByRole('button', { name: 'Queue' }).click();
    await shows(page.locator('.charts')).toContain('No request here has a sample');

    await page.getByLabel('Filter by outcome').selectOption('stalled');
    await shows(recent).toMatch(/^m.*aborted/s);
    await page.getByRole('button', { name: 'Hour' }).click();
    await shows(page.locator('main')).toContain('No request in the last hour matches');
    expect(problems).toEqual([]);
  });

  test("a route that is slow or fails never shows another tab's figures, or the page as live", async () => {
    const proxy = await startOverLog(burst(30, MINUTE, { totalMs: 4440, firstTokenMs: 111 }));
    const { page, rows } = await visit(proxy.adminUrl);
    const section = page.getByRole('region', { name: 'Tails by model' });
    await shows(rows('Tails by model')).toContain('4.44 s');

    await page.route('**/api/tails?measure=firstToken', () => {});
    await page.getByRole('button', { name: 'First token' }).click();
    expect(await section.innerText()).not.toContain('4.44 s');
    await shows(section).toContain('not updating');
    await shows(page.getByRole('status')).toBe('partly stale');
    await page.getByRole('button', { name: 'Total' }).click();
    await shows(page.getByRole('status')).toBe('live');

    await page.route('**/api/requests?*', (route) => route.fulfill({ status: 502, body: 'Bad gateway' }));
    await shows(page.getByRole('region', { name: 'Requests' })).toContain('not updating');
    await shows(page.getByRole('status')).toBe('partly stale');
  });

  test('details that are open through a restart stop showing the stream as open', async () => {
    const admin = { host: '127.0.0.1', port: await freePort() };
    const { clock, proxy, stream } = await startSteered({ settings: { admin } });
    const stuck = await stream('stuck');
    clock.advance(3000);
    const { page, details, recent } = await visit(`${proxy.adminUrl}/#id=${stuck.id}`);
    await shows(details).toContain('stalled: gap');

    const held = [];
    await page.route('**/api/**', (route) => held.push(route));
    await shows(details).toMatch(/not updating.*This is the last that it said/s);
    await expect.poll(() => page.title()).toBe('disconnected · tailspan');
    const stopped = proxy.app.stop(0);
    clock.advance(0);
    await stopped;
    // A process that is killed leaves only the line of the stall.
    const next = await startProxy('http://127.0.0.1:9', { settings: { admin, log: logOf(proxy.stalls) } });
    await Promise.all(held.map((route) => route.abort()));
    await page.unroute('**/api/**');
    await shows(details).toMatch(/^stuck\s+unfinished.*req_stuck/s);

    await page.goto(`${next.adminUrl}/?find=${stuck.id}`);
    await shows(recent).toMatch(/^stuck.*unfinished/s);
    await page.goto(`${next.adminUrl}/#id=unknown`);
    await shows(details).toMatch(/^Request\s+Close\s+unknown: no request with this id .* in the log\.$/);
  });

  test('a hidden tab keeps the count in its title true, and asks for nothing else', async () => {
    const { clock, proxy, stream } = await startSteered();
    const stuck = await stream('stuck');
    clock.advance(3000);
    const { page, open } = await visit(proxy.adminUrl);
    await shows(open).toContain('stalled');
    await page.evaluate(() => void Object.defineProperty(document, 'hidden', { value: true }));
    await page.waitForRequest('**/api/overview');
    const asked = new Set();
    page.on('request', (request) => asked.add(new URL(request.url()).pathname));
    await stuck.end();
    await expect.poll(() => page.title()).toBe('tailspan');
    expect([...asked].filter((path) => path !== '/api/overview')).toEqual([]);
  });
});
