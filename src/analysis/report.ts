import type { LogLine } from '../core/record.ts';
import { type Budget, DEFAULT_SETTINGS } from '../core/settings.ts';
import { type Group, Grouping, type GroupKey } from './groups.ts';
import { Ledger, type TimeRange } from './ledger.ts';
import type { Method } from './statistics.ts';
import { forEachTask } from './tasks.ts';
import { Judge, type Verdict } from './verdicts.ts';

export type { Group, GroupKey, Verdict };
export interface Finding {
  kind: string;
  text: string;
}
export interface Report {
  v: number;
  method: Method;
  by: readonly GroupKey[];
  skippedLines: number;
  requests: number;
  groups: Group[];
  verdicts: Verdict[];
  findings: Finding[];
}
export interface ReportOptions extends TimeRange {
  budgets?: readonly Budget[];
  by?: readonly GroupKey[];
  method?: Method;
  taskIdleMs?: number;
  findings?: boolean;
}
export function buildReport(lines: Iterable<LogLine>, options: ReportOptions = {}): Report {
  const { by = ['model'], method = 'rank', taskIdleMs = DEFAULT_SETTINGS.tasks.idleMs } = options;
  const ledger = new Ledger(options.budgets, options);
  for (const line of lines) ledger.add(line);
  const grouping = new Grouping(by);
  const judge = new Judge(options.budgets ?? []);
  let requests = 0;
  ledger.forEach((entry) => {
    if (entry.names.stage === null) requests++;
    if (grouping.takes(entry)) grouping.tallyOf(entry).add(entry, ledger.clients);
    judge.add(entry);
  });
  forEachTask(ledger, taskIdleMs, (task) => {
    grouping.tallyOf(task).addTask(task);
    judge.addTask(task);
  });
  const groups = grouping.toGroups(method);
  return {
    v: 1,
    method,
    by,
    skippedLines: 0,
    requests,
    groups,
    verdicts: judge.verdicts(method),
    findings: [],
  };
}
