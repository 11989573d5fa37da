// Checks the sweep's flags, and turns them into a plan and an endpoint.
import { durationFlag, readNumber } from '../config/units.ts';
import { badFlag, UserError } from '../core/errors.ts';
import { printable } from '../core/text.ts';
import { MAX_CELL_REQUESTS, measuredAt, type Plan } from '../sweep/plan.ts';
import { readPromptFile } from '../sweep/prompt-file.ts';
import { INPUT_TOKENS, meanTokens, OUTPUT_TOKENS, type Shape } from '../sweep/prompts.ts';
import { type Endpoint, endpointUrl, SWEEP_APIS, type SweepApi } from '../sweep/requests.ts';
import { readSlo } from '../sweep/slo.ts';

export interface SweepOptions {
  url: string;
  model?: string[];
  concurrency: string;
  rate?: string;
  maxInFlight?: string;
  requests: string;
  duration?: string;
  shapes: string;
  chains: string;
  steps: string;
  slo: string;
  demand?: string;
  timeout: string;
  api: string;
  keyEnv?: string;
  prompts?: string;
  dryRun?: boolean;
  logDir?: string;
  json?: boolean;
  html?: string;
}

/** All of a model's chain calls stay in memory until they are summed up. */
const MAX = {
  concurrency: 2000,
  'max-in-flight': 2000,
  rate: 10_000,
  demand: 1e9,
  requests: MAX_CELL_REQUESTS,
  chains: 1000,
  steps: 100,
  tokens: 1_000_000,
};
const MIN_RATE = 0.001;

/** `models` is empty if none was named. */
export async function planOf(options: SweepOptions): Promise<Plan> {
  const { model, rate, duration } = options;
  if (rate === undefined && options.maxInFlight !== undefined) {
    throw new UserError('--max-in-flight needs --rate. Without it, --concurrency sets how many are open.');
  }
  const file = options.prompts === undefined ? null : await readPromptFile(options.prompts);
  const shapes = listOf('--shapes', options.shapes).map((text) => shapeOf(text, file !== null));
  const levels =
    rate === undefined
      ? listOf('--concurrency', options.concurrency).map((text) => countOf('concurrency', text, 1))
      : listOf('--rate', rate).map((text) => rateOf('--rate', text, MAX.rate));
  const slos = listOf('--slo', options.slo).map(readSlo);
  const plan: Plan = {
    models: model === undefined ? [] : listOf('--model', model.join(',')),
    load: rate === undefined ? 'concurrency' : 'rate',
    levels: [...new Set(levels)].sort((a, b) => a - b),
    maxInFlight: countOf('max-in-flight', options.maxInFlight ?? '1000', 1),
    shapes: [...new Map(shapes.map((shape) => [shape.name, shape])).values()],
    requests: countOf('requests', options.requests, 1),
    durationMs: duration === undefined ? null : durationFlag('--duration', duration),
    chains: countOf('chains', options.chains, 0),
    steps: countOf('steps', options.steps, 1),
    slos: [...new Map(slos.map((slo) => [JSON.stringify(slo), slo])).values()].sort(
      (a, b) => a.p95Ms - b.p95Ms,
    ),
    demand: options.demand === undefined ? null : rateOf('--demand', options.demand, MAX.demand),
    timeoutMs: durationFlag('--timeout', options.timeout),
    own: file && { ...file, tokens: meanTokens(file.prompts) },
  };
  for (const level of plan.levels) {
    const requests = measuredAt(plan, level) ?? 1;
    if (requests >= 1 && requests <= MAX.requests) continue;
    throw new UserError(
      `--rate ${level} for that --duration makes ${requests} requests, and a cell takes from 1 to ${MAX.requests}.`,
    );
  }
  return plan;
}

/** Neither the URL nor the value of `--key-env` is quoted in an error: either could hold a key by mistake. */
export function endpointOf(options: SweepOptions, env: NodeJS.ProcessEnv): Endpoint & { keyText: string } {
  const { api } = options;
  if (api !== 'openai' && api !== 'anthropic') throw badFlag('--api', 'openai or anthropic', api);
  const base = URL.canParse(options.url) ? new URL(options.url) : null;
  if (base === null || !['http:', 'https:'].includes(base.protocol)) {
    throw new UserError('--url must start with http:// or https://, such as http://127.0.0.1:8000/v1.');
  }
  if (base.username !== '' || base.password !== '') {
    throw new UserError(
      '--url must not hold credentials. Put the key in a variable and name it with --key-env.',
    );
  }

  const url = endpointUrl(base, api);
  const keyEnv = options.keyEnv ?? SWEEP_APIS[api].keyEnv;
  const key = env[keyEnv]?.trim() || null;
  if (key !== null && options.keyEnv === undefined && !ownsDefaultKey(url, api, env)) {
    return {
      api,
      url,
      key: null,
      keyText: `no key (add --key-env ${keyEnv} if that key is for this server)`,
    };
  }
  const looksLikeName = /^[A-Z_][A-Z\d]{0,19}(_[A-Z\d]{1,20})*$/.test(keyEnv);
  if (key === null && options.keyEnv !== undefined && !(options.dryRun && looksLikeName)) {
    const named = looksLikeName ? keyEnv : 'the one given';
    throw new UserError(`--key-env takes the name of an environment variable, and ${named} is not set.`);
  }
  if (key !== null && /[^ -~]/.test(key)) {
    throw new UserError(
      `the key in ${printable(keyEnv)} holds a line break or a character that is not ASCII.`,
    );
  }
  return { api, url, key, keyText: key === null ? `no key (${keyEnv} is not set)` : `the key in ${keyEnv}` };
}

/** A key that nobody named goes only where the provider's SDK would send it, or stays on this machine. */
function ownsDefaultKey(url: URL, api: SweepApi, env: NodeJS.ProcessEnv): boolean {
  const { origin, urlEnv } = SWEEP_APIS[api];
  const usual = env[urlEnv]?.trim() || origin;
  const isUsual = URL.canParse(usual) && new URL(usual).origin === url.origin;
  return isUsual || /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
}

/** With the user's own prompts only the output size is left to vary. */
function shapeOf(text: string, ownPrompts: boolean): Shape {
  const [input = '', output = '', ...more] = text.toLowerCase().split('/');
  const sizeOf = (part: string, named: Record<'short' | 'long', number>): number => {
    const size = part === 'short' || part === 'long' ? named[part] : wholeNumber(part);
    if (more.length === 0 && size >= 1 && size <= MAX.tokens) return size;
    throw badFlag(
      '--shapes',
      'prompt and output sizes such as short/short, long/short, long/long or 4000/200',
      text,
    );
  };
  return {
    name: `${ownPrompts ? 'file' : input}/${output}`,
    inputTokens: ownPrompts && input === 'file' ? 0 : sizeOf(input, INPUT_TOKENS),
    outputTokens: sizeOf(output, OUTPUT_TOKENS),
  };
}

function listOf(flag: string, text: string): string[] {
  const items = text.split(',').flatMap((item) => item.trim() || []);
  if (items.length === 0) throw new UserError(`${flag} needs at least one value.`);
  return [...new Set(items)];
}

function countOf(name: keyof typeof MAX, text: string, least: number): number {
  const count = wholeNumber(text.trim());
  if (count >= least && count <= MAX[name]) return count;
  throw badFlag(`--${name}`, `a whole number from ${least} to ${MAX[name]}`, text);
}

function rateOf(flag: string, text: string, most: number): number {
  const rate = readNumber(text.trim().replace(/\/s$/, '')) ?? 0;
  if (rate >= MIN_RATE && rate <= most) return rate;
  throw badFlag(flag, `requests a second from ${MIN_RATE} to ${most}, such as 0.5 or 40`, text);
}

function wholeNumber(text: string): number {
  return /^\d+$/.test(text) ? Number(text) : Number.NaN;
}
