// The parts of replies that can be huge and tell us nothing, so that they do not use up the budget of those that do.
// They come hollow in all but the smallest events: a dialect that needs one must take it off this list.
import { BUILT, HOLLOW, type JsonPlan, JsonShape } from './json-shape.ts';

const having = (members: Record<string, JsonShape>): JsonShape => new JsonShape('built', members, BUILT);

/** An item of the Responses API. */
const ITEM = having({
  content: having({ logprobs: HOLLOW }),
  result: HOLLOW,
  encrypted_content: HOLLOW,
});

const GEMINI = {
  candidates: having({
    logprobsResult: HOLLOW,
    content: having({ parts: having({ inlineData: having({ data: HOLLOW }), thoughtSignature: HOLLOW }) }),
  }),
};

/** A reply of the Responses API repeats its request's instructions and tools, and a stream does so three times. */
const RESPONSE = { instructions: HOLLOW, tools: HOLLOW, output: ITEM };

/** A step of the Interactions API. */
const STEP = having({ content: having({ data: HOLLOW }), result: HOLLOW });

const MESSAGE = having({
  audio: having({ data: HOLLOW }),
  images: having({ image_url: having({ url: HOLLOW }) }),
});

export const REPLY_PLAN: JsonPlan = {
  shape: having({
    ...RESPONSE,
    ...GEMINI,
    response: having({ ...RESPONSE, ...GEMINI }),
    item: ITEM,
    part: having({ logprobs: HOLLOW }),
    choices: having({ logprobs: HOLLOW, prompt_logprobs: HOLLOW, delta: MESSAGE, message: MESSAGE }),
    data: having({ embedding: HOLLOW, b64_json: HOLLOW }),
    logprobs: HOLLOW,
    prompt_logprobs: HOLLOW,
    embedding: HOLLOW,
    embeddings: HOLLOW,
    predictions: having({
      embeddings: having({ values: HOLLOW }),
      imageEmbedding: HOLLOW,
      textEmbedding: HOLLOW,
    }),
    results: having({ document: HOLLOW }),
    texts: HOLLOW,
    steps: STEP,
    step: STEP,
    delta: having({ data: HOLLOW }),
    b64_json: HOLLOW,
    partial_image_b64: HOLLOW,
    // Ollama's whole conversation, as token ids.
    context: HOLLOW,
  }),
  values: 10_000,
  bytes: 1024 * 1024,
  parseAtOnceBytes: 640,
};
