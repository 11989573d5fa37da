// Whether a call will reason. In doubt it will: a late alarm is better than a false one.
import { type Fields, fields, isFields } from './values.ts';

/** Compatible servers borrow each other's switches, so all are looked for in every API. */
const SWITCHES = new Set([
  'reasoning',
  'reasoning_effort',
  'reasoning_config',
  'reasoningConfig',
  'think',
  'thinking',
  'thinking_budget',
  'thinking_level',
  'thinking_config',
  'thinkingConfig',
  'enable_thinking',
]);

/** Members of a switch that can turn it off. Others only say how to reason, or what to show of it. */
const LEVELS = ['enabled', 'type', 'effort', 'max_tokens', 'thinkingBudget', 'thinking_budget'];
const OFF = new Set<unknown>([false, 0, '', 'none', 'disabled', 'off']);

/** Families that reason unless they are told not to. A name may have a vendor's prefix and a date. */
const REASONS_UNASKED = new RegExp(
  `(?:^|[^a-z0-9])(?:${[
    'o[134]\\b|gpt-?[5-9]|gpt-oss|codex',
    'gemini-(?:2\\.5|[3-9]|pro-latest|flash-latest)',
    'claude-(?:(?:opus|sonnet|haiku)-[5-9]|fable|mythos)',
    'grok-(?:3-mini|[4-9]|code)',
    'deepseek-(?:r1|v[4-9])|qwq|qwen-?3\\b|magistral|minimax-m\\d|glm-(?:4\\.[5-9]|[5-9])|kimi-k(?:2\\.[5-9]|[3-9])',
    'thinking|reason(?:er|ing)|deep-research',
  ].join('|')})`,
  'i',
);
/** The members of those families that do not. */
const PLAIN_VARIANT = /non-(?:reasoning|thinking)|gpt-[\d.]+-chat|2\.5-flash-lite|instruct|qwen-?3-coder/i;

export function reasonsUnasked(model: string | null): boolean {
  return model !== null && REASONS_UNASKED.test(model) && !PLAIN_VARIANT.test(model);
}

/** Where the request has no switch for it, the model's name decides. */
export function willReason(body: Fields, model: string | null): boolean {
  const switches = [
    body,
    body.chat_template_kwargs,
    body.generationConfig ?? body.generation_config,
    fields(body.extra_body).google,
    body.additionalModelRequestFields,
    body.inferenceConfig,
  ].flatMap((place) => switchesIn(fields(place)));
  return switches.some(isOn) || (reasonsUnasked(model) && !switches.some(isOff));
}

function switchesIn(place: Fields): unknown[] {
  // Some Claude models think unless told not to, and then an effort is all that a request shows.
  const switches = [place.thinking ? null : fields(place.output_config).effort];
  for (const name in place) if (SWITCHES.has(name)) switches.push(place[name]);
  // Turned off, this one only hides the reasoning.
  if (place.include_reasoning) switches.push(true);
  return switches;
}

function isOn(setting: unknown): boolean {
  return (isFields(setting) ? Object.values(setting).some(isSet) : isSet(setting)) && !isOff(setting);
}

function isOff(setting: unknown): boolean {
  return isFields(setting) ? LEVELS.some((name) => OFF.has(setting[name])) : OFF.has(setting);
}

function isSet(value: unknown): boolean {
  return value !== undefined && value !== null;
}
