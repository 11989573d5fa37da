import { Hono } from 'hono';
import type { Clock } from '../core/clock.ts';
import type { Settings } from '../core/settings.ts';
import type { Call, Sink } from '../core/sink.ts';
import { History } from './history.ts';
import { jsonArray, replyInPieces } from './pieces.ts';
import { requireToken } from './token.ts';

export interface AdminDeps {
  clock: Clock;
  token: string | null;
  isReady(): boolean;
  settings(): Settings;
  proxyUrl(): string;
  /** Oldest first. */
  openCalls: ReadonlySet<Call>;
  scrape(accept: string | undefined): { contentType: string; body: AsyncIterable<string> };
}

/** The admin port's routes, and the sink that feeds them. */
export function createAdmin(deps: AdminDeps): { app: Hono; sink: Sink } {
  const history = new History();
  const app = new Hono();
  app.get('/healthz', (context) => context.text('ok\n'));
  app.get('/readyz', (context) => (deps.isReady() ? context.text('ok\n') : context.text('not ready\n', 503)));
  if (deps.token !== null) app.use(requireToken(deps.token));
  app.get('/metrics', (context) => {
    const { contentType, body } = deps.scrape(context.req.header('accept'));
    return replyInPieces(context, contentType, body);
  });
  app.get('/api/streams', (context) =>
    replyInPieces(context, 'application/json', jsonArray([...deps.openCalls].map((call) => call.snapshot()))),
  );
  app.get('/api/requests', (context) =>
    replyInPieces(
      context,
      'application/json',
      jsonArray(history.all().slice(0, Number(context.req.query('limit') ?? 100))),
    ),
  );
  return { app, sink: history };
}
