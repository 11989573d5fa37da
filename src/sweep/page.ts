// A sweep's result as a page, with its charts.

import type { Chart } from '../analysis/documents/chart.ts';
import { renderHtml } from '../analysis/documents/html.ts';
import { isThin } from '../analysis/statistics.ts';
import { formatCount, formatDuration } from '../core/format.ts';
import { type Cell, failedCount, levelOf } from './cell.ts';
import type { Plan } from './plan.ts';
import { isFailing, seriesOf } from './playbook.ts';
import { addressOf, type Endpoint } from './requests.ts';
import { detailSections, recommendationSection } from './sections.ts';
import { CELL_MEASURES, type CellMeasure, MEASURE_KEYS } from './slo.ts';
import type { SweepResult } from './sweeper.ts';
import { cellName } from './wording.ts';

export function resultPage(result: SweepResult, plan: Plan, endpoint: Endpoint): string {
  const size =
    plan.durationMs === null ? `${formatCount(plan.requests)} requests` : formatDuration(plan.durationMs);
  const measures = MEASURE_KEYS.filter(
    (key) => key === 'total' || plan.slos.some((slo) => slo.measure === key),
  );
  const charts = plan.shapes.flatMap(({ name }): Chart[] => {
    const cells = result.cells.filter(({ shape, partial }) => shape === name && !partial);
    const throughput = {
      ...linesOf(cells, plan, (cell) => cell.requestsPerSecond),
      title: `Throughput, ${name}`,
      y: { label: 'successful requests a second' },
    };
    return [throughput, ...measures.map((measure) => p95Chart(name, cells, plan, measure))];
  });
  return renderHtml('tailspan sweep', [
    { notes: [`${addressOf(endpoint)}, ${size} a cell`] },
    recommendationSection(result.recommendation),
    { charts },
    ...detailSections(result),
  ]);
}

/** The few requests that a failing level served were often fast, and would be drawn as if it had met the SLO. */
function p95Chart(shape: string, cells: readonly Cell[], plan: Plan, measure: CellMeasure): Chart {
  const p95 = (cell: Cell): number | null => (isFailing(cell) ? null : cell.measures[measure].p95);
  const slowestMs = Math.max(...cells.map((cell) => p95(cell) ?? 0));
  const failing = cells.filter(isFailing).map(cellName);
  return {
    ...linesOf(cells, plan, p95, (cell) => isThin(cell.measures[measure], 'p95')),
    title: `p95 of ${measure === 'total' ? 'total time' : CELL_MEASURES[measure]}, ${shape}`,
    y: { label: 'p95', format: formatDuration },
    // An SLO far above every line would flatten them all.
    guides: plan.slos
      .filter((slo) => slo.measure === measure && slo.p95Ms <= 4 * slowestMs)
      .map(({ p95Ms }) => ({ y: p95Ms, label: `SLO ${formatDuration(p95Ms)}` })),
    note: failing.length > 0 ? `Not drawn, since too much failed: ${failing.join(', ')}.` : '',
  };
}

/** A line for each model, over levels that carry the tables' marks. */
function linesOf(
  cells: readonly Cell[],
  plan: Plan,
  value: (cell: Cell) => number | null,
  thin: (cell: Cell) => boolean = () => false,
): Pick<Chart, 'x' | 'series'> {
  const format = (level: number): string => {
    const there = cells.filter((cell) => levelOf(cell) === level);
    return `${level}${there.some(thin) ? '*' : ''}${there.some(failedCount) ? '!' : ''}`;
  };
  const label = plan.load === 'rate' ? 'requests sent a second' : 'requests at once';
  return {
    x: { label, scale: 'log', ticks: plan.levels, format },
    series: seriesOf(cells).map((levels) => ({
      name: levels[0].model,
      colour: plan.models.indexOf(levels[0].model),
      style: 'both',
      points: levels.map((cell) => [levelOf(cell), value(cell)]),
    })),
  };
}
