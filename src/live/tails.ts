// The page's figures, from the same ledger and the same judge as a report's.

import { figureSample, REQUEST_MEASURES } from '../analysis/groups.ts';
import type { Ledger } from '../analysis/ledger.ts';
import type { RowNames } from '../analysis/row.ts';
import { percentile, sortedSample, summarize } from '../analysis/statistics.ts';
import { forEachTask } from '../analysis/tasks.ts';
import { Judge, type Verdict, type VerdictWindow } from '../analysis/verdicts.ts';
import { figureLimit, objectiveSampleOf, type RequestMeasure, shareSampleOf } from '../core/samples.ts';
import { type Budget, QUANTILES } from '../core/settings.ts';
import { Series, stepsOf } from './trend.ts';
import { MAX_NAMES, type ModelTail, type Steps, type Tails, tailKey } from './views.ts';

const MAX_MODELS = 30;

export interface TailOptions {
  budgets: readonly Budget[];
  taskIdleMs?: number;
  window: VerdictWindow;
  nowEpochMs: number;
}

/** The calls to one model under one budget. */
interface ModelRun {
  tail: Pick<ModelTail, 'model' | 'budget' | 'requests' | 'failed' | 'stalled' | 'sharesOver'>;
  budget: Budget;
  totalsMs: (number | null)[];
  verdicts: Verdict[];
}

type RunOfNames = ReadonlyMap<RowNames, ModelRun>;

/** Does the work that all measures share, and returns the function that gives the figures for one. */
export function tailsOf(ledger: Ledger, options: TailOptions): (measure: RequestMeasure) => Tails {
  const window = windowOf(ledger);
  const budgets = judgeBudgets(ledger, options);
  const runOfNames = judgeModels(ledger, options.window);
  const runs = [...new Set(runOfNames.values())];
  const over = runs.flatMap(({ verdicts }) => verdicts.filter(({ verdict }) => verdict === 'over'));
  const measuresOver = REQUEST_MEASURES.filter((measure) => over.some((each) => each.measure === measure));
  const steps = stepsOf(window, runs.length);
  // Another instance's clock may be ahead of ours.
  const nowEpochMs = Math.max(options.nowEpochMs, window?.toEpochMs ?? 0);
  const namesOf = (key: 'model' | 'app'): string[] =>
    [...new Set([...runOfNames.keys()].flatMap((names) => names[key] ?? []))].slice(0, MAX_NAMES);
  return (measure) => {
    const models = byConcern(modelTails(ledger, measure, runOfNames, steps, nowEpochMs)).slice(0, MAX_MODELS);
    const names = { models: namesOf('model'), apps: namesOf('app') };
    const modelsLeftOut = runs.length - models.length;
    return { window, reading: null, ...budgets, measuresOver, names, models, modelsLeftOut, steps };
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
  const runs = new Map<string, { run: ModelRun; judge: Judge }>();
  ledger.forEach((row) => {
    const { model, budget, stage } = row.names;
    if (stage !== null || row.api === 'other') return;
    const key = tailKey({ model, budget: budget.name });
    const { run, judge } = runs.get(key) ?? { run: newRun(row.names), judge: new Judge([budget]) };
    runs.set(key, { run, judge });
    runOfNames.set(row.names, run);
    run.tail.requests++;
    run.totalsMs.push(row.totalMs);
    if (shareSampleOf(row, 'failed')) run.tail.failed++;
    if (shareSampleOf(row, 'stalled')) run.tail.stalled++;
    judge.add(row);
  });
  for (const { run, judge } of runs.values()) {
    run.verdicts = judge.verdicts(window, 'rank');
    run.tail.sharesOver = judge.shares(window).filter(({ verdict }) => verdict === 'over');
  }
  return runOfNames;
}

function newRun({ model, budget }: RowNames): ModelRun {
  const tail = { model, budget: budget.name, requests: 0, failed: 0, stalled: 0, sharesOver: [] };
  return { tail, budget, totalsMs: [], verdicts: [] };
}

/**
 * The first few get a line. After those that are over an objective, places go in turn to the slowest, the one
 * that rose most, the one that failed most and the busiest, so that no kind of trouble hides another.
 */
function byConcern(tails: readonly ModelTail[]): ModelTail[] {
  const scores: ((tail: ModelTail) => number)[] = [
    ({ figures }) => figures?.p95 ?? 0,
    ({ trend }) => riseOf(trend.p95),
    ({ failed, stalled }) => failed + stalled,
    ({ requests }) => requests,
  ];
  const places = new Map<ModelTail, number>();
  for (const score of scores) {
    const ranked = tails.map((tail) => ({ tail, score: score(tail) })).sort((a, b) => b.score - a.score);
    for (const [place, { tail, score }] of ranked.entries()) {
      if (score > 0) places.set(tail, Math.min(place, places.get(tail) ?? place));
    }
  }
  const overness = ({ verdict, isOver }: ModelTail): number =>
    Number(verdict?.verdict === 'over') + Number(isOver);
  return tails.toSorted((a, b) => overness(b) - overness(a) || (places.get(a) ?? 0) - (places.get(b) ?? 0));
}

/** How far a line rose above its median, as a share of it. It takes two steps in a row, since one may be a single call. */
function riseOf(p95s: readonly (number | null)[]): number {
  const peak = Math.max(0, ...p95s.map((ms, step) => Math.min(ms ?? 0, p95s[step + 1] ?? 0)));
  return peak / (percentile(sortedSample(p95s), 0.5) || Infinity) - 1;
}

/** The table has a report's figures, and the charts have the samples that a verdict judges. */
function modelTails(
  ledger: Ledger,
  measure: RequestMeasure,
  runOfNames: RunOfNames,
  steps: Steps,
  nowEpochMs: number,
): ModelTail[] {
  const samples = new Map<ModelRun, { values: number[]; series: Series; unfinished: number }>();
  ledger.forEach((row) => {
    const run = runOfNames.get(row.names);
    if (!run) return;
    const kept = samples.get(run) ?? { values: [], series: new Series(steps), unfinished: 0 };
    samples.set(run, kept);
    const figure = figureSample(row, measure);
    if (figure !== null) kept.values.push(figure);
    const sample = objectiveSampleOf(row, measure, figureLimit(run.budget, measure) ?? Infinity);
    if (sample?.atLeast) kept.unfinished++;
    if (row.at !== null) kept.series.add(row.at, sample?.ms, shareSampleOf(row, 'failed') === true);
  });
  return [...samples].map(([{ tail, totalsMs, verdicts }, { values, series, unfinished }]) => {
    // Of the newest requests only the quick ones have ended, which would look like a recovery.
    const longMs = percentile(sortedSample(totalsMs), QUANTILES.p95) ?? 0;
    const ofMeasure = verdicts.filter((verdict) => verdict.measure === measure);
    return {
      ...tail,
      unfinished,
      figures: values.length === 0 ? null : summarize(values),
      verdict: ofMeasure.sort(worstFirst)[0] ?? null,
      isOver: [...verdicts, ...tail.sharesOver].some(({ verdict }) => verdict === 'over'),
      p95LimitMs: ofMeasure.find(({ quantile }) => quantile === 'p95')?.limit ?? null,
      trend: series.trend(nowEpochMs - 2 * longMs),
    };
  });
}

function worstFirst(a: Verdict, b: Verdict): number {
  const strain = ({ value, limit }: Verdict): number => (value ?? 0) / limit;
  return Number(b.verdict === 'over') - Number(a.verdict === 'over') || strain(b) - strain(a);
}
