import { MAX_GROUPS } from './groups.ts';
import type { LedgerRow } from './row.ts';
import { type PercentileMethod, type Summary, summarize } from './statistics.ts';

/** A step that is not proxied, such as retrieval. */
export interface Stage {
  stage: string;
  total: Summary;
  /** All of a task's steps of this stage added up; null when none named a task. */
  perTask: Summary | null;
}

export class StageSamples {
  readonly #stages = new Map<string, { totals: number[]; perTask: Map<number, number> }>();

  add(name: string, { totalMs, task }: LedgerRow): void {
    if (totalMs === null) return;
    const key = this.#stages.size < MAX_GROUPS || this.#stages.has(name) ? name : '(other)';
    const stage = this.#stages.get(key) ?? { totals: [] as number[], perTask: new Map<number, number>() };
    this.#stages.set(key, stage);
    stage.totals.push(totalMs);
    if (task !== null) stage.perTask.set(task, (stage.perTask.get(task) ?? 0) + totalMs);
  }

  /** Worst first. */
  toStages(method: PercentileMethod): Stage[] {
    return [...this.#stages]
      .map(([stage, { totals, perTask }]) => ({
        stage,
        total: summarize(totals, method),
        perTask: perTask.size > 0 ? summarize([...perTask.values()], method) : null,
      }))
      .sort((a, b) => (b.total.p95 ?? 0) - (a.total.p95 ?? 0));
  }
}
