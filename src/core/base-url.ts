import type { Upstream } from './settings.ts';

/** What follows the proxy's address in an OpenAI client's base URL. An upstream URL with its own path takes no `/v1`. */
export function basePathOf({ url, prefix }: Upstream): string {
  return /(^|\/v1)\/?$/.test(new URL(url).pathname) ? `${prefix}/v1` : prefix;
}

export function portOf(url: URL): string {
  return url.port || (url.protocol === 'https:' ? '443' : '80');
}
