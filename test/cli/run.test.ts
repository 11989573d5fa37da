import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT } from '../support/needs.ts';
import { BIN, startCli, tempDir } from '../support/processes.ts';
import { answerChat, chat, readLog, SSE, startUpstream, until } from '../support/proxy.ts';

const JSON_TYPE = { 'content-type': 'application/json' };
const openai = await startUpstream(answerChat);
const anthropic = await startUpstream(({ response }) =>
  response
    .writeHead(200, JSON_TYPE)
    .end(
      '{"type":"message","content":[{"type":"text","text":"b"}],"stop_reason":"end_turn","usage":{"input_tokens":3,"output_tokens":1}}',
    ),
);
const gemini = await startUpstream(({ response }) =>
  response
    .writeHead(200, JSON_TYPE)
    .end(
      '{"candidates":[{"content":{"parts":[{"text":"c"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":1}}',
    ),
);
const MOCKS = {
  OPENAI_BASE_URL: `${openai.url}/v1`,
  ANTHROPIC_BASE_URL: `${anthropic.url}/team/`,
  GOOGLE_GEMINI_BASE_URL: gemini.url,
};
const CALL = `const call = () => fetch(process.env.OPENAI_BASE_URL + '/chat/completions', { method: 'POST', body: '{"model":"m","stream":true}' });`;
const ONE_CALL = `${CALL} await (await call()).text();`;

const node = (code) => [process.execPath, '--input-type=module', '-e', code];

function start(command, { flags = [], env = {}, ...options } = {}) {
  const logDir = tempDir();
  const running = startCli(['run', '--log-dir', logDir, ...flags, '--', ...command], {
    env: { ...MOCKS, ...env },
    ...options,
  });
  return Object.assign(running, { records: () => readLog(logDir).filter(({ type }) => type === 'request') });
}

async function run(command, options) {
  const running = start(command, options);
  return Object.assign(running, { code: await running.exited });
}

function configFlags(text) {
  const path = join(tempDir(), 'tailspan.yaml');
  writeFileSync(path, text);
  return ['--config', path];
}

test('the official clients reach their own upstreams, and the summary follows', async () => {
  const { code, stdout, stderr, records } = await run(
    node(`
      import Anthropic from '@anthropic-ai/sdk';
      import { GoogleGenAI } from '@google/genai';
      import OpenAI from 'openai';
      const [apiKey, messages] = ['key', [{ role: 'user', content: 'Hello' }]];
      let text = '';
      for await (const { choices } of await new OpenAI({ apiKey }).chat.completions.create({ model: 'gpt', messages, stream: true }))
        text += choices[0]?.delta.content ?? '';
      text += (await new Anthropic({ apiKey }).messages.create({ model: 'claude', max_tokens: 9, messages })).content[0].text;
      text += (await new GoogleGenAI({ apiKey, vertexai: false }).models.generateContent({ model: 'flash', contents: 'Hello' })).text;
      console.log(text);`),
    { cwd: ROOT },
  );
  expect([code, stdout]).toEqual([0, ' word wordbc\n']);
  expect([openai, anthropic, gemini].map(({ calls }) => calls.at(-1).request.url)).toEqual([
    '/v1/chat/completions',
    '/team/v1/messages',
    '/v1beta/models/flash:generateContent',
  ]);
  expect(
    records()
      .map(({ upstream, model, outcome }) => `${upstream} ${model} ${outcome}`)
      .sort(),
  ).toEqual(['anthropic claude ok', 'gemini flash ok', 'openai gpt ok']);
  expect(stderr).toMatch(
    /^tailspan: the live page is at http:\S+\n\nSummary\n.*Of 3 requests, none failed.*\* too few/s,
  );
});

test('the summary counts only calls to a model', async () => {
  const list = `await (await fetch(process.env.OPENAI_BASE_URL + '/models')).text();`;
  const both = await run(node(list + ONE_CALL));
  expect(both.records().map(({ api }) => api)).toEqual(['other', 'openai.chat']);
  expect(both.stderr).toContain('Of 1 request,');
  expect((await run(node(list))).stderr).toContain('no call to a model came, only 1 other request.');
});

test('a base URL without a version gains none', async () => {
  await run(node(ONE_CALL), { env: { OPENAI_BASE_URL: openai.url } });
  expect(openai.calls.at(-1).request.url).toBe('/chat/completions');
});

test("stdin, stdout and the arguments are the command's own", async () => {
  const running = start(['sh', '-c', 'cat; echo "$@"', 'sh', '--config', '--help', '$HOME', '--']);
  const input = 'é\0\r\n'.repeat(100_000);
  running.child.stdin.end(input);
  expect([await running.exited, running.stdout === `${input}--config --help $HOME --\n`]).toEqual([0, true]);
  expect(running.stderr).toContain('no request came through the proxy');
});

test.each([
  [['sh', '-c', 'exit 7'], 7, 'no request'],
  [['sh', '-c', 'kill -KILL $$'], 137, 'no request'],
  [['no-such-command'], 127, 'cannot run "no-such-command": there is no such command'],
  [[''], 127, 'no such command'],
  [[join(ROOT, 'package.json')], 126, 'not executable'],
  [[], 2, 'missing required argument'],
])('%j exits with %i', async (command, code, text) => {
  expect(await run(command)).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(text) });
});

test("a command's own option before -- is refused, with the fix", async () => {
  const running = startCli(['run', 'sh', '-c', 'echo ran'], { env: MOCKS });
  expect([await running.exited, running.stdout]).toEqual([2, '']);
  expect(running.stderr).toContain('Put -- before the command');
});

test.each([
  [{ ANTHROPIC_BASE_URL: 'localhost:1' }, 'no request came'],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: openai.url, OTEL_EXPORTER_OTLP_PROTOCOL: 'thrift' }, 'No spans are pushed'],
  [
    {
      OTEL_EXPORTER_OTLP_ENDPOINT: openai.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
      OTEL_EXPORTER_OTLP_HEADERS: 'a b=c',
    },
    'No spans are pushed',
  ],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: 'collector:4317', OTEL_METRICS_EXPORTER: 'otlp' }, 'No spans are pushed'],
  [
    {
      OTEL_EXPORTER_OTLP_ENDPOINT: (await startUpstream(({ response }) => response.end())).url,
      OTEL_METRICS_EXPORTER: 'otlp',
      OTEL_EXPORTER_OTLP_HEADERS: 'a b=%zz,%',
      OTEL_EXPORTER_OTLP_TIMEOUT: '-1',
      OTEL_EXPORTER_OTLP_COMPRESSION: 'zip',
      OTEL_EXPORTER_OTLP_CERTIFICATE: '/no/such/file',
      OTEL_RESOURCE_ATTRIBUTES: '%=%,=',
      OTEL_TRACES_SAMPLER: 'xray',
      OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '0',
      OTEL_LOG_LEVEL: 'debug',
      OTEL_METRIC_EXPORT_INTERVAL: 'soon',
    },
    'no request came',
  ],
  [{ ALL_PROXY: 'socks5://127.0.0.1:1' }, 'nothing was measured, because HTTPS_PROXY'],
  [{ TMPDIR: '/no/such/folder' }, 'Set TMPDIR'],
])('the command runs and keeps its own %j', async (env, text) => {
  const print = `for (const name of ${JSON.stringify(Object.keys(env))}) console.log(process.env[name]);`;
  expect(await run(node(print), { env })).toMatchObject({
    code: 0,
    stdout: `${Object.values(env).join('\n')}\n`,
    stderr: expect.stringContaining(text),
  });
});

describe('signals', () => {
  test.each(['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'])(
    '%s arrives once, sent to us or to the group, and the proxy stays up',
    async (signal) => {
      const running = start(
        node(`${CALL}
        process.on('${signal}', async () => console.log((await call()).status));
        process.on('SIGUSR2', () => setTimeout(process.exit, 300, 5));
        setInterval(() => {}, 1000);
        console.log('ready');`),
      );
      const lines = () => running.stdout.split('\n').length - 1;
      const { pid } = running.child;
      for (const [index, target] of [-pid, pid, -pid].entries()) {
        await until(() => lines() > index);
        process.kill(target, signal);
      }
      await until(() => lines() > 3);
      running.child.kill('SIGUSR2');
      expect([await running.exited, running.stdout]).toEqual([5, 'ready\n200\n200\n200\n']);
    },
  );

  test('SIGTERM to us ends a command that does not catch it', async () => {
    const running = start(node(`${ONE_CALL} console.log('ready'); setInterval(() => {}, 1000);`));
    await until(() => running.stdout);
    running.child.kill('SIGTERM');
    expect([await running.exited, running.stderr]).toEqual([143, expect.stringContaining('Of 1 request,')]);
  });
});

test('a stall prints nothing while the command runs, and a stream that it leaves open is recorded', async () => {
  const silent = await startUpstream(({ response }) => response.writeHead(200, SSE).write(chat.token()));
  const running = start(node(`${CALL} await call(); process.stdin.on('data', () => process.exit(0));`), {
    env: { OPENAI_BASE_URL: silent.url },
    flags: configFlags('budgets: [{ name: tight, stall: { gap: 50ms } }]'),
  });
  const [, page] = await until(() => /at (\S+)\n/.exec(running.stderr));
  await until(async () => /^tailspan_stalls_total.* 1$/m.test(await (await fetch(`${page}metrics`)).text()));
  expect(running.stderr).toBe(`tailspan: the live page is at ${page}\n`);
  running.child.stdin.write('\n');
  expect(await running.exited).toBe(0);
  expect(running.records()).toMatchObject([
    { budget: 'tight', outcome: 'client_closed', stalls: [{ kind: 'gap' }] },
  ]);
  expect(running.stderr).toContain('1 stalled');
});

test("a config's upstream keeps its name and replicas, and its ports are not used", async () => {
  const second = await startUpstream(answerChat);
  const flags = configFlags(
    `listen: 127.0.0.1:${second.port}\nupstreams: [{ name: fleet, url: ["${openai.url}/v1", "${second.url}/v1"] }]`,
  );
  const { records } = await run(
    node(`${CALL} for (const reply of await Promise.all([call(), call()])) await reply.text();`),
    { flags },
  );
  expect([records().map(({ upstream }) => upstream), second.calls.length]).toEqual([['fleet', 'fleet'], 1]);
});

test('one run inside another passes through both, and through no forward proxy', async () => {
  const forward = await startUpstream();
  const inner = [
    process.execPath,
    BIN,
    'run',
    '--',
    ...node(`${ONE_CALL} console.log(process.env.NO_PROXY); process.exit(3);`),
  ];
  const { code, stdout, stderr } = await run(inner, { env: { HTTP_PROXY: forward.url, NO_PROXY: '.corp' } });
  expect([code, stdout]).toEqual([3, '.corp,127.0.0.1\n']);
  expect(stderr.match(/Of 1 request, none failed/g)).toHaveLength(2);
});

test('a client that speaks TLS, as Realtime does, is served on the port of a base URL', async () => {
  const { records } = await run(
    node(`process.env.OPENAI_BASE_URL = process.env.OPENAI_BASE_URL.replace('http', 'https'); ${ONE_CALL}`),
  );
  expect(records()).toMatchObject([{ upstream: 'openai', outcome: 'ok' }]);
});
