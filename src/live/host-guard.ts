// A web page can point its own name at 127.0.0.1 (DNS rebinding), and the browser then lets it read this port.
// Its requests still carry that name, with our port's number, in `Host`.
import type { HttpBindings } from '@hono/node-server';
import type { MiddlewareHandler } from 'hono';
import { bareHost, isLoopback, isPublicName, isWildcard } from '../core/hosts.ts';
import type { Settings } from '../core/settings.ts';

/** For an admin port that has no token. One that listens beyond loopback is meant to be reached by name. */
export function refuseForeignHosts(settings: () => Settings): MiddlewareHandler<{ Bindings?: HttpBindings }> {
  return async (context, next) => {
    const { admin, publicUrl } = settings();
    const { localAddress = admin.host, localPort = admin.port } = context.env?.incoming.socket ?? {};
    const isPrivate = isLoopback(localAddress) && !isWildcard(admin.host);
    const asked = new URL(context.req.url);
    const name = bareHost(asked.hostname);
    // A front on another port passes its own port on, and a rebinding page cannot choose another than ours.
    const isOurPort = Number(asked.port || 80) === localPort;
    const isAllowed =
      !isPublicName(name) || (publicUrl !== null && name === bareHost(new URL(publicUrl).hostname));
    if (!isPrivate || !isOurPort || isAllowed) return next();
    return context.text(
      `The admin port does not answer to the name "${name}", because any web page could use such a name to read it.\n` +
        `If the name is yours, set "publicUrl: http://${asked.host}" in the config, or set TAILSPAN_ADMIN_TOKEN.\n`,
      403,
    );
  };
}
