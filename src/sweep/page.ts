// A sweep's result as a page, with its charts.

import type { Chart, ChartSeries } from '../analysis/documents/chart.ts';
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
import { failuresInWords, levelName } from './wording.ts';

/** On the levels' log axis: how far the shading of a level reaches to each side. */
const BAND_FACTOR = 1.08;

export function resultPage(result: SweepResult, plan: Plan, endpoint: Endpoint): string {
  const size =
    plan.durationMs === null ? `${formatCount(plan.requests)} requests` : formatDuration(plan.durationMs);
  const whole = seriesOf(result.cells).flat();
  return renderHtml('tailspan sweep', [
    { notes: [`${addressOf(endpoint)}, ${size} a cell`] },
    recommendationSection(result.recommendation),
    {
      charts: plan.shapes.flatMap(({ name }) =>
        chartsOf(
          name,
          whole.filter(({ shape }) => shape === name),
          plan,
        ),
      ),
    },
    ...detailSections(result),
  ]);
}

/** Throughput, and the p95 of total time and of each SLO's measure, with a line for each model. */
function chartsOf(shape: string, cells: readonly Cell[], plan: Plan): Chart[] {
  const limited = (measure: CellMeasure): boolean => plan.slos.some((slo) => slo.measure === measure);
  return [
    {
      ...frameOf(cells, plan, () => false),
      title: `Throughput, ${shape}`,
      y: { label: 'successful requests a second' },
      series: linesOf(cells, plan, (cell) => cell.requestsPerSecond),
      note: failureNote(cells, '! '),
    },
    ...MEASURE_KEYS.filter((measure) => measure === 'total' || limited(measure)).map((measure) =>
      p95Chart(shape, cells, plan, measure),
    ),
  ];
}

/** The few requests that a failing level served were often fast, and would be drawn as if it had met the SLO. */
function p95Chart(shape: string, cells: readonly Cell[], plan: Plan, measure: CellMeasure): Chart {
  const p95 = (cell: Cell): number | null => (isFailing(cell) ? null : cell.measures[measure].p95);
  const thin = (cell: Cell): boolean => p95(cell) !== null && isThin(cell.measures[measure], 'p95');
  const slowestMs = Math.max(...cells.map((cell) => p95(cell) ?? 0));
  const notes = [
    failureNote(cells.filter(isFailing), '! Not drawn: '),
    failureNote(
      cells.filter((cell) => !isFailing(cell)),
      '! ',
    ),
    cells.some(thin) ? '* Too few samples: the p95 is just the slowest.' : '',
  ];
  return {
    ...frameOf(cells, plan, thin),
    title: `p95 of ${measure === 'total' ? 'total time' : CELL_MEASURES[measure]}, ${shape}`,
    y: { label: 'p95', format: formatDuration },
    series: linesOf(cells, plan, p95),
    // An SLO far above every line would flatten them all.
    guides: plan.slos
      .filter((slo) => slo.measure === measure && slo.p95Ms <= 4 * slowestMs)
      .map(({ p95Ms }) => ({ y: p95Ms, label: `SLO ${formatDuration(p95Ms)}` })),
    note: notes.filter(Boolean).join(' '),
  };
}

/** The axis of levels, which carries the tables' marks, and shading where a level failed. */
function frameOf(
  cells: readonly Cell[],
  plan: Plan,
  thin: (cell: Cell) => boolean,
): Pick<Chart, 'x' | 'bands'> {
  const { levels } = plan;
  const any = (level: number, test: (cell: Cell) => boolean): boolean =>
    cells.some((cell) => levelOf(cell) === level && test(cell));
  return {
    x: {
      label: plan.load === 'rate' ? 'requests sent a second' : 'requests at once',
      scale: 'log',
      ticks: levels,
      min: Math.min(...levels) / BAND_FACTOR,
      max: Math.max(...levels) * BAND_FACTOR,
      format: (level) => `${level}${any(level, thin) ? '*' : ''}${any(level, hasFailures) ? '!' : ''}`,
    },
    bands: levels
      .filter((level) => any(level, isFailing))
      .map((level) => ({ from: level / BAND_FACTOR, to: level * BAND_FACTOR })),
  };
}

const hasFailures = (cell: Cell): boolean => failedCount(cell) > 0;

function linesOf(cells: readonly Cell[], plan: Plan, value: (cell: Cell) => number | null): ChartSeries[] {
  return seriesOf(cells).map((levels) => ({
    name: levels[0].model,
    colour: plan.models.indexOf(levels[0].model),
    style: 'both',
    points: levels.map((cell) => [levelOf(cell), value(cell)]),
    marks: levels.filter(hasFailures).flatMap((cell) => {
      const y = value(cell);
      return y === null ? [] : [{ point: [levelOf(cell), y] as const, label: failuresInWords(cell) }];
    }),
  }));
}

function failureNote(cells: readonly Cell[], opening: string): string {
  const parts = seriesOf(cells.filter(hasFailures)).map((levels) => {
    const places = levels.map(
      (cell) =>
        `at ${levelName(cell)}, where ${formatCount(failedCount(cell))} of ${formatCount(cell.requests)} failed`,
    );
    return `${levels[0].model} ${places.join(', and ')}`;
  });
  return parts.length === 0 ? '' : `${opening}${parts.join('; ')}.`;
}
