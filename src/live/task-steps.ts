import type { OpenRecord, RequestRecord, StageRecord } from '../core/record.ts';
import { idleMsAfter } from '../core/task.ts';
import { longestGapOf } from '../explain/longest-gap.ts';
import { durationOf, pauseName, runsOf, runText, startOf, type TaskPause } from '../explain/task-time.ts';
import { hasFailed } from '../log/filter.ts';
import type { TaskStep, TaskSteps } from './views.ts';

const MAX_STEPS = 100;

export type TaskLine = RequestRecord | OpenRecord | StageRecord;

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
  const calls = run.calls.map((call, index) => callStep(call, index + 1, run.pauses.get(call)));
  // A stage such as retrieval may come before the first call, or after the last.
  const isNear = ({ startedAtEpochMs, elapsedMs }: TaskStep): boolean =>
    startedAtEpochMs <= run.openUntilEpochMs &&
    startedAtEpochMs + elapsedMs >= run.startedAtEpochMs - idleMsAfter([], idleMs);
  const task = [...calls, ...stages.map(stageStep).filter(isNear)].sort(
    (a, b) => a.startedAtEpochMs - b.startedAtEpochMs,
  );
  const place = task.findIndex((step) => step.id === id);
  const first = Math.max(0, Math.min(place - MAX_STEPS / 2, task.length - MAX_STEPS));
  const steps = task.slice(first, first + MAX_STEPS);
  const summary = calls.length > 1 ? runText(run) : '';
  return { steps, leftOut: task.length - steps.length, summary, ended: nowEpochMs > run.openUntilEpochMs };
}

function stageStep({ at, stage, totalMs }: StageRecord): TaskStep {
  // A stage is posted when it is over.
  const times = { startedAtEpochMs: Date.parse(at) - totalMs, elapsedMs: totalMs };
  return { id: null, name: stage, ...times, firstTokenMs: null, gap: null, state: 'ok' };
}

function callStep(call: RequestRecord | OpenRecord, number: number, pause: TaskPause | undefined): TaskStep {
  return {
    id: call.id,
    number,
    name: call.model ?? call.path,
    startedAtEpochMs: startOf(call),
    elapsedMs: durationOf(call),
    firstTokenMs: call.firstTokenMs,
    gap: longestGapOf(call),
    state: stateOf(call),
    pause: pause && { name: pauseName(pause), ms: pause.ms },
  };
}

function stateOf(call: RequestRecord | OpenRecord): TaskStep['state'] {
  if (call.stalls.length > 0) return 'stalled';
  if (call.outcome === null) return 'open';
  return hasFailed(call) ? 'failed' : call.outcome === 'ok' ? 'ok' : 'client_closed';
}
