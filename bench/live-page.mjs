// What open pages cost the proxy. The proxy runs here; its upstream, clients and readers run in a child.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { startApp } from '../dist/app/app.js';
import { DEFAULT_SETTINGS, DEFAULT_UPSTREAM } from '../dist/core/settings.js';

const OPEN_STREAMS = 5000;
const FINISHED = 2000;
const SECONDS = 15;
const PAGE = ['overview', 'streams?limit=50', 'requests?limit=25', 'tails'];
const CASES = {
  'no reader': [],
  '1 page': PAGE,
  '10 pages': Array(10).fill(PAGE).flat(),
  'all streams and the report': ['streams', 'report'],
};

await (process.send ? serveLoad() : measure());
process.exit();

async function measure() {
  const child = fork(new URL(import.meta.url));
  const reply = async () => (await once(child, 'message'))[0];
  const loopback = { host: '127.0.0.1', port: 0 };
  const upstreams = [{ ...DEFAULT_UPSTREAM, url: await reply() }];
  const settings = { ...DEFAULT_SETTINGS, listen: loopback, admin: loopback, log: null, upstreams };
  const { proxyUrl, adminUrl } = await startApp(settings, { proxyEnv: {} });
  child.send({ proxyUrl, adminUrl });
  await reply();
  const results = {};
  for (const [name, routes] of Object.entries(CASES)) {
    const delay = monitorEventLoopDelay({ resolution: 1 });
    const before = process.cpuUsage();
    delay.enable();
    child.send(routes);
    await reply();
    delay.disable();
    const { user, system } = process.cpuUsage(before);
    const round = (value) => Number(value.toFixed(1));
    results[name] = {
      'CPU % of a core': round((user + system) / (SECONDS * 1e4)),
      'loop delay p99 ms': round(delay.percentile(99) / 1e6),
      'p99.9 ms': round(delay.percentile(99.9) / 1e6),
      'max ms': round(delay.max / 1e6),
    };
  }
  console.table(results);
}

async function serveLoad() {
  process.on('disconnect', () => process.exit());
  const token = 'data: {"choices":[{"index":0,"delta":{"content":"word"}}]}\n\n';
  const upstream = createServer((incoming, response) => {
    incoming.resume();
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(token);
    if (incoming.headers['x-finish']) response.end('data: [DONE]\n\n');
  });
  await once(upstream.listen(0, '127.0.0.1'), 'listening');
  process.send(`http://127.0.0.1:${upstream.address().port}`);
  const [{ proxyUrl, adminUrl }] = await once(process, 'message');
  const call = async (index, headers) => {
    const body = JSON.stringify({ model: `m${index % 6}`, stream: true, messages: [] });
    const sent = request(`${proxyUrl}/v1/chat/completions`, { method: 'POST', headers }).end(body);
    (await once(sent, 'response'))[0].resume();
  };
  for (let index = 0; index < FINISHED; index++) await call(index, { 'x-finish': '1' });
  for (let index = 0; index < OPEN_STREAMS; index++) await call(index, {});
  // Past the default gap ceiling, so that no case pays for flagging the streams.
  await sleep(32_000);
  process.send('ready');
  for (;;) {
    const [routes] = await once(process, 'message');
    const read = async (route) => (await fetch(`${adminUrl}/api/${route}`)).arrayBuffer();
    for (let second = 0; second < SECONDS; second++) await Promise.all([sleep(1000), ...routes.map(read)]);
    process.send('done');
  }
}
