import { anthropicMessages } from './anthropic.ts';
import { bedrockConverse } from './bedrock-converse.ts';
import { bedrockInvoke } from './bedrock-invoke.ts';
import { cohereChat } from './cohere.ts';
import type { Dialect } from './dialect.ts';
import { geminiGenerate } from './gemini.ts';
import { geminiInteractions } from './gemini-interactions.ts';
import { ollamaChat, ollamaGenerate } from './ollama.ts';
import { openaiSpeech, openaiTranscription } from './openai-audio.ts';
import { openaiChat, openaiCompletions } from './openai-chat.ts';
import { openaiImages } from './openai-images.ts';
import { openaiCompaction, openaiResponses } from './openai-responses.ts';
import { cohereEmbed, geminiEmbed, ollamaEmbed, openaiEmbeddings, rerank } from './retrieval.ts';

const DIALECTS: readonly Dialect[] = [
  openaiChat,
  openaiCompletions,
  openaiResponses,
  openaiCompaction,
  openaiEmbeddings,
  openaiSpeech,
  openaiTranscription,
  anthropicMessages,
  geminiGenerate,
  ollamaChat,
  ollamaGenerate,
  bedrockConverse,
  bedrockInvoke,
  cohereChat,
  geminiInteractions,
  openaiImages,
  geminiEmbed,
  ollamaEmbed,
  cohereEmbed,
  rerank,
];

/** No API's path comes near this, and the patterns are not made for longer ones. */
const MAX_PATH_LENGTH = 2048;

/** The API that a request calls, or null for `other`. `path` is the upstream's, without the query. */
export function dialectFor(method: string, path: string): Dialect | null {
  if (method !== 'POST' || path.length > MAX_PATH_LENGTH) return null;
  const bare = path.endsWith('/') ? path.slice(0, -1) : path;
  return DIALECTS.find((dialect) => dialect.path.test(bare)) ?? null;
}
