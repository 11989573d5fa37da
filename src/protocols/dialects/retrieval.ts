// Embeddings and rerank: calls that have a model, a total and an input count, and generate no tokens.
import { nameOf } from '../../core/text.ts';
import { cohereErrorBody, readCohereUsage } from './cohere.ts';
import type { Dialect } from './dialect.ts';
import { geminiErrorBody } from './gemini.ts';
import { ollamaErrorBody, readOllamaTime } from './ollama.ts';
import { openaiErrorBody, openaiModel } from './openai.ts';
import { modelInPath, plainTurns } from './prompt.ts';
import type { ReplyTracker } from './reply-tracker.ts';
import { count, type Fields, fields, isFields, list, oneOrMany, sum } from './values.ts';

const plain = { stream: false, conversational: false };
const replies = { body: 'vectors', event: () => false, whole: readResults } satisfies Partial<Dialect>;

export const openaiEmbeddings: Dialect = {
  ...replies,
  api: 'openai.embeddings',
  // Ollama's own /api/embeddings is another format.
  path: /(?<!\/api)\/embeddings$/,
  request: (body, path) => ({ ...plain, model: openaiModel(body, path), turns: plainTurns(body.input) }),
  errorBody: openaiErrorBody,
};

export const geminiEmbed: Dialect = {
  ...replies,
  api: 'gemini.embed',
  // On Vertex, `predict` serves many kinds of model.
  path: /\/[^/]+(?::|%3[Aa])(?:embedContent|batchEmbedContents)$|\/models\/[^/]*embedding[^/]*:predict$/,
  request: (body, path) => ({
    ...plain,
    model: modelInPath(path, /\/([^/]+)(?::|%3[Aa])\w+\/?$/),
    turns: plainTurns(
      oneOrMany(body.requests ?? body.instances ?? body).flatMap((entry) => {
        const { content } = fields(entry);
        return fields(content).parts ?? content;
      }),
    ),
  }),
  errorBody: geminiErrorBody,
};

export const ollamaEmbed: Dialect = {
  ...replies,
  api: 'ollama.embed',
  path: /\/api\/embed(?:dings)?$/,
  request(body) {
    const input = body.input ?? body.prompt;
    // A call with no input only loads the model.
    const answerOptional = nameOf(body.model) !== null && !oneOrMany(input).some(Boolean);
    return { ...plain, turns: plainTurns(input), answerOptional };
  },
  errorBody: ollamaErrorBody,
};

export const cohereEmbed: Dialect = {
  ...replies,
  api: 'cohere.embed',
  path: /\/v[12]\/embed$/,
  request: (body) => ({
    ...plain,
    turns: plainTurns(
      body.texts,
      list(body.inputs).flatMap((input) => fields(input).content),
    ),
  }),
  errorBody: cohereErrorBody,
};

export const rerank: Dialect = {
  ...replies,
  api: 'rerank',
  path: /\/rerank(?:ing|s)?$/,
  request(body) {
    const documents = body.documents ?? body.texts;
    // A search that found nothing leaves nothing to rank.
    const answerOptional = Array.isArray(documents) && documents.length === 0;
    return { ...plain, turns: plainTurns(body.query, documents), answerOptional };
  },
  // Cohere's client reads `message`, and those of the servers that copied its API read `error`.
  errorBody: (error) => ({ ...cohereErrorBody(error), ...openaiErrorBody(error) }),
};

const RESULT_MEMBERS = ['data', 'embeddings', 'embedding', 'predictions', 'results'];

/** Servers answer these paths in each other's formats, and no two of those clash. */
function readResults(body: Fields, reply: ReplyTracker): boolean {
  const usage = fields(body.usage);
  const metadata = fields(body.usageMetadata);
  reply.identify(body.id, body.model);
  reply.usage({
    inputTokens:
      count(usage.prompt_tokens ?? usage.input_tokens ?? usage.total_tokens) ??
      count(body.prompt_eval_count ?? metadata.promptTokenCount ?? metadata.totalTokenCount) ??
      predictedTokens(body.predictions),
    outputTokens: count(usage.completion_tokens),
  });
  readCohereUsage(body.meta, reply);
  readOllamaTime(body, reply);
  if (RESULT_MEMBERS.some((name) => holdsResults(body[name]))) reply.answer();
  return RESULT_MEMBERS.some((name) => name in body);
}

/** Vectors are not kept, and are taken on trust. */
function holdsResults(member: unknown): boolean {
  return isFields(member) || list(member).length > 0;
}

/** Vertex counts each text apart. */
function predictedTokens(predictions: unknown): number | null {
  const counts = list(predictions).map((entry) =>
    count(fields(fields(fields(entry).embeddings).statistics).token_count),
  );
  return counts.includes(null) ? null : sum(...counts);
}
