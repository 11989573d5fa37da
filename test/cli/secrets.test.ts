import { expect, test } from 'vitest';
import { startCollector } from '../support/collector.ts';
import { chat, event, SSE, scrape, send, startServe, startUpstream, until } from '../support/proxy.ts';

const MARK = 'SECRETMARK';
const ANSWERS = [
  (response) => response.writeHead(200, SSE).end(`${chat.token(MARK)}data: {"${MARK}\n\n${chat.done}`),
  (response) => response.writeHead(404).end(JSON.stringify({ error: { message: MARK, code: `no ${MARK}` } })),
  (response) =>
    response.writeHead(200, SSE).end(chat.token() + event({ error: { message: MARK, type: `a ${MARK}` } })),
  (response) => response.writeHead(200, SSE).end(event({ error: MARK })),
  (response) => response.writeHead(200, { 'content-encoding': 'gzip', 'set-cookie': MARK }).end(MARK),
  (response) => response.socket.end(`${MARK} is not HTTP\r\n\r\n`),
  (response) => response.socket.resetAndDestroy(),
];

test('no key, prompt, reply or error message reaches a log, span, metric, page or error of ours', async () => {
  const upstream = await startUpstream(({ response }) => ANSWERS[upstream.calls.length - 1](response));
  const collector = await startCollector();
  const url = `${upstream.url.replace('//', `//user:${MARK}@`)}/v1?token=${MARK}`;
  const serve = await startServe(['--upstream', url], { env: { ...collector.env, OTEL_LOG_LEVEL: 'debug' } });
  const names = ['authorization', 'x-api-key', 'api-key', 'x-goog-api-key', 'cookie'];
  const request = {
    path: `/v1/chat/completions?key=${MARK}`,
    headers: Object.fromEntries(names.map((name) => [name, MARK])),
    body: { model: 'm', stream: true, user: MARK, messages: [{ role: 'user', content: MARK }] },
  };
  const replies = [];
  for (const _answer of ANSWERS) replies.push(await send(serve.url, request).done);
  replies.push(await send(serve.url, { ...request, path: `http://user:${MARK}@127.0.0.1/` }).done);
  await until(() => collector.spans.length === replies.length && serve.records().length === replies.length);

  const [{ request: forwarded, body }] = upstream.calls;
  for (const part of [forwarded.url, body.toString(), ...names.map((name) => forwarded.headers[name])]) {
    expect(part).toContain(MARK);
  }
  const ownErrors = replies.slice(-3);
  expect(ownErrors.map(({ status }) => status)).toEqual([502, 502, 400]);
  const pages = ['/', '/api/streams', '/api/requests', '/api/report'];
  const telemetry = [
    serve.stdout,
    serve.stderr,
    JSON.stringify(serve.lines()),
    ...collector.calls.map((call) => call.body.toString()),
    (await scrape(serve.adminUrl, { accept: 'application/openmetrics-text' })).text,
    ...(await Promise.all(pages.map(async (page) => (await fetch(serve.adminUrl + page)).text()))),
    ...ownErrors.map((reply) => reply.text()),
  ];
  expect(telemetry.filter((text) => text.includes(MARK))).toEqual([]);
});
