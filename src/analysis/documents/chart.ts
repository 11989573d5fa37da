// Charts as inline SVG.
import { escapeHtml, htmlNote, SERIES_COLOURS } from './markup.ts';

export type Point = readonly [x: number, y: number];

export interface Axis {
  label: string;
  /** A linear axis starts at zero unless `min` or `ticks` say otherwise. */
  scale?: 'linear' | 'log';
  min?: number;
  max?: number;
  /** Where to put the grid lines; by default at round numbers. */
  ticks?: readonly number[];
  format?: (value: number) => string;
  /** For a dot that is pointed at, where a tick's text would say too little. */
  describe?: (value: number) => string;
}

export interface ChartSeries {
  name: string;
  /** A point with an unknown coordinate is left out, and the line breaks there. */
  points: readonly (readonly [x: number | null, y: number | null])[];
  /** `line` is the default, and `both` adds a dot at each point. */
  style?: 'line' | 'both';
  /** Keeps a name's colour the same across charts; by default, its place in the list. */
  colour?: number;
  /** Larger dots that show their label when pointed at. */
  marks?: readonly { point: Point; label: string }[];
}

export interface Chart {
  title: string;
  note?: string;
  x: Axis;
  y: Axis;
  series: readonly ChartSeries[];
  /** Dashed horizontal lines, such as a limit. */
  guides?: readonly { y: number; label: string }[];
  /** Shaded stretches of the x axis. */
  bands?: readonly { from: number; to: number }[];
}

/** About as wide as a phone, so that the text is not scaled down there. */
const WIDTH = 380;
const HEIGHT = 270;
const PLOT = { left: 64, right: WIDTH - 26, top: 14, bottom: HEIGHT - 44 };
const MAX_TICKS = 6;

/** A `<figure>` with its legend, or nothing if there is no point to draw. */
export function renderChart(chart: Chart): string {
  const series = chart.series
    .map((one, index) => ({ ...one, colour: (one.colour ?? index) % SERIES_COLOURS, runs: runsOf(one) }))
    .map((one) => ({ ...one, points: one.runs.flat() }))
    .filter(({ points }) => points.length > 0);
  if (series.length === 0) return '';
  const guides = chart.guides ?? [];
  const xs = series.flatMap(({ points }) => points.map((point) => point[0]));
  const ys = series.flatMap(({ points }) => points.map((point) => point[1]));
  const x = scaleOf(chart.x, xs, PLOT.left, PLOT.right);
  const y = scaleOf(chart.y, [...ys, ...guides.map((guide) => guide.y)], PLOT.bottom, PLOT.top);

  const across = (at: number, kind: string): string =>
    `<line class="${kind}" x1="${PLOT.left}" x2="${PLOT.right}" y1="${at}" y2="${at}"/>`;
  const dot = ([atX, atY]: Point, radius: number, label: string): string =>
    `<circle cx="${x.place(atX)}" cy="${y.place(atY)}" r="${radius}"><title>${escapeHtml(label)}</title></circle>`;
  const describeX = chart.x.describe ?? x.format;
  const draw = ({
    name,
    points,
    runs,
    colour,
    style = 'line',
    marks = [],
  }: (typeof series)[number]): string => {
    const path = (run: Point[]): string =>
      run.map(([atX, atY]) => `${x.place(atX)},${y.place(atY)}`).join(' ');
    // A lone point makes no line, and would not show.
    const dotted = style === 'line' ? runs.filter(({ length }) => length === 1).flat() : points;
    const radius = points.length === 1 ? 5 : style === 'line' ? 2.2 : 3.2;
    return [
      `<g class="s${colour}">`,
      ...runs.map((run) => `<polyline points="${path(run)}"/>`),
      ...dotted.map((point) => dot(point, radius, `${name}: ${describeX(point[0])}, ${y.format(point[1])}`)),
      ...marks.map(({ point, label }) => dot(point, 4.2, `${name}: ${label}`)),
      '</g>',
    ].join('');
  };
  const middleY = (PLOT.top + PLOT.bottom) / 2;
  const parts = [
    ...(chart.bands ?? []).map(({ from, to }) => {
      const start = Math.max(PLOT.left, x.place(from));
      const width = Math.max(2, Math.min(PLOT.right, x.place(to)) - start).toFixed(1);
      return `<rect class="band" x="${start}" width="${width}" y="${PLOT.top}" height="${PLOT.bottom - PLOT.top}"/>`;
    }),
    ...x.ticks.map((tick) => {
      const at = x.place(tick);
      const line = `<line class="grid" x1="${at}" x2="${at}" y1="${PLOT.top}" y2="${PLOT.bottom}"/>`;
      return line + text(at, PLOT.bottom + 21, 'middle', x.format(tick));
    }),
    ...y.ticks.map(
      (tick) => across(y.place(tick), 'grid') + text(PLOT.left - 6, y.place(tick) + 4, 'end', y.format(tick)),
    ),
    ...guides.map((guide) => across(y.place(guide.y), 'guide')),
    text((PLOT.left + PLOT.right) / 2, HEIGHT - 5, 'middle', chart.x.label),
    `<g transform="rotate(-90 12 ${middleY})">${text(12, middleY, 'middle', chart.y.label)}</g>`,
    ...series.map(draw),
    // Last, so that no line strikes them through.
    ...guides.map((guide) => text(PLOT.left + 4, y.place(guide.y) - 3, 'start', guide.label)),
  ];
  const legend = series.map(
    ({ name, colour }) => `<span><i class="s${colour}"></i>${escapeHtml(name)}</span>`,
  );
  const title = escapeHtml(chart.title);
  return `<figure><figcaption>${title}</figcaption>
<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${title}">${parts.join('')}</svg>
<div class="legend">${legend.join('')}</div>${chart.note ? htmlNote(chart.note) : ''}</figure>`;
}

/** The unbroken runs of known points. */
function runsOf({ points }: ChartSeries): Point[][] {
  const runs: Point[][] = [[]];
  for (const [x, y] of points) {
    if (x !== null && y !== null && Number.isFinite(x + y)) runs.at(-1)?.push([x, y]);
    else runs.push([]);
  }
  return runs.filter(({ length }) => length > 0);
}

function text(x: number, y: number, anchor: string, content: string): string {
  return `<text x="${x}" y="${y}" text-anchor="${anchor}">${escapeHtml(content)}</text>`;
}

interface Scale {
  ticks: readonly number[];
  format(value: number): string;
  place(value: number): number;
}

function scaleOf(axis: Axis, values: number[], from: number, to: number): Scale {
  const log = axis.scale === 'log';
  // A log axis has no zero: such points sit at its low end.
  const usable = log ? values.filter((value) => value > 0) : values;
  const least = axis.min ?? usable.reduce((a, b) => Math.min(a, b), log || axis.ticks ? (usable[0] ?? 1) : 0);
  const most = axis.max ?? usable.reduce((a, b) => Math.max(a, b), least);
  const ticks = axis.ticks ?? (log ? logTicks(least, most) : linearTicks(least, most));
  const low = axis.min ?? Math.min(least, ...ticks);
  const high = axis.max ?? Math.max(most, ...ticks);
  const warp = (value: number): number => (log ? Math.log(Math.max(value, low)) : value);
  const span = warp(high) - warp(low);
  return {
    ticks: ticks.filter((tick) => tick >= low && tick <= high),
    format: axis.format ?? ((value) => String(Number(value.toPrecision(4)))),
    place: (value) =>
      Number((from + (span > 0 ? (warp(value) - warp(low)) / span : 0.5) * (to - from)).toFixed(1)),
  };
}

function linearTicks(least: number, most: number): number[] {
  const rough = (most - least || 1) / (MAX_TICKS - 1);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * ([1, 2, 5].find((factor) => factor * decade >= rough) ?? 10);
  const first = Math.floor(least / step);
  const count = Math.max(1, Math.ceil(most / step) - first) + 1;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/** The finest of 1-2-5, 1-3 and whole decades that covers the range without crowding. */
function logTicks(least: number, most: number): number[] {
  const first = Math.floor(Math.log10(least));
  const decades = Array.from(
    { length: Math.ceil(Math.log10(most)) - first + 1 },
    (_, at) => 10 ** (first + at),
  );
  const covering = (factors: number[]): number[] =>
    decades
      .flatMap((decade) => factors.map((factor) => factor * decade))
      .filter((_, at, all) => (all[at + 1] ?? Infinity) > least && (all[at - 1] ?? 0) < most);
  const stride = Math.ceil(decades.length / MAX_TICKS);
  const fitting = [covering([1, 2, 5]), covering([1, 3])].find(({ length }) => length <= MAX_TICKS);
  return fitting ?? decades.filter((_, at) => at % stride === 0);
}
