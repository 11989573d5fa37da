// A simulated provider of OpenAI's chat completions, on loopback.
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { seededRandom } from '../core/random.ts';
import { RecentMap } from '../core/recent-map.ts';
import { FAULT_HEADER, FAULTS, SIM_MODELS, type SimModel, TOOL_HEADER, writeScript } from './models.ts';

const MAX_BODY_BYTES = 4_000_000;
const CHARACTERS_PER_TOKEN = 4;
const CACHED_PROMPTS = 100;
const STREAM_HEADERS = { 'content-type': 'text/event-stream', 'cache-control': 'no-cache' };

const requestSchema = z.object({
  model: z.string().max(256),
  messages: z.array(z.looseObject({ role: z.string() })),
  stream: z.boolean().nullish(),
  max_tokens: z.int().positive().nullish(),
});

const tokensIn = (value: unknown): number => Math.floor(JSON.stringify(value).length / CHARACTERS_PER_TOKEN);

/** `url` is its origin, without `/v1`. */
export async function startSimProvider(): Promise<{ url: string; close(): Promise<void> }> {
  const random = seededRandom(1);
  const repliesBy = new Map<SimModel, number>();
  const cache = new RecentMap<string, number>(CACHED_PROMPTS);
  let serial = 0;

  /** The cache holds only a system message. */
  function readCache([first]: { role: string }[]): number | undefined {
    if (first?.role !== 'system') return undefined;
    const key = hash('sha1', JSON.stringify(first));
    const cachedTokens = cache.get(key) ?? 0;
    cache.set(key, tokensIn(first));
    return cachedTokens;
  }

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const refuse = (status: number, code: string, message: string): void =>
      sendJson(response, status, { error: { message, type: code, code } });
    if (request.method !== 'POST' || !request.url?.includes('/chat/completions'))
      return refuse(404, 'not_found_error', 'The simulated provider serves only POST /v1/chat/completions.');
    if (!(Number(request.headers['content-length']) <= MAX_BODY_BYTES))
      return refuse(413, 'invalid_request_error', `Send a content-length of up to ${MAX_BODY_BYTES}.`);
    const { data: body, error } = requestSchema.safeParse(await json(request).catch(() => null));
    if (error) return refuse(400, 'invalid_request_error', z.prettifyError(error));

    const model: SimModel = SIM_MODELS.find(({ name }) => name === body.model) ?? SIM_MODELS[0];
    const count = (repliesBy.get(model) ?? 0) + 1;
    repliesBy.set(model, count);
    const hangs = model.hangsEvery !== undefined && count % model.hangsEvery === 0;
    const fault =
      FAULTS.find((name) => name === request.headers[FAULT_HEADER]) ?? (hangs ? 'first_token' : null);
    if (fault === 'overloaded') return refuse(503, 'overloaded_error', 'The simulated model is overloaded.');

    const inputTokens = tokensIn(body.messages);
    const cachedTokens = readCache(body.messages);
    const script = writeScript(model, inputTokens - (cachedTokens ?? 0), fault, random);
    const tokens = script.slice(0, body.max_tokens ?? undefined);
    const id = `chatcmpl-sim${++serial}`;
    const head = { id, created: Math.floor(Date.now() / 1000), model: body.model };
    const stream = body.stream ? response.writeHead(200, STREAM_HEADERS) : null;
    const write = (delta: object, finishReason: string | null = null, usage?: object): void => {
      const choices = [{ index: 0, delta, finish_reason: finishReason }];
      stream?.write(
        `data: ${JSON.stringify({ ...head, object: 'chat.completion.chunk', choices, usage })}\n\n`,
      );
    };

    const left = new AbortController();
    response.once('close', () => left.abort());
    write({ role: 'assistant', content: '' });
    // Against deadlines, so that late timers do not add up.
    let dueAt = performance.now();
    for (const { waitMs, text, reasoning } of tokens) {
      dueAt += waitMs;
      const leftMs = dueAt - performance.now();
      if (leftMs > 0) await sleep(leftMs, undefined, { signal: left.signal });
      write(reasoning ? { reasoning_content: text } : { content: text });
    }
    if (fault === 'cut') return response.socket?.destroySoon();

    const name = request.headers[TOOL_HEADER];
    const call = { index: 0, id: `call-${id}`, type: 'function', function: { name, arguments: '{}' } };
    const calls = name ? { tool_calls: [call] } : {};
    const finishReason = tokens.length < script.length ? 'length' : name ? 'tool_calls' : 'stop';
    const words = tokens.filter(({ reasoning }) => !reasoning).map(({ text }) => text);
    const usage = {
      prompt_tokens: inputTokens,
      completion_tokens: tokens.length,
      total_tokens: inputTokens + tokens.length,
      prompt_tokens_details: { cached_tokens: cachedTokens },
      completion_tokens_details: { reasoning_tokens: tokens.length - words.length },
    };
    write(calls, finishReason, usage);
    if (stream) return void stream.end('data: [DONE]\n\n');
    const message = { role: 'assistant', content: words.join(''), ...calls };
    const choices = [{ index: 0, message, finish_reason: finishReason }];
    sendJson(response, 200, { ...head, object: 'chat.completion', choices, usage });
  }

  // `answer` rejects when its client has left.
  const server = createServer((request, response) =>
    answer(request, response).catch(() => response.destroy()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}
