// `tailspan show`: one request explained, or the calls of a task or trace.
import { EXIT, UserError } from '../core/errors.ts';
import { printable } from '../core/text.ts';
import { lacksUsage, USAGE_HINT } from '../explain/cache.ts';
import { runsOf, runText, startOf, type TaskRun } from '../explain/task-time.ts';
import type { LoggedRequest } from '../log/logged-line.ts';
import { findCalls, MAX_CALLS_FOUND } from '../log/search.ts';
import type { LogSource } from '../log/source.ts';
import { taskLines } from '../log/task-lines.ts';
import { openLog, select } from './analyse.ts';
import { notice, print, printJson } from './output.ts';
import { requestText } from './requests/request-text.ts';
import { taskText } from './requests/task-text.ts';
import { whyLogged } from './requests/why-logged.ts';

export async function show(
  id: string,
  named: string[],
  flags: { config?: string; database?: string; json?: boolean },
): Promise<void> {
  if (id.trim() === '') throw new UserError('show needs the id of a request, a task or a trace.');
  const { place, options } = select(named, flags);
  const source = await openLog(place);
  const found = await findCalls(source, id);
  const calls = found.map((call) => ({ ...call, why: whyLogged(call.request, options.budgets) }));
  const [first, second] = calls;
  if (first === undefined) {
    const what = `no request, task or trace in ${'url' in place ? 'the database' : place.join(', ')} has the id "${id}"`;
    throw new UserError(printable(`${what}. A request gets its record when it ends.`), EXIT.failure);
  }
  if (calls.length === MAX_CALLS_FOUND) notice(`tailspan: these are the latest ${MAX_CALLS_FOUND} calls.`);
  if (flags.json) return printJson(second ? calls : first);

  const runs = await runsAround(
    source,
    found.map(({ request }) => request),
    options.taskIdleMs,
  );
  const { request } = first;
  const own = runs.find((run) => run.calls.length > 1 && run.calls.includes(request));
  if (second) {
    const texts = runs.map((run) => taskText(run, options.budgets));
    await print(texts.join('\nAfter a silence longer than tasks.idle, the next call begins a new task.\n\n'));
    await print('\nFor the timeline of one call, and what a ticket needs: tailspan show ID\n');
  } else if (own && request.id === request.task) {
    // An inferred task is named after its first call, so the id means both.
    await print(`${taskText(own, options.budgets)}\nCall 1: ${requestText(first)}`);
  } else {
    const ofTask = own && [`This is call ${own.calls.indexOf(request) + 1} of its task. ${runText(own)}`];
    await print(requestText(first, ofTask));
  }
  if (calls.some((call) => lacksUsage(call.request))) await print(`\n${USAGE_HINT}\n`);
}

/** The tasks that these calls make up, with their stages. A single call gets the rest of its task. */
async function runsAround(
  source: LogSource,
  calls: LoggedRequest[],
  idleMs: number | undefined,
): Promise<TaskRun<LoggedRequest>[]> {
  const [first, last] = [calls[0], calls.at(-1)];
  if (!first?.task || !last || !source.canReread) return runsOf(calls, [], idleMs);
  const lines = await taskLines(source, first.task, MAX_CALLS_FOUND, startOf(first), startOf(last));
  const others = lines.flatMap((line) => (line.type === 'request' && line.id !== first.id ? [line] : []));
  const stages = lines.filter((line) => line.type === 'stage');
  return runsOf(calls.length > 1 ? calls : [first, ...others], stages, idleMs);
}
