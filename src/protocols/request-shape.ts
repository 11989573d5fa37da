// How a request's body is read. Every member of it is there, and so is every member of each tool.
import { BUILT, ENCODED, type JsonPlan, JsonShape, LAZY } from './wire/json-shape.ts';

const having = (members: Record<string, JsonShape>): JsonShape => new JsonShape('lazy', members, LAZY);

/** A tool's schema is only ever hashed and sampled. */
const SCHEMAS = {
  parameters: ENCODED,
  input_schema: ENCODED,
  inputSchema: ENCODED,
  parametersJsonSchema: ENCODED,
};
const FUNCTION = having(SCHEMAS);
const TOOLS = having({
  ...SCHEMAS,
  function: FUNCTION,
  toolSpec: FUNCTION,
  functionDeclarations: FUNCTION,
  function_declarations: FUNCTION,
});

/** Nothing reads the id by which a result names its call, and a call's arguments are only hashed and sampled. */
const PART = having({ tool_use_id: ENCODED });
const BATCHED = new JsonShape(
  'batched',
  {
    content: PART,
    tool_call_id: ENCODED,
    arguments: ENCODED,
    tool_calls: having({ function: having({ arguments: ENCODED }) }),
  },
  LAZY,
);

const CALL = {
  model: BUILT,
  previous_response_id: BUILT,
  previous_interaction_id: BUILT,
  messages: BATCHED,
  input: BATCHED,
  contents: BATCHED,
  tools: TOOLS,
  functions: TOOLS,
  toolConfig: having({ tools: TOOLS }),
};

export const REQUEST_PLAN: JsonPlan = {
  // Gemini CLI wraps its call in `request`.
  shape: having({ ...CALL, request: having(CALL) }),
  values: 50_000,
  bytes: 20 * 1024 * 1024,
  // A text must hash alike in a small body and in the large one that repeats it, so both are read the same way.
  parseAtOnceBytes: 0,
};
