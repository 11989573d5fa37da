// The model that is first to a token can be last to finish a task.
import { formatDuration } from '../core/format.ts';
import type { Finding } from './finding.ts';
import type { GroupSamples } from './groups.ts';
import { fisherTail, rankTail } from './significance.ts';
import { countUpTo, type PercentileMethod, percentile, sortedSample } from './statistics.ts';

/** Looser than for other findings, since it takes two differences at once and tasks are few. */
const ALPHA = 0.01;
const MIN_TASKS = 10;
const MAX_MODELS = 20;
/** Figures closer than this ratio are a tie, however many samples tell them apart. */
const MIN_RATIO = 1.1;

type RacedMeasure = 'firstToken' | 'task';

/** Two models race only if they do the same work: tasks of the same apps, with as many calls. */
export function inversions(models: readonly GroupSamples[], method: PercentileMethod): Finding[] {
  const at = (model: GroupSamples, measure: RacedMeasure, q: number): number =>
    percentile(model.sorted(measure), q, method) ?? 0;
  const timed = models
    .filter((model) => Math.min(model.sorted('task').length, model.sorted('firstToken').length) >= MIN_TASKS)
    .sort((a, b) => b.requests - a.requests)
    .slice(0, MAX_MODELS)
    .sort((a, b) => at(a, 'firstToken', 0.5) - at(b, 'firstToken', 0.5));
  const callsOf = (model: GroupSamples): number | null => percentile(model.sorted('callsPerTask'), 0.5);
  const workOf = (model: GroupSamples): string =>
    JSON.stringify([callsOf(model), [...model.taskApps].sort()]);
  const pairs = timed
    .flatMap((quick, index) => timed.slice(index + 1).map((other) => ({ quick, other })))
    .filter(({ quick, other }) => workOf(quick) === workOf(other));
  const alpha = ALPHA / pairs.length;

  return pairs.flatMap(({ quick, other }): Finding[] => {
    const ratio = (measure: RacedMeasure, q: number): number => at(quick, measure, q) / at(other, measure, q);
    const [tasks, otherTasks] = [quick.sorted('task'), other.sorted('task')];
    const winsFirstToken =
      ratio('firstToken', 0.5) <= 1 / MIN_RATIO &&
      rankTail(other.sorted('firstToken'), quick.sorted('firstToken')) < alpha;
    const losesTask = (): boolean =>
      (ratio('task', 0.5) >= MIN_RATIO && rankTail(tasks, otherTasks) < alpha / 2) ||
      (ratio('task', 0.95) >= MIN_RATIO && slowestQuarterTail(tasks, otherTasks) < alpha / 2);
    if (!winsFirstToken || !losesTask()) return [];

    const both = (measure: RacedMeasure, q: number): string =>
      `${formatDuration(at(quick, measure, q))} against ${formatDuration(at(other, measure, q))}`;
    const text =
      `${quick.key.model} beats ${other.key.model} to the first token (p50 ${both('firstToken', 0.5)}) ` +
      `and loses the ${callsOf(quick)}-call task${ratio('task', 0.5) > 1 ? '' : ' in the tail'} (p50 ${both('task', 0.5)}, ` +
      `p95 ${both('task', 0.95)}, over ${tasks.length} and ${otherTasks.length} tasks).`;
    return [{ kind: 'inversion', text }];
  });
}

/** Tests whether the first sample has more than its share of the slowest quarter of both. */
function slowestQuarterTail(sorted: Float64Array, other: Float64Array): number {
  const cut = percentile(sortedSample([...sorted, ...other]), 0.75, 'linear') ?? 0;
  const above = (sample: Float64Array): number => sample.length - countUpTo(sample, cut);
  return fisherTail(above(sorted), sorted.length, above(other), other.length);
}
