import { formatDuration, formatInstant, formatShare } from '../../core/format.ts';
import { PERCENTILES, QUANTILES } from '../../core/settings.ts';
import { keyName } from '../group-keys.ts';
import type { GroupSamples } from '../groups.ts';
import { DAY_MS, MAX_LINES, type PlotLine, type Plots, roundTimeStep } from '../plots.ts';
import type { Report } from '../report.ts';
import { cdfPoints, ENOUGH_SAMPLES, percentile } from '../statistics.ts';
import type { Axis, Chart, Point } from './chart.ts';
import type { Section } from './document.ts';
import { FIGURE_NAMES } from './report-tables.ts';

const DISTRIBUTIONS = ['total', 'firstToken', 'task', 'maxGap'] as const;
/** The height of a share on a distribution's axis, on which each further nine gets the same room. */
const ninesOf = (share: number): number => -Math.log10(1 - share);
const SHARE_TICKS = [0, 0.5, 0.9, 0.95, 0.99, 0.999, 0.9999];
const TIME_TICKS = 5;

export function trendSection(report: Report, plots: Plots): Section {
  const { fromEpochMs, sliceMs, trends } = plots;
  const all = Object.values(trends).flat();
  if (!all[0]) return {};
  const x = clockAxis(fromEpochMs, fromEpochMs + all[0].values.length * sliceMs);
  const bands = report.findings.flatMap(({ from, to }) =>
    from && to ? [{ from: Date.parse(from), to: Date.parse(to) }] : [],
  );
  const chart = (title: string, y: Axis, lines: PlotLine[]): Chart => ({
    title,
    x,
    y,
    bands,
    series: lines.map(({ name, values }) => ({
      name,
      points: values.map((value, slice) => [fromEpochMs + (slice + 0.5) * sliceMs, value]),
    })),
  });
  const charts = [
    chart('First token over time', timeAxis('p95'), trends.firstToken),
    chart('Total over time', timeAxis('p95'), trends.total),
    chart('Stalled or failed over time', { label: 'share of calls', format: formatShare }, trends.broken),
  ];
  const how =
    `Each point covers ${formatDuration(sliceMs)}. With under ${ENOUGH_SAMPLES.p95} calls, its p95 is the slowest of them. ` +
    `A line breaks where no call was timed.${bands.length > 0 ? ' The times that findings name are shaded.' : ''}`;
  return { title: 'Over time', charts: inSameColours(charts), notes: [how, ...caveats(report)] };
}

export function distributionSection(report: Report, { groups }: Plots): Section {
  const charts = DISTRIBUTIONS.map((figure) => cdfChart(groups, figure, report));
  const how =
    'Each further nine gets the same room. The dots mark p50, p95 and p99, where there are enough samples.';
  const notes = groups.length > 0 ? [how, ...caveats(report)] : [];
  return { title: 'Distributions', charts: inSameColours(charts), notes };
}

/** What the charts leave out, and why one may look better or worse than a verdict. */
function caveats({ groups, verdicts, shares, window }: Report): string[] {
  return [
    groups.length > MAX_LINES &&
      `Each chart shows its ${MAX_LINES} worst groups. For any other, pass --model, --app or --upstream.`,
    window !== 'all' &&
      verdicts.length + shares.length > 0 &&
      `The charts show every request, and the verdicts judge only the latest ${window}.`,
    groups.some(({ cutShort }) => cutShort > 0) &&
      'A request that stalled and never finished is drawn at the time it had waited. A verdict counts it as over any limit.',
  ].filter((text) => text !== false);
}

/** A name keeps its colour from chart to chart, as long as there are colours enough. */
function inSameColours(charts: Chart[]): Chart[] {
  const names = [...new Set(charts.flatMap(({ series }) => series.map(({ name }) => name)))].sort();
  if (names.length > MAX_LINES) return charts;
  return charts.map((chart) => ({
    ...chart,
    series: chart.series.map((one) => ({ ...one, colour: names.indexOf(one.name) })),
  }));
}

/** Ticks fall on round milliseconds, which stay round in seconds but not in minutes. */
function timeAxis(label: string): Axis {
  const format = (ms: number): string =>
    ms < 1000 ? formatDuration(ms) : `${Number((ms / 1000).toPrecision(3))} s`;
  return { label: `${label} (log scale)`, scale: 'log', format };
}

function cdfChart(groups: GroupSamples[], figure: (typeof DISTRIBUTIONS)[number], { method }: Report): Chart {
  const slowest = groups
    .map((group) => ({ name: keyName(group.key), sorted: group.sorted(figure) }))
    .filter(({ sorted }) => sorted.length > 0)
    .sort((a, b) => (percentile(b.sorted, 0.95, method) ?? 0) - (percentile(a.sorted, 0.95, method) ?? 0))
    .slice(0, MAX_LINES);
  const most = Math.max(0, ...slowest.map(({ sorted }) => sorted.length));
  const top = SHARE_TICKS.find((share) => share >= 0.99 && share >= 1 - 0.5 / most) ?? 0.9999;
  return {
    title: `${FIGURE_NAMES[figure]}: distribution`,
    x: timeAxis('time'),
    y: {
      label: 'percentile',
      min: 0,
      max: ninesOf(top),
      ticks: SHARE_TICKS.map(ninesOf),
      format: (nines) => `p${Number((100 - 100 / 10 ** nines).toFixed(2))}`,
    },
    series: slowest.map(({ name, sorted }) => {
      const n = sorted.length;
      // A share of 1 is endlessly high, so the slowest sample ends half a sample short of it.
      const highest = Math.min(top, 1 - 0.5 / n);
      return {
        name,
        points: steps(cdfPoints(sorted).map(([ms, share]) => [ms, ninesOf(Math.min(share, highest))])),
        marks: PERCENTILES.flatMap((quantile) => {
          const ms = percentile(sorted, QUANTILES[quantile], method);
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

function clockAxis(first: number, last: number): Axis {
  const step = roundTimeStep((last - first) / TIME_TICKS);
  const firstTick = Math.ceil(first / step) * step;
  const tickText = (epochMs: number): string => {
    const text = formatInstant(epochMs);
    if (epochMs % DAY_MS === 0) return text.slice(last - first > 300 * DAY_MS ? 0 : 5, 10);
    return text.slice(11, step < 60_000 ? 19 : 16);
  };
  return {
    label: `time (UTC), from ${formatInstant(first).slice(0, 10)}`,
    min: first,
    max: last,
    ticks: Array.from({ length: TIME_TICKS + 1 }, (_, index) => firstTick + index * step),
    format: tickText,
    describe: formatInstant,
  };
}
