import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { freePort, runCli, startCli, tempDir } from '../support/processes.ts';
import { chat, event, readLog, SSE, startUpstream } from '../support/proxy.ts';
import { limitConcurrency } from '../support/slots.ts';

const KEY = 'sk-test-0123456789abcdef';
const SMALL = '--model m --shapes short/short --concurrency 1 --requests 3 --chains 0';

/** Runs a sweep. A flag in `flags` replaces the small default. */
async function sweep(url, flags = '', whileRunning = async (_child) => {}) {
  const args = `${flags.includes('--model') ? SMALL.replace('--model m ', '') : SMALL} ${flags}`;
  const env = { OPENAI_API_KEY: '', ANTHROPIC_API_KEY: '', MY_KEY: KEY };
  const running = startCli(['sweep', '--url', url, ...args.trim().split(' ')], { env });
  await whileRunning(running.child);
  const code = await running.exited;
  const dir = join(running.cwd, '.tailspan/tailspan-sweep');
  const records = () => readLog(dir);
  const log = () => JSON.stringify(records());
  return { ...running, code, dir, log, records, json: () => JSON.parse(running.stdout) };
}

/** A chat server. `handle` gets the response, the request's number from 1, and its body. */
async function serve(handle = (response, _number, _body) => answer(response)) {
  const seen = [];
  const { url } = await startUpstream(({ request, response, body: bytes }) => {
    if (request.url.endsWith('/metrics')) return void response.writeHead(404).end();
    const body = JSON.parse(bytes);
    handle(response, seen.push({ body, headers: request.headers, url: request.url }), body);
  });
  return { url, seen };
}

const { token } = chat;
const open = (response) => response.writeHead(200, SSE);
function answer(response, text = 'Hello', usage = { prompt_tokens: 7, completion_tokens: 64 }) {
  const finish = event({ choices: [{ index: 0, delta: {}, finish_reason: 'length' }], usage });
  open(response).end(`${token(text)}${finish}data: [DONE]\n\n`);
}
const refuse = (response, status, message, code) =>
  response
    .writeHead(status, { 'content-type': 'application/json' })
    .end(JSON.stringify({ error: { message, code } }));

const MESSAGE = [
  { type: 'message_start', message: { usage: { input_tokens: 7, output_tokens: 1 } } },
  { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
  { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: 'Hello' } },
  { type: 'content_block_stop', index: 0 },
  { type: 'message_delta', delta: { stop_reason: 'max_tokens' }, usage: { output_tokens: 3 } },
  { type: 'message_stop' },
];

test.each(['openai', 'anthropic'])('it finds the capacity of a server with four slots (%s)', async (api) => {
  const inSlot = limitConcurrency(4);
  const { url } = await serve(async (response) => {
    await inSlot(() => sleep(800));
    if (api === 'openai') answer(response, 'Hello', { prompt_tokens: 7, completion_tokens: 3 });
    else open(response).end(MESSAGE.map((data) => `event: ${data.type}\n${event(data)}`).join(''));
  });
  const run = await sweep(url, `--api ${api} --concurrency 2,4,12 --requests 4 --slo 0.5s,1.9s,1m --json`);
  expect(run.json().playbook).toMatchObject([
    {
      model: 'm',
      shape: 'short/short',
      saturatesAt: 4,
      slos: [
        { p95Ms: 500, concurrency: null },
        { p95Ms: 1900, concurrency: 4 },
        { p95Ms: 60_000, concurrency: 12, config: { maxConcurrent: 4 } },
      ],
    },
  ]);
  expect(run.json().cells.map((cell) => cell.tokens.output)).toEqual([12, 12, 12]);
});

test('it holds the concurrency exactly, sends what it announced, and logs only what it measured', async () => {
  const held = [];
  let most = 0;
  // After the probe, a request is answered only while five are open, until the last has arrived.
  const { url, seen } = await serve((response, number) => {
    most = Math.max(most, held.push(response));
    if (number === 1 || number === 22) for (const one of held.splice(0)) answer(one);
    else if (held.length === 5) answer(held.shift());
  });
  const run = await sweep(`${url}/v1`, '--concurrency 5 --requests 12 --json');
  expect(run.code).toBe(0);
  expect(most).toBe(5);
  expect(run.stderr).toContain(`It will send ${seen.length} requests`);
  expect(new Set(seen.map(({ body }) => body.messages[0].content.slice(0, 40))).size).toBe(seen.length);
  expect(seen[0]).toMatchObject({
    url: '/v1/chat/completions',
    body: { stream_options: { include_usage: true } },
  });
  expect(seen[0].headers.authorization).toBeUndefined();
  expect(run.records().map(({ inFlight, app }) => [inFlight, app])).toEqual(
    Array(12).fill([5, 'sweep:short/short']),
  );
  const report = JSON.parse((await runCli(['report', run.dir, '--json'])).stdout);
  expect(report.groups[0].measures.total).toMatchObject(run.json().cells[0].measures.total);
});

test('every failure is counted once, in its class', async () => {
  const failures = [
    (response) => refuse(response, 429, 'Slow down'),
    (response) => refuse(response, 400, 'Too long'),
    (response) => refuse(response, 503, 'Busy'),
    (response) => response.destroy(),
    (response) => open(response).end(token('Hel')),
    (response) => open(response).end(event({ error: { code: 'overloaded', message: 'Busy' } })),
    (response) => {
      const trickle = setInterval(() => response.write(token('and')), 50);
      open(response).on('close', () => clearInterval(trickle));
    },
  ];
  const { url, seen } = await serve((response, number) => (failures[number - 3] ?? answer)(response));
  const run = await sweep(url, '--requests 8 --timeout 2s --json');
  const [cell] = run.json().cells;
  expect(seen).toHaveLength(10);
  expect(cell.outcomes).toEqual({ ok: 1, upstream_error: 4, unreachable: 1, truncated: 1, aborted: 1 });
  expect(cell.failures).toEqual({
    429: 1,
    '4xx': 1,
    '5xx': 1,
    connection: 1,
    truncated: 1,
    bad_reply: 1,
    timeout: 1,
  });
  expect(cell.measures.total.n).toBe(2);
  expect(cell.measures.total.max).toBeGreaterThanOrEqual(2000);
  expect(run.records().filter(({ outcome }) => outcome === 'aborted')).toMatchObject([
    { error: 'timeout', stalls: [{ kind: 'total', limitMs: 2000 }] },
  ]);
  expect(run.json().playbook[0].slos[0].concurrency).toBeNull();
  expect(run.stderr).toContain('HTTP 400: Too long');
});

test('a timeout counts in the figures although the sweep itself was paused', async () => {
  const { url, seen } = await serve((response, number) => number !== 3 && answer(response));
  const run = await sweep(url, '--timeout 2s --json', async (child) => {
    await expect.poll(() => seen.length).toBe(3);
    child.kill('SIGSTOP');
    await sleep(500);
    child.kill('SIGCONT');
  });
  expect(run.json().cells[0]).toMatchObject({ failures: { timeout: 1 }, measures: { total: { n: 3 } } });
});

test('connections are reused, unless the server closes them after promising keep-alive', async () => {
  const connects = (run) => run.records().map(({ outcome, connectMs }) => [outcome, connectMs !== null]);
  expect(connects(await sweep((await serve()).url))).toEqual(Array(3).fill(['ok', false]));
  const closing = await serve((response) => {
    const { socket } = response;
    response.on('finish', () => socket.end());
    answer(response);
  });
  expect(connects(await sweep(closing.url))).toEqual(Array(3).fill(['ok', true]));
});

test('a chain feeds on its last reply, ends at a failure, and is a task in the report', async () => {
  const { url, seen } = await serve((response, number) =>
    number === 10 ? refuse(response, 500, 'Oops') : answer(response, `reply ${number}`),
  );
  const run = await sweep(url, '--chains 2 --steps 3 --json');
  const replies = seen[7].body.messages.filter(({ role }) => role === 'assistant');
  expect(replies.map(({ content }) => content)).toEqual(['reply 6', 'reply 7']);
  const [chains] = run.json().chains;
  expect(chains).toMatchObject({ chains: 2, completed: 1, requests: 5, failures: { '5xx': 1 } });
  const { groups } = JSON.parse((await runCli(['report', run.dir, '--by', 'app', '--json'])).stdout);
  const group = (app) => groups.find(({ key }) => key.app === app);
  expect(group('sweep:short/short').requests).toBe(3);
  expect(group('sweep:chain').measures.task.n).toBe(1);
  expect(group('sweep:chain').measures.task.max).toBeCloseTo(chains.measures.task.max, 0);
});

test('it settles on the fields that a strict server takes before it measures', async () => {
  const { url } = await serve((response, _number, body) => {
    if (body.max_tokens) refuse(response, 400, "Use 'max_completion_tokens' instead.");
    else if (body.stream_options) refuse(response, 422, 'Extra inputs are not permitted');
    else answer(response, 'Hello there', null);
  });
  const run = await sweep(url);
  expect(run.records()).toMatchObject(Array(3).fill({ outcome: 'ok', tokenSource: 'estimated' }));
  expect(run.stdout).toContain('~ marks an estimate');
});

test("a wrong key ends it at once with the provider's reason, and is not printed", async () => {
  const { url, seen } = await serve((response) => refuse(response, 401, `Incorrect API key: ${KEY}`));
  const run = await sweep(url, '--key-env MY_KEY');
  expect(seen.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${KEY}`]);
  expect(run).toMatchObject({ code: 1, stdout: '' });
  expect(run.stderr).toContain('m cannot be swept: HTTP 401: Incorrect API key: [key]');
  expect(run.stderr).not.toContain(KEY);
});

test('a key echoed in the middle of a run reaches no output', async () => {
  const { url } = await serve((response, number) =>
    number === 3 ? open(response).end(event({ error: { code: KEY, message: KEY } })) : answer(response),
  );
  const run = await sweep(url, '--key-env MY_KEY --json');
  expect(run.json().cells[0].failures).toEqual({ bad_reply: 1 });
  expect(run.stdout + run.stderr + run.log()).not.toContain(KEY);
});

test('a wrong second model is found before the first is measured', async () => {
  const { url, seen } = await serve((response, _number, { model }) =>
    model === 'typo' ? refuse(response, 404, 'No such model') : answer(response),
  );
  expect((await sweep(url, '--model m typo')).stderr).toContain(
    'typo cannot be swept: HTTP 404: No such model',
  );
  expect(seen).toHaveLength(2);
});

test('an address with no model behind it ends the sweep', async () => {
  const page = await serve((response) =>
    response.writeHead(200, { 'content-type': 'text/html' }).end('<p>Sign in'),
  );
  expect(await sweep(page.url)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is not a model's reply"),
  });
  const closed = `http://127.0.0.1:${await freePort()}`;
  expect(await sweep(closed)).toMatchObject({ code: 1, stderr: expect.stringContaining('ECONNREFUSED') });
});

test('a dry run sends and writes nothing', async () => {
  const { url, seen } = await serve();
  const run = await sweep(url, '--dry-run');
  expect(run.code).toBe(0);
  expect(run.stdout).toMatch(/It will send 5 requests.*\n.*about 250 input tokens and up to 320 output/);
  expect([...seen, ...readdirSync(run.cwd)]).toEqual([]);
});

test('Ctrl-C keeps what was measured, and blames the server for nothing', async () => {
  const { url, seen } = await serve((response, number) => number <= 8 && answer(response));
  const run = await sweep(url, '--concurrency 1,2,4 --json', async (child) => {
    await expect.poll(() => seen.length).toBe(10);
    child.kill('SIGINT');
  });
  expect(run.code).toBe(0);
  expect(run.json()).toMatchObject({
    interrupted: true,
    cells: [
      { concurrency: 1, requests: 3, partial: false },
      { concurrency: 2, requests: 1, partial: true, outcomes: { ok: 1 } },
    ],
  });
  expect(run.json().playbook[0].slos[1].concurrency).toBe(1);
  expect(run.records()).toHaveLength(4);
});

test("it sends the user's prompts, never the same one twice, and keeps them out of the log", async () => {
  const file = join(tempDir(), 'prompts.txt');
  writeFileSync(file, 'First secret\nSecond secret\n');
  const { url, seen } = await serve();
  const run = await sweep(url, `--prompts ${file} --shapes short/short,long/short --json`);
  const sent = seen.map(({ body }) => body.messages[0].content);
  expect(new Set(sent).size).toBe(sent.length);
  expect(sent.slice(0, 4)).toEqual([
    'First secret',
    'Second secret',
    expect.stringMatching(/^\[[a-z ]+\]\nFirst secret$/),
    expect.stringMatching(/^\[[a-z ]+\]\nSecond secret$/),
  ]);
  expect(run.json().cells.map(({ shape }) => shape)).toEqual(['file/short']);
  expect(run.log()).not.toContain('secret');
});

test('a control character in a name is escaped in the JSON', async () => {
  const run = await sweep((await serve()).url, '--model a\u009bb --json');
  expect(run.stdout).not.toContain('\u009b');
  expect(run.json().cells[0].model).toBe('a\u009bb');
});

test('the lines to paste are a valid config, and the page draws each model with its name as text', async () => {
  const run = await sweep(
    (await serve()).url,
    '--model <b>,m --concurrency 1,2 --slo 1m --html new/out.html',
  );
  const config = join(run.cwd, 'tailspan.yml');
  const [lines] = run.stdout.match(/ +maxConcurrent: \d+\n +maxQueueWait: .*\n/);
  writeFileSync(config, `upstreams:\n  - url: http://127.0.0.1:1\n${lines}`);
  expect((await runCli(['validate', config])).code).toBe(0);
  const page = readFileSync(join(run.cwd, 'new/out.html'), 'utf8');
  expect(page.match(/<polyline/g)).toHaveLength(4);
  expect(page).not.toContain('<b>');
});

test.each([
  ['--concurrency 1,0', '--concurrency: expected a whole number from 1 to 2000, but got "0"'],
  ['--requests 1.5', '--requests: expected a whole number'],
  ['--shapes tiny/short', '--shapes: expected prompt and output sizes'],
  ['--slo 5', '--slo: expected a duration above zero with a unit'],
  ['--slo ttfb=1s', 'after one of firstToken, firstContent, maxGap'],
  ['--rate 2', "cannot be used with option '--concurrency"],
  ['--duration 1s', "cannot be used with option '--requests"],
  ['--max-in-flight 5', '--max-in-flight needs --rate'],
  ['--api gemini', 'anthropic'],
  ['--key-env UNSET_KEY', 'UNSET_KEY is not set'],
  [`--key-env ${KEY}`, 'the one given is not set'],
  ['--html /dev/null/out.html', 'cannot write to /dev/null'],
  ['--html requests.jsonl', 'not a log'],
  ['--html .', 'or a folder'],
])('%s is refused before any request', async (flags, message) => {
  const { url, seen } = await serve();
  expect(await sweep(url, flags)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  expect(seen).toEqual([]);
});
