// A simulated LLM provider on loopback, for the demo and for tests.
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { MIN_CACHED_TOKENS } from '../core/prompt-cache.ts';
import { seededRandom } from '../core/random.ts';
import { RecentMap } from '../core/recent-map.ts';
import { anthropicMessages, openaiChat, type SimEncoder, type SimReply } from './encoders.ts';
import { FAULT_HEADER, FAULTS, SIM_MODELS, type SimModel, TOOL_HEADER, writeScript } from './models.ts';

interface SimOptions {
  /** Runs the making of each reply, and so can hold it back as a full server does. */
  inSlot?(work: () => Promise<void>): Promise<void>;
  /** A name that is not among them is answered like the first. */
  models?: readonly [SimModel, ...SimModel[]];
}

interface SimProvider {
  /** The origin, without `/v1`. */
  url: string;
  close(): Promise<void>;
}

const MAX_BODY_BYTES = 4_000_000;
const CHARACTERS_PER_TOKEN = 4;
const CACHED_PROMPTS = 100;
const ENCODERS = new Map([
  ['/chat/completions', openaiChat],
  ['/messages', anthropicMessages],
]);

const systemMessage = z.object({ role: z.literal('system') });
const tokenLimit = z.int().positive().nullish();
const requestSchema = z.object({
  model: z.string().max(256).optional(),
  messages: z.array(z.unknown()),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
  max_tokens: tokenLimit,
  max_completion_tokens: tokenLimit,
});
type SimRequest = z.infer<typeof requestSchema>;

export async function startSimProvider(options: SimOptions = {}): Promise<SimProvider> {
  const { models = SIM_MODELS, inSlot = (work) => work() } = options;
  const random = seededRandom(1);
  const repliesBy = new Map<SimModel, number>();
  const cache = new RecentMap<string, number>(CACHED_PROMPTS);
  let serial = 0;

  /** The cache holds only a long system message. */
  function readCache([first]: SimRequest['messages']): number | undefined {
    const text = JSON.stringify(first ?? null);
    const tokens = Math.floor(text.length / CHARACTERS_PER_TOKEN);
    if (tokens < MIN_CACHED_TOKENS || !systemMessage.safeParse(first).success) return undefined;
    const key = hash('sha1', text);
    const cachedTokens = cache.get(key) ?? 0;
    cache.set(key, tokens);
    return cachedTokens;
  }

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const path = (request.url ?? '').replace(/^\/v1|\?.*/g, '');
    if (request.method === 'GET' && path === '/models') {
      const data = models.map(({ name }) => ({ id: name, object: 'model', created: 0, owned_by: 'sim' }));
      return sendJson(response, 200, { object: 'list', data });
    }
    const encoder = request.method === 'POST' ? ENCODERS.get(path) : undefined;
    const refuse = (status: number, type: string, message: string): void =>
      sendJson(response, status, (encoder ?? openaiChat).error(type, message));
    if (!encoder) {
      const served = 'POST /v1/chat/completions, POST /v1/messages and GET /v1/models';
      return refuse(404, 'not_found_error', `The simulated provider serves ${served}.`);
    }

    const left = new AbortController();
    response.once('close', () => left.abort());
    const body = await readRequest(request);
    if (typeof body === 'string') return refuse(400, 'invalid_request_error', body);
    const model: SimModel = models.find(({ name }) => name === body.model) ?? models[0];
    const count = (repliesBy.get(model) ?? 0) + 1;
    repliesBy.set(model, count);
    const hangs = model.hangsEvery !== undefined && count % model.hangsEvery === 0;
    const fault =
      FAULTS.find((name) => name === request.headers[FAULT_HEADER]) ?? (hangs ? 'first_token' : null);
    if (fault === 'overloaded') return refuse(503, 'overloaded_error', 'The simulated model is overloaded.');

    const inputTokens = Math.ceil(JSON.stringify(body.messages).length / CHARACTERS_PER_TOKEN);
    const cachedTokens = readCache(body.messages);
    const maxTokens = body.max_completion_tokens ?? body.max_tokens ?? Number.POSITIVE_INFINITY;
    const reply: SimReply = {
      ...writeScript(model, { inputTokens: inputTokens - (cachedTokens ?? 0), maxTokens, fault }, random),
      serial: ++serial,
      tool: request.headers[TOOL_HEADER]?.toString(),
      model: body.model ?? model.name,
      inputTokens,
      cachedTokens,
      includeUsage: body.stream_options?.include_usage === true,
    };
    await inSlot(async () => {
      left.signal.throwIfAborted();
      if (body.stream) {
        response.writeHead(200, { 'content-type': 'text/event-stream', 'cache-control': 'no-cache' });
        response.write(encoder.start(reply));
      }
      await generate(reply, encoder, body.stream ? response : null, left.signal);
      if (fault === 'cut') response.socket?.destroySoon();
      else if (body.stream) response.end(encoder.end(reply));
      else sendJson(response, 200, encoder.whole(reply));
    });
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

/** Waits out the script, against deadlines so that late timers do not add up. */
async function generate(
  reply: SimReply,
  encoder: SimEncoder,
  stream: ServerResponse | null,
  signal: AbortSignal,
): Promise<void> {
  let dueAt = performance.now();
  for (const [index, token] of reply.tokens.entries()) {
    dueAt += token.waitMs;
    const waitMs = dueAt - performance.now();
    if (waitMs > 0) await sleep(waitMs, undefined, { signal });
    stream?.write(encoder.token(reply, token, index));
  }
}

/** The request, or what is wrong with it. */
async function readRequest(request: IncomingMessage): Promise<SimRequest | string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request) {
    size += chunk.length;
    if (size <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  if (size > MAX_BODY_BYTES) return `The body is over ${MAX_BODY_BYTES} bytes.`;
  try {
    const parsed = requestSchema.safeParse(JSON.parse(Buffer.concat(chunks).toString()));
    return parsed.success ? parsed.data : z.prettifyError(parsed.error);
  } catch {
    return 'The body is not JSON.';
  }
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}
