// The benchmark's upstream, span collector and client. They share a process, which leaves a core to the proxy.
import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { loadNamed } from './loads.mjs';

export const EVENT_INTERVAL_MS = 20;
const WORDS = 'the river runs past a quiet stone while green light finds its way over many fields'.split(' ');
const USAGE = { prompt_tokens: 24, completion_tokens: 16, total_tokens: 40 };
const HEAD = { id: 'chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG', created: 1780000000, model: 'bench-2026-01-01' };

const chunkOf = (fields) =>
  `data: ${JSON.stringify({ ...HEAD, object: 'chat.completion.chunk', ...fields })}\n\n`;
const choiceOf = (delta, reason) => ({
  choices: [{ index: 0, delta, logprobs: null, finish_reason: reason }],
});
const TOKENS = Array.from({ length: 1000 }, (_, index) =>
  chunkOf(choiceOf({ content: ` ${WORDS[index % WORDS.length]}${index % 7 ? '' : index}` }, null)),
);
const ENDING = `${chunkOf(choiceOf({}, 'stop'))}${chunkOf({ choices: [], usage: USAGE })}data: [DONE]\n\n`;
const PLAIN = JSON.stringify({
  ...HEAD,
  object: 'chat.completion',
  choices: [{ index: 0, message: { role: 'assistant', content: WORDS.join(' ') }, finish_reason: 'stop' }],
  usage: USAGE,
});

export const expectedReply = (events) => (events === 0 ? PLAIN : TOKENS.slice(0, events).join('') + ENDING);

/** A token whose text is the time at which it was written. */
const timedToken = (time) => chunkOf(choiceOf({ content: ` at ${time}` }, null));

async function answerLoad(name, response) {
  const { type, pieces, paced } = loadNamed(name).reply;
  await sleep(EVENT_INTERVAL_MS);
  response.writeHead(200, { 'content-type': type });
  for (const piece of pieces) {
    response.write(piece);
    if (paced) await sleep(EVENT_INTERVAL_MS);
  }
  response.end();
}

/**
 * The header `x-plan` gives the number of events (0 for a plain reply), whether to hold the stream open,
 * and whether its tokens are timed. `x-load` names one of the large loads in its place.
 */
export async function startUpstream() {
  const held = new Set();
  let spans = 0;
  const server = createServer((incoming, response) => {
    if (incoming.url === '/v1/traces') {
      const chunks = [];
      incoming.on('data', (chunk) => chunks.push(chunk));
      incoming.on('end', () => {
        // Each span has this attribute once, and its name is plain text in protobuf and in JSON.
        spans += Buffer.concat(chunks).toString('latin1').split('gen_ai.operation.name').length - 1;
        response.end(incoming.headers['content-type'].includes('json') ? '{}' : '');
      });
      return;
    }
    const load = incoming.headers['x-load'];
    if (load) return incoming.resume().on('end', () => answerLoad(load, response));
    const [events, hold, timed] = incoming.headers['x-plan'].split(' ').map(Number);
    incoming.resume().on('end', () => {
      if (events === 0) return response.setHeader('content-type', 'application/json').end(PLAIN);
      let sent = 0;
      const writeToken = () => {
        response.write(timed ? timedToken(performance.now().toFixed(3)) : TOKENS[sent]);
        sent++;
      };
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      writeToken();
      if (events === 1 && !hold) return response.end(ENDING);
      const timer = setInterval(() => {
        if (sent < events) return writeToken();
        clearInterval(timer);
        if (hold) held.add(response.on('close', () => held.delete(response)));
        else response.end(ENDING);
      }, EVENT_INTERVAL_MS);
    });
  });
  server.keepAliveTimeout = 120_000;
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    held: () => held.size,
    spans: () => spans,
    release() {
      for (const response of held) response.end(ENDING);
      held.clear();
    },
    close: () => server.close().closeAllConnections(),
  };
}

const agent = new Agent({ keepAlive: true, maxFreeSockets: 256 });
let serial = 0;

export function bodyOf({
  events,
  model = 'bench',
  prompt = `Describe river number ${serial++} in one line.`,
}) {
  const messages = [
    { role: 'system', content: 'You are a concise assistant.' },
    { role: 'user', content: prompt },
  ];
  return JSON.stringify({ model, stream: events > 0, messages });
}

/** One chat call. Rejects unless the reply is the upstream's, byte for byte where the target promises that. */
export function ask(target, plan) {
  const { events, hold = false, body = bodyOf(plan) } = plan;
  const headers = {
    'content-type': 'application/json',
    'x-plan': `${events} ${Number(hold)}`,
    ...target.headers,
  };
  target.requests++;
  return new Promise((resolve, reject) => {
    const chunks = [];
    let sentAt;
    let firstTokenMs;
    const outgoing = request(
      `${target.url}/v1/chat/completions`,
      { method: 'POST', agent, headers },
      (response) => {
        response.on('error', reject).on('data', (chunk) => {
          firstTokenMs ??= performance.now() - sentAt;
          chunks.push(chunk);
        });
        response.on('end', () => {
          const text = Buffer.concat(chunks).toString();
          const intact = target.rewrites
            ? text.includes('"total_tokens":40')
            : text === expectedReply(events);
          if (intact) resolve({ firstTokenMs, id: response.headers['x-tailspan-id'] });
          else reject(new Error(`${target.name} changed a reply: ${text.slice(0, 200)}`));
        });
      },
    );
    // The clock starts when there is a connection to write to.
    const start = () => {
      sentAt = performance.now();
    };
    outgoing.on('socket', (socket) =>
      socket.connecting ? socket.prependOnceListener('connect', start) : start(),
    );
    outgoing.on('error', reject).end(body);
  });
}

/** One call of a large load. Rejects unless the reply is the upstream's, byte for byte. */
export function call(target, load) {
  const body = load.request(serial++);
  const length = body.reduce((total, piece) => total + piece.length, 0);
  const headers = { 'content-type': 'application/json', 'content-length': length, 'x-load': load.name };
  load.expected ??= Buffer.concat(load.reply.pieces);
  target.requests++;
  return new Promise((resolve, reject) => {
    const outgoing = request(target.url + load.path, { method: 'POST', agent, headers }, (response) => {
      let at = 0;
      let intact = true;
      response.on('error', reject).on('data', (chunk) => {
        intact &&= chunk.equals(load.expected.subarray(at, at + chunk.length));
        at += chunk.length;
      });
      response.on('end', () =>
        intact && at === load.expected.length
          ? resolve()
          : reject(new Error(`${target.name} changed a reply.`)),
      );
    });
    outgoing.on('error', reject).cork();
    for (const piece of body) outgoing.write(piece);
    outgoing.end();
  });
}

/** One stream of timed tokens. Resolves with how long each took from the upstream to here, in ms. */
export async function tokenDelays(target, events) {
  const headers = { 'content-type': 'application/json', 'x-plan': `${events} 0 1` };
  target.requests++;
  const outgoing = request(`${target.url}/v1/chat/completions`, { method: 'POST', agent, headers });
  const [response] = await once(outgoing.end(bodyOf({ events })), 'response');
  const arrivals = [];
  let text = '';
  response.setEncoding('latin1').on('data', (chunk) => {
    text += chunk;
    arrivals.push({ length: text.length, at: performance.now() });
  });
  await once(response, 'end');

  const tokens = [...text.matchAll(/" at ([\d.]+)".*\n\n/g)];
  if (tokens.length !== events || text !== tokens.map(([, time]) => timedToken(time)).join('') + ENDING) {
    throw new Error(`${target.name} changed a reply: ${text.slice(0, 200)}`);
  }
  return tokens.map(({ 0: token, 1: time, index }) => {
    const arrival = arrivals.find(({ length }) => length >= index + token.length);
    return arrival.at - Number(time);
  });
}
