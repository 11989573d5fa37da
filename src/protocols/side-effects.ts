// Whether a request may be sent twice. In doubt it may not: a second copy could run a tool or store a turn again.
import type { Api } from '../core/record.ts';
import { drawsImages } from './dialects/slow-work.ts';
import { type Fields, fields, isFields, oneOrMany } from './dialects/values.ts';

/** Members with which a provider acts outside its reply: it stores, searches, runs tools or works on later. */
const ACTING_MEMBERS = new Set([
  'background',
  'conversation',
  'conversation_id',
  'mcp_servers',
  'container',
  'web_search_options',
  'search_parameters',
  'enable_search',
  'plugins',
  'connectors',
  'data_sources',
  'compound_custom',
  'agent',
  // A cache can hold tools that the request does not show.
  'cachedContent',
  'cached_content',
]);

/** Tool types that the app's own code runs. Anthropic dates its own, as in `bash_20250124`. */
const CLIENT_TOOL_TYPE =
  /^(?:function|custom|local_shell|apply_patch|computer|computer_use_preview|(?:bash|text_editor|computer|memory)_\d{8})$/;
/** All that a tool with no type may hold: Anthropic's, Gemini's, Bedrock's and Cohere's forms of a function. */
const CLIENT_TOOL_KEYS = /^(?:functionDeclarations|function_declarations|toolSpec|cachePoint|function)$/;
/** Models that bring tools of their own, or make images. */
const ACTING_MODEL = /(?:^|[/-])(?:compound|search|research|image)(?:$|[-:])|:online$/i;

/** `body` must be the whole of what was sent. */
export function isRepeatable(api: Api, body: Fields, model: string | null): boolean {
  if (api === 'openai.images' || ACTING_MODEL.test(model ?? '')) return false;
  for (const member in body) if (ACTING_MEMBERS.has(member) && isSet(body[member])) return false;
  return (
    // A stored prompt can hold tools too.
    !isSet(fields(body.prompt).id) &&
    !drawsImages(body, null) &&
    oneOrMany(body.tools).every(isClientTool) &&
    oneOrMany(fields(body.toolConfig).tools).every(isClientTool)
  );
}

/** Whether one of a conversation's messages or blocks declares a tool that the provider may run. */
export function addsActingTool({ type, tools, tool }: Fields): boolean {
  if (type === 'additional_tools') return !oneOrMany(tools).every(isClientTool);
  // A reference names one of the request's own tools.
  if (type !== 'tool_addition' || fields(tool).type === 'tool_reference') return false;
  return !isClientTool(fields(tool).definition ?? tool);
}

function isSet(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

function isClientTool(tool: unknown): boolean {
  if (!isFields(tool)) return false;
  const { type } = tool;
  if (type === 'namespace')
    return (
      Array.isArray(tool.tools) &&
      tool.tools.every((inner) => fields(inner).type !== type && isClientTool(inner))
    );
  if (type === 'shell') return fields(tool.environment).type === 'local';
  if (type !== undefined && type !== null) return typeof type === 'string' && CLIENT_TOOL_TYPE.test(type);
  return 'name' in tool || Object.keys(tool).every((key) => CLIENT_TOOL_KEYS.test(key));
}
