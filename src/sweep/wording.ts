// How a sweep's figures are put into words. A figure never appears without its marks.

import { isThin, type Summary } from '../analysis/statistics.ts';
import { formatCount, formatDuration } from '../core/format.ts';
import { type Cell, type CellPlace, failedCount, levelOf, type OutcomeCounts } from './cell.ts';
import { failsTooOften, fallsBehind, isFailing, missedSlo } from './playbook.ts';
import { CELL_MEASURES, type Slo } from './slo.ts';

export function formatRate(rate: number | null): string {
  return rate === null ? '-' : String(rate >= 100 ? Math.round(rate) : Number(rate.toPrecision(3)));
}

export function levelName(cell: CellPlace): string {
  return `${levelOf(cell)} ${cell.rate === null ? 'at once' : 'a second'}`;
}

export function cellName(cell: CellPlace): string {
  return `${cell.model} ${cell.shape} ${cell.rate === null ? `x${cell.concurrency}` : `${cell.rate}/s`}`;
}

/** `!` says that the figure leaves failed requests out. */
export function marked(figure: string, part: OutcomeCounts): string {
  return figure !== '-' && failedCount(part) > 0 ? `${figure}!` : figure;
}

/** For a sentence, where a mark would have no key beside it. */
export function p95InWords(summary: Summary): string {
  return formatDuration(summary.p95) + (isThin(summary, 'p95') ? ` (the slowest of only ${summary.n})` : '');
}

export function failureList({ failures }: OutcomeCounts): string {
  return Object.entries(failures)
    .map(([kind, count]) => `${kind.replace('_', ' ')}: ${count}`)
    .join(', ');
}

export function failuresInWords(part: OutcomeCounts): string {
  return `${formatCount(failedCount(part))} of ${formatCount(part.requests)} requests failed (${failureList(part)})`;
}

/** What is wrong at a level, as a clause; null if nothing is. */
export function troubleAt(cell: Cell, slos: readonly Slo[]): string | null {
  const trouble = shortfallAt(cell, slos);
  if (trouble === null || (cell.heldBack === 0 && !cell.generatorLimited)) return trouble;
  return `${trouble}, though ${cell.heldBack > 0 ? '--max-in-flight' : 'the load generator'} was a limit there`;
}

function shortfallAt(cell: Cell, slos: readonly Slo[]): string | null {
  if (isFailing(cell)) return failuresInWords(cell);
  const slo = missedSlo(cell, slos);
  const alsoFailed = failedCount(cell) > 0 ? `, and ${failuresInWords(cell)}` : '';
  if (slo !== undefined) {
    const summary = cell.measures[slo.measure];
    const name = CELL_MEASURES[slo.measure];
    if (summary.p95 === null) return `no reply had a ${name} to measure${alsoFailed}`;
    return `the ${name} p95 was ${p95InWords(summary)}, over ${formatDuration(slo.p95Ms)}${alsoFailed}`;
  }
  if (failsTooOften(cell)) return `${failuresInWords(cell)}, which is over 1% but may be chance`;
  if (!fallsBehind(cell)) return null;
  return `the server answered only ${formatRate(cell.requestsPerSecond)} a second, so its backlog would keep growing${alsoFailed}`;
}
