import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import uPlot from 'uplot';
import { formatDuration } from '../../core/format.ts';
import type { Curves } from '../views.ts';
import { formatPercent, formatTime } from './words.ts';

type ChartKind = 'cdf' | 'trend';

interface ChartLine {
  label: string;
  /** Picks its colour and its dashes. */
  slot: number;
}

/** An objective, drawn across the chart at its duration. */
export interface ChartLimit {
  label: string;
  ms: number;
}

interface ChartProps {
  kind: ChartKind;
  title: string;
  note: string;
  /** Said in place of a chart that has no line. */
  emptyNote: string;
  lines: ChartLine[];
  limits: ChartLimit[];
  curves: Curves;
}

const HEIGHT = 190;
const LEAST_MS = 0.1;
const LEAST_SPAN_MS = 5000;
const DASHES = [[], [7, 4], [2, 4], [10, 4, 2, 4], [14, 5], [4, 8]];
/** Round durations from 1 ms to 3 h, for an axis that spans several powers of ten. */
const TICKS_MS = [
  1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 6e4, 12e4, 3e5, 6e5, 18e5, 108e5,
];

const cssValue = (name: string): string => getComputedStyle(document.documentElement).getPropertyValue(name);

export function Chart(props: ChartProps): JSX.Element {
  const isEmpty = props.curves.ys.flat().every((y) => y === null);
  return (
    <figure>
      <figcaption>
        {props.title} <span class="note">{props.note}</span>
      </figcaption>
      {isEmpty ? <p class="empty">{props.emptyNote}</p> : <Plot {...props} />}
    </figure>
  );
}

function Plot({ kind, title, lines, limits, curves: { x, ys } }: ChartProps): JSX.Element {
  // Both duration axes are logarithmic, and have no place for zero.
  const plotted = kind === 'cdf' ? ys : ys.map((line) => line.map((ms) => (ms === 0 ? LEAST_MS : ms)));
  const data: uPlot.AlignedData = [x, ...plotted];
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  useLayoutEffect(() => {
    const element = host.current;
    if (!element) return;
    const chart = new uPlot(optionsFor(kind, lines, limits, element.clientWidth), data, element);
    plot.current = chart;
    const resizes = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizes.observe(element);
    const scheme = matchMedia('(prefers-color-scheme: dark)');
    scheme.onchange = () => chart.redraw();
    return () => {
      scheme.onchange = null;
      resizes.disconnect();
      chart.destroy();
    };
  }, [kind, JSON.stringify([lines, limits])]);
  useLayoutEffect(() => plot.current?.setData(data), [data]);
  const named = limits.map(({ label }) => label).join(', ');
  return <div ref={host} role="img" aria-label={named ? `${title}, against ${named}` : title} />;
}

/** A sample of a line, for the table that serves as the legend. A row without a line has slot -1. */
export function Swatch({ slot }: { slot: number }): JSX.Element {
  return (
    <svg class="swatch" viewBox="0 0 26 6" aria-hidden="true">
      {slot >= 0 && (
        <path d="M0 3h26" style={{ stroke: `var(--line-${slot})` }} stroke-dasharray={DASHES[slot]?.join()} />
      )}
    </svg>
  );
}

function optionsFor(kind: ChartKind, lines: ChartLine[], limits: ChartLimit[], width: number): uPlot.Options {
  const isCdf = kind === 'cdf';
  const [formatX, formatY] = isCdf ? [formatDuration, formatPercent] : [formatTime, formatDuration];
  const axis: uPlot.Axis = {
    stroke: () => cssValue('--muted'),
    font: `11px ${cssValue('--font')}`,
    grid: { stroke: () => cssValue('--rule'), width: 1 },
    ticks: { show: false },
  };
  const durationScale: uPlot.Scale = {
    time: false,
    distr: 3,
    range: (_, min, max) => durationRange([min, max, ...limits.map(({ ms }) => ms)]),
  };
  // Around a single point, uPlot would spread the axis over years.
  const timeScale: uPlot.Scale = { range: (chart) => timeRange(chart.data[0]) };
  const durationAxis: uPlot.Axis = {
    ...axis,
    splits: (chart, index, min, max) => durationTicks(min, max, index === 0 ? chart.width / 70 : 6),
    filter: (_, splits) => splits,
    values: (_, splits) => splits.map(formatDuration),
  };
  const timeAxis: uPlot.Axis = { ...axis, space: 84, values: (_, splits) => formatTicks(splits) };
  const shareAxis: uPlot.Axis = {
    ...axis,
    splits: [0, 0.25, 0.5, 0.75, 0.95],
    values: (_, splits) => splits.map((share) => (share > 0 ? `p${share * 100}` : '')),
  };
  const orDash = (format: (value: number) => string) => (_: uPlot, value: number | null) =>
    value === null ? '-' : format(value);
  return {
    width,
    height: HEIGHT,
    ms: 1,
    cursor: { y: false, drag: { x: false, y: false } },
    legend: { markers: { width: 0, fill: (_, index) => cssValue(`--line-${lines[index - 1]?.slot}`) } },
    scales: isCdf ? { x: durationScale, y: { range: [0, 1.01] } } : { x: timeScale, y: durationScale },
    hooks: { draw: [(chart) => drawLimits(chart, limits, isCdf)] },
    axes: [
      { ...(isCdf ? durationAxis : timeAxis), size: 26 },
      { ...(isCdf ? shareAxis : durationAxis), size: isCdf ? 36 : 54 },
    ],
    series: [
      { label: isCdf ? 'Within' : 'At', value: orDash(formatX) },
      ...lines.map(({ label, slot }) => ({
        label,
        value: orDash(formatY),
        stroke: () => cssValue(`--line-${slot}`),
        dash: DASHES[slot]?.map((length) => length * devicePixelRatio),
        width: 2,
        points: { show: false, filter: lonePoints, size: 5, fill: () => cssValue(`--line-${slot}`) },
      })),
    ],
  };
}

/** A point with no neighbour makes no line, so it is drawn as a dot. */
function lonePoints(chart: uPlot, series: number): number[] {
  const ys = Array.from(chart.data[series] ?? []);
  return ys.flatMap((y, index) =>
    y !== null && (ys[index - 1] ?? ys[index + 1] ?? null) === null ? [index] : [],
  );
}

function drawLimits(chart: uPlot, limits: readonly ChartLimit[], upright: boolean): void {
  const { ctx, bbox } = chart;
  const unit = devicePixelRatio;
  const lineHeight = 14 * unit;
  ctx.save();
  ctx.font = `${11 * unit}px ${cssValue('--font')}`;
  ctx.textBaseline = 'bottom';
  ctx.textAlign = 'left';
  ctx.setLineDash([]);
  let freeY = bbox.top + bbox.height - 2 * unit;
  for (const { label, ms } of limits.toSorted((a, b) => a.ms - b.ms)) {
    const at = Math.round(chart.valToPos(ms, upright ? 'x' : 'y', true));
    const { width } = ctx.measureText(label);
    ctx.fillStyle = cssValue('--text');
    ctx.globalAlpha = 0.55;
    if (upright) ctx.fillRect(at, bbox.top, unit, bbox.height);
    else ctx.fillRect(bbox.left, at, bbox.width, unit);
    ctx.globalAlpha = 1;
    // Each label goes above the one before, so that close limits can both be read.
    const y = upright ? freeY : Math.min(freeY, at - unit);
    const fitsRight = at + width + 4 * unit < bbox.left + bbox.width;
    const x = !upright ? bbox.left + 4 * unit : fitsRight ? at + 4 * unit : at - width - 4 * unit;
    freeY = y - lineHeight;
    ctx.fillStyle = cssValue('--card');
    ctx.fillRect(x - 2 * unit, y - lineHeight + unit, width + 4 * unit, lineHeight - unit);
    ctx.fillStyle = cssValue('--text');
    ctx.fillText(label, x, y);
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

function timeRange(times: ArrayLike<number>): [number, number] {
  const last = times[times.length - 1] ?? 0;
  return [Math.min(times[0] ?? 0, last - LEAST_SPAN_MS), last];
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

function durationTicks(min: number, max: number, most: number): number[] {
  const inside = TICKS_MS.filter((ms) => ms >= min && ms <= max);
  const step = Math.ceil(inside.length / most);
  return inside.filter((_, index) => index % step === 0);
}
