import type { Api, RequestRecord, TaskSource } from './record.ts';

/** An agent task, from its first request to the end of its last. It is filed under its first call's names. */
export interface Task {
  id: string;
  source: TaskSource | null;
  model: string | null;
  app: string | null;
  upstream: string | null;
  api: Api;
  traceId: string | null;
  startedAtEpochMs: number;
  totalMs: number;
  calls: number;
  /** Its last call succeeded. Earlier failures that the app retried are part of its time. */
  ok: boolean;
  stalled: boolean;
}

export type TaskCall = Pick<
  RequestRecord,
  'taskSource' | 'model' | 'app' | 'upstream' | 'api' | 'traceId' | 'totalMs' | 'outcome' | 'stalls'
>;

/** Adds a finished call to its task, or starts the task. Calls may come in any order. */
export function foldTask(task: Task | null, id: string, call: TaskCall, startedAtEpochMs: number): Task {
  const { model, app, upstream, api, traceId, totalMs } = call;
  const ok = call.outcome === 'ok';
  const stalled = call.stalls.length > 0;
  const source = call.taskSource;
  const alone = {
    id,
    source,
    model,
    app,
    upstream,
    api,
    traceId,
    startedAtEpochMs,
    totalMs,
    calls: 1,
    ok,
    stalled,
  };
  if (task === null) return alone;
  const first = startedAtEpochMs < task.startedAtEpochMs ? alone : task;
  const last = endOf(alone) >= endOf(task) ? alone : task;
  return {
    ...first,
    totalMs: last.startedAtEpochMs - first.startedAtEpochMs + last.totalMs,
    calls: task.calls + 1,
    ok: last.ok,
    stalled: stalled || task.stalled,
  };
}

export function endOf(task: Task): number {
  return task.startedAtEpochMs + task.totalMs;
}

/** A lone call counts as a task only when a header named it. */
export function countsAsTask(task: Task): boolean {
  return task.calls > 1 || task.source === 'header';
}
