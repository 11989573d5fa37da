import { createHash, timingSafeEqual } from 'node:crypto';
import type { MiddlewareHandler } from 'hono';

/** Takes the token as a bearer token, or as the password of HTTP Basic, which a browser asks its user for. */
export function requireToken(token: string): MiddlewareHandler {
  const expected = digest(Buffer.from(token));
  return async (context, next) => {
    if (timingSafeEqual(digest(offeredToken(context.req.header('authorization'))), expected)) return next();
    context.header('www-authenticate', 'Basic realm="tailspan", charset="UTF-8"');
    return context.text(
      'This needs TAILSPAN_ADMIN_TOKEN: send it as a bearer token, or as the password with any user name.\n',
      401,
    );
  };
}

function offeredToken(authorization = ''): Buffer {
  const [, scheme = '', value = ''] = /^(bearer|basic) +(.*)$/i.exec(authorization) ?? [];
  // Node reads header bytes as Latin-1.
  if (scheme.toLowerCase() === 'bearer') return Buffer.from(value, 'latin1');
  const pair = Buffer.from(value, 'base64');
  return pair.subarray(pair.indexOf(':') + 1);
}

/** Equal lengths, so that the comparison does not give away the token's. */
function digest(bytes: Buffer): Buffer {
  return createHash('sha256').update(bytes).digest();
}
