import { type Context, Hono } from 'hono';
import { REQUEST_MEASURES } from '../analysis/groups.ts';
import { UserError } from '../core/errors.ts';
import { ownSlice } from '../core/event-loop.ts';
import type { OpenRecord } from '../core/record.ts';
import type { WatchedRequest } from '../core/sink.ts';
import { type LogFilter, lineTest, passesFilter } from '../log/filter.ts';
import { idTest } from '../log/id-match.ts';
import type { AdminDeps } from './deps.ts';
import { Finder } from './finder.ts';
import type { History } from './history.ts';
import { overviewOf } from './overview.ts';
import { jsonArray, replyInPieces } from './pieces.ts';
import { readChoice, readFilter, readLimit, readMeasure, readTimes } from './query.ts';
import { Restoration } from './restoration.ts';
import { bySlowest } from './slowest.ts';
import { RANGE_NAMES } from './views.ts';
import type { Workers } from './workers.ts';

const JSON_TYPE = 'application/json';
const DEFAULT_REQUESTS = 100;
const MAX_LOGGED_REQUESTS = 1000;

/** The JSON routes, under `/api`. */
export function apiRoutes(deps: AdminDeps, history: History, workers: Workers): Hono {
  const log = deps.settings().log || deps.others ? workers : null;
  const finder = new Finder(deps, history, log);
  const onChange = (): void => workers.forget('liveTails');
  const restoration = new Restoration({ history, log, clock: deps.clock, others: deps.others, onChange });
  const needLog = (): Workers => {
    if (log === null) throw new UserError('range needs the request log, which is off');
    return log;
  };
  const sendJson = (context: Context, text: string): Response =>
    context.body(text, 200, { 'content-type': JSON_TYPE });
  const sendList = (context: Context, records: readonly object[]): Response =>
    replyInPieces(context, JSON_TYPE, jsonArray(records));
  const sendFound = (context: Context, found: object | null): Response => {
    const error = `no request with this id is open, ${log ? 'in memory or in the log' : 'or in memory; the log is off'}`;
    return found === null ? context.json({ error }, 404) : context.json(found);
  };

  const routes = new Hono();
  routes.use((_, next) => ownSlice().then(next));
  if (deps.others) routes.use((_, next) => restoration.start().then(next));

  routes.get('/overview', async (context) => {
    const restored = restoration.start();
    // Only the log can tell an idle proxy's page whether to show the welcome.
    if (history.finished + deps.openRequests.size === 0) await restored;
    return context.json(overviewOf(deps, history, restoration.state));
  });

  routes.get('/streams', async (context) => {
    const filter = readFilter(context);
    const limit = readLimit(context, Infinity);
    const calls = selectCalls(deps.openRequests, filter);
    const elsewhere = filter.outcomes
      ? []
      : history.stalledElsewhere.filter((call) => passesFilter(filter, call));
    if (filter.id) {
      const isSought = idTest(filter.id);
      const found = [...elsewhere.filter(isSought), ...(await finder.snapshots(calls, isSought, limit))];
      return sendList(context, found.slice(0, limit));
    }
    const ifStillOpen = (call: WatchedRequest | OpenRecord): object | null => {
      if (!('snapshot' in call)) return call;
      return deps.openRequests.has(call) ? call.snapshot() : null;
    };
    return replyInPieces(
      context,
      JSON_TYPE,
      jsonArray([...elsewhere, ...calls].slice(0, limit), ifStillOpen),
    );
  });

  routes.get('/requests', async (context) => {
    const filter = { ...readFilter(context), ...readTimes(context) };
    const limit = readLimit(context, DEFAULT_REQUESTS);
    const measure = readMeasure(context);
    const slowestBy = readChoice(context, 'order', ['latest', 'slowest']) === 'slowest' ? measure : null;
    const range = readChoice(context, 'range', [...RANGE_NAMES, 'all'] as const);
    if (range === null) {
      await restoration.start();
      const records = history.all().filter(lineTest(filter));
      if (slowestBy) records.sort(bySlowest(slowestBy));
      return sendList(context, records.slice(0, limit));
    }
    if (limit > MAX_LOGGED_REQUESTS) {
      throw new UserError(
        `with range, limit is at most ${MAX_LOGGED_REQUESTS}; tailspan requests has no limit`,
      );
    }
    return sendJson(
      context,
      await needLog().ask({ about: 'list', range, filter, limit, slowestBy }, context.req.raw.signal),
    );
  });

  routes.get('/requests/:id', async (context) => {
    // The comparison may have to read the log, so the page first asks without it.
    const compares = context.req.query('compare') === 'yes';
    await restoration.start();
    return sendFound(context, await finder.lookUp(context.req.param('id'), compares, context.req.raw.signal));
  });

  routes.get('/requests/:id/task', async (context) =>
    sendFound(context, await finder.taskOf(context.req.param('id'), context.req.raw.signal)),
  );

  routes.get('/report', async (context) => {
    await restoration.start();
    return sendJson(context, await workers.ask({ about: 'report' }));
  });

  routes.get('/tails', async (context) => {
    const measure = readMeasure(context);
    const range = readChoice(context, 'range', RANGE_NAMES);
    if (range === null) await restoration.start();
    // A range is read for all measures at once, so it goes on when a page leaves one tab for another.
    const text =
      range === null
        ? await workers.ask({ about: 'liveTails', measure })
        : (await needLog().ask({ about: 'tails', range })).split('\n')[REQUEST_MEASURES.indexOf(measure)];
    return sendJson(context, text ?? '');
  });

  return routes;
}

/**
 * Stalled calls, then timed ones, then the rest (a WebSocket can be hours old); each part oldest first.
 * The id is left to the caller, since most ids are only in a call's snapshot.
 */
function selectCalls(calls: Iterable<WatchedRequest>, filter: LogFilter): WatchedRequest[] {
  const rankOf = (call: WatchedRequest): number =>
    call.stalledNow.length > 0 ? 0 : call.api === 'other' ? 2 : 1;
  return [...(filter.outcomes || filter.rescued ? [] : calls)]
    .filter((call) => passesFilter(filter, call) && (!filter.stalled || rankOf(call) === 0))
    .sort((a, b) => rankOf(a) - rankOf(b));
}
