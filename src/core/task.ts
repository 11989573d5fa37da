import type { Api, RequestRecord, TaskSource } from './record.ts';
import type { Sampled } from './samples.ts';

const IDLE_MS = 2 * 60_000;
/** In real traces of coding agents, 8% of tool results come after two minutes, and 0.2% after an hour. */
const TOOL_IDLE_MS = 60 * 60_000;
/** Stands for a tool whose name is unknown, or could be more than a name. */
export const OTHER_TOOL = 'other';
const NO_TOOLS: readonly string[] = [];

/** An agent task, from its first request to the end of its last. It is filed under its first call's names. */
export interface Task<KnownApi extends Api | null = Api> {
  id: string;
  source: TaskSource | null;
  model: string | null;
  app: string | null;
  upstream: string | null;
  api: KnownApi;
  traceId: string | null;
  startedAtEpochMs: number;
  totalMs: number;
  calls: number;
  /** Its last call succeeded. Earlier failures that the app retried are part of its time. */
  ok: boolean;
  stalled: boolean;
  /** False while none of its calls has generated anything, as when each only started work in the background. */
  timed: boolean;
  /** Those that its last reply called. */
  tools: readonly string[];
}

export type TaskCall = Pick<
  RequestRecord,
  'taskSource' | 'model' | 'app' | 'upstream' | 'traceId' | 'totalMs' | 'tools' | 'finishReason'
> &
  Pick<Sampled, 'outcome' | 'stalls' | 'timed'>;

/** Adds a finished call to its task, or starts the task. Calls may come in any order. */
export function foldTask<KnownApi extends Api | null>(
  task: Task<KnownApi> | null,
  id: string,
  call: TaskCall & { api: KnownApi },
  startedAtEpochMs: number,
): Task<KnownApi> {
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
    timed: call.timed !== false,
    tools: toolsOf(call),
  };
  return joinTasks(task, alone);
}

export function joinTasks<KnownApi extends Api | null>(
  task: Task<KnownApi> | null,
  part: Task<KnownApi>,
): Task<KnownApi> {
  if (task === null) return part;
  const first = part.startedAtEpochMs < task.startedAtEpochMs ? part : task;
  const last = endOf(part) >= endOf(task) ? part : task;
  return {
    ...first,
    totalMs: last.startedAtEpochMs - first.startedAtEpochMs + last.totalMs,
    calls: task.calls + part.calls,
    ok: last.ok,
    tools: last.tools,
    stalled: part.stalled || task.stalled,
    timed: part.timed || task.timed,
  };
}

/** A record without names may still tell by its finish reason that it called a tool. */
export function toolsOf({
  tools,
  finishReason,
}: Pick<TaskCall, 'tools' | 'finishReason'>): readonly string[] {
  return (
    tools ?? (/^(tool_calls?|tool_use|function_call)$/i.test(finishReason ?? '') ? [OTHER_TOOL] : NO_TOOLS)
  );
}

export function callsTool(call: Pick<TaskCall, 'tools' | 'finishReason'>): boolean {
  return toolsOf(call).length > 0;
}

/** How long a task stays open after a reply that called these tools. `writtenMs` is the config's `tasks.idle`. */
export function idleMsAfter(tools: readonly string[], writtenMs: number | undefined): number {
  return writtenMs ?? (tools.length > 0 ? TOOL_IDLE_MS : IDLE_MS);
}

export function longestIdleMs(writtenMs: number | undefined): number {
  return writtenMs ?? TOOL_IDLE_MS;
}

export function endOf(task: Task<Api | null>): number {
  return task.startedAtEpochMs + task.totalMs;
}

/** A lone call counts as a task only when a header named it. */
export function countsAsTask(task: Task<Api | null>): boolean {
  return task.timed && (task.calls > 1 || task.source === 'header');
}
