import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { UserError } from '../core/errors.ts';
import type { LogLine } from '../core/record.ts';
import type { Sink } from '../core/sink.ts';
import { errorCode } from '../core/text.ts';
import { apiRoutes } from './api.ts';
import { assetRoutes } from './assets.ts';
import type { AdminDeps } from './deps.ts';
import { History } from './history.ts';
import { refuseForeignHosts } from './host-guard.ts';
import { replyInPieces } from './pieces.ts';
import { requireToken } from './token.ts';
import { Workers } from './workers.ts';

const HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    ...['script', 'style', 'img', 'font', 'connect'].map((kind) => `${kind}-src 'self'`),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; '),
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
};

/** The admin port's routes, and the sink that feeds them. */
export function createAdmin(deps: AdminDeps): { app: Hono; sink: Sink } {
  const history = new History();
  const workers = new Workers(deps, () => history.latest());
  const app = new Hono();

  app.get('/healthz', (context) => context.text('ok\n'));
  app.get('/readyz', (context) => (deps.isReady() ? context.text('ok\n') : context.text('not ready\n', 503)));
  app.use((context, next) => {
    for (const [name, value] of Object.entries(HEADERS)) context.header(name, value);
    return next();
  });
  app.use(deps.token === null ? refuseForeignHosts(deps.settings) : requireToken(deps.token));
  app.get('/metrics', (context) => {
    const { accept, 'accept-encoding': acceptEncoding } = context.req.header();
    const { contentType, contentEncoding, body } = deps.scrape({ accept, acceptEncoding });
    context.header('vary', 'accept, accept-encoding');
    if (contentEncoding !== null) context.header('content-encoding', contentEncoding);
    return replyInPieces(context, contentType, body);
  });
  app.route('/api', apiRoutes(deps, history, workers));
  app.route('/', assetRoutes());
  app.notFound((context) => context.json({ error: 'no such route on the admin port' }, 404));
  app.onError((error, context) => {
    if (error instanceof UserError) return context.json({ error: error.message }, 400);
    if (error instanceof HTTPException) return context.json({ error: error.message }, error.status);
    return context.json({ error: `internal error: ${errorCode(error)}` }, 500);
  });

  const keep = (line: LogLine): void => history.add(line);
  const sink: Sink = {
    name: 'live',
    onOpen: (request) => history.unrecorded.add(request),
    onRecord(record, request) {
      history.unrecorded.delete(request);
      keep(record);
    },
    onStage: keep,
    onClient: keep,
    close: () => workers.close(),
  };
  return { app, sink };
}
