import type { Turn } from '../../core/conversation.ts';
import { nameOf } from '../../core/text.ts';
import type { Dialect } from './dialect.ts';
import { geminiErrorBody } from './gemini.ts';
import { TurnCollector } from './prompt.ts';
import { errorCodeIn, type ReplyTracker } from './reply-tracker.ts';
import { count, type Fields, fields, isFields, list, oneOrMany, sum, text } from './values.ts';

const MEDIA = new Set<unknown>(['audio', 'image', 'video', 'document']);
const UNDER_WAY = new Set<unknown>(['queued', 'in_progress']);

export const geminiInteractions: Dialect = {
  api: 'gemini.interactions',
  path: /(?:^|\/v1(?:alpha|beta)?\d*|\/locations\/[^/]+)\/interactions$/,
  request: (body) => ({
    model: nameOf(body.model) ?? nameOf(body.agent),
    turns: turnsOf(body),
    previousResponseId: nameOf(body.previous_interaction_id),
    answerOptional: body.background === true,
    // An agent works for minutes between its words.
    wholeOutput: Boolean(body.agent),
  }),
  // The API's first revision calls a step `content`, and its ends `interaction.start` and `.complete`.
  event(payload, reply, name) {
    const [subject, verb = ''] = (text(payload.event_type) || name).split('.');
    if (subject === 'interaction') {
      const ending = verb.startsWith('complete');
      const interaction = fields(payload.interaction ?? payload);
      if (ending && !reply.gave('answer') && !reply.gave('tool')) readSteps(interaction, reply);
      readState(interaction, ending ? (interaction.status ?? 'completed') : interaction.status, reply);
      if (ending) reply.terminal();
      return true;
    }
    if (subject !== 'step' && subject !== 'content') return false;
    if (verb === 'start') startStep(fields(payload.step ?? payload.content), payload.index, reply);
    else if (verb === 'stop') reply.close(payload.index);
    else readStep(fields(payload.delta), reply);
    readUsage(payload.usage ?? fields(payload.metadata).total_usage, false, reply);
    return true;
  },
  whole(body, reply) {
    readSteps(body, reply);
    readState(body, body.status, reply);
    reply.pending = UNDER_WAY.has(body.status);
    return 'steps' in body || 'outputs' in body || body.object === 'interaction';
  },
  errorBody: geminiErrorBody,
  // Google's client hands an error event to the app like any other, and raises nothing.
  missesErrorEvents: () => true,
};

function readState(interaction: Fields, status: unknown, reply: ReplyTracker): void {
  reply.identify(interaction.id ?? interaction.interaction_id, interaction.model);
  reply.tier(interaction.service_tier);
  readUsage(interaction.usage, !UNDER_WAY.has(status), reply);
  if (status === 'failed') reply.error(errorCodeIn(list(interaction.errors)[0]) ?? status);
  if (!UNDER_WAY.has(status)) reply.finish(status);
}

function readSteps(interaction: Fields, reply: ReplyTracker): void {
  for (const step of list(interaction.steps ?? interaction.outputs)) readStep(fields(step), reply);
}

function startStep(step: Fields, index: unknown, reply: ReplyTracker): void {
  const type = text(step.type);
  readStep(step, reply);
  if (type !== 'model_output' && type !== 'text' && type !== 'user_input') reply.open(index);
  // A tool that the provider runs is open from its call until its own result.
  if (type.endsWith('_call') && type !== 'function_call') reply.open(step.id);
  else if (type.endsWith('_result')) reply.close(step.call_id);
}

/** A step, a piece of its content, or a delta of either. */
function readStep(step: Fields, reply: ReplyTracker): void {
  const { type } = step;
  if (type === 'text') {
    reply.output('answer', step.text);
  } else if (type === 'model_output') {
    for (const part of list(step.content)) readStep(fields(part), reply);
    if (fields(step.error).code) reply.error(errorCodeIn(step.error));
  } else if (type === 'thought' || type === 'thought_summary') {
    for (const part of oneOrMany(step.summary ?? step.content)) reply.output('reasoning', fields(part).text);
  } else if (type === 'function_call' || type === 'mcp_server_tool_call' || type === 'arguments_delta') {
    if (type === 'function_call') reply.expectResult(step.id, step.name);
    reply.toolOutput(step.name, step.arguments);
  } else if (type === 'code_execution_call') {
    reply.output('tool', fields(step.arguments).code);
  } else if (MEDIA.has(type)) {
    reply.output('audio', step.data ?? step.uri);
  } else if (/_(?:call|result|signature)$/.test(text(type))) {
    reply.progress();
  }
}

function readUsage(usage: unknown, final: boolean, reply: ReplyTracker): void {
  if (!isFields(usage)) return;
  const reasoningTokens = count(usage.total_thought_tokens ?? usage.total_reasoning_tokens);
  reply.usage(
    {
      inputTokens: sum(count(usage.total_input_tokens), count(usage.total_tool_use_tokens)),
      outputTokens: sum(count(usage.total_output_tokens), reasoningTokens),
      reasoningTokens,
      cachedTokens: count(usage.total_cached_tokens),
    },
    final,
  );
}

/** The input is a text, pieces of content, steps, or turns with a role. */
function turnsOf(body: Fields): Turn[] {
  const prompt = new TurnCollector(body.tools)
    .begin('system', 'instructions')
    .content(body.system_instruction)
    .begin('user');
  for (const entry of oneOrMany(body.input)) {
    const step = fields(entry);
    const fromModel = step.role === 'model' || /^(?:model_output|thought)$|_call$/.test(text(step.type));
    if (fromModel !== (prompt.role === 'assistant') || step.type === 'user_input')
      prompt.begin(fromModel ? 'model' : 'user');
    for (const part of oneOrMany(step.content ?? entry)) {
      const { type, id, name, arguments: input, result } = fields(part);
      if (type === 'function_call') prompt.toolCall(id, name, input);
      else if (type === 'function_result') prompt.toolResult(isFields(result) ? { json: result } : result);
      else prompt.content(part);
    }
  }
  return prompt.turns;
}
