// The simulator writes its own wire formats, so that it cannot share a bug with the decoders.
import type { ReplyScript, SimToken } from './models.ts';

export interface SimReply extends ReplyScript {
  serial: number;
  model: string;
  inputTokens: number;
  /** Only for a prompt that could be cached. */
  cachedTokens?: number;
  includeUsage: boolean;
  tool?: string;
}

export interface SimEncoder {
  start(reply: SimReply): string;
  token(reply: SimReply, token: SimToken, index: number): string;
  end(reply: SimReply): string;
  whole(reply: SimReply): object;
  error(type: string, message: string): object;
}

const textOf = (reply: SimReply, reasoning: boolean): string =>
  reply.tokens.map((token) => (token.reasoning === reasoning ? token.text : '')).join('');

const chatHead = (reply: SimReply, object: string): object => ({
  id: `chatcmpl-sim${reply.serial}`,
  object,
  created: Math.floor(Date.now() / 1000),
  model: reply.model,
});
const chatChunk = (reply: SimReply, fields: object): string =>
  `data: ${JSON.stringify({ ...chatHead(reply, 'chat.completion.chunk'), ...fields })}\n\n`;
const chatDelta = (reply: SimReply, delta: object, finishReason: string | null = null): string =>
  chatChunk(reply, { choices: [{ index: 0, delta, finish_reason: finishReason }] });
const chatFinish = (reply: SimReply): string =>
  reply.limited ? 'length' : reply.tool ? 'tool_calls' : 'stop';
const chatToolCalls = ({ tool, serial }: SimReply): object =>
  tool
    ? {
        tool_calls: [
          { index: 0, id: `call_sim${serial}`, type: 'function', function: { name: tool, arguments: '{}' } },
        ],
      }
    : {};
const chatUsage = ({ inputTokens, cachedTokens, tokens }: SimReply): object => ({
  prompt_tokens: inputTokens,
  completion_tokens: tokens.length,
  total_tokens: inputTokens + tokens.length,
  prompt_tokens_details: cachedTokens === undefined ? undefined : { cached_tokens: cachedTokens },
  completion_tokens_details: { reasoning_tokens: tokens.filter((token) => token.reasoning).length },
});

export const openaiChat: SimEncoder = {
  start: (reply) => chatDelta(reply, { role: 'assistant', content: '' }),
  token: (reply, { text, reasoning }) =>
    chatDelta(reply, reasoning ? { reasoning_content: text } : { content: text }),
  end: (reply) =>
    [
      chatDelta(reply, chatToolCalls(reply), chatFinish(reply)),
      reply.includeUsage ? chatChunk(reply, { choices: [], usage: chatUsage(reply) }) : '',
      'data: [DONE]\n\n',
    ].join(''),
  whole(reply) {
    const message = {
      role: 'assistant',
      content: textOf(reply, false),
      reasoning_content: textOf(reply, true) || undefined,
      ...chatToolCalls(reply),
    };
    const choices = [{ index: 0, message, finish_reason: chatFinish(reply) }];
    return { ...chatHead(reply, 'chat.completion'), choices, usage: chatUsage(reply) };
  },
  error: (type, message) => ({ error: { message, type, param: null, code: type } }),
};

const event = (type: string, fields: object = {}): string =>
  `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
const block = (reasoning: boolean, text: string): object =>
  reasoning ? { type: 'thinking', thinking: text, signature: '' } : { type: 'text', text };
/** A thinking block, if there is one, comes before the text. */
const blockIndex = ({ tokens }: SimReply, token: SimToken | undefined): number =>
  tokens[0]?.reasoning && !token?.reasoning ? 1 : 0;
const stopFields = (reply: SimReply): object => ({
  stop_reason: reply.limited ? 'max_tokens' : 'end_turn',
  stop_sequence: null,
});
const message = (reply: SimReply, content: object[], outputTokens: number): object => ({
  id: `msg_sim${reply.serial}`,
  type: 'message',
  role: 'assistant',
  model: reply.model,
  content,
  stop_reason: null,
  stop_sequence: null,
  usage: { input_tokens: reply.inputTokens, output_tokens: outputTokens },
});

export const anthropicMessages: SimEncoder = {
  start: (reply) => event('message_start', { message: message(reply, [], 1) }) + event('ping'),
  token(reply, token, position) {
    const { text, reasoning } = token;
    const previous = reply.tokens[position - 1];
    const index = blockIndex(reply, token);
    const opens = previous?.reasoning !== reasoning;
    const delta = reasoning ? { type: 'thinking_delta', thinking: text } : { type: 'text_delta', text };
    return [
      opens && previous ? event('content_block_stop', { index: index - 1 }) : '',
      opens ? event('content_block_start', { index, content_block: block(reasoning, '') }) : '',
      event('content_block_delta', { index, delta }),
    ].join('');
  },
  end: (reply) =>
    event('content_block_stop', { index: blockIndex(reply, reply.tokens.at(-1)) }) +
    event('message_delta', { delta: stopFields(reply), usage: { output_tokens: reply.tokens.length } }) +
    event('message_stop'),
  whole(reply) {
    const kinds = [...new Set(reply.tokens.map((token) => token.reasoning))];
    const content = kinds.map((reasoning) => block(reasoning, textOf(reply, reasoning)));
    return { ...message(reply, content, reply.tokens.length), ...stopFields(reply) };
  },
  error: (type, text) => ({ type: 'error', error: { type, message: text } }),
};
