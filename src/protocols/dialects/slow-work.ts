// What in a request makes a long silence normal. Servers borrow each other's members, so all count in every API.
import { type Fields, fields, list, oneOrMany, text } from './values.ts';

/** Tools that the provider brings or keeps, so that the request does not list them. */
const UNLISTED_TOOLS = [
  'mcp_servers',
  'connectors',
  'web_search_options',
  'search_parameters',
  'data_sources',
];
/** Tools that are declared in the course of a conversation. */
const ADDED_TOOLS = new Set<unknown>(['additional_tools', 'tool_addition']);
const TIER_HEADERS = ['x-amzn-bedrock-service-tier', 'x-vertex-ai-llm-shared-request-type'];

/** Any server may keep a tool call back until it is whole, and nothing in its stream says so. */
export function offersTools(body: Fields): boolean {
  const config = fields(body.toolConfig ?? body.tool_config);
  const choice = body.tool_choice ?? fields(body.generation_config).tool_choice;
  const { mode } = fields(config.functionCallingConfig ?? config.function_calling_config);
  if (text(mode ?? fields(choice).type ?? choice).toLowerCase() === 'none') return false;
  return (
    oneOrMany(body.tools ?? body.functions ?? config.tools).some(
      (tool) => Object.keys(fields(tool)).length > 0,
    ) ||
    UNLISTED_TOOLS.some((name) => oneOrMany(body[name]).length > 0) ||
    list(body.input ?? body.messages).some(addsTools)
  );
}

function addsTools(item: unknown): boolean {
  const { type, content } = fields(item);
  return ADDED_TOOLS.has(type) || list(content).some((block) => ADDED_TOOLS.has(fields(block).type));
}

/** An image comes only when it is whole. */
export function drawsImages(body: Fields, model: string | null): boolean {
  const config = fields(body.generationConfig ?? body.generation_config);
  const asked = [
    body.modalities,
    body.response_modalities,
    config.responseModalities,
    config.response_modalities,
  ];
  return (
    /-image/.test(model ?? '') ||
    asked.flatMap(oneOrMany).some((name) => text(name).toLowerCase() === 'image')
  );
}

/** It lets the provider queue it for minutes: on the flex tier, or as work for the background. */
export function isUnhurried(body: Fields, header?: (name: string) => string | undefined): boolean {
  const tier = body.service_tier ?? body.serviceTier;
  const tiers = [fields(tier).type ?? tier, ...TIER_HEADERS.map((name) => header?.(name))];
  return tiers.some(isFlexTier) || body.background === true;
}

/** Vertex calls it `ON_DEMAND_FLEX`. */
export function isFlexTier(tier: unknown): boolean {
  return /(?:^|_)flex$/i.test(text(tier));
}
