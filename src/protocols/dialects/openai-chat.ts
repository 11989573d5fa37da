import type { Turn } from '../../core/conversation.ts';
import type { Dialect } from './dialect.ts';
import { openaiErrorBody, openaiModel, readOpenaiUsage, readVllmMetrics } from './openai.ts';
import { plainTurns, TurnCollector } from './prompt.ts';
import { errorCodeIn, type ReplyTracker } from './reply-tracker.ts';
import { count, durationMs, type Fields, fields, isFields, list, oneOrMany, sum, text } from './values.ts';

/** All that a reply with no `choices` may hold and still be of this API. Nearly every other format has `usage` too. */
const ENVELOPE = /^(?:id|object|created|model|usage|timings|service_tier|system_fingerprint|obfuscation)$/;

export const openaiChat: Dialect = {
  api: 'openai.chat',
  path: /\/chat\/completions$|\/publishers\/mistralai\/models\/[^/]+:(?:streamR|r)awPredict$/,
  request: (body, path) => ({
    model: openaiModel(body, path),
    choices: count(body.n) || 1,
    turns: chatTurns(body),
    // xAI then answers with an id, by which the reply is fetched later.
    answerOptional: body.deferred === true,
  }),
  endsWithDone: true,
  event: readChunk,
  whole: readCompletion,
  errorBody: openaiErrorBody,
  // Mistral's client takes an error event for a malformed chunk, and raises a schema error that hides the cause.
  missesErrorEvents: ({ userAgent }) => /mistral/i.test(userAgent),
};

export const openaiCompletions: Dialect = {
  ...openaiChat,
  api: 'openai.completions',
  path: /(?<!\/chat)\/completions$/,
  request(body, path) {
    // A list of numbers is one prompt, already in tokens. Any other list is a batch.
    const batch = list(body.prompt);
    const prompts = typeof batch[0] === 'number' ? 1 : batch.length || 1;
    return {
      model: openaiModel(body, path),
      choices: (count(body.n) || 1) * prompts,
      turns: plainTurns(body.prompt, body.suffix),
      conversational: false,
    };
  },
};

/** Ollama and Cohere take the same messages. */
export function chatTurns(body: Fields, idOf = (call: Fields): unknown => call.id): Turn[] {
  const prompt = new TurnCollector(body.tools ?? body.functions);
  for (const item of list(body.messages)) {
    const message = fields(item);
    prompt.begin(message.role);
    if (prompt.role === 'tool') prompt.toolResult(message.content);
    else prompt.content(message.content);
    for (const call of toolCallsIn(message)) {
      const { name, arguments: input } = fields(call.function);
      prompt.toolCall(idOf(call), name, input);
    }
  }
  return prompt.turns;
}

export function readChunk(payload: Fields, reply: ReplyTracker): boolean {
  return readChoices(payload, true, reply);
}

export function readCompletion(body: Fields, reply: ReplyTracker): boolean {
  return readChoices(body, false, reply) || Object.keys(body).join() === 'request_id';
}

/** A chunk and a whole reply differ only in `delta` against `message`; completions have `text` instead. */
function readChoices(payload: Fields, streamed: boolean, reply: ReplyTracker): boolean {
  reply.identify(payload.id, payload.model);
  const choices = list(payload.choices);
  for (const item of choices) {
    const choice = fields(item);
    // Perplexity's `message` repeats all the deltas so far, and so does that of MiniMax's last chunk.
    const delta = streamed ? choice.delta : null;
    const message = fields(delta ?? (reply.outputCameInDeltas ? null : choice.message));
    readMessage(message, reply);
    if (delta && reply.gaveOutput) reply.outputCameInDeltas = true;
    if (!message.content) reply.output('answer', choice.text);
    // Some bridges stream nothing, and give all of it beside their last, empty delta.
    if (!reply.answered && choice.finish_reason) readMessage(fields(choice.message), reply);
    reply.choice(choice.index, null);
  }
  for (const item of choices) {
    const { index, finish_reason, native_finish_reason, stop_reason, error } = fields(item);
    if (isFields(error)) reply.error(errorCodeIn(error));
    // OpenRouter calls some of its providers' failures `stop`.
    reply.failOn(native_finish_reason);
    reply.choice(index, finish_reason === undefined ? stop_reason : finish_reason);
  }
  const groq = fields(payload.x_groq);
  if (groq.error) reply.error(errorCodeIn(groq.error));
  if (isFields(payload.timings)) readLlamaTimings(payload.timings, reply);
  readOpenaiUsage(payload.usage ?? groq.usage ?? fields(choices[0]).usage, reply);
  reply.tier(payload.service_tier);
  readVllmMetrics(payload.metrics, reply);
  if (isFields(payload.time_info)) readCerebrasTimes(payload.time_info, reply);
  return (
    'choices' in payload || ('usage' in payload && Object.keys(payload).every((name) => ENVELOPE.test(name)))
  );
}

function readCerebrasTimes(times: Fields, reply: ReplyTracker): void {
  reply.took(durationMs(times.total_time, 1000));
  reply.waited(durationMs(times.queue_time, 1000), durationMs(times.prompt_time, 1000));
}

/** llama.cpp gives these whether or not the usage was asked for. Its `prompt_n` leaves out the cache. */
function readLlamaTimings(timings: Fields, reply: ReplyTracker): void {
  const cachedTokens = count(timings.cache_n);
  reply.took(sum(durationMs(timings.prompt_ms), durationMs(timings.predicted_ms)));
  reply.waited(null, durationMs(timings.prompt_ms));
  reply.usage({
    inputTokens: sum(count(timings.prompt_n), cachedTokens),
    outputTokens: count(timings.predicted_n),
    cachedTokens,
  });
}

function readMessage(message: Fields, reply: ReplyTracker): void {
  const reasoning =
    text(message.reasoning_content) ||
    text(message.reasoning) ||
    text(message.reasoning_text) ||
    text(message.thinking);
  reply.output('reasoning', reasoning);
  // OpenRouter's details repeat `reasoning` when both are there.
  for (const detail of reasoning ? [] : list(message.reasoning_details)) {
    reply.output('reasoning', fields(detail).text ?? fields(detail).summary);
    if (fields(detail).data) reply.open(0);
  }
  // LiteLLM passes on Claude's thinking here, also where it has no text.
  if (!reasoning && !message.content && list(message.thinking_blocks).length > 0) reply.open(0);
  // Groq and Perplexity tell of the searches that they run.
  if (list(message.executed_tools ?? message.reasoning_steps).length > 0) reply.open(0);
  reply.output('answer', message.content);
  for (const part of list(message.content)) readPart(fields(part), reply);
  reply.output('other', message.refusal);
  if (isFields(message.audio)) {
    reply.output('answer', message.audio.transcript);
    reply.output('audio', message.audio.data);
  }
  for (const image of list(message.images)) reply.output('audio', fields(fields(image).image_url).url);
  for (const call of toolCallsIn(message)) {
    const tool = fields(call.function ?? call.custom);
    reply.toolCall(call.id, tool.name, tool.arguments ?? tool.input);
  }
}

/** Mistral and Databricks send content as parts. */
function readPart(part: Fields, reply: ReplyTracker): void {
  reply.output('answer', part.text);
  for (const thought of oneOrMany(part.thinking ?? part.summary)) {
    reply.output('reasoning', isFields(thought) ? thought.text : thought);
  }
}

export function toolCallsIn(message: Fields): Fields[] {
  const calls = oneOrMany(message.tool_calls).map(fields);
  return calls.length === 0 && message.function_call ? [{ function: message.function_call }] : calls;
}
