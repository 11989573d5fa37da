// Google's clients begin an upload under their base URL, but send the file itself, with their key, to that URL's
// bare host. By its path alone, it would reach the upstream that has no prefix: another provider.
import { clientSettingOf } from '../core/base-url.ts';
import type { Upstream } from '../core/settings.ts';

const UPLOAD_PATH = /^\/upload\/v\d/;
const UPLOAD_ID = /[?&]upload_id=/;

const isGemini = (upstream: Upstream): boolean =>
  clientSettingOf(upstream).variable === 'GOOGLE_GEMINI_BASE_URL';

export class GoogleUploads {
  /** The name of the upstream where an upload last began. A gateway is known in no other way. */
  #begunAt: string | null = null;

  /** The route for a request, where `byPrefix` is the one that its path selects. */
  routeFor<R extends { upstream: Upstream }>(
    path: string,
    query: string,
    byPrefix: R | undefined,
    routes: readonly R[],
  ): R | undefined {
    const prefix = byPrefix?.upstream.prefix ?? '';
    if (!UPLOAD_PATH.test(path.slice(prefix.length))) return byPrefix;
    if (prefix !== '' || !UPLOAD_ID.test(query)) {
      this.#begunAt = byPrefix?.upstream.name ?? this.#begunAt;
      return byPrefix;
    }
    return (
      routes.find(({ upstream }) => upstream.name === this.#begunAt) ??
      // It began at another instance, or before a restart.
      routes.findLast(({ upstream }) => isGemini(upstream)) ??
      byPrefix
    );
  }
}
