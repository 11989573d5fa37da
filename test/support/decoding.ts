import { crc32 } from 'node:zlib';
import { PromptSampler } from '../../src/measure/tokens/prompt-sampler.ts';
import { dialectFor } from '../../src/protocols/dialects/registry.ts';
import { ReplyTracker } from '../../src/protocols/dialects/reply-tracker.ts';
import { ReplyReader } from '../../src/protocols/reply-reader.ts';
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

/** A reply reader, and all that it finds. A chunk's arrival time is the number of bytes pushed with it. */
export function openReply({
  path = CHAT,
  type = 'text/event-stream',
  status = 200,
  headers = {},
  ...facts
} = {}) {
  const losses = countLosses();
  const seen = { outputs: [], times: [], thinking: [], unmeasured: losses.reasons };
  let pushed = 0;
  const reply = new ReplyTracker({
    onOutput(kind, text) {
      seen.outputs.push([kind, text]);
      seen.times.push(reply.eventAt);
    },
    onThinking: (open) => seen.thinking.push(open),
    onProgress: () => (seen.progress = (seen.progress ?? 0) + 1),
  });
  const reader = new ReplyReader({
    dialect: dialectFor('POST', path),
    status,
    header: (name) => ({ 'content-type': type, ...headers })[name],
    facts: { stream: true, ...facts },
    reply,
    losses,
  });
  const update = () => {
    const { cacheWriteTokens: _, ...usage } = reply.reported;
    const references = Object.entries({ response: reply.responseId, toolCall: reply.toolCallId });
    const said = {
      usage,
      final: Object.values(usage).some((count) => count !== null) ? reply.outputCountIsFinal : null,
      references: references.filter(([, id]) => id !== null),
      tools: reply.tools.length > 0 ? reply.tools : null,
      model: reply.responseModel,
      providerMs: reply.providerMs,
      serviceTier: reply.serviceTier,
      serverQueueMs: reply.serverQueueMs,
      prefillMs: reply.prefillMs,
      result: reply.sawResult || null,
      lack: reply.lack,
      finish: reply.finishReason,
      terminal: reply.ended || null,
      error: reply.errorCode,
    };
    for (const [name, value] of Object.entries(said)) {
      if (value === null) delete seen[name];
      else seen[name] = value;
    }
  };
  update();
  const push = (...chunks) => {
    for (const chunk of chunks) {
      pushed += Buffer.byteLength(chunk);
      reader.push(Buffer.from(chunk), pushed);
    }
    update();
  };
  const end = (clean = true) => {
    reader.end(clean);
    update();
    return { ...seen, timed: reader.timed };
  };
  return { reader, seen, push, end };
}

/** What a whole reply says. `body` is a string, a buffer or a list of chunks. */
export function decodeReply(body, options) {
  const reply = openReply(options);
  for (const chunk of [body].flat()) reply.push(chunk);
  return reply.end();
}

/** The facts of a request. `body` is an object or a list of chunks. */
export function decodeRequest(body, { path = CHAT, headers = {} } = {}) {
  const losses = countLosses();
  const header = (name) => headers[name];
  const reader = new RequestReader({ dialect: dialectFor('POST', path), path, header, losses });
  for (const chunk of Array.isArray(body) ? body : chunksOf(JSON.stringify(body), 65_536))
    reader.push(Buffer.from(chunk));
  return { ...reader.take(true), unmeasured: losses.reasons };
}

/** The sample that an estimate of these turns would count. */
export function samplePrompt(turns, chat = true) {
  const sampler = new PromptSampler();
  sampler.chat = chat;
  sampler.add(turns);
  return sampler.sample();
}
