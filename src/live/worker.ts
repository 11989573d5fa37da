// Runs in a worker thread. Each answer keeps a bounded number of lines, however large the log.
import { existsSync } from 'node:fs';
import { parentPort } from 'node:worker_threads';
import { UserError } from '../core/errors.ts';
import type { LogLine, RequestRecord } from '../core/record.ts';
import type { RequestMeasure } from '../core/samples.ts';
import type { Budget, DatabaseSettings } from '../core/settings.ts';
import { openSource } from '../database/database-source.ts';
import { type LogFilter, lineTest, writtenEpochMs } from '../log/filter.ts';
import { Foremost } from '../log/foremost.ts';
import type { LoggedLine } from '../log/logged-line.ts';
import { findCalls, isListable, latestLines, searchRequests } from '../log/search.ts';
import type { LogSource } from '../log/source.ts';
import { taskLines } from '../log/task-lines.ts';
import { TROUBLED_KEPT, WINDOW_LINES } from './history.ts';
import { bySlowest } from './slowest.ts';
import { unusualInLog } from './usual.ts';
import { RANGE_MS, type RangeName } from './views.ts';

const MAX_TASK_LINES = 1000;

export type WorkerQuestion =
  | { about: 'report' | 'latest' | 'troubled' }
  | { about: 'liveTails'; measure: RequestMeasure }
  | { about: 'request'; id: string }
  | { about: 'unusual'; request: RequestRecord }
  | { about: 'task'; task: string; aroundEpochMs: number }
  | {
      about: 'list';
      range: RangeName | 'all';
      filter: LogFilter;
      limit: number;
      slowestBy: RequestMeasure | null;
    }
  | { about: 'tails'; range: RangeName };

interface WorkerJob {
  question: WorkerQuestion;
  dir: string | undefined;
  database: DatabaseSettings | null;
  nowEpochMs: number;
  budgets: readonly Budget[];
  taskIdleMs?: number;
}

/** The lines of the live figures come first, a few at a time. Only a job is answered. */
export type WorkerInput = { lines: LogLine[] } | WorkerJob;

/** JSON or JSON Lines, since copying objects between threads would hold up the proxy's. */
export type WorkerAnswer = { text: string } | { error: string };

/** Each value is a line of the answer. */
async function answer(
  { question, dir, database, ...options }: WorkerJob,
  live: LogLine[],
): Promise<unknown[]> {
  // A search has no use for the statistics.
  const figures = (): Promise<typeof import('./figures.ts')> => import('./figures.ts');
  if (question.about === 'report') return [(await figures()).liveReport(live, options)];
  if (question.about === 'liveTails') return [(await figures()).liveTails(live, question.measure, options)];
  // The folder is made with the first record.
  const source = await openSource(database ?? (dir !== undefined && existsSync(dir) ? [dir] : []));
  switch (question.about) {
    case 'latest':
      return latestWindow(source);
    case 'troubled':
      return troubledRecords(source);
    case 'task':
      return taskLines(source, question.task, MAX_TASK_LINES, question.aroundEpochMs);
    case 'request':
      return [(await findCalls(source, question.id, true)).at(-1) ?? null];
    case 'unusual':
      return unusualInLog(source, question.request);
    case 'list': {
      const { range, limit, slowestBy } = question;
      const filter = { ...question.filter };
      if (range !== 'all')
        filter.sinceEpochMs = Math.max(filter.sinceEpochMs ?? 0, options.nowEpochMs - RANGE_MS[range]);
      return [
        await (slowestBy
          ? slowestRecords(source, filter, limit, slowestBy)
          : listRecords(source, filter, limit)),
      ];
    }
    case 'tails':
      return (await figures()).rangeTails(source, RANGE_MS[question.range], options);
  }
}

/** A window's worth of requests, with the stages and client timings among them, each kind oldest first. */
async function latestWindow(source: LogSource): Promise<LoggedLine[]> {
  const lines = await latestLines(source, { types: ['request'] }, WINDOW_LINES);
  const oldest = lines[WINDOW_LINES - 1];
  const written = { sinceEpochMs: oldest && writtenEpochMs(oldest) };
  const others = await latestLines(source, { types: ['stage', 'client'], written }, 2 * WINDOW_LINES);
  return [...lines, ...others].reverse();
}

/** The latest stalls and the latest failures, oldest first. A flood of one kind does not hide the other. */
async function troubledRecords(source: LogSource): Promise<LoggedLine[]> {
  const latest = (filter: LogFilter): Promise<LoggedLine[]> =>
    latestLines(source, { ...filter, types: ['request'] }, TROUBLED_KEPT);
  const kinds = await Promise.all([
    latest({ stalled: true }),
    latest({ stalled: false, outcomes: ['failed'] }),
  ]);
  return kinds
    .flat()
    .reverse()
    .sort((a, b) => writtenEpochMs(a) - writtenEpochMs(b));
}

async function listRecords(source: LogSource, filter: LogFilter, limit: number): Promise<LoggedLine[]> {
  const records = await latestLines(source, { ...filter, types: ['request'] }, limit);
  if (records.length > 0 || !filter.id || filter.sinceEpochMs !== undefined) return records;
  // A request that was lost with its process has only the lines of its stalls.
  const { unfinished } = await searchRequests(source, filter, () => {});
  return unfinished.filter(lineTest(filter)).slice(0, limit);
}

async function slowestRecords(
  source: LogSource,
  filter: LogFilter,
  limit: number,
  measure: RequestMeasure,
): Promise<LoggedLine[]> {
  const slowest = new Foremost(limit, bySlowest(measure));
  await searchRequests(source, filter, (request) => isListable(request) && slowest.add(request));
  return slowest.sorted();
}

const live: LogLine[] = [];
const reply = (message: WorkerAnswer): void => parentPort?.postMessage(message);
parentPort?.on('message', async (input: WorkerInput) => {
  if ('lines' in input) return void live.push(...input.lines);
  try {
    const values = await answer(input, live.splice(0));
    reply({ text: values.map((value) => JSON.stringify(value)).join('\n') });
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    reply({ error: error.message });
  }
});
