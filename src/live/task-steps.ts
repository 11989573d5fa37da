import type { OpenRecord, RequestRecord, StageRecord } from '../core/record.ts';
import { hasFailed } from '../log/filter.ts';
import { longestGapOf } from './longest-gap.ts';
import type { TaskStep, TaskSteps } from './views.ts';

const MAX_STEPS = 100;

export type TaskLine = RequestRecord | OpenRecord | StageRecord;

/** An app may use a task's name again, so the task of call `id` ends wherever it was idle for `idleMs`. */
export function taskStepsOf(
  id: string,
  lines: readonly TaskLine[],
  idleMs: number = 120_000,
  nowEpochMs: number,
): TaskSteps {
  let task: TaskStep[] = [];
  let endedAt = -Infinity;
  let place = -1;
  for (const step of lines.map(stepOf).sort((a, b) => a.startedAtEpochMs - b.startedAtEpochMs)) {
    if (step.startedAtEpochMs - endedAt > idleMs) {
      if (place >= 0) break;
      task = [];
    }
    if (step.id === id) place = task.length;
    task.push(step);
    endedAt = Math.max(endedAt, step.startedAtEpochMs + step.elapsedMs);
  }
  const first = Math.max(0, Math.min(place - MAX_STEPS / 2, task.length - MAX_STEPS));
  const steps = task.slice(first, first + MAX_STEPS);
  return { steps, leftOut: task.length - steps.length, ended: nowEpochMs - endedAt > idleMs };
}

function stepOf(line: TaskLine): TaskStep {
  const startedAtEpochMs = Date.parse(line.at);
  if (line.type === 'stage') {
    // A stage is posted when it is over.
    const times = { startedAtEpochMs: startedAtEpochMs - line.totalMs, elapsedMs: line.totalMs };
    return { id: null, name: line.stage, ...times, firstTokenMs: null, gap: null, state: 'ok' };
  }
  return {
    id: line.id,
    name: line.model ?? line.path,
    startedAtEpochMs,
    elapsedMs: line.outcome === null ? line.ageMs : line.totalMs,
    firstTokenMs: line.firstTokenMs,
    gap: longestGapOf(line),
    state: stateOf(line),
  };
}

function stateOf(call: RequestRecord | OpenRecord): TaskStep['state'] {
  if (call.stalls.length > 0) return 'stalled';
  if (call.outcome === null) return 'open';
  return hasFailed(call) ? 'failed' : call.outcome === 'ok' ? 'ok' : 'client_closed';
}
