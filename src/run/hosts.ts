// The hosts whose traffic `run` reads.
import { portOf } from '../core/base-url.ts';
import { UserError } from '../core/errors.ts';
import { printable } from '../core/text.ts';

/** The providers of docs/providers.md, and the hosts that agents use under a subscription. */
const LLM_HOSTS = [
  'api.openai.com',
  '*.api.openai.com',
  'chatgpt.com',
  '*.openai.azure.com',
  '*.cognitiveservices.azure.com',
  '*.ai.azure.com',
  'api.anthropic.com',
  'generativelanguage.googleapis.com',
  'cloudcode-pa.googleapis.com',
  'aiplatform.googleapis.com',
  '*-aiplatform.googleapis.com',
  'aiplatform.*.rep.googleapis.com',
  'bedrock-runtime.??-*.amazonaws.com',
  'bedrock-runtime-fips.??-*.amazonaws.com',
  'bedrock-mantle.*.api.aws',
  'api.cohere.com',
  'api.cohere.ai',
  'api.groq.com',
  'api.mistral.ai',
  'codestral.mistral.ai',
  'api.deepseek.com',
  'openrouter.ai',
  'api.x.ai',
  'api.together.xyz',
  'api.together.ai',
  'api.perplexity.ai',
  'api.cerebras.ai',
  'ollama.com',
];
const HOST_GLOB = /^!?(?:[\w.*?-]+|\[[\da-f:]+\])(?::\d+)?$/i;

/** What a host pattern is tested on. */
export function addressOf(url: URL): string {
  return `${url.hostname}:${portOf(url)}`;
}

export function checkHostGlobs(globs: readonly string[]): void {
  const bad = globs.find((glob) => !HOST_GLOB.test(glob));
  if (bad === undefined) return;
  throw new UserError(
    `--host: expected one host name with no scheme or path, such as llm.example.com, '*.example.com' or localhost:8000, but got "${printable(bad.replace(/[^/]*@/, ''))}".`,
  );
}

/** Matches the addresses of the LLM hosts and of `globs`, less those with a `!`. Node's hook is given it as text. */
export function hostPattern(globs: readonly string[]): RegExp {
  const excluded = globs.filter((glob) => glob.startsWith('!')).map((glob) => glob.slice(1));
  const included = [...LLM_HOSTS, ...globs.filter((glob) => !glob.startsWith('!'))];
  const anyOf = (list: string[]): string => `(?:${list.map(patternOf).join('|')})$`;
  return new RegExp(`^(?!${anyOf(excluded)})${anyOf(included)}`, 'i');
}

function patternOf(glob: string): string {
  const pattern = glob
    .replace(/[^\w*?:-]/g, '\\$&')
    .replaceAll('?', '.')
    .replaceAll('*', '.*');
  return /:\d+$/.test(glob) ? pattern : `${pattern}:\\d+`;
}
