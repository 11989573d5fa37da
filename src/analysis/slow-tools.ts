// The finding that the slowest agent tasks wait for a tool, which no figure of a single call can show.
import { counted, formatCount, formatDuration, formatInstant } from '../core/format.ts';
import { pauseName } from '../explain/task-time.ts';
import type { Finding } from './finding.ts';
import type { Ledger } from './ledger.ts';
import { percentile, sortedSample } from './statistics.ts';
import { forEachTask, type TimedTask } from './tasks.ts';

/** Beside a very quick model, any tool holds most of a task. */
const MIN_WAIT_MS = 2000;

/** Of the tools that hold most of one of an app's slowest 5% of tasks, the one that holds the most time there. */
export function slowTools(ledger: Ledger, idleMs: number | undefined): Finding[] {
  const totals = new Map<string | null, number[]>();
  const heldUp: { timed: TimedTask; tools: string; ms: number }[] = [];
  forEachTask(ledger, idleMs, (timed) => {
    const { names, task } = timed;
    if (!totals.get(names.app)?.push(task.totalMs)) totals.set(names.app, [task.totalMs]);
    for (const [tools, ms] of timed.toolMs ?? [])
      if (ms >= MIN_WAIT_MS && ms > task.totalMs / 2) heldUp.push({ timed, tools, ms });
  });
  const slowFromMs = new Map([...totals].map(([app, all]) => [app, percentile(sortedSample(all), 0.95)]));
  const heldMs = new Map<string, number>();
  for (const { timed, tools, ms } of heldUp)
    if (timed.task.totalMs >= (slowFromMs.get(timed.names.app) ?? 0))
      heldMs.set(tools, (heldMs.get(tools) ?? 0) + ms);
  const [tools] = [...heldMs].sort(([, a], [, b]) => b - a)[0] ?? [];
  if (tools === undefined) return [];

  const own = heldUp.filter((one) => one.tools === tools);
  const { timed, ms } = own.reduce((a, b) => (b.timed.task.totalMs > a.timed.task.totalMs ? b : a));
  const { totalMs, startedAtEpochMs } = timed.task;
  const text =
    `The ${pauseName({ tools: tools.split(' ') })} holds most of the time of ${formatCount(own.length)} of ` +
    `${counted([...totals.values()].flat().length, 'task')}. In the slowest, from ${formatInstant(startedAtEpochMs)} UTC, it took ` +
    `${formatDuration(ms)} of ${formatDuration(totalMs)}, and the model ${formatDuration(totalMs - timed.betweenMs)}. ` +
    'For their ids: tailspan tasks --slowest 10';
  return [{ kind: 'slowTool', text, name: tools }];
}
