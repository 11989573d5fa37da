// The variables that lead the command to the forward proxy, and us on from there.
import { delimiter } from 'node:path';
import { fileURLToPath } from 'node:url';
import { basicCredentials } from '../proxy/upstream/outbound-proxy.ts';

const NODE_HOOK = fileURLToPath(new URL('node-hook.cjs', import.meta.url));
const PYTHON_HOOK_DIR = fileURLToPath(new URL('python', import.meta.url));
const PROXY_VARIABLES = ['HTTPS_PROXY', 'HTTP_PROXY'];

/** What the hooks for Node and Python find in TAILSPAN_RUN. */
export interface HookSettings {
  port: number;
  credentials: string | null;
  /** The source of the host pattern. */
  hosts: string;
  /** A file with the run's authority. */
  bundle: string;
  /** The settings of a `requests` Session that no variable overrode before ours. */
  added: string[];
}

interface Directions {
  proxy: URL;
  hosts: RegExp;
  /** Whether plain HTTP is sent to the proxy too. */
  readsPlainHttp: boolean;
  bundles: Record<string, string>;
  baseUrls: Record<string, string>;
}

export function commandEnv(env: NodeJS.ProcessEnv, directions: Directions): NodeJS.ProcessEnv {
  const { proxy, hosts, readsPlainHttp, bundles, baseUrls } = directions;
  const url = proxy.href.replace(/\/$/, '');
  const hook: HookSettings = {
    port: Number(proxy.port),
    credentials: basicCredentials(proxy),
    hosts: hosts.source,
    bundle: bundles.NODE_EXTRA_CA_CERTS ?? '',
    added: [
      ...(env.REQUESTS_CA_BUNDLE || env.CURL_CA_BUNDLE ? [] : ['verify']),
      ...(env.HTTPS_PROXY || env.https_proxy ? [] : ['proxies']),
    ],
  };
  return {
    ...(Object.keys(baseUrls).length > 0 ? withOurPortsExempt(env) : env),
    ...bundles,
    ...baseUrls,
    HTTPS_PROXY: url,
    // This spelling outranks the other, so it would undo a HTTPS_PROXY that the program sets for itself.
    ...(env.https_proxy !== undefined && { https_proxy: url }),
    ...(readsPlainHttp && { HTTP_PROXY: url, http_proxy: url }),
    // First, so that a tracer or a mock that the program loads sits above it.
    NODE_OPTIONS: `--require ${JSON.stringify(NODE_HOOK)} ${env.NODE_OPTIONS ?? ''}`.trim(),
    PYTHONPATH: [PYTHON_HOOK_DIR, env.PYTHONPATH].filter(Boolean).join(delimiter),
    TAILSPAN_RUN: JSON.stringify(hook),
  };
}

/** The proxies that the command had, where we look for them. Null if we cannot use one, as with SOCKS. */
export function outerProxyEnv(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv | null {
  const outer = { ...env };
  for (const name of PROXY_VARIABLES) {
    const value = env[name.toLowerCase()] || env[name] || env.all_proxy || env.ALL_PROXY;
    if (!value) continue;
    const url = URL.parse(value.includes('://') ? value : `http://${value}`);
    if (url?.protocol !== 'http:' && url?.protocol !== 'https:') return null;
    outer[name.toLowerCase()] = value;
  }
  return outer;
}

/** The ports of base URLs are reached directly. Programs differ in which spelling of NO_PROXY they read. */
function withOurPortsExempt(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const extended = (list = ''): string => {
    // Many programs know `*` only when it stands alone.
    if (list.trim() === '*') return list;
    return [...new Set([...list.split(/[\s,]+/).filter(Boolean), '127.0.0.1'])].join(',');
  };
  return {
    ...env,
    NO_PROXY: extended(env.NO_PROXY || env.no_proxy),
    no_proxy: extended(env.no_proxy || env.NO_PROXY),
  };
}
