import { idleMsAfter, longestIdleMs, toolsOf } from '../core/task.ts';
import type { TimeRange } from './filter.ts';
import type { LoggedLine } from './logged-line.ts';
import type { LogFaults, LogSource } from './source.ts';

/** Most tasks that are under way at the end of a range are over this much later, which saves a second pass. */
const LOOK_AHEAD_MS = 2 * 60_000;

/**
 * Reads a range for a report, with the calls outside it that decide its tasks: those just before it,
 * which show that a task began earlier, and all the later calls of a task that began within it.
 */
export async function readRange(
  source: LogSource,
  range: TimeRange & { taskIdleMs?: number },
  onLine: (line: LoggedLine) => void,
): Promise<LogFaults> {
  const { untilEpochMs, taskIdleMs } = range;
  const sinceEpochMs =
    range.sinceEpochMs === undefined ? undefined : range.sinceEpochMs - longestIdleMs(taskIdleMs);
  const written = sinceEpochMs === undefined ? undefined : { sinceEpochMs };
  if (untilEpochMs === undefined || !source.canReread) return source.read({ written }, onLine);

  const edgeEpochMs = untilEpochMs + idleMsAfter([], taskIdleMs) + LOOK_AHEAD_MS;
  const openAtEnd = new Set<string>();
  const openAtEdge = new Set<string>();
  const takeEarly = (line: LoggedLine): void => {
    if (line.type === 'request') {
      const atEpochMs = Date.parse(line.at);
      const idleEpochMs = atEpochMs + (line.totalMs ?? 0) + idleMsAfter(toolsOf(line), taskIdleMs);
      if (line.task !== null && idleEpochMs >= untilEpochMs) {
        if (atEpochMs < untilEpochMs) openAtEnd.add(line.task);
        if (idleEpochMs >= edgeEpochMs) openAtEdge.add(line.task);
      }
    }
    onLine(line);
  };
  const faults = await source.read({ written, untilEpochMs: edgeEpochMs }, takeEarly);

  const tasks = [...openAtEnd].filter((task) => openAtEdge.has(task));
  if (tasks.length > 0) await source.read({ types: ['request'], sinceEpochMs: edgeEpochMs, tasks }, onLine);
  return faults;
}
