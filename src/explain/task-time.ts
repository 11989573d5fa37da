// Where the time of an agent task went: to its calls, or to the pauses between them.
import { counted, formatDuration, listed } from '../core/format.ts';
import type { RequestRecord, StageRecord } from '../core/record.ts';
import { idleMsAfter, OTHER_TOOL, toolsOf } from '../core/task.ts';

/** A call that is over, or with `ageMs` one that is open. */
export interface CallInTask extends Pick<RequestRecord, 'at' | 'model' | 'path' | 'tools' | 'finishReason'> {
  totalMs: number | null;
  ageMs?: number;
}

/** The calls of one task, oldest first. */
export interface TaskRun<Call extends CallInTask = CallInTask> {
  calls: Call[];
  /** A time in which no call was open, under the call whose end began it. */
  pauses: Map<Call, TaskPause>;
  startedAtEpochMs: number;
  endedAtEpochMs: number;
  /** A call that comes after this begins another task. */
  openUntilEpochMs: number;
}

export interface TaskPause {
  ms: number;
  tools: readonly string[];
  stages: StageRecord[];
}

/** An app may use a task's name again, so the calls under one name are cut wherever they were idle for too long. */
export function runsOf<Call extends CallInTask>(
  calls: readonly Call[],
  stages: readonly StageRecord[],
  idleMs: number | undefined,
): TaskRun<Call>[] {
  const runs: TaskRun<Call>[] = [];
  // A stage is posted when it is over, and a little late, so its middle says best where it belongs.
  const middles = stages.map(({ at, totalMs }) => Date.parse(at) - totalMs / 2);
  let lastToEnd: Call | undefined;
  for (const call of calls.toSorted((a, b) => startOf(a) - startOf(b))) {
    const start = startOf(call);
    let run = runs.at(-1);
    if (run === undefined || start > run.openUntilEpochMs) {
      run = {
        calls: [],
        pauses: new Map(),
        startedAtEpochMs: start,
        endedAtEpochMs: start,
        openUntilEpochMs: start,
      };
      runs.push(run);
    }
    const { endedAtEpochMs } = run;
    if (lastToEnd && start > endedAtEpochMs) {
      const inside = stages.filter(
        (_, index) => (middles[index] ?? 0) >= endedAtEpochMs && (middles[index] ?? 0) < start,
      );
      run.pauses.set(lastToEnd, { ms: start - endedAtEpochMs, tools: toolsOf(lastToEnd), stages: inside });
    }
    run.calls.push(call);
    if (start + durationOf(call) < endedAtEpochMs) continue;
    lastToEnd = call;
    run.endedAtEpochMs = start + durationOf(call);
    run.openUntilEpochMs = run.endedAtEpochMs + idleMsAfter(toolsOf(call), idleMs);
  }
  return runs;
}

/** A line without a time counts as from 1970. */
export function startOf({ at }: CallInTask): number {
  return Date.parse(at) || 0;
}

export function durationOf({ totalMs, ageMs }: CallInTask): number {
  return totalMs ?? ageMs ?? 0;
}

/** Leads with whatever took longest. Calls that overlap count once in the model's time. */
export function runText(run: TaskRun): string {
  const totalMs = run.endedAtEpochMs - run.startedAtEpochMs;
  const betweenMs = [...run.pauses.values()].reduce((sum, { ms }) => sum + ms, 0);
  const parts = run.calls.flatMap((call, index) => {
    const pause = run.pauses.get(call);
    const own = {
      ms: durationOf(call),
      what: `call ${index + 1}, to ${call.model ?? call.path}`,
      stages: [],
    };
    return pause ? [own, { ...pause, what: `the ${pauseName(pause)} after call ${index + 1}` }] : [own];
  });
  const longest = parts.reduce((a, b) => (b.ms > a.ms ? b : a));
  const stages = stagesText(longest.stages);
  return (
    `The task's longest part was ${longest.what}: ${formatDuration(longest.ms)} of ${formatDuration(totalMs)}` +
    `${stages && `, with ${stages}`}. Its ${counted(run.calls.length, 'call')} took ` +
    `${formatDuration(totalMs - betweenMs)} of model time, with ${formatDuration(betweenMs)} between calls.`
  );
}

/** It is called a wait, since it may hold a person's approval as well as the tool's work. */
export function pauseName({ tools }: Pick<TaskPause, 'tools'>): string {
  if (tools.length === 0) return 'pause';
  if (tools.every((tool) => tool === OTHER_TOOL)) return 'wait for a tool';
  return `wait for the tool${tools.length === 1 ? '' : 's'} ${listed(tools)}`;
}

const MAX_STAGES_NAMED = 3;

/** The longest first. Empty if there are none. */
export function stagesText(stages: readonly StageRecord[]): string {
  const named = stages.toSorted((a, b) => b.totalMs - a.totalMs).slice(0, MAX_STAGES_NAMED);
  return listed([
    ...named.map(({ stage, totalMs }) => `stage ${stage} (${formatDuration(totalMs)})`),
    stages.length > named.length && `${stages.length - named.length} more`,
  ]);
}
