// The page's figures, from the same ledger and the same judge as a report's.

import { figureSample, REQUEST_MEASURES } from '../analysis/groups.ts';
import type { Ledger } from '../analysis/ledger.ts';
import type { RowNames } from '../analysis/row.ts';
import { percentile, sortedSample, summarize } from '../analysis/statistics.ts';
import { forEachTask } from '../analysis/tasks.ts';
import { Judge, type ShareVerdict, type Verdict, type VerdictWindow } from '../analysis/verdicts.ts';
import { figureLimit, objectiveSampleOf, type RequestMeasure, shareSampleOf } from '../core/samples.ts';
import { type Budget, QUANTILES } from '../core/settings.ts';
import { cdfOf, Series, type Steps, stepsOf } from './curves.ts';
import { MAX_NAMES, type ModelTail, type Tails, tailKey } from './views.ts';

const MAX_MODELS = 30;

export interface TailOptions {
  budgets: readonly Budget[];
  taskIdleMs?: number;
  window: VerdictWindow;
  nowEpochMs: number;
}

/** The calls to one model under one budget. */
interface ModelRun extends Pick<ModelTail, 'model' | 'requests' | 'failed' | 'stalled'> {
  budget: Budget;
  totalsMs: (number | null)[];
  verdicts: Verdict[];
  shares: ShareVerdict[];
}

/** One measure of a run. */
interface MeasuredRun {
  run: ModelRun;
  tail: ModelTail;
  series: Series;
  p95s: (number | null)[];
}

type RunOfNames = ReadonlyMap<RowNames, ModelRun>;

/** Does the work that all measures share, and returns the function that gives the figures for one. */
export function tailsOf(ledger: Ledger, options: TailOptions): (measure: RequestMeasure) => Tails {
  const window = windowOf(ledger);
  const budgets = judgeBudgets(ledger, options);
  const runOfNames = judgeModels(ledger, options.window);
  const runs = [...new Set(runOfNames.values())];
  const measuresOver = REQUEST_MEASURES.filter((measure) => runs.some((run) => isOverOn(run, measure)));
  const steps = stepsOf(window, runs.length);
  // Another instance's clock may be ahead of ours.
  const nowEpochMs = Math.max(options.nowEpochMs, window?.toEpochMs ?? 0);
  const namesOf = (key: 'model' | 'app'): string[] =>
    [...new Set([...runOfNames.keys()].flatMap((names) => names[key] ?? []))].slice(0, MAX_NAMES);
  return (measure) => {
    const measured = measureRuns(ledger, measure, runOfNames, steps, nowEpochMs);
    const shown = byConcern(measured, measure).slice(0, MAX_MODELS);
    const series = shown.map((each) => each.series);
    return {
      window,
      reading: null,
      ...budgets,
      measuresOver,
      names: { models: namesOf('model'), apps: namesOf('app') },
      models: shown.map(({ tail }) => tail),
      modelsLeftOut: runs.length - shown.length,
      latestJudged: options.window === 'all' ? null : options.window,
      cdf: cdfOf(series, options.window === 'all' ? Infinity : options.window),
      trend: {
        ...steps,
        ys: shown.map(({ p95s }) => p95s),
        counts: series.map(({ counts }) => counts),
        failed: series.map(({ failed }) => failed),
      },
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
      totalsMs: [],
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
    run.totalsMs.push(row.totalMs);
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

/**
 * The first few get a line. After those that are over an objective, places go in turn to the slowest, the one
 * that rose most, the one that failed most and the busiest, so that no kind of trouble hides another.
 */
function byConcern(measured: readonly MeasuredRun[], measure: RequestMeasure): MeasuredRun[] {
  const scores: ((each: MeasuredRun) => number)[] = [
    ({ tail }) => tail.figures?.p95 ?? 0,
    ({ p95s }) => riseOf(p95s),
    ({ run }) => run.failed + run.stalled,
    ({ run }) => run.requests,
  ];
  const places = new Map<MeasuredRun, number>();
  for (const score of scores) {
    const ranked = measured.map((each) => ({ each, score: score(each) })).sort((a, b) => b.score - a.score);
    for (const [place, { each, score }] of ranked.entries()) {
      if (score > 0) places.set(each, Math.min(place, places.get(each) ?? place));
    }
  }
  const overness = ({ run }: MeasuredRun): number =>
    Number(isOverOn(run, measure)) +
    Number([...run.verdicts, ...run.shares].some((each) => each.verdict === 'over'));
  return measured.toSorted(
    (a, b) => overness(b) - overness(a) || (places.get(a) ?? 0) - (places.get(b) ?? 0),
  );
}

/** How far a line rose above its median, as a share of it. It takes two steps in a row, since one may be a single call. */
function riseOf(p95s: readonly (number | null)[]): number {
  const peak = Math.max(0, ...p95s.map((ms, step) => Math.min(ms ?? 0, p95s[step + 1] ?? 0)));
  return peak / (percentile(sortedSample(p95s), 0.5) || Infinity) - 1;
}

/** The table has a report's figures, and the charts have the samples that a verdict judges. */
function measureRuns(
  ledger: Ledger,
  measure: RequestMeasure,
  runOfNames: RunOfNames,
  steps: Steps,
  nowEpochMs: number,
): MeasuredRun[] {
  const samples = new Map<ModelRun, { figures: number[]; series: Series }>();
  ledger.forEach((row) => {
    const run = runOfNames.get(row.names);
    if (!run) return;
    const kept = samples.get(run) ?? { figures: [], series: new Series(steps) };
    samples.set(run, kept);
    const figure = figureSample(row, measure);
    if (figure !== null) kept.figures.push(figure);
    const sample = objectiveSampleOf(row, measure, figureLimit(run.budget, measure) ?? Infinity);
    if (row.at !== null) kept.series.add(row.at, sample, shareSampleOf(row, 'failed') === true);
  });
  return [...samples].map(([run, { figures, series }]) => {
    // Of the newest requests only the quick ones have ended, which would look like a recovery.
    const longMs = percentile(sortedSample(run.totalsMs), QUANTILES.p95) ?? 0;
    const p95s = series.p95s(nowEpochMs - 2 * longMs);
    return { run, series, p95s, tail: modelTail(run, measure, figures, series.unfinished.size) };
  });
}

function modelTail(
  run: ModelRun,
  measure: RequestMeasure,
  values: readonly number[],
  unfinished: number,
): ModelTail {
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
    unfinished,
    figures: values.length === 0 ? null : summarize(values),
    verdict,
    objectives: budget.objectives.filter((objective) => objective.measure === measure),
    sharesOver: run.shares.filter((share) => share.verdict === 'over'),
  };
}
