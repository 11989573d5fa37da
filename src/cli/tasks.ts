// `tailspan tasks`: the agent tasks of a log, as a table or JSON lines.
import { left, right } from '../analysis/documents/document.ts';
import { renderTable } from '../analysis/documents/text.ts';
import { Ledger } from '../analysis/ledger.ts';
import { hashOf } from '../analysis/row.ts';
import { forEachTask } from '../analysis/tasks.ts';
import { formatDuration, formatInstant, roundTenth } from '../core/format.ts';
import type { LoggedLine } from '../log/logged-line.ts';
import { readInto, type SelectionFlags, select } from './analyse.ts';
import { notice, print, safeJson } from './output.ts';
import { slowestCountOf } from './requests.ts';

const COLUMNS = [
  ...['began (UTC)', 'task', 'app'].map(left),
  ...right('calls', 'total', 'model', 'between calls'),
];

interface TaskListing {
  task: string;
  app: string | null;
  at: string;
  calls: number;
  totalMs: number;
  modelMs: number;
  betweenMs: number;
}

export async function tasks(
  named: string[],
  flags: SelectionFlags & { slowest?: string; json?: boolean },
): Promise<void> {
  const slowest = flags.slowest === undefined ? null : slowestCountOf(flags.slowest);
  const analysis = select(named, flags);
  const ledger = new Ledger(analysis.options);
  // The ledger keeps only hashes. Most names are those of lone calls, which are no tasks.
  const names = new Map<number | null, string>();
  const add = (line: LoggedLine): void => {
    if (line.type !== 'request' || !line.task) return;
    ledger.add(line);
    if (line.task !== line.id || line.taskSource === 'header') names.set(hashOf(line.task), line.task);
  };
  await readInto({ add }, analysis);

  const listed: TaskListing[] = [];
  forEachTask(ledger, analysis.options.taskIdleMs, ({ id, task, betweenMs }) => {
    listed.push({
      task: names.get(id) ?? '',
      app: task.app,
      at: new Date(task.startedAtEpochMs).toISOString(),
      calls: task.calls,
      totalMs: roundTenth(task.totalMs),
      modelMs: roundTenth(task.totalMs - betweenMs),
      betweenMs: roundTenth(betweenMs),
    });
  });
  listed.sort((a, b) => Number(a.at > b.at) - Number(a.at < b.at));
  if (slowest !== null) listed.sort((a, b) => b.totalMs - a.totalMs).splice(slowest);

  if (listed.length === 0)
    notice('tailspan: no task matches. A lone call is a task only if a header names it.');
  else await print(`${flags.json ? listed.map((task) => safeJson(task)).join('\n') : tableOf(listed)}\n`);
}

function tableOf(listed: readonly TaskListing[]): string {
  const rows = listed.map(({ at, task, app, calls, totalMs, modelMs, betweenMs }) => [
    formatInstant(Date.parse(at)),
    task,
    app ?? '-',
    String(calls),
    ...[totalMs, modelMs, betweenMs].map(formatDuration),
  ]);
  // Nothing is shortened, because a task's name is here to be copied.
  return renderTable(COLUMNS, rows, Number.POSITIVE_INFINITY);
}
