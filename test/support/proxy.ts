// The real proxy, in this process or as the built command, and an upstream that a test steers by hand.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer, request as httpRequest } from 'node:http';
import { join } from 'node:path';
import { vi } from 'vitest';
import { startApp } from '../../src/app/app.ts';
import { DEFAULT_SETTINGS, DEFAULT_UPSTREAM } from '../../src/core/settings.ts';
import { atEnd, startCli } from './processes.ts';

/** Waits until `read` gives something truthy, and returns it. */
export const until = (read) => vi.waitUntil(read, { timeout: 30_000, interval: 2 });

/** Starts any server on a free loopback port, and closes it when the test file is done. */
export async function listenOnLoopback(server, scheme = 'http') {
  const sockets = new Set();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const { port } = server.address();
  return { url: `${scheme}://127.0.0.1:${port}`, port, server, sockets };
}

/**
 * A mock upstream. Each request is read whole and kept in `calls` as `{ request, response, body, closed }`.
 * `answer(call)` replies to it; without one, take it with `next()` and write to its response yourself.
 */
export async function startUpstream(answer) {
  const calls = [];
  let taken = 0;
  const server = createServer({ maxHeaderSize: 256 * 1024 }, (request, response) => {
    const chunks = [];
    request.on('data', (chunk) => chunks.push(chunk));
    request.on('end', () => {
      const call = { request, response, body: Buffer.concat(chunks), closed: false };
      response.on('close', () => {
        call.closed = true;
      });
      calls.push(call);
      answer?.(call);
    });
  });
  const next = () => {
    const index = taken++;
    return until(() => calls[index]);
  };
  return { ...(await listenOnLoopback(server)), calls, next };
}

/** A budget with only what a test cares about. */
export const budget = (fields) => ({ name: 'test', match: {}, stall: {}, objectives: [], ...fields });

/**
 * The proxy in this process. `upstream` is a URL or a partial Upstream, or a list of them;
 * `settings` overrides the defaults, and the rest (such as `clock`) goes to `startApp`.
 */
export async function startProxy(upstream, { settings = {}, ...options } = {}) {
  const records = [];
  const stalls = [];
  const loopback = { host: '127.0.0.1', port: 0 };
  const upstreams = [upstream]
    .flat()
    .map((entry) => ({ ...DEFAULT_UPSTREAM, ...(typeof entry === 'string' ? { url: entry } : entry) }));
  const collector = {
    name: 'test',
    onRecord: (line) => records.push(line),
    onStall: (line) => stalls.push(line),
  };
  const app = await startApp(
    { ...DEFAULT_SETTINGS, listen: loopback, admin: loopback, log: null, upstreams, ...settings },
    {
      instance: randomUUID(),
      proxyEnv: {},
      estimateDeadlineMs: 30_000,
      ...options,
      sinks: [collector, ...(options.sinks ?? [])],
    },
  );
  atEnd(async () => {
    const stopped = app.stop(0);
    options.clock?.advance?.(0);
    await stopped;
  });
  let taken = 0;
  return {
    app,
    url: app.proxyUrl,
    adminUrl: app.adminUrl,
    upstreams,
    records,
    stalls,
    /** The next record that this method has not yet returned. */
    nextRecord() {
      const index = taken++;
      return until(() => records[index]);
    },
    metrics: () => scrape(app.adminUrl),
    /** The records so far of the open requests. */
    streams: async (query = '') => (await fetch(`${app.adminUrl}/api/streams?${query}`)).json(),
  };
}

/** `tailspan serve` as a child process on free ports. `lines()` reads its log. */
export async function startServe(args, options) {
  const running = startCli(['serve', '--listen', '127.0.0.1:0', '--admin', '127.0.0.1:0', ...args], options);
  const [, adminUrl] = await until(() => {
    if (running.child.exitCode !== null) throw new Error(`serve exited: ${running.stderr}`);
    return /Live page +(\S+)\/\n/.exec(running.stderr);
  });
  const [, url] = /Base URL +(https?:\/\/[^/\s]+)/.exec(running.stderr);
  const lines = () => readLog(join(running.cwd, '.tailspan'));
  const records = () => lines().filter((line) => line.type === 'request');
  return Object.assign(running, { url, adminUrl, lines, records, metrics: () => scrape(adminUrl) });
}

/** Every whole line in a log folder. */
export function readLog(dir) {
  let names = [];
  try {
    names = readdirSync(dir).filter((name) => name.endsWith('.jsonl'));
  } catch {}
  return names
    .sort()
    .flatMap((name) => readFileSync(join(dir, name), 'utf8').split('\n').slice(0, -1).filter(Boolean))
    .map((line) => JSON.parse(line));
}

/** A scrape: its `text`, its `samples`, and `sum(name, labels)` over the series that have those labels. */
export async function scrape(adminUrl, headers = {}) {
  const text = await (await fetch(`${adminUrl}/metrics`, { headers })).text();
  const samples = [...text.matchAll(/^(\w+)(?:\{((?:\w+="(?:[^"\\]|\\.)*",?)*)\})? (\S+)/gm)].map(
    ([, name, labels = '', value]) => ({
      name,
      labels: Object.fromEntries(
        [...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map((pair) => pair.slice(1)),
      ),
      value: Number(value),
    }),
  );
  const sum = (name, labels = {}) => {
    const found = samples.filter(
      (sample) =>
        sample.name === name && Object.entries(labels).every(([key, value]) => sample.labels[key] === value),
    );
    return found.length === 0 ? null : found.reduce((total, { value }) => total + value, 0);
  };
  return { text, samples, sum };
}

export const CHAT = { model: 'm', stream: true, messages: [{ role: 'user', content: 'Hello' }] };

/**
 * Sends a request with Node's plain client, which decodes nothing; by default a streamed chat call.
 * The result fills in as the reply comes. `done` settles with it, `complete` telling a whole reply from a broken one.
 */
export function send(
  base,
  { path = '/v1/chat/completions', method = 'POST', headers = {}, body = CHAT, ...rest } = {},
) {
  const request = httpRequest(base, { path, method, headers, maxHeaderSize: 256 * 1024, ...rest });
  const chunks = [];
  const exchange = {
    request,
    response: null,
    status: null,
    headers: null,
    complete: false,
    bytes: () => Buffer.concat(chunks),
    text: () => Buffer.concat(chunks).toString(),
    close: () => request.destroy(),
  };
  exchange.done = new Promise((resolve) => {
    request.on('error', () => exchange.response === null && resolve(exchange));
    request.on('response', (response) => {
      Object.assign(exchange, { response, status: response.statusCode, headers: response.headers });
      response.on('data', (chunk) => chunks.push(chunk)).on('error', () => {});
      response.on('close', () => resolve(Object.assign(exchange, { complete: response.complete })));
    });
  });
  const isRaw = typeof body === 'string' || Buffer.isBuffer(body);
  if (method === 'GET' || method === 'HEAD') request.end();
  else if (body !== null) request.end(isRaw ? body : JSON.stringify(body));
  return exchange;
}

export const SSE = { 'content-type': 'text/event-stream' };
export const event = (payload) => `data: ${JSON.stringify(payload)}\n\n`;

/** Events of an OpenAI chat stream. */
export const chat = {
  delta: (delta) => event({ model: 'm-1', choices: [{ index: 0, delta, finish_reason: null }] }),
  token: (content = ' word') => chat.delta({ content }),
  finish: event({ choices: [{ index: 0, delta: {}, finish_reason: 'stop' }] }),
  usage: (input, output) =>
    event({ choices: [], usage: { prompt_tokens: input, completion_tokens: output } }),
  done: 'data: [DONE]\n\n',
  end: (input = 7, output = 2) => chat.finish + chat.usage(input, output) + chat.done,
};

/** An `answer` for `startUpstream`: a whole two-token stream at once. */
export const answerChat = ({ response }) =>
  response.writeHead(200, SSE).end(chat.token() + chat.token() + chat.end());
