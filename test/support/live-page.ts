// The live page in Chromium, and proxies for it to show.
import { chromium } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { fakeClock } from './fake-clock.ts';
import { which } from './needs.ts';
import { budget, CHAT, chat, SSE, send, startProxy, startUpstream } from './proxy.ts';

const QUIET_FLAGS = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

/** Gives a suite its browser, and returns `visit`. */
export function useBrowser() {
  let browser = null;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: which('chromium'), args: QUIET_FLAGS });
  });
  afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
  afterAll(() => browser.close());

  /** `problems` collects console errors, exceptions and requests to anywhere but the admin port. */
  return async function visit(url, { prepare, ...options } = {}) {
    const page = await (await browser.newContext(options)).newPage();
    const problems = [];
    page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('request', (request) => {
      if (new URL(request.url()).host !== new URL(url).host) problems.push(request.url());
    });
    await prepare?.(page);
    await page.goto(url);
    const rows = (name) => page.getByRole('table', { name }).locator('tbody tr');
    return {
      page,
      problems,
      open: rows('Open streams'),
      recent: rows(/^Requests$/),
      details: page.getByRole('dialog'),
      rows,
    };
  };
}

export const shows = (locator) => expect.poll(async () => (await locator.allInnerTexts()).join('\n'));
export const call = (proxy, model, headers) => send(proxy.url, { body: { ...CHAT, model }, headers });

/** A proxy on a clock that the test moves, where 2 s of silence is a stall. */
export async function startSteered({ settings = {}, upstream: limits = {} } = {}) {
  const clock = fakeClock();
  const upstream = await startUpstream();
  const budgets = [budget({ stall: { gapMs: 2000, firstTokenMs: 2000, clientMs: 2000 } })];
  const proxy = await startProxy(
    { url: upstream.url, ...limits },
    { clock, settings: { budgets, ...settings } },
  );
  async function stream(model, headers) {
    const exchange = call(proxy, model, headers);
    const { response } = await upstream.next();
    response.writeHead(200, { ...SSE, 'x-request-id': `req_${model}` });
    const token = async () => {
      const before = exchange.text();
      response.write(chat.token());
      await expect.poll(exchange.text).not.toBe(before);
    };
    await token();
    const end = () => response.end(chat.end(7, 2)) && exchange.done;
    return { id: exchange.headers['x-tailspan-id'], token, end, exchange, response };
  }
  return { clock, proxy, stream };
}
