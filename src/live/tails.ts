// The page's figures, from the same ledger and the same judge as a report's.

import { figureSample, REQUEST_MEASURES } from '../analysis/groups.ts';
import type { Ledger } from '../analysis/ledger.ts';
import type { RowNames } from '../analysis/row.ts';
import { summarize } from '../analysis/statistics.ts';
import { forEachTask } from '../analysis/tasks.ts';
import { Judge, type ShareVerdict, type Verdict, type VerdictWindow } from '../analysis/verdicts.ts';
import { type RequestMeasure, shareSampleOf } from '../core/samples.ts';
import type { Budget } from '../core/settings.ts';
import { cdfOf, type EndedSamples, trendOf } from './curves.ts';
import { type ModelTail, type Tails, tailKey } from './views.ts';

const MAX_MODELS = 30;
const MAX_CURVES = 6;

export interface TailOptions {
  budgets: readonly Budget[];
  taskIdleMs?: number;
  window: VerdictWindow;
  /** A point of the trend reaches back for this many samples when its own step has fewer. */
  leastSamples: number;
}

/** The calls to one model under one budget. */
interface ModelRun extends Pick<ModelTail, 'model' | 'requests' | 'failed' | 'stalled'> {
  budget: Budget;
  verdicts: Verdict[];
  shares: ShareVerdict[];
}

type RunOfNames = ReadonlyMap<RowNames, ModelRun>;

/** Does the work that all measures share, and returns the function that gives the figures for one. */
export function tailsOf(ledger: Ledger, options: TailOptions): (measure: RequestMeasure) => Tails {
  const window = windowOf(ledger);
  const budgets = judgeBudgets(ledger, options);
  const runOfNames = judgeModels(ledger, options.window);
  const runs = [...new Set(runOfNames.values())];
  const measuresOver = REQUEST_MEASURES.filter((measure) => runs.some((run) => isOverOn(run, measure)));
  return (measure) => {
    const shown = runs
      .map((run) => ({ run, concern: concernOf(run, measure) }))
      .sort((a, b) => b.concern - a.concern || b.run.requests - a.run.requests)
      .slice(0, MAX_MODELS)
      .map(({ run }): [ModelRun, EndedSamples] => [run, { endedAt: [], values: [] }]);
    collectSamples(ledger, measure, runOfNames, new Map(shown));
    const charted = shown.slice(0, MAX_CURVES).map(([, samples]) => samples);
    return {
      window,
      reading: null,
      ...budgets,
      measuresOver,
      models: shown.map(([run, { values }]) => modelTail(run, measure, values)),
      modelsLeftOut: runs.length - shown.length,
      cdf: cdfOf(charted),
      trend: trendOf(charted, window, options.leastSamples),
    };
  };
}

function windowOf(ledger: Ledger): Tails['window'] {
  const window = { requests: 0, fromEpochMs: Infinity, toEpochMs: -Infinity };
  ledger.forEach(({ at, totalMs, names }) => {
    if (at === null || names.stage !== null) return;
    window.requests++;
    window.fromEpochMs = Math.min(window.fromEpochMs, at);
    window.toEpochMs = Math.max(window.toEpochMs, at + (totalMs ?? 0));
  });
  return window.requests === 0 ? null : window;
}

function judgeBudgets(ledger: Ledger, options: TailOptions): Pick<Tails, 'verdicts' | 'shares'> {
  const judge = new Judge(options.budgets);
  ledger.forEach((row) => void judge.add(row));
  forEachTask(ledger, options.taskIdleMs, (task) => judge.addTask(task));
  for (const flagged of ledger.unfinishedStalls()) judge.addUnfinished(flagged);
  return { verdicts: judge.verdicts(options.window, 'rank'), shares: judge.shares(options.window) };
}

/** Every model is judged, so that one which is over is never left out for being quiet. */
function judgeModels(ledger: Ledger, window: VerdictWindow): RunOfNames {
  const runOfNames = new Map<RowNames, ModelRun>();
  const runs = new Map<string, ModelRun>();
  const judges = new Map<ModelRun, Judge>();
  const runOf = (names: RowNames): ModelRun => {
    const { model, budget } = names;
    const key = tailKey({ model, budget: budget.name });
    const run = runs.get(key) ?? {
      model,
      budget,
      requests: 0,
      failed: 0,
      stalled: 0,
      verdicts: [],
      shares: [],
    };
    if (!judges.has(run)) judges.set(run, new Judge([budget]));
    runs.set(key, run);
    runOfNames.set(names, run);
    return run;
  };
  ledger.forEach((row) => {
    if (row.names.stage !== null || row.api === 'other') return;
    const run = runOfNames.get(row.names) ?? runOf(row.names);
    run.requests++;
    if (shareSampleOf(row, 'failed')) run.failed++;
    if (shareSampleOf(row, 'stalled')) run.stalled++;
    judges.get(run)?.add(row);
  });
  for (const [run, judge] of judges) {
    run.verdicts = judge.verdicts(window, 'rank');
    run.shares = judge.shares(window);
  }
  return runOfNames;
}

function isOverOn({ verdicts }: ModelRun, measure: RequestMeasure): boolean {
  return verdicts.some((verdict) => verdict.verdict === 'over' && verdict.measure === measure);
}

/** Higher for a model that has more claim to a row and a line. */
function concernOf(run: ModelRun, measure: RequestMeasure): number {
  if (isOverOn(run, measure)) return 3;
  if ([...run.verdicts, ...run.shares].some(({ verdict }) => verdict === 'over')) return 2;
  const isAbove = run.verdicts.some(({ value, limit }) => (value ?? 0) > limit);
  return isAbove || run.stalled > 0 ? 1 : 0;
}

function collectSamples(
  ledger: Ledger,
  measure: RequestMeasure,
  runOfNames: RunOfNames,
  wanted: ReadonlyMap<ModelRun | undefined, EndedSamples>,
): void {
  ledger.forEach((row) => {
    const samples = wanted.get(runOfNames.get(row.names));
    const value = samples ? figureSample(row, measure) : null;
    if (value === null || row.at === null) return;
    samples?.endedAt.push(row.at + (row.totalMs ?? 0));
    samples?.values.push(value);
  });
}

function modelTail(run: ModelRun, measure: RequestMeasure, values: readonly number[]): ModelTail {
  const { model, budget, requests, failed, stalled } = run;
  const strain = ({ value, limit }: Verdict): number => (value ?? 0) / limit;
  const [verdict = null] = run.verdicts
    .filter((candidate) => candidate.measure === measure)
    .sort((a, b) => Number(b.verdict === 'over') - Number(a.verdict === 'over') || strain(b) - strain(a));
  return {
    model,
    budget: budget.name,
    requests,
    failed,
    stalled,
    figures: values.length === 0 ? null : summarize(values),
    verdict,
    objectives: budget.objectives.filter((objective) => objective.measure === measure),
    sharesOver: run.shares.filter((share) => share.verdict === 'over'),
  };
}
