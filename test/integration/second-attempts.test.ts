// A second attempt never makes things worse.
import { expect, test } from 'vitest';
import { answerStatus } from '../support/fallback.ts';
import { answerChat, CHAT, chat, event, SSE, send } from '../support/proxy.ts';
import { startFleet } from '../support/replicas.ts';

const hedge = { after: 300 };
const padding = Array(300).fill({ role: 'user', content: 'word '.repeat(200) });
const responses = (tool) => ({
  path: '/v1/responses',
  body: { model: 'm', input: [{ type: 'additional_tools', tools: [tool] }, ...padding] },
});
const messages = (tool) => ({
  path: '/v1/messages',
  body: { model: 'm', messages: [{ role: 'system', content: [{ type: 'tool_addition', tool }] }] },
});
const defined = (definition) => messages({ type: 'tool_definition', definition });
const errorEvent =
  (error) =>
  ({ response }) =>
    response.writeHead(200, SSE).end(event({ error }));

test.each([
  ['answers', answerChat, chat.token() + chat.token() + chat.end()],
  ['fails', answerStatus(500), chat.end()],
])('an empty second reply waits for a first that %s', async (_, answer, text) => {
  const fleet = await startFleet({ hedge });
  const client = send(fleet.proxy.url);
  const first = await fleet.next();
  fleet.clock.advance(300);
  (await fleet.next()).response.writeHead(200, SSE).end(chat.end());
  await fleet.seen(({ attempts }) => attempts?.[1].outcome === 'ok');
  answer(first);
  expect((await client.done).text()).toBe(text);
});

test.each([
  ['an MCP server in additional_tools', responses({ type: 'mcp', server_url: 'http://127.0.0.1' }), 1],
  ['a function in additional_tools', responses({ type: 'function', name: 'f' }), 2],
  ['an MCP toolset in tool_addition', defined({ type: 'mcp_toolset', mcp_server_name: 's' }), 1],
  ['a function in tool_addition', defined({ name: 'f', input_schema: {} }), 2],
  ['a reference in tool_addition', messages({ type: 'tool_reference', name: 'f' }), 2],
  ['JSON-RPC', { path: '/messages', body: { jsonrpc: '2.0', id: 1, method: 'tools/call' } }, 1],
])('a failed request with %s is sent as often as is safe', async (_, request, times) => {
  const fleet = await startFleet({ hedge, answer: answerStatus(500) });
  await send(fleet.proxy.url, request).done;
  expect(fleet.calls).toHaveLength(times);
});

test.each([
  ['x-should-retry: false', answerStatus(500, { 'x-should-retry': 'false' }), 2, [0]],
  ['a rate limit in the stream', errorEvent({ code: 'rate_limit_exceeded' }), 1, [0]],
  ["Anthropic's rate limit in the stream", errorEvent({ type: 'rate_limit_error' }), 1, [0]],
  ['a rate limit in the stream of one of two', errorEvent({ code: 'rate_limit_exceeded' }), 2, [0, 1]],
  ['another error in the stream', errorEvent({ code: 'server_error' }), 1, [0, 0]],
])('after %s', async (_, answer, count, replicas) => {
  const fleet = await startFleet({ hedge, count, answer });
  await send(fleet.proxy.url, { body: CHAT }).done;
  expect(fleet.calls.map(({ replica }) => replica)).toEqual(replicas);
});
