import type { Turn } from '../../core/conversation.ts';
import { nameOf } from '../../core/text.ts';
import type { Dialect, ProxyError } from './dialect.ts';
import { modelInPath, TurnCollector } from './prompt.ts';
import type { ReplyTracker } from './reply-tracker.ts';
import { count, type Fields, fields, isFields, list, oneOrMany, sum, text } from './values.ts';

const STATUS_NAMES: Record<number, string> = {
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
  504: 'DEADLINE_EXCEEDED',
};

/** By their numbers, from 1. Past these, Gemini and Vertex number them differently. */
const FINISH_REASONS = ['STOP', 'MAX_TOKENS', 'SAFETY', 'RECITATION', 'OTHER'];
const BLOCK_REASONS = ['SAFETY', 'OTHER', 'BLOCKLIST', 'PROHIBITED_CONTENT'];

export const geminiGenerate: Dialect = {
  api: 'gemini.generate',
  path: /\/[^/]+(?::|%3[Aa])(?:streamG|g)enerateContent$/,
  body: 'sequence',
  request(envelope, path) {
    const wrapped = isWrapped(path);
    const body = isFields(envelope.request) ? envelope.request : envelope;
    const config = fields(member(body, 'generationConfig'));
    const model = wrapped
      ? nameOf(text(envelope.model).replace(/^models\//, ''))
      : modelInPath(path, /\/([^/]+)(?::|%3[Aa])\w+\/?$/);
    return {
      model,
      stream: path.includes('streamGenerateContent'),
      choices: count(member(config, 'candidateCount')) || 1,
      turns: turnsOf(body),
    };
  },
  event(payload, reply) {
    const known = readCandidates(payload, reply);
    // The API has no last event but a finish reason, and a `STOP` before any output is often not the end.
    if (reply.finished && (reply.gaveOutput || reply.finishReason !== 'STOP')) reply.terminal();
    return known;
  },
  whole: readCandidates,
  errorBody: geminiErrorBody,
  // Gemini CLI looks only inside each event's `response`, so it would raise nothing.
  missesErrorEvents: ({ path }) => isWrapped(path),
};

export function geminiErrorBody({ status, message }: ProxyError): Fields {
  const name = STATUS_NAMES[status] ?? (status >= 500 ? 'UNAVAILABLE' : 'INVALID_ARGUMENT');
  return { error: { code: status, message, status: name } };
}

/** Gemini CLI's backend names the model in the body, and wraps the call in `request` and each event in `response`. */
function isWrapped(path: string): boolean {
  return /\/v\d\w*internal(?::|%3[Aa])/.test(path);
}

/** A request may spell any member in snake case. */
export function member(object: Fields, name: string): unknown {
  return object[name] ?? object[name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)];
}

function readCandidates(event: Fields, reply: ReplyTracker): boolean {
  const payload = isFields(event.response) ? event.response : event;
  reply.identify(payload.responseId, payload.modelVersion);
  const candidates = list(payload.candidates).map(fields);
  for (const { content, index } of candidates) {
    for (const part of list(fields(content).parts)) readGeminiPart(fields(part), reply);
    reply.choice(index, null);
  }
  readGeminiUsage(payload.usageMetadata, reply);
  for (const { index, finishReason } of candidates)
    reply.choice(index, reasonOf(finishReason, FINISH_REASONS));
  reply.finish(reasonOf(fields(payload.promptFeedback).blockReason, BLOCK_REASONS));
  return 'candidates' in payload || 'usageMetadata' in payload || 'promptFeedback' in payload;
}

/** Google's generated clients ask for enums as numbers, with `enum-encoding=int`. */
function reasonOf(value: unknown, names: readonly string[]): string {
  if (typeof value === 'number' && value > 0) return names[value - 1] ?? String(value);
  return text(value).endsWith('_UNSPECIFIED') ? '' : text(value);
}

export function readGeminiPart(part: Fields, reply: ReplyTracker): void {
  reply.output(part.thought === true ? 'reasoning' : 'answer', part.text);
  reply.output('tool', fields(part.executableCode).code);
  reply.output('audio', fields(part.inlineData).data ?? fields(part.fileData).fileUri);
  reply.output('answer', fields(part.audioTranscription).text);
  // Calls often have no id, or one that the client made up, so the name is what a later request repeats.
  const { name, args, partialArgs } = fields(part.functionCall);
  reply.toolCall(name, name, args ?? partialArgs);
  // A thought can be an image, and `toolCall` is a search or the like that the provider runs.
  if (part.thought === true || part.toolCall) reply.open(0);
  else if (part.codeExecutionResult || part.toolResponse || (part.thoughtSignature && !part.text))
    reply.progress();
}

export function readGeminiUsage(usage: unknown, reply: ReplyTracker): void {
  if (!isFields(usage)) return;
  reply.tier(usage.serviceTier ?? usage.trafficType);
  const reasoningTokens = reply.latest(usage, 'thoughtsTokenCount');
  reply.usage({
    inputTokens: sum(reply.latest(usage, 'promptTokenCount'), reply.latest(usage, 'toolUsePromptTokenCount')),
    outputTokens: sum(reply.latest(usage, 'candidatesTokenCount'), reasoningTokens),
    reasoningTokens,
    cachedTokens: count(usage.cachedContentTokenCount),
  });
}

function turnsOf(body: Fields): Turn[] {
  const prompt = new TurnCollector(oneOrMany(body.tools));
  prompt.begin('system').content(fields(member(body, 'systemInstruction')).parts);
  for (const content of oneOrMany(body.contents)) {
    const { role, parts } = fields(content);
    // Clients keep a streamed reply as one content for each chunk.
    if (role !== 'model' || prompt.role !== 'assistant') prompt.begin(role);
    for (const part of oneOrMany(parts).map(fields)) {
      const call = part.functionCall ?? part.function_call;
      const result = part.functionResponse ?? part.function_response;
      if (isFields(call)) prompt.toolCall(call.name, call.name, call.args);
      else if (isFields(result)) prompt.toolResult({ json: result.response });
      else if (part.thought !== true) prompt.content(part);
    }
  }
  return prompt.turns;
}
