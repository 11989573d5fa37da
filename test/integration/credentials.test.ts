import { expect, test } from 'vitest';
import { answerChat, send, startProxy, startUpstream } from '../support/proxy.ts';
import { connectSocket, PATHS, startSocketUpstream } from '../support/websocket.ts';

const FOREIGN = { origin: 'https://page.example' };
const BASIC = `Basic ${btoa('me:pw')}`;
const withCredentials = (url) => `${url.replace('//', '//me:pw@')}?api-version=1&key=ours`;

async function ask(request, { settings, urlsOf = (url) => ({ url: withCredentials(url) }) } = {}) {
  const upstream = await startUpstream(answerChat);
  const proxy = await startProxy(urlsOf(upstream.url), { settings });
  const { status } = await send(proxy.url, request).done;
  const sent = upstream.calls.map(({ request }) => [
    request.headers.authorization,
    request.url.split('?')[1],
  ]);
  return { status, sent, proxy };
}

test.each([
  { headers: { ...FOREIGN, 'content-type': 'text/plain' } },
  { headers: { origin: 'null' } },
  { headers: { origin: 'http://203.0.113.5' } },
  { headers: { origin: 'http://localhost.page.example' } },
  { headers: { host: 'page.example:4080', origin: 'http://page.example:4080' } },
  { headers: { host: 'page.example.' }, method: 'GET' },
  { headers: { 'sec-fetch-site': 'cross-site' }, method: 'GET' },
])("a web page's request is not sent with the URL's credentials: %j", async (request) => {
  const { status, sent, proxy } = await ask(request);
  expect([status, sent]).toEqual([403, []]);
  expect(await proxy.nextRecord()).toMatchObject({
    outcome: 'rejected',
    error: 'foreign_origin',
  });
});

test.each([
  {},
  { host: 'host.docker.internal:4080' },
  { origin: 'http://localhost:3000', 'sec-fetch-site': 'cross-site' },
  { origin: 'vscode-webview://abc' },
  { host: 'tailspan:4080', origin: 'http://tailspan:4080' },
  { host: 'llm.example', origin: 'https://llm.example' },
])("the user's own app gets them: %j", async (headers) => {
  const { sent } = await ask({ headers }, { settings: { publicUrl: 'https://llm.example' } });
  expect(sent).toEqual([[BASIC, 'api-version=1&key=ours']]);
});

test.each([
  [{ headers: { ...FOREIGN, authorization: 'Bearer its' } }, ['Bearer its', 'api-version=1']],
  [{ headers: { ...FOREIGN, 'x-api-key': 'its' } }, [undefined, 'api-version=1']],
  [{ headers: FOREIGN, path: '/v1/chat/completions?key=its' }, [undefined, 'key=its&api-version=1']],
  [{ headers: FOREIGN, method: 'OPTIONS', body: '' }, [undefined, 'api-version=1']],
])('a page with a key of its own, and its preflight, go without ours: %j', async (request, expected) => {
  expect(await ask(request)).toMatchObject({ status: 200, sent: [expected] });
});

test.each([
  [200, (url) => ({ url: `${url}?api-version=1` })],
  [403, (url) => ({ url: `${url}?code=ours` })],
  [403, (url) => ({ url, furtherUrls: [withCredentials(url)] })],
])('a page with no key is refused only where there is one to lend: %i', async (status, urlsOf) => {
  expect(await ask({ headers: FOREIGN }, { urlsOf })).toMatchObject({ status });
});

test('a WebSocket is held to the same rule', async () => {
  const upstream = await startSocketUpstream();
  const sent = [];
  upstream.server.on('upgrade', ({ headers }) => sent.push(headers.authorization));
  const proxy = await startProxy(withCredentials(upstream.url));
  await expect(connectSocket(proxy.url, PATHS.realtime, FOREIGN)).rejects.toThrow('403');
  await connectSocket(proxy.url, `${PATHS.realtime}?key=its`, FOREIGN);
  await connectSocket(proxy.url, PATHS.realtime, { origin: proxy.url });
  expect(sent).toEqual([undefined, BASIC]);
});

test("the upstream's own name, which a command under run asks for, is no stranger's", async () => {
  const forward = await startUpstream(answerChat);
  const proxy = await startProxy(withCredentials('http://models.test'), {
    proxyEnv: { HTTP_PROXY: forward.url },
  });
  await send(proxy.url, { headers: { host: 'models.test' } }).done;
  expect(forward.calls.map(({ request }) => request.headers.authorization)).toEqual([BASIC]);
});
