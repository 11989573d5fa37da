import { countsAsTask, endOf, foldTask, idleMsAfter, type Task } from '../core/task.ts';
import { inRange } from '../log/filter.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow, RowNames } from './row.ts';

/** A task with what groups it: the names, start and concurrency of its first call. */
export interface TimedTask extends Pick<LedgerRow, 'at' | 'index' | 'inFlight'> {
  /** The hash of its name. */
  id: number;
  names: RowNames;
  task: Task<RowNames['api']>;
  /** The time in which none of its calls was open. */
  betweenMs: number;
  /** The parts of that which followed a tool call, by the tools' names with spaces between them. */
  toolMs?: Map<string, number>;
}

/** Idle tasks are closed after this many calls, so that only the open ones take memory. */
const CLOSE_IDLE_EVERY = 4096;

/**
 * Visits each task that began in range, in no particular order.
 * Calls that are not selected are folded too, so that no range or filter cuts a task short.
 */
export function forEachTask(
  ledger: Ledger,
  idleMs: number | undefined,
  visit: (task: TimedTask) => void,
  range = ledger.range,
): void {
  const open = new Map<number, TimedTask>();
  const close = (timed: TimedTask, id: number): void => {
    open.delete(id);
    if (countsAsTask(timed.task) && timed.names.selected && inRange(range, timed.at)) visit(timed);
  };

  let untilClosing = CLOSE_IDLE_EVERY;
  const fold = (row: LedgerRow): void => {
    const { names, at, task: id, api, totalMs, index, inFlight } = row;
    if (id === null || names.stage !== null || api === 'other' || at === null || totalMs === null) return;
    const closeIfIdle = (timed: TimedTask | undefined, key: number): void => {
      if (timed && at - endOf(timed.task) > idleMsAfter(timed.task.tools, idleMs)) close(timed, key);
    };
    if (--untilClosing === 0) {
      open.forEach(closeIfIdle);
      untilClosing = Math.max(CLOSE_IDLE_EVERY, open.size);
    }
    closeIfIdle(open.get(id), id);
    const timed = open.get(id);
    if (timed) addPause(timed, at - endOf(timed.task));
    const task = foldTask(timed?.task ?? null, '', { ...names, totalMs, traceId: null }, at);
    if (timed) timed.task = task;
    else open.set(id, { id, names, at, index, inFlight, betweenMs: 0, task });
  };
  ledger.forEachKept(fold);
  open.forEach(close);
}

function addPause(timed: TimedTask, ms: number): void {
  if (ms <= 0) return;
  timed.betweenMs += ms;
  const tools = timed.task.tools.join(' ');
  if (tools === '') return;
  timed.toolMs ??= new Map();
  timed.toolMs.set(tools, (timed.toolMs.get(tools) ?? 0) + ms);
}
