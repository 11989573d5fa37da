// From measured cells to what a server can take, for each model, shape and SLO.
import { type Cell, failedCount, levelOf } from './cell.ts';
import type { Slo } from './slo.ts';

const MAX_FAILURE_SHARE = 0.01;
const MAX_STRAY_SHARE = 0.05;
/** Among fewer requests, even one failure is too large a share to pass over unless a higher level did well. */
const MIN_REQUESTS_TO_EXCUSE = 10;
const NEAR_BEST = 0.9;
/** Requests must keep arriving for this many times as long as one takes, or the server never fills up. */
const STEADY_FACTOR = 3;

export interface SloResult extends Slo {
  /** The highest level that met the SLO, along with every lower one. The other kind of level is null. */
  concurrency: number | null;
  rate: number | null;
  /** The proxy's settings for this SLO, from a sweep of concurrency. */
  config: { maxConcurrent: number; maxQueueWaitMs: number | null } | null;
  /** Only with a demand: how many such servers it takes. Null if no level met the SLO. */
  replicas?: number | null;
}

export interface Play {
  model: string;
  shape: string;
  slos: SloResult[];
  /** The lowest concurrency within 10% of the best throughput, or null while it still climbs. */
  saturatesAt: number | null;
  /** The lowest rate at which the server answered more slowly than it was asked. */
  fallsBehindAt: number | null;
}

/** The cells of one model and shape, lowest level first. */
export type CellSeries = readonly [Cell, ...Cell[]];

/** A cell that was cut short lacks its slowest requests, and is left out. */
export function seriesOf(cells: readonly Cell[]): CellSeries[] {
  const series = new Map<string, [Cell, ...Cell[]]>();
  for (const cell of cells.toSorted((a, b) => levelOf(a) - levelOf(b))) {
    if (cell.partial) continue;
    const key = JSON.stringify([cell.model, cell.shape]);
    series.set(key, [...(series.get(key) ?? []), cell] as [Cell, ...Cell[]]);
  }
  return [...series.values()];
}

export function buildPlaybook(
  cells: readonly Cell[],
  slos: readonly Slo[],
  demand: number | null = null,
): Play[] {
  return seriesOf(cells).map((levels) => ({
    model: levels[0].model,
    shape: levels[0].shape,
    slos: slos.map((slo) => {
      const met = levelsThatMeet(levels, [slo]);
      const highest = met.at(-1);
      const cap = worthwhile(levels, met);
      const config = cap?.concurrency
        ? { maxConcurrent: cap.concurrency, maxQueueWaitMs: queueWaitMs([cap], [slo]) }
        : null;
      const result = {
        ...slo,
        concurrency: highest?.concurrency ?? null,
        rate: highest?.rate ?? null,
        config,
      };
      if (demand === null) return result;
      const capacity = capacityOf(levels, slo);
      // In binary, 2.1 / 0.7 is a little over 3.
      return {
        ...result,
        replicas: capacity ? Math.ceil(Number((demand / capacity).toPrecision(12))) : null,
      };
    }),
    saturatesAt: saturationOf(levels)?.concurrency ?? null,
    fallsBehindAt: levels.find(fallsBehind)?.rate ?? null,
  }));
}

/** The requests a second that one server was shown to take within an SLO. At a rate, it kept up with that rate. */
export function capacityOf(levels: readonly Cell[], slo: Slo): number | null {
  const cell = worthwhile(levels, levelsThatMeet(levels, [slo]));
  return cell?.rate ?? cell?.requestsPerSecond ?? null;
}

export const failsTooOften = (cell: Cell): boolean => failedCount(cell) > cell.requests * MAX_FAILURE_SHARE;

/** Few enough failures to be chance. A timeout is never taken for chance, since it is a slow request too. */
export function hasStrayFailures(cell: Cell): boolean {
  const few = failedCount(cell) <= Math.max(1, cell.requests * MAX_STRAY_SHARE);
  return failsTooOften(cell) && few && !cell.outcomes.aborted && Boolean(cell.outcomes.ok);
}

/** So much failed that the cell's figures say little of what a user would get. */
export const isFailing = (cell: Cell): boolean => failsTooOften(cell) && !hasStrayFailures(cell);

export function missedSlo(cell: Cell, slos: readonly Slo[]): Slo | undefined {
  return slos.find(({ measure, p95Ms }) => (cell.measures[measure].p95 ?? Number.POSITIVE_INFINITY) > p95Ms);
}

/**
 * The levels below the first that was too slow or failed too often. Stray failures are passed over where load cannot
 * be their cause: below a level that did well, and for a single one, at the lowest level.
 */
export function levelsThatMeet(levels: readonly Cell[], slos: readonly Slo[]): Cell[] {
  const met = before(levels, (cell) => isFailing(cell) || missedSlo(cell, slos) !== undefined);
  const excused = (cell: Cell, index: number): boolean =>
    index === 0 && failedCount(cell) === 1 && cell.requests >= MIN_REQUESTS_TO_EXCUSE;
  return met.slice(0, met.findLastIndex((cell, index) => !failsTooOften(cell) || excused(cell, index)) + 1);
}

/**
 * The highest of the levels in `met` that is worth running at. Past saturation a request only waits inside the server,
 * where the proxy cannot turn it away in time. At a rate that the server does not keep up with, that wait grows without end.
 */
export function worthwhile(levels: readonly Cell[], met: readonly Cell[]): Cell | undefined {
  const saturation = saturationOf(levels);
  return met.find((cell) => cell === saturation) ?? before(met, fallsBehind).at(-1);
}

/** The time that the SLOs leave for a queue. Null if waiting counts against none of them. */
export function queueWaitMs(cells: readonly Cell[], slos: readonly Slo[]): number | null {
  const spareMs = slos
    .filter(({ measure }) => measure !== 'maxGap' && measure !== 'timePerToken')
    .flatMap(({ measure, p95Ms }) => cells.map((cell) => p95Ms - (cell.measures[measure].p95 ?? p95Ms)));
  return spareMs.length === 0 ? null : Math.floor(Math.min(...spareMs) / 10) * 10;
}

/** What a level serves while it turns much away is no throughput to aim for, so it is not compared. */
export function saturationOf(levels: readonly Cell[]): Cell | undefined {
  const sound = before(levels, isFailing).filter((cell) => cell.concurrency !== null);
  const best = Math.max(...sound.map((cell) => cell.requestsPerSecond ?? 0));
  const first = sound.find((cell) => (cell.requestsPerSecond ?? 0) >= best * NEAR_BEST);
  return best > 0 && first !== sound.at(-1) ? first : undefined;
}

/** Failed requests are set aside, since they are judged by themselves. */
export function fallsBehind({ rate, requestsPerSecond, outcomes, requests }: Cell): boolean {
  return rate !== null && (requestsPerSecond ?? 0) < (NEAR_BEST * rate * (outcomes.ok ?? 0)) / requests;
}

export function isBrief(cell: Cell): boolean {
  if (cell.rate === null || cell.partial || isFailing(cell) || fallsBehind(cell)) return false;
  return (1000 * cell.requests) / cell.rate < STEADY_FACTOR * (cell.measures.total.p50 ?? 0);
}

function before(cells: readonly Cell[], stops: (cell: Cell) => boolean): readonly Cell[] {
  const index = cells.findIndex(stops);
  return index < 0 ? cells : cells.slice(0, index);
}
