// The HTTP request for one prompt, in each API that the sweep speaks.
import type { Prompt } from './prompts.ts';

export const SWEEP_APIS = {
  openai: {
    path: '/chat/completions',
    keyEnv: 'OPENAI_API_KEY',
    urlEnv: 'OPENAI_BASE_URL',
    origin: 'https://api.openai.com',
  },
  anthropic: {
    path: '/messages',
    keyEnv: 'ANTHROPIC_API_KEY',
    urlEnv: 'ANTHROPIC_BASE_URL',
    origin: 'https://api.anthropic.com',
  },
} as const;
export type SweepApi = keyof typeof SWEEP_APIS;

export interface Endpoint {
  api: SweepApi;
  url: URL;
  key: string | null;
}

/** A model, and the way its server wants to be asked. */
export interface Target {
  model: string;
  /** OpenAI's reasoning models take only the second, which other servers refuse or silently ignore. */
  limitField: 'max_tokens' | 'max_completion_tokens';
  includeUsage: boolean;
}

/** Azure names a deployment in the path, and its version in the query. */
const DEPLOYMENT = /\/deployments\/([^/]+)(\/chat\/completions)?$/;

/** Takes a base URL, with or without its version (`/v1`, `/v1beta/openai`), or the endpoint itself. */
export function endpointUrl(base: URL, api: SweepApi): URL {
  const { path } = SWEEP_APIS[api];
  const url = new URL(base);
  const given = url.pathname.replace(/\/+$/, '');
  const version = /\/v\d\w*(\/|$)/.test(given) || (api === 'openai' && DEPLOYMENT.test(given)) ? '' : '/v1';
  url.pathname = given.endsWith(path) ? given : `${given}${version}${path}`;
  return url;
}

/** The Azure deployment that the URL names, which stands for its model. */
export function deploymentOf({ url }: Pick<Endpoint, 'url'>): string | null {
  return DEPLOYMENT.exec(url.pathname)?.[1] ?? null;
}

export function modelListPath({ api, url }: Endpoint): string {
  return `${url.pathname.slice(0, -SWEEP_APIS[api].path.length)}/models`;
}

/** Without the query, which can hold a key. */
export function addressOf({ url }: Endpoint): string {
  return url.origin + url.pathname;
}

export function requestHeaders({ api, url, key }: Endpoint): Record<string, string> {
  const headers: Record<string, string> = {
    'content-type': 'application/json',
    'user-agent': 'tailspan-sweep',
  };
  if (api === 'anthropic') {
    headers['anthropic-version'] = '2023-06-01';
    if (key !== null) headers['x-api-key'] = key;
  } else if (key !== null) {
    headers.authorization = `Bearer ${key}`;
    // Azure takes its own keys in this header, and only Entra's tokens, which are JWTs, in the other.
    if (deploymentOf({ url }) !== null && !key.startsWith('eyJ')) headers['api-key'] = key;
  }
  return headers;
}

export function requestBody(api: SweepApi, target: Target, prompt: Prompt, maxTokens: number): object {
  const body = { model: target.model, stream: true, [target.limitField]: maxTokens };
  if (api === 'openai') {
    const options = target.includeUsage ? { include_usage: true } : undefined;
    return { ...body, stream_options: options, messages: prompt };
  }
  const system = prompt
    .filter(({ role }) => role === 'system')
    .flatMap(({ content }) => (typeof content === 'string' ? { type: 'text', text: content } : content));
  const messages = prompt.filter(({ role }) => role !== 'system');
  return { ...body, system: system.length > 0 ? system : undefined, messages };
}
