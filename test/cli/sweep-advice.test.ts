import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startCli } from '../support/processes.ts';
import { chat, readLog, SSE, startUpstream } from '../support/proxy.ts';

const KEY = 'test-0123456789abcdef';

async function sweep(url, flags, whileRunning = async (_child) => {}) {
  const args = ['sweep', '--url', url, ...`--shapes short/short --chains 0 ${flags}`.split(' ')];
  const running = startCli(args, { env: { OPENAI_API_KEY: '', MY_KEY: KEY } });
  await whileRunning(running.child);
  const code = await running.exited;
  return { ...running, code, json: () => JSON.parse(running.stdout) };
}

/** A server that lists `models`, answers after `delayMs`, and refuses what does not fit in its slots. */
async function serve({ models = ['only'], delayMs = 0, slots = Infinity } = {}) {
  const seen = [];
  let busy = 0;
  const { url } = await startUpstream(({ request, response }) => {
    seen.push(request);
    if (request.method === 'GET') return response.end(JSON.stringify({ data: models.map((id) => ({ id })) }));
    if (busy >= slots) return response.writeHead(429).end();
    busy++;
    setTimeout(() => {
      busy--;
      response.writeHead(200, SSE).end(chat.token() + chat.end(321, 64));
    }, delayMs);
  });
  return { url, seen };
}

test("a sweep at a rate sends what it announced to the server's only model, and judges each SLO's measure", async () => {
  const { url, seen } = await serve({ delayMs: 20 });
  const run = await sweep(url, '--rate 10,20 --duration 500ms --slo firstToken=5ms,1m --json');
  const { cells, playbook, estimate } = run.json();
  expect(seen[0].url).toBe('/v1/models');
  expect(seen.filter(({ method }) => method === 'POST')).toHaveLength(estimate.requests);
  expect(cells).toMatchObject([
    {
      model: 'only',
      rate: 10,
      concurrency: null,
      outcomes: { ok: 5 },
      goodput: 0,
      tokens: { meanInput: 321 },
    },
    { rate: 20, outcomes: { ok: 10 } },
  ]);
  expect(playbook[0].slos).toMatchObject([
    { measure: 'firstToken', p95Ms: 5, rate: null },
    { measure: 'total', p95Ms: 60_000, rate: 20, concurrency: null },
  ]);
});

test('a request that waits for the bound is timed from when it was due, in the log too', async () => {
  const { url } = await serve({ delayMs: 100, slots: 1 });
  const run = await sweep(url, '--rate 1000 --requests 8 --max-in-flight 1 --json');
  const [cell] = run.json().cells;
  expect(cell).toMatchObject({ outcomes: { ok: 8 }, maxInFlight: 1, heldBack: 8 });
  expect(cell.measures.firstToken.max).toBeGreaterThan(850);
  expect(cell.requestsPerSecond).toBeLessThan(20);
  const last = readLog(join(run.cwd, '.tailspan/tailspan-sweep')).at(-1);
  expect(last).toMatchObject({ app: 'sweep:short/short@1000/s', totalMs: cell.measures.total.max });
  expect(last.queueMs).toBeGreaterThan(750);
});

test("a pause of the sweep's own counts in the times, and is not blamed on the server", async () => {
  const { url, seen } = await serve();
  const run = await sweep(url, '--model m --rate 40 --duration 2s --json', async (child) => {
    await expect.poll(() => seen.length).toBeGreaterThan(10);
    child.kill('SIGSTOP');
    await sleep(800);
    child.kill('SIGCONT');
  });
  const [cell] = run.json().cells;
  expect(cell).toMatchObject({ outcomes: { ok: 80 }, generatorLimited: true });
  expect(cell.measures.total.p95).toBeGreaterThan(100);
});

test('a closed loop with a duration cannot announce its cost, and measures whole cells', async () => {
  const { url } = await serve({ delayMs: 20 });
  const { cells, estimate } = (await sweep(url, '--concurrency 2 --duration 300ms --slo 1m --json')).json();
  expect(estimate.requests).toBeNull();
  expect(cells).toMatchObject([
    { partial: false, unmeasured: { requests: 3 }, goodput: cells[0].requestsPerSecond },
  ]);
  expect(cells[0].goodput).toBeGreaterThan(0);
});

test('a level that is refused has no throughput, is not drawn under the SLO, and ends the advice', async () => {
  const { url } = await serve({ delayMs: 1000, slots: 2 });
  const run = await sweep(url, '--concurrency 2,8 --requests 2 --slo 1m --html out.html');
  expect(run.stdout).toMatch(/\n +8 +0\/2 +0! +0! +0! .*429: 2\n/);
  expect(run.stdout).toMatch(/\n +2 +[\d.]+ m?s\* /);
  expect(run.stdout).not.toContain('higher levels');
  expect(run.stdout).toMatch(/Recommendation\n- Run only at up to 2 at once\..*maxConcurrent: 2\n[^\n]*\n$/s);
  const page = readFileSync(join(run.cwd, 'out.html'), 'utf8');
  expect(page).toContain('Not drawn, since too much failed: only short/short x8.');
  expect(page).toContain('data-title="total p95"');
});

test.each([
  [['a', 'b'], 'the server has 2 models: a, b'],
  [[], 'the server lists no model'],
  [[null], 'it is no such list'],
])('without --model, a server that lists %j is not swept', async (models, message) => {
  const { url, seen } = await serve({ models });
  expect(await sweep(url, '--json')).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(seen).toHaveLength(1);
});

test('a dry run does not ask for the list of models', async () => {
  const { url, seen } = await serve();
  expect((await sweep(url, '--rate 2 --duration 1m --dry-run')).stdout).toContain('120 measured in 1 cell');
  expect(seen).toEqual([]);
});

test("an Azure deployment is its own model, and gets its key in Azure's header", async () => {
  const { url, seen } = await serve();
  const flags = '--concurrency 1 --requests 1 --key-env MY_KEY --json';
  const run = await sweep(`${url}/openai/deployments/prod?api-version=1`, flags);
  expect(run.json().cells).toMatchObject([{ model: 'prod', outcomes: { ok: 1 } }]);
  expect(seen[0].url).toBe('/openai/deployments/prod/chat/completions?api-version=1');
  expect(seen[0].headers['api-key']).toBe(KEY);
});

test.each([
  ['--rate 0', '--rate: expected requests a second'],
  ['--rate 0.1 --duration 1s', 'makes 0 requests'],
  ['--rate 1000 --duration 1h', 'makes 3600000 requests'],
  ['--duration 60', '--duration: expected a duration'],
])('%s is refused before any request', async (flags, message) => {
  const { url, seen } = await serve();
  expect(await sweep(url, flags)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(seen).toEqual([]);
});

test('a server that reads only part of a prompt is named, also in the advice', async () => {
  const { url } = await serve();
  const run = await sweep(url, '--shapes 300/64,8000/64 --concurrency 1 --requests 20 --slo 1m');
  const text = run.stdout.replace(/\s+/g, ' ');
  expect(text).toMatch(/cut the prompts short[^(]*\(only 8000\/64[^,)]*\)/);
  expect(text).toContain('The server read only part of the prompts');
});
