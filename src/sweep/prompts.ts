// What the sweep asks: made-up prompts of a given size, or the user's own.
import type { Random } from '../core/random.ts';
import type { RequestRecord } from '../core/record.ts';

interface ChatMessage {
  role: string;
  /** Text, or the API's own content parts. */
  content?: unknown;
}
export type Prompt = readonly ChatMessage[];

export interface Shape {
  name: string;
  /** The size of a made-up prompt. The user's own keep theirs. */
  inputTokens: number;
  outputTokens: number;
}

export const INPUT_TOKENS = { short: 50, long: 1000 } as const;
export const OUTPUT_TOKENS = { short: 64, long: 512 } as const;

/** Common words, each one token in the usual vocabularies. */
const WORDS =
  `air bank bird boat book box camp car city day door farm field fire fish game glass gold hand hill home
  ice iron key king lake land leaf light map milk moon night oil park path rain ring river road rock room salt sand
  sea ship shop sky snow song star stone sun tea town train tree wall water wind wood old new red`.split(
    /\s+/,
  );
const INSTRUCTION_TOKENS = 25;
/** Enough random words that no two prompts start alike. */
const MIN_WORDS = 6;
const BYTES_PER_TOKEN = 4;

/** The random words come first, so that no prefix cache can match. It asks for more than the output limit allows. */
export function makePrompt(shape: Shape, random: Random): Prompt {
  const length = Math.max(MIN_WORDS, shape.inputTokens - INSTRUCTION_TOKENS);
  const instruction = `Write a story of at least ${2 * shape.outputTokens} words that draws on the words above. Begin at once, with no preamble.`;
  return [{ role: 'user', content: `${randomWords(length, random)}\n\n${instruction}` }];
}

/**
 * One of the user's prompts for a further use, which a prefix cache would otherwise answer at once.
 * Its instructions stay as they are, since real traffic shares those too.
 */
export function freshened(prompt: Prompt, random: Random): Prompt {
  const text = `[${randomWords(MIN_WORDS, random)}]\n`;
  const first = prompt.findIndex(({ role }) => role === 'user');
  return prompt.map((message, index) => {
    const { content } = message;
    if (index !== first) return message;
    return {
      ...message,
      content: Array.isArray(content) ? [{ type: 'text', text }, ...content] : text + (content ?? ''),
    };
  });
}

function randomWords(length: number, random: Random): string {
  return Array.from({ length }, () => WORDS[Math.floor(random() * WORDS.length)]).join(' ');
}

const FOLLOW_UP = 'Go on from there, at the same length.';
export const FOLLOW_UP_TOKENS = 20;

/** The next step of a chain. A model that only reasoned has said nothing, and APIs refuse an empty message. */
export function followUp(prompt: Prompt, reply: string): Prompt {
  const content = reply.trim() === '' ? '(no answer)' : reply;
  return [...prompt, { role: 'assistant', content }, { role: 'user', content: FOLLOW_UP }];
}

/** Judged from the length of the text. */
export function meanTokens(prompts: readonly Prompt[]): number {
  const bytes = prompts.reduce((sum, prompt) => sum + Buffer.byteLength(JSON.stringify(prompt)), 0);
  return Math.ceil(bytes / prompts.length / BYTES_PER_TOKEN);
}

/** A word takes at least a token, give or take this many. */
const WORDS_OF_DOUBT = { share: 0.05, least: 50 };

/** Whether the server counted too few tokens to have read all of it. Ollama drops what does not fit, and says nothing. */
export function wasCut(prompt: Prompt, { inputTokens, tokenSource }: RequestRecord): boolean {
  if (tokenSource !== 'reported' || !inputTokens) return false;
  const words = JSON.stringify(prompt).match(/ \p{L}/gu)?.length ?? 0;
  return words - inputTokens > Math.max(WORDS_OF_DOUBT.least, words * WORDS_OF_DOUBT.share);
}
