import { crc32 } from 'node:zlib';
import { PromptSampler } from '../../src/measure/tokens/prompt-sampler.ts';
import { dialectFor } from '../../src/protocols/dialects/registry.ts';
import { readReply } from '../../src/protocols/reply-reader.ts';
import { RequestReader } from '../../src/protocols/request-reader.ts';

export const CHAT = '/v1/chat/completions';

/** Unnamed SSE events; a string is sent as it is. */
export const events = (...payloads) =>
  payloads.map((data) => `data: ${typeof data === 'string' ? data : JSON.stringify(data)}\n\n`).join('');

/** SSE events named after their `type`. */
export const namedEvents = (...payloads) =>
  payloads.map((data) => `event: ${data.type}\n${events(data)}`).join('');

export const lines = (...payloads) => payloads.map((data) => `${JSON.stringify(data)}\n`).join('');

export const chatChunk = (delta, finish_reason = null, index = 0) => ({
  choices: [{ index, delta, finish_reason }],
});

/** One frame of an AWS event stream. */
export function awsFrame(headers, payload) {
  const uint32 = (value) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
  const sealed = (...parts) => Buffer.concat([...parts, uint32(crc32(Buffer.concat(parts)))]);
  const head = Buffer.concat(
    Object.entries(headers).map(([name, value]) =>
      Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]),
    ),
  );
  const body = Buffer.from(JSON.stringify(payload));
  return sealed(sealed(uint32(head.length + body.length + 16), uint32(head.length)), head, body);
}

export const awsEvent = (type, payload) =>
  awsFrame({ ':message-type': 'event', ':event-type': type }, payload);

export function chunksOf(body, size) {
  const bytes = Buffer.from(body);
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) =>
    bytes.subarray(n * size, (n + 1) * size),
  );
}

/** `body` cut at `offsets`, which may repeat and come in any order. */
export function cutAt(body, offsets) {
  const ends = [...new Set([...offsets, body.length])].filter((end) => end > 0).sort((a, b) => a - b);
  return ends.map((end, n) => body.subarray(ends[n - 1] ?? 0, end));
}

export function countLosses() {
  const losses = {
    reasons: [],
    drops: [],
    unmeasured: (reason) => void losses.reasons.push(reason),
    dropped: (sink, _count, cause) => void losses.drops.push(`${sink}: ${cause}`),
  };
  return losses;
}

/** A reply reader, and all that it signals. A chunk's arrival time is the number of bytes pushed with it. */
export function openReply({
  path = CHAT,
  type = 'text/event-stream',
  status = 200,
  headers = {},
  ...facts
} = {}) {
  const losses = countLosses();
  const usage = { inputTokens: null, outputTokens: null, reasoningTokens: null, cachedTokens: null };
  const seen = { outputs: [], times: [], thinking: [], references: [], usage, unmeasured: losses.reasons };
  let eventAt = null;
  let pushed = 0;
  const listener = {
    event: (at) => (eventAt = at),
    output(kind, text) {
      seen.outputs.push([kind, text]);
      seen.times.push(eventAt);
    },
    usage(counts, final) {
      for (const name of Object.keys(usage)) usage[name] = counts[name] ?? usage[name];
      seen.final = final;
    },
    thinking: (open) => seen.thinking.push(open),
    reference: (kind, id) => seen.references.push([kind, id]),
    tool: (name) => (seen.tools = [...new Set(seen.tools).add(name)]),
    model: (name) => (seen.model = name),
    served(providerMs, serviceTier) {
      if (providerMs !== null) seen.providerMs = providerMs;
      if (serviceTier !== null) seen.serviceTier = serviceTier;
    },
    waited(serverQueueMs, prefillMs) {
      if (serverQueueMs !== null) seen.serverQueueMs = serverQueueMs;
      if (prefillMs !== null) seen.prefillMs = prefillMs;
    },
    progress: () => (seen.progress = (seen.progress ?? 0) + 1),
    result: () => (seen.result = true),
    unanswered: (why) => (seen.lack = why),
    reopen() {
      delete seen.finish;
      delete seen.terminal;
    },
    finish: (reason) => (seen.finish = reason),
    terminal: () => (seen.terminal = true),
    error: (code) => (seen.error = code),
  };
  const reader = readReply({
    dialect: dialectFor('POST', path),
    path,
    status,
    header: (name) => ({ 'content-type': type, ...headers })[name],
    facts: { stream: true, ...facts },
    listener,
    losses,
  });
  const push = (...chunks) => {
    for (const chunk of chunks) {
      pushed += Buffer.byteLength(chunk);
      reader.push(Buffer.from(chunk), pushed);
    }
  };
  const end = (clean = true) =>
    new Promise((done) => reader.end(clean, () => done({ ...seen, timed: reader.timed })));
  return { reader, seen, push, end };
}

/** What a whole reply signals. `body` is a string, a buffer or a list of chunks. */
export function decodeReply(body, options) {
  const reply = openReply(options);
  for (const chunk of [body].flat()) reply.push(chunk);
  return reply.end();
}

/** The facts of a request. `body` is an object or a list of chunks. */
export function decodeRequest(body, { path = CHAT, headers = {} } = {}) {
  const losses = countLosses();
  return new Promise((done) => {
    const onFacts = (facts) => done({ ...facts, unmeasured: losses.reasons });
    const reader = new RequestReader({
      dialect: dialectFor('POST', path),
      path,
      header: (name) => headers[name],
      losses,
      onFacts,
    });
    for (const chunk of Array.isArray(body) ? body : chunksOf(JSON.stringify(body), 65_536))
      reader.push(Buffer.from(chunk));
    reader.end();
  });
}

/** The sample that an estimate of these turns would count. */
export function samplePrompt(turns, chat = true) {
  const sampler = new PromptSampler();
  sampler.chat = chat;
  sampler.add(turns);
  return sampler.sample();
}
