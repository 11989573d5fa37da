// What reading a full log for the live page costs the proxy. It writes about 1 GB to a temporary folder.
import { appendFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { startApp } from '../dist/app/app.js';
import { newRequestId } from '../dist/core/ids.js';
import { seededRandom } from '../dist/core/random.js';
import { DEFAULT_SETTINGS, DEFAULT_UPSTREAM } from '../dist/core/settings.js';
import { LineParser } from '../dist/log/parse-line.js';

const FILES = 10;
const REQUESTS = 1_000_000;
const SPAN_MS = 6.9 * 86_400_000;

const dir = mkdtempSync(join(tmpdir(), 'tailspan-bench-'));
process.on('exit', () => rmSync(dir, { recursive: true }));
const oldId = writeLog();
const loopback = { host: '127.0.0.1', port: 0 };
const objectives = ['total', 'firstToken', 'task'].map((measure) => ({
  measure,
  quantile: 'p95',
  limitMs: 2000,
}));
const { adminUrl } = await startApp({
  ...DEFAULT_SETTINGS,
  listen: loopback,
  admin: loopback,
  log: { dir, maxBytes: 2e9 },
  upstreams: [{ ...DEFAULT_UPSTREAM, url: 'http://127.0.0.1:9' }],
  budgets: [{ name: 'all', match: {}, stall: {}, objectives, max: { failed: 0.01 } }],
});
const get = async (route) => {
  const reply = await fetch(`${adminUrl}/api/${route}`);
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
};
await get('streams');

const CASES = {
  'the history, whole': async () => {
    while ((await get('overview')).log === 'reading') await sleep(100);
  },
  'a link to an old request': () => get(`requests/${oldId}`),
  'a search that finds nothing': () => get('requests?range=all&id=req_none'),
  hour: () => get('tails?range=hour'),
  day: () => get('tails?range=day'),
  week: async () => console.log('requests in the week:', (await get('tails?range=week')).window.requests),
};
const results = {};
for (const [name, run] of Object.entries(CASES)) {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  const [cpuBefore, rssBefore] = [process.cpuUsage(), process.memoryUsage.rss()];
  let peak = rssBefore;
  const watch = setInterval(() => {
    peak = Math.max(peak, process.memoryUsage.rss());
  }, 20);
  delay.enable();
  await run();
  delay.disable();
  clearInterval(watch);
  const { user, system } = process.cpuUsage(cpuBefore);
  results[name] = {
    'CPU s': Number(((user + system) / 1e6).toFixed(1)),
    'peak MB more': Math.round((peak - rssBefore) / 1e6),
    'MB more after': Math.round((process.memoryUsage.rss() - rssBefore) / 1e6),
    'loop delay p99 ms': Number((delay.percentile(99) / 1e6).toFixed(1)),
  };
}
console.table(results);
process.exit();

/** Twelve models, five apps, tasks of four calls and a rare stall. Returns the id of an early request. */
function writeLog() {
  const random = seededRandom(1);
  const fields = {
    type: 'request',
    api: 'openai.chat',
    method: 'POST',
    path: '/v1/chat/completions',
    status: 200,
  };
  const blank = new LineParser().parse(
    JSON.stringify({ ...fields, traceId: 'a'.repeat(32), firstTokenMs: 1 }),
  );
  const firstAt = Date.now() - SPAN_MS;
  let [path, text, earlyId] = ['', '', ''];
  for (let index = 0; index < REQUESTS; index++) {
    const atEpochMs = Math.round(firstAt + (SPAN_MS * index) / REQUESTS);
    const at = new Date(atEpochMs).toISOString();
    if (index % (REQUESTS / FILES) === 0)
      path = join(dir, `tailspan-${at.replace(/[-:.]/g, '')}-00000000.jsonl`);
    const totalMs = Math.round(random() * 30_000) / 10;
    const record = {
      ...blank,
      id: newRequestId(atEpochMs),
      at,
      model: `accounts/fireworks/models/llama-v3p1-${index % 12}b-instruct`,
      app: `app-${index % 5}`,
      task: `task-${index >> 2}`,
      firstTokenMs: Math.round(totalMs / 4),
      totalMs,
      stalls: index % 50_000 === 7 ? [{ kind: 'gap', atMs: 2000, limitMs: 1500, cause: 'provider' }] : [],
    };
    if (index === 1000) earlyId = record.id;
    text += `${JSON.stringify(record)}\n`;
    if ((index + 1) % 1000 > 0) continue;
    appendFileSync(path, text);
    text = '';
  }
  return earlyId;
}
