// Upstream URLs that are well formed, and still lead to no provider.
import { isIPv4 } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { portOf } from '../core/base-url.ts';
import { UserError } from '../core/errors.ts';
import { bareHost, isLoopback, isWildcard } from '../core/hosts.ts';
import type { Address, Settings } from '../core/settings.ts';
import { dialectFor } from '../protocols/dialects/registry.ts';
import { outboundProxyFor } from '../proxy/upstream/outbound-proxy.ts';

/** Throws for a URL that cannot work, and returns warnings for those that hardly can. A URL can hold a key, so none is quoted. */
export function checkUpstreamUrls(settings: Settings, env: NodeJS.ProcessEnv): string[] {
  const warnings: string[] = [];
  for (const { name, url: first, furtherUrls, fallback } of settings.upstreams) {
    const urls = [first, ...furtherUrls].map((text, index) => ({
      text,
      label: furtherUrls.length === 0 ? 'the URL' : `URL ${index + 1}`,
    }));
    if (fallback) urls.push({ text: fallback.url, label: 'the fallback URL' });
    for (const { text, label } of urls) {
      const url = new URL(text);
      const subject = `${label} of upstream "${name}"`;
      const fault = faultOf(url, settings, env);
      if (fault !== null) throw new UserError(`${subject} ${fault}.`);
      if (dialectFor('POST', url.pathname) !== null) {
        warnings.push(
          `${subject} ends in the path of a call, which SDKs add themselves. Give the base URL, such as https://api.openai.com/v1.`,
        );
      }
    }
  }
  return warnings;
}

function faultOf(url: URL, { listen, admin }: Settings, env: NodeJS.ProcessEnv): string | null {
  if (/^https?$/.test(url.hostname) && url.pathname.startsWith('//')) return 'has its scheme twice';
  if (url.port === '0') return 'has port 0, on which nothing can listen';
  const proxy = outboundProxyFor(url, env);
  if (proxy !== null && reaches(proxy, listen))
    return 'would be reached through tailspan itself, which HTTP_PROXY or HTTPS_PROXY names. Unset that variable';
  if (reaches(url, listen))
    return `is tailspan's own address, ${url.host}, so each request would come back for ever. Give the provider's URL, or another --listen`;
  if (reaches(url, admin))
    return `is tailspan's own admin port, ${url.host}. Give the provider's URL, or another --admin`;
  return null;
}

/** Whether `url` leads to a server that listens at `address`, as far as can be told without looking up a name. */
function reaches(url: URL, { host, port }: Address): boolean {
  if (Number(portOf(url)) !== port) return false;
  const asked = bareHost(url.hostname);
  if (!isWildcard(host)) return addressesOf(asked).some((address) => addressesOf(host).includes(address));
  const own = Object.values(networkInterfaces()).flatMap((all = []) => all.map(({ address }) => address));
  return (
    asked === hostname().toLowerCase() ||
    addressesOf(asked).some(
      (address) => (isLoopback(address) || own.includes(address)) && (host === '::' || isIPv4(address)),
    )
  );
}

function addressesOf(host: string): string[] {
  if (/(^|\.)localhost$/.test(host)) return ['127.0.0.1', '::1'];
  return [host === '0.0.0.0' ? '127.0.0.1' : host === '::' ? '::1' : host];
}
