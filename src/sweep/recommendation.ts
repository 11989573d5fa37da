// The one thing to do after a sweep, and why.
import { formatDuration } from '../core/format.ts';
import { type Cell, type ChainResult, failedCount, levelOf } from './cell.ts';
import {
  type CellSeries,
  failsTooOften,
  hasStrayFailures,
  isBrief,
  isFailing,
  levelsThatMeet,
  missedSlo,
  queueWaitMs,
  type SloResult,
  saturationOf,
  seriesOf,
  worthwhile,
} from './playbook.ts';
import { CELL_MEASURES, type Slo, sloSets } from './slo.ts';
import { failuresInWords, formatRate, levelName, p95InWords, troubleAt } from './wording.ts';

export interface Recommendation extends Pick<SloResult, 'concurrency' | 'rate' | 'config'> {
  /** Null, like the level, when none can be recommended. */
  model: string | null;
  /** What the level holds for. */
  shapes: string[];
  slos: Slo[];
  text: string;
  reason: string;
}

/** The best that one model offers. */
interface ModelOffer {
  slos: Slo[];
  /** 0 for the tightest SLOs. */
  looseness: number;
  /** The shapes that meet them at some level, and those that do not. */
  served: CellSeries[];
  unserved: CellSeries[];
  /** The shape that allows the least load, and its cell at that level. */
  limiting: CellSeries;
  cell: Cell;
  chain?: ChainResult;
}

const NO_LEVEL = { model: null, concurrency: null, rate: null, config: null, shapes: [], slos: [] };

/** The first of these that tells two models apart decides. Less is better. */
const CRITERIA: [words: string, value: (offer: ModelOffer) => number][] = [
  ['meets an SLO for more shapes', ({ served }) => -served.length],
  ['meets a tighter SLO', ({ looseness }) => looseness],
  ['completed more of its chains', ({ chain }) => (chain ? -chain.completed / chain.chains : 0)],
  ['has the lower task p95', ({ chain }) => chain?.measures.task.p95 ?? Number.MAX_VALUE],
  // At the same rate both serve what they are sent, so only their speed differs.
  ['serves more requests a second', ({ cell }) => -(cell.rate ?? cell.requestsPerSecond ?? 0)],
  ['has the lower total p95', ({ cell }) => cell.measures.total.p95 ?? 0],
];

/** Below zero if `a` is the better one. */
function compare(a: ModelOffer, b: ModelOffer): { by: number; words: string } {
  const differences = CRITERIA.map(([words, value]) => ({ by: value(a) - value(b), words }));
  return differences.find(({ by }) => by !== 0) ?? { by: 0, words: 'does as well' };
}

export function recommend(
  cells: readonly Cell[],
  chains: readonly ChainResult[],
  slos: readonly Slo[],
): Recommendation {
  const series = seriesOf(cells);
  const models = [...new Set(series.map(([{ model }]) => model))];
  const offers = models.flatMap((model) => {
    const own = series.filter(([first]) => first.model === model);
    const offer = offerOf(own, slos);
    return offer ? { ...offer, chain: chains.find((one) => one.model === model) } : [];
  });
  const [best, second] = offers.sort((a, b) => compare(a, b).by);
  if (best === undefined) return { ...NO_LEVEL, ...nothingHolds(series, sloSets(slos).at(-1) ?? []) };

  const { cell, served } = best;
  const { model, concurrency, rate } = cell;
  const atLevel = served.flatMap((levels) => levels.filter((one) => levelOf(one) === levelOf(cell)));
  const choice = second
    ? `Against ${second.cell.model}, the next best, it ${compare(best, second).words}.`
    : 'No other model met an SLO.';
  const only =
    best.unserved.length > 0 ? `, for ${atLevel.map(({ shape }) => shape).join(' and ')} only` : '';
  return {
    model,
    concurrency,
    rate,
    config: concurrency
      ? { maxConcurrent: concurrency, maxQueueWaitMs: queueWaitMs(atLevel, best.slos) }
      : null,
    shapes: atLevel.map(({ shape }) => shape),
    slos: best.slos,
    text: `Run ${model} at up to ${levelName(cell)}${only}.`,
    reason: [...reasonsFor(best), ...(models.length > 1 ? [choice] : [])].join(' '),
  };
}

/** Takes the tightest SLOs that serve as many shapes as any do. */
function offerOf(series: CellSeries[], all: readonly Slo[]): ModelOffer | null {
  let best: ModelOffer | null = null;
  for (const [looseness, slos] of sloSets(all).entries()) {
    const caps = series.flatMap((levels) => {
      const cell = worthwhile(levels, levelsThatMeet(levels, slos));
      return cell ? [{ limiting: levels, cell }] : [];
    });
    const served = caps.map(({ limiting }) => limiting);
    const totalMs = (cell: Cell): number => cell.measures.total.p95 ?? 0;
    const [lowest] = caps.sort(
      (a, b) => levelOf(a.cell) - levelOf(b.cell) || totalMs(b.cell) - totalMs(a.cell),
    );
    if (lowest === undefined || served.length <= (best?.served.length ?? 0)) continue;
    const unserved = series.filter((levels) => !served.includes(levels));
    best = { slos, looseness, served, unserved, ...lowest };
  }
  return best;
}

function reasonsFor({ slos, cell, limiting, served, unserved }: ModelOffer): string[] {
  const figures = slos.map(
    ({ measure }) => `a ${CELL_MEASURES[measure]} p95 of ${p95InWords(cell.measures[measure])}`,
  );
  const limits = slos.map(({ p95Ms }) => formatDuration(p95Ms));
  const subject = served.length > 1 ? `its most demanding shape, ${cell.shape},` : 'it';
  const passedOver = served.flat().filter((one) => {
    return one === cell ? failedCount(one) > 0 : levelOf(one) <= levelOf(cell) && failsTooOften(one);
  });
  return [
    `There ${subject} served ${formatRate(cell.requestsPerSecond)} requests a second with ${figures.join(' and ')}, within ${limits.join(' and ')}.`,
    whyNoHigher(limiting, cell, slos),
    ...(isBrief(cell)
      ? ['The load had too little time to build up, so confirm this with a longer --duration.']
      : []),
    ...(served.flat().some((one) => one.cutPrompts > 0)
      ? ['The server read only part of the prompts, so confirm this with a longer context.']
      : []),
    ...passedOver.map(
      (one) => `At ${placeOf(one, served.length > 1)}, ${failuresInWords(one)}, which is put down to chance.`,
    ),
    ...unserved.map(([first]) => `Even at ${placeOf(first, true)}, ${troubleAt(first, slos)}.`),
  ];
}

const placeOf = (cell: Cell, withShape: boolean): string =>
  withShape ? `${levelName(cell)} of ${cell.shape}` : levelName(cell);

function whyNoHigher(levels: CellSeries, cell: Cell, slos: readonly Slo[]): string {
  const next = levels[levels.indexOf(cell) + 1];
  if (next === undefined)
    return 'No higher level was measured, so the server may take more: try higher levels.';
  const trouble = troubleAt(next, slos);
  if (trouble === null && saturationOf(levels) === cell) {
    return `Higher levels add little throughput, and only wait: ${levelName(next)} served ${formatRate(next.requestsPerSecond)} a second.`;
  }
  return `At ${levelName(next)}, ${trouble}.`;
}

/** Speaks of the model and shape that came closest. */
function nothingHolds(series: CellSeries[], slos: Slo[]): Pick<Recommendation, 'text' | 'reason'> {
  const overshoot = ([cell]: CellSeries): number =>
    Math.max(...slos.map(({ measure, p95Ms }) => (cell.measures[measure].p95 ?? Number.MAX_VALUE) / p95Ms));
  const [closest] = series.toSorted(
    (a, b) => Number(isFailing(a[0])) - Number(isFailing(b[0])) || overshoot(a) - overshoot(b),
  );
  if (closest === undefined) {
    return { text: 'Run the sweep again, and let it finish a level.', reason: 'No cell was measured whole.' };
  }
  const [lowest, ...higher] = closest;
  const whose = series.length > 1 ? `The closest was ${lowest.model}, ${lowest.shape}. ` : '';
  const found = `${whose}At ${levelName(lowest)}, the lowest level, ${troubleAt(lowest, slos)}.`;
  const sound = higher.find((cell) => troubleAt(cell, slos) === null);
  const missed = missedSlo(lowest, slos);
  if (sound !== undefined) {
    const reason = `${found} Yet ${levelName(sound)} met the SLO, so load was not the cause.`;
    return { text: 'Run the sweep again: this result is not steady.', reason };
  }
  const lower = lowest.concurrency === 1 ? null : 'Sweep lower levels: none of these holds.';
  let text = lower ?? 'Loosen the SLO, or use a faster model: even one request at a time is too slow.';
  if (isFailing(lowest))
    text = lower ?? 'Mend the failures first: they come even with one request at a time.';
  else if (missed && lowest.measures[missed.measure].p95 === null) text = 'Set the SLO on another measure.';
  else if (!missed && hasStrayFailures(lowest))
    text = 'Run the sweep again with 100 requests a cell or more.';
  return { text, reason: found };
}
