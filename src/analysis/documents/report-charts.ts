import { formatDuration, formatInstant } from '../../core/format.ts';
import { PERCENTILES, QUANTILES } from '../../core/settings.ts';
import { keyName } from '../group-keys.ts';
import type { Figure, Group } from '../groups.ts';
import {
  DAY_MS,
  type GroupPlot,
  MAX_PLOTTED_GROUPS,
  PLOTTED_FIGURES,
  type Plots,
  roundTimeStep,
} from '../plots.ts';
import type { Report } from '../report.ts';
import { ENOUGH_SAMPLES } from '../statistics.ts';
import type { Axis, Chart, ChartSeries, Point } from './chart.ts';
import type { Section } from './document.ts';
import { FIGURE_NAMES } from './report-tables.ts';

type PlottedGroup = GroupPlot & Pick<Group, 'measures'>;

/** The height of a share on a distribution's axis, on which each further nine gets the same room. */
const ninesOf = (share: number): number => -Math.log10(1 - share);
const SHARE_TICKS = [0, 0.5, 0.9, 0.95, 0.99, 0.999, 0.9999];
const TIME_TICKS = 5;

export function chartSection(report: Report, plots: Plots): Section {
  const groups = plots.groups.map((plot) => ({
    ...plot,
    measures: report.groups.find(({ key }) => key === plot.key)?.measures ?? {},
  }));
  const charts = [
    ...PLOTTED_FIGURES.map((figure) => cdfChart(groups, figure)),
    ...comparisonCharts(groups),
    timeChart(plots, report),
  ];
  const someLeftOut = report.groups.length > MAX_PLOTTED_GROUPS;
  return {
    title: 'Charts',
    charts,
    notes: someLeftOut ? [`The charts show the ${MAX_PLOTTED_GROUPS} busiest groups.`] : [],
  };
}

/** Ticks fall on round milliseconds, which stay round in seconds but not in minutes. */
function timeAxis(label: string): Axis {
  const format = (ms: number): string =>
    ms < 1000 ? formatDuration(ms) : `${Number((ms / 1000).toPrecision(3))} s`;
  return { label: `${label} (log scale)`, scale: 'log', format };
}

function cdfChart(groups: PlottedGroup[], figure: Figure): Chart {
  const most = Math.max(0, ...groups.map(({ measures }) => measures[figure]?.n ?? 0));
  const top = SHARE_TICKS.find((share) => share >= 0.99 && share >= 1 - 0.5 / most) ?? 0.9999;
  return {
    title: `${FIGURE_NAMES[figure]}: distribution`,
    note: 'Each further nine gets the same room. The dots mark p50, p95 and p99, where there are enough samples.',
    x: timeAxis('time'),
    y: {
      label: 'percentile',
      min: 0,
      max: ninesOf(top),
      ticks: SHARE_TICKS.map(ninesOf),
      format: (nines) => `p${Number((100 - 100 / 10 ** nines).toFixed(2))}`,
    },
    series: groups.map(({ key, cdfs, measures }) => {
      const summary = measures[figure];
      const n = summary?.n ?? 0;
      // A share of 1 is endlessly high, so the slowest sample ends half a sample short of it.
      const highest = Math.min(top, 1 - 0.5 / n);
      return {
        name: keyName(key),
        points: steps((cdfs[figure] ?? []).map(([ms, share]) => [ms, ninesOf(Math.min(share, highest))])),
        marks: PERCENTILES.flatMap((quantile) => {
          const ms = summary?.[quantile] ?? null;
          if (ms === null || n < ENOUGH_SAMPLES[quantile]) return [];
          return [{ point: [ms, ninesOf(QUANTILES[quantile])], label: `${quantile} ${formatDuration(ms)}` }];
        }),
      };
    }),
  };
}

/** A distribution rises only at a sample, so a slope between two would show latencies that never happened. */
function steps(points: Point[]): Point[] {
  return points.flatMap(([x, y], index): Point[] => [
    [x, points[index - 1]?.[1] ?? 0],
    [x, y],
  ]);
}

function comparisonCharts(groups: PlottedGroup[]): Chart[] {
  const seriesOf = (
    style: ChartSeries['style'],
    pointsOf: (group: PlottedGroup) => ChartSeries['points'],
  ): ChartSeries[] => groups.map((group) => ({ name: keyName(group.key), style, points: pointsOf(group) }));
  return [
    {
      title: 'First token against task time',
      note: 'A dot that is left of another and above it wins the first token and loses the task.',
      x: timeAxis('median first token'),
      y: timeAxis('median task'),
      series: seriesOf('dots', ({ measures }) => [
        [measures.firstToken?.p50 ?? null, measures.task?.p50 ?? null],
      ]),
    },
    {
      title: 'Tail against concurrency',
      note: 'Neighbouring levels are pooled until they have enough samples for a p95.',
      x: { label: 'requests in flight' },
      y: timeAxis('total p95'),
      series: seriesOf('both', (group) => group.byConcurrency),
    },
    {
      title: 'Chain projection',
      note: 'A projection, not a measurement: measured calls, resampled as if they were independent.',
      x: { label: 'calls in the chain', ticks: [1, 5, 10, 15, 20] },
      y: timeAxis('projected p95'),
      series: seriesOf('both', ({ chains }) => chains.map(({ calls, p95 }) => [calls, p95])),
    },
  ];
}

function timeChart({ overTime: { sliceMs, slices } }: Plots, { findings }: Report): Chart {
  const first = slices[0]?.fromEpochMs ?? 0;
  const last = (slices.at(-1)?.fromEpochMs ?? 0) + sliceMs;
  const step = roundTimeStep((last - first) / TIME_TICKS);
  const firstTick = Math.ceil(first / step) * step;
  const tickText = (epochMs: number): string => {
    const text = formatInstant(epochMs);
    if (epochMs % DAY_MS === 0) return text.slice(last - first > 300 * DAY_MS ? 0 : 5, 10);
    return text.slice(11, step < 60_000 ? 19 : 16);
  };
  // An unknown point stands for each run of empty slices, so that no line crosses a time without requests.
  const line = (quantile: 'p50' | 'p95'): ChartSeries['points'] =>
    slices.flatMap((slice, at): ChartSeries['points'] => {
      const point = [slice.fromEpochMs + sliceMs / 2, slice[quantile]] as const;
      return slices[at + 1]?.fromEpochMs === slice.fromEpochMs + sliceMs ? [point] : [point, [null, null]];
    });
  const bands = findings.flatMap(({ from, to }) =>
    from && to ? [{ from: Date.parse(from), to: Date.parse(to) }] : [],
  );
  return {
    title: 'Latency over time',
    note: `All requests, in slices of ${formatDuration(sliceMs)}. A p95 needs ${ENOUGH_SAMPLES.p95} in its slice.${bands.length > 0 ? ' Incidents are shaded.' : ''}`,
    x: {
      label: `time (UTC), from ${formatInstant(first).slice(0, 10)}`,
      min: first,
      max: last,
      ticks: Array.from({ length: TIME_TICKS + 1 }, (_, index) => firstTick + index * step),
      format: tickText,
      describe: formatInstant,
    },
    y: timeAxis('total'),
    bands,
    series: [
      { name: 'slowest', style: 'specks', colour: 7, points: slices.map(({ slowest }) => slowest) },
      { name: 'p95', colour: 4, points: line('p95') },
      { name: 'p50', colour: 5, points: line('p50') },
    ],
  };
}
