// How uPlot draws the page's charts: their scales, axes and lines.
import uPlot from 'uplot';
import { formatCount, formatDuration } from '../../core/format.ts';

export type ChartKind = 'p95' | 'failed';

/** An objective, drawn across the chart at its duration. */
export interface ChartLimit {
  label: string;
  ms: number;
}

export interface PlotLook {
  kind: ChartKind;
  /** A slot picks a line's colour. No line is dashed, since a gap means that there was no sample. */
  lines: { slot: number; dimmed: boolean }[];
  limits: ChartLimit[];
  stepMs: number;
}

/** What is drawn over the lines, in the axes' units. */
export interface PlotMarks {
  span: [from: number, to: number] | null;
  point: { x: number; y: number; slot: number } | null;
}

export const HEIGHTS: Record<ChartKind, number> = { p95: 250, failed: 90 };
/** A logarithmic axis has no place for zero. */
export const LEAST_MS = 0.1;
/** On a shorter axis, a single failure would look like an outage. */
const LEAST_FAILURES = 5;
const MAX_TICKS = 6;
/** Round durations from 1 ms to 3 h, for an axis that spans several powers of ten. */
const TICKS_MS = [
  1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 6e4, 12e4, 3e5, 6e5, 18e5, 108e5,
];

/** A canvas knows no variables, so an element resolves the theme's colour for it. */
function themeColour(name: string): string {
  document.head.style.color = `var(${name})`;
  return getComputedStyle(document.head).color;
}

/** A model without a slot is drawn only where it failed. */
const colourOf = (slot: number): string => themeColour(slot < 0 ? '--bad' : `--line-${slot}`);

export function plotOptions(look: PlotLook, width: number, marks: () => PlotMarks): uPlot.Options {
  const { kind, lines, limits, stepMs } = look;
  const axis: uPlot.Axis = {
    stroke: () => themeColour('--muted'),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    grid: { stroke: () => themeColour('--rule'), width: 1 },
    ticks: { show: false },
  };
  const limitsMs = limits.map(({ ms }) => ms);
  const [yScale, yAxis]: [uPlot.Scale, uPlot.Axis] =
    kind === 'p95'
      ? [
          { distr: 3, range: (_, min, max) => durationRange([min, max, ...limitsMs]) },
          {
            splits: (_, __, min, max) => durationTicks(min, max),
            filter: (_, splits) => splits,
            values: (_, splits) => splits.map(formatDuration),
          },
        ]
      : [
          { range: (_, __, max) => [0, Math.max(LEAST_FAILURES, max)] },
          { splits: (_, __, ___, max) => [0, max], values: (_, splits) => splits.map(formatCount) },
        ];
  return {
    width,
    height: HEIGHTS[kind],
    ms: 1,
    padding: [10, 26, 0, 0],
    cursor: { show: false },
    legend: { show: false },
    scales: {
      x: { range: ({ data: [x] }) => [(x[0] ?? 0) - stepMs / 2, (x[x.length - 1] ?? 0) + stepMs / 2] },
      y: yScale,
    },
    axes: [
      { ...axis, size: 28, gap: 8, space: 80, values: (_, splits) => formatTicks(splits) },
      { ...axis, ...yAxis, size: 50 },
    ],
    hooks: { draw: [(chart) => drawOver(chart, look, marks())] },
    series: [
      {},
      ...lines.map(({ slot, dimmed }): uPlot.Series => {
        const colour = (): string => colourOf(slot);
        return {
          stroke: colour,
          alpha: dimmed ? 0.3 : 1,
          width: 1.5,
          points: { show: false, filter: kind === 'p95' ? lonePoints : null, size: 5, fill: colour },
          ...(kind === 'failed' && { paths: uPlot.paths.bars?.({ size: [1] }), fill: colour, width: 0 }),
        };
      }),
    ],
  };
}

/** A point with no neighbour makes no line, so it is drawn as a dot. */
function lonePoints(chart: uPlot, series: number): number[] {
  const ys = Array.from(chart.data[series] ?? []);
  return ys.flatMap((y, index) => (y && (ys[index - 1] ?? ys[index + 1] ?? null) === null ? [index] : []));
}

function drawOver(chart: uPlot, { limits }: PlotLook, { span, point }: PlotMarks): void {
  const { ctx, bbox } = chart;
  const unit = devicePixelRatio;
  const at = (value: number, scale: 'x' | 'y'): number => Math.round(chart.valToPos(value, scale, true));
  ctx.save();
  ctx.fillStyle = themeColour('--text');
  ctx.globalAlpha = 0.55;
  for (const { ms } of limits) ctx.fillRect(bbox.left, at(ms, 'y'), bbox.width, unit);
  if (span) {
    const from = Math.max(bbox.left, at(span[0], 'x'));
    const to = Math.min(bbox.left + bbox.width, at(span[1], 'x'));
    ctx.fillStyle = themeColour('--accent');
    ctx.globalAlpha = 0.2;
    if (to >= from) ctx.fillRect(from - unit, bbox.top, to - from + 2 * unit, bbox.height);
  }
  if (point) {
    ctx.fillStyle = colourOf(point.slot);
    ctx.globalAlpha = 1;
    ctx.beginPath();
    ctx.arc(at(point.x, 'x'), at(point.y, 'y'), 4.5 * unit, 0, 2 * Math.PI);
    ctx.fill();
  }
  ctx.restore();
}

/** Midnight is named by its day, and seconds are given only if some tick needs them. */
function formatTicks(times: readonly number[]): string[] {
  const hasSeconds = times.some((epochMs) => epochMs % 60_000 > 0);
  return times.map((epochMs) => {
    const date = new Date(epochMs);
    const time = date.toLocaleTimeString('en-GB');
    if (date.getMilliseconds() > 0) return '';
    if (time === '00:00:00') return date.toLocaleDateString('en', { month: 'short', day: 'numeric' });
    return hasSeconds ? time : time.slice(0, -3);
  });
}

/** From the round duration below all of `values` to the one above them. */
function durationRange(values: readonly (number | null)[]): [number, number] {
  const known = values.filter((ms) => ms !== null);
  const [min, max] = [Math.min(...known), Math.max(...known)];
  return [
    TICKS_MS.findLast((ms) => ms < min) ?? Math.min(min, LEAST_MS),
    TICKS_MS.find((ms) => ms > max) ?? max,
  ];
}

function durationTicks(min: number, max: number): number[] {
  const inside = TICKS_MS.filter((ms) => ms >= min && ms <= max);
  const step = Math.ceil(inside.length / MAX_TICKS);
  return inside.filter((_, index) => index % step === 0);
}
