import { idleMsAfter } from '../core/task.ts';
import { pauseName, runsOf, runText, startOf } from '../explain/task-time.ts';
import type { TaskLine, TaskStep, TaskSteps } from './views.ts';

const MAX_STEPS = 100;

/** The task of call `id`, among the lines that have its task's name. */
export function taskStepsOf(
  id: string,
  lines: readonly TaskLine[],
  idleMs: number | undefined,
  nowEpochMs: number,
): TaskSteps {
  const stages = lines.filter((line) => line.type === 'stage');
  const runs = runsOf(
    lines.filter((line) => line.type === 'request'),
    stages,
    idleMs,
  );
  const run = runs.find(({ calls }) => calls.some((call) => call.id === id));
  if (run === undefined) return { steps: [], leftOut: 0, summary: '', ended: true };
  const calls = run.calls.map((line, index): TaskStep => {
    const after = run.pauses.get(line);
    const pause = after && { name: pauseName(after), ms: after.ms };
    return { line, startedAtEpochMs: startOf(line), number: index + 1, pause };
  });
  // A stage is posted when it is over. One such as retrieval may come before the first call, or after the last.
  const fromEpochMs = run.startedAtEpochMs - idleMsAfter([], idleMs);
  const near = stages
    .filter(({ at }) => Date.parse(at) >= fromEpochMs)
    .map((line) => ({ line, startedAtEpochMs: Date.parse(line.at) - line.totalMs }))
    .filter(({ startedAtEpochMs }) => startedAtEpochMs <= run.openUntilEpochMs);
  const task = [...calls, ...near].sort((a, b) => a.startedAtEpochMs - b.startedAtEpochMs);
  const place = task.findIndex(({ line }) => line.type === 'request' && line.id === id);
  const first = Math.max(0, Math.min(place - MAX_STEPS / 2, task.length - MAX_STEPS));
  const steps = task.slice(first, first + MAX_STEPS);
  const summary = calls.length > 1 ? runText(run) : '';
  return { steps, leftOut: task.length - steps.length, summary, ended: nowEpochMs > run.openUntilEpochMs };
}
