// The upstreams of `run`: those that its config and variables name, and one for each other host that it reads.
import type { IncomingMessage } from 'node:http';
import { UPSTREAM_URL } from '../config/values.ts';
import { variable } from '../config/variables.ts';
import { clientSettingOf } from '../core/base-url.ts';
import { DEFAULT_UPSTREAM, type Upstream } from '../core/settings.ts';
import { signedHeadersOf } from '../proxy/headers.ts';
import { isUnder } from '../proxy/paths.ts';
import type { Route, Routes } from '../proxy/routes.ts';
import { addressOf, hostPattern } from './hosts.ts';

const PROVIDERS = [
  { name: 'openai', key: 'OPENAI_BASE_URL', origin: 'https://api.openai.com' },
  { name: 'anthropic', key: 'ANTHROPIC_BASE_URL', origin: 'https://api.anthropic.com' },
  { name: 'gemini', key: 'GOOGLE_GEMINI_BASE_URL', origin: 'https://generativelanguage.googleapis.com' },
] as const;
type Provider = (typeof PROVIDERS)[number];

/** Where the command sent a request. */
export interface Destination {
  origin: string;
  /** The upstream that a base URL variable stands for, since two may share an origin. */
  upstream?: string;
}

/** A base URL variable that gets a port of ours in place of its origin. */
export interface BaseUrl {
  key: string;
  url: URL;
  upstream: string;
}

interface UpstreamPlan {
  upstreams: Upstream[];
  baseUrls: BaseUrl[];
}

export function planUpstreams(configured: readonly Upstream[], env: NodeJS.ProcessEnv): UpstreamPlan {
  let upstreams = [...configured];
  const baseUrls: BaseUrl[] = [];
  for (const provider of PROVIDERS) {
    const { name, key } = provider;
    const exported = variable(env, key);
    const named = configured.find((upstream) => isNamedFor(provider, upstream));
    if (exported === undefined) {
      const given = named ?? unprefixedFor(provider, configured);
      if (given !== undefined && !isAt(given, provider.origin))
        baseUrls.push({ key, url: clientUrl(provider, given), upstream: given.name });
    } else if (UPSTREAM_URL.read(exported) !== null) {
      const url = new URL(exported);
      let upstream = [named, ...configured].find((listed) => listed && servesUrl(listed, url));
      if (upstream === undefined) {
        upstream = { ...DEFAULT_UPSTREAM, name, ...named, url: url.origin, furtherUrls: [] };
        upstreams = [...upstreams.filter((other) => other !== named), upstream];
      }
      // The forward proxy reads a provider's own host, and clients behave differently when they see another.
      if (!hostPattern([]).test(addressOf(url))) baseUrls.push({ key, url, upstream: upstream.name });
    }
  }
  // Here a request comes with the upstream's own path, where under `serve` it has a prefix.
  return {
    baseUrls,
    upstreams: upstreams.map((upstream) => ({ ...upstream, prefix: pathOf(upstream.url) })),
  };
}

export function urlsOf({ url, furtherUrls }: Upstream): URL[] {
  return [url, ...furtherUrls].map((text) => new URL(text));
}

/** A route that leaves the request's host and path as they are, unless the config lists replicas of them. */
export function routeTo(
  { origin, upstream: preferred }: Destination,
  incoming: IncomingMessage,
  path: string,
  routes: Routes,
): Route {
  const signed = signedHeadersOf(incoming) !== null;
  const fitting = routes.all.filter(({ upstream }) => {
    const leadsThere = servesUrl(upstream, new URL(origin + upstream.prefix));
    return leadsThere && isUnder(path, upstream.prefix) && !(signed && altersRequests(upstream));
  });
  const exact = fitting.filter((route) => route.upstreamPath(path) === path);
  const found = exact.find(({ upstream }) => upstream.name === preferred) ?? exact[0];
  if (found !== undefined) return found;
  const names = [PROVIDERS.find((provider) => provider.origin === origin)?.name, new URL(origin).host];
  const name = names.find((name) => name && !routes.all.some(({ upstream }) => upstream.name === name));
  return routes.add({ ...DEFAULT_UPSTREAM, name: name ?? origin, url: origin });
}

function altersRequests({ url, furtherUrls, requestUsage, propagate, fallback }: Upstream): boolean {
  return fallback !== null || furtherUrls.length > 0 || requestUsage || propagate || url.includes('?');
}

function isNamedFor({ name }: Provider, upstream: Upstream): boolean {
  return upstream.name === name || upstream.prefix === `/${name}`;
}

/** The upstream that `serve` would give this provider's clients, unless the config lists the provider's own host. */
function unprefixedFor({ key, origin }: Provider, configured: readonly Upstream[]): Upstream | undefined {
  const upstream = configured.find(({ prefix }) => prefix === '');
  if (upstream === undefined || configured.some((other) => isAt(other, origin))) return undefined;
  if (PROVIDERS.some((provider) => isNamedFor(provider, upstream))) return undefined;
  const { variable: spoken } = clientSettingOf(upstream);
  return (spoken === 'OLLAMA_HOST' ? 'OPENAI_BASE_URL' : spoken) === key ? upstream : undefined;
}

/** Only OpenAI's clients expect the version in their base URL, while a config may have it or not. */
function clientUrl({ name }: Provider, { url }: Upstream): URL {
  const path = pathOf(url);
  return new URL(new URL(url).origin + (name === 'openai' ? path || '/v1' : path.replace(/\/v\d\w*$/, '')));
}

function isAt({ url }: Upstream, origin: string): boolean {
  return new URL(url).origin === origin;
}

/** Whether one of its replicas is at `wanted`, give or take the version at the end. */
function servesUrl(upstream: Upstream, wanted: URL): boolean {
  const baseOf = (url: URL): string => url.origin + url.pathname.replace(/(\/v\d\w*)?\/*$/, '');
  return urlsOf(upstream).some((url) => baseOf(url) === baseOf(wanted));
}

function pathOf(url: string): string {
  return new URL(url).pathname.replace(/\/+$/, '');
}
