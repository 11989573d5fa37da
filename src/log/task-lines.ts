import { Foremost } from './foremost.ts';
import type { LoggedLine } from './logged-line.ts';
import { isListable } from './search.ts';
import type { LogSource } from './source.ts';

/** How far from its known calls a task's other lines are looked for. */
const REACH_MS = 6 * 3_600_000;

/** The `limit` calls and stages under a task's name that began nearest to a time, or to a stretch of time. */
export async function taskLines(
  source: LogSource,
  task: string,
  limit: number,
  fromEpochMs: number,
  toEpochMs = fromEpochMs,
): Promise<LoggedLine[]> {
  const written = { sinceEpochMs: fromEpochMs - REACH_MS, untilEpochMs: toEpochMs + REACH_MS };
  const distanceOf = ({ at }: LoggedLine): number =>
    Math.max(fromEpochMs - Date.parse(at), Date.parse(at) - toEpochMs);
  const nearest = new Foremost<LoggedLine>(limit, (a, b) => distanceOf(a) - distanceOf(b));
  await source.read({ written, tasks: [task] }, (line) => isListable(line) && nearest.add(line));
  return nearest.sorted();
}
