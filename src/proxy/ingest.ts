// Timings that the app reports itself: steps that are not proxied, and what its end user's client saw.
import type { HttpBindings } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import { matchBudget } from '../core/budget.ts';
import type { Clock } from '../core/clock.ts';
import { roundTenth } from '../core/format.ts';
import { FORMAT_VERSION } from '../core/record.ts';
import type { Budget } from '../core/settings.ts';
import type { Telemetry } from '../core/sink.ts';
import { errorCode, nameInHeader, nameOf } from '../core/text.ts';
import type { Fields } from '../protocols/dialects/values.ts';
import { headerValue } from './headers.ts';

export interface IngestDeps {
  clock: Clock;
  budgets(): readonly Budget[];
  telemetry: Pick<Telemetry, 'onStage' | 'onClient'>;
}

const STAGE_PATH = '/_tailspan/stage';
const CLIENT_PATH = '/_tailspan/client';
const MAX_BODY_BYTES = 16_384;
/** A week. More is an instant sent for a duration, and one such sample would ruin a histogram's sum. */
const MAX_DURATION_MS = 604_800_000;

export function createIngestApp({ clock, budgets, telemetry }: IngestDeps): Hono<{ Bindings: HttpBindings }> {
  const app = new Hono<{ Bindings: HttpBindings }>({ strict: false });
  const tooLarge = `The body is larger than ${MAX_BODY_BYTES} bytes.`;
  const limit = bodyLimit({ maxSize: MAX_BODY_BYTES, onError: (c) => failure(c, 413, tooLarge) });

  app.post(STAGE_PATH, limit, async (c) => {
    const fields = await readFields(c.req.raw);
    const stage = nameIn(fields, 'stage') ?? refuse('"stage" is missing: expected the name of the step.');
    const totalMs = durationIn(fields, 'totalMs') ?? refuse('"totalMs" is missing: expected milliseconds.');
    const task = nameIn(fields, 'task') ?? nameInHeader(c.req.header('x-tailspan-task'));
    // A name from the path is only among Node's own headers.
    const appName =
      nameIn(fields, 'app') ?? nameInHeader(headerValue(c.env.incoming.headers, 'x-tailspan-app'));
    const budget = matchBudget(budgets(), { stage, app: appName });
    const at = new Date(clock.epochMs()).toISOString();
    telemetry.onStage(
      { v: FORMAT_VERSION, type: 'stage', at, stage, totalMs, task, app: appName, budget: budget.name },
      budget,
    );
    return c.body(null, 204);
  });

  app.post(CLIENT_PATH, limit, async (c) => {
    const fields = await readFields(c.req.raw);
    const id = nameIn(fields, 'id') ?? refuse('"id" is missing: expected the reply\'s x-tailspan-id.');
    const firstTokenMs = durationIn(fields, 'firstTokenMs');
    const totalMs = durationIn(fields, 'totalMs');
    if (firstTokenMs === null && totalMs === null) refuse('Expected "firstTokenMs", "totalMs" or both.');
    if (totalMs !== null && (firstTokenMs ?? 0) > totalMs)
      refuse('"firstTokenMs" cannot be above "totalMs".');
    const at = new Date(clock.epochMs()).toISOString();
    telemetry.onClient({ v: FORMAT_VERSION, type: 'client', at, id, firstTokenMs, totalMs });
    return c.body(null, 204);
  });

  for (const path of [STAGE_PATH, CLIENT_PATH]) {
    app.all(path, (c) => {
      c.header('allow', 'POST');
      return failure(c, 405, `${path} takes only POST.`);
    });
  }
  app.notFound((c) => failure(c, 404, `Expected POST ${STAGE_PATH} or POST ${CLIENT_PATH}.`));
  app.onError((error, c) =>
    error instanceof HTTPException
      ? failure(c, error.status, error.message)
      : failure(c, 500, errorCode(error)),
  );
  return app;
}

function failure(c: Context, status: HTTPException['status'], message: string): Response {
  return c.json({ error: { message } }, status);
}

function refuse(message: string): never {
  throw new HTTPException(400, { message });
}

/** Any content type will do, since `curl -d` and `fetch` both send a wrong one by default. */
async function readFields(request: Request): Promise<Fields> {
  const text = new TextDecoder().decode(await request.arrayBuffer());
  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch {
    refuse('The body is not valid JSON.');
  }
  if (typeof body !== 'object' || body === null || Array.isArray(body)) refuse('Expected one JSON object.');
  return body as Fields;
}

function nameIn(fields: Fields, key: string): string | null {
  const value = fields[key] ?? '';
  // A task is often a row's id, and in the x-tailspan-task header it is the same digits.
  if (key === 'task' && Number.isSafeInteger(value)) return String(value);
  return typeof value === 'string' ? nameOf(value.trim()) : refuse(`"${key}" must be a string.`);
}

function durationIn(fields: Fields, key: string): number | null {
  const value = fields[key] ?? null;
  if (value === null) return null;
  if (typeof value === 'number' && value >= 0 && value <= MAX_DURATION_MS) return roundTenth(value);
  return refuse(`"${key}" must be a number of milliseconds from 0 to ${MAX_DURATION_MS}.`);
}
