// A chart whose points and spans of time can be chosen: by mouse, by touch or by keyboard.
import type { JSX, RefObject } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { formatCount, formatDuration } from '../../core/format.ts';
import type { Trend } from '../views.ts';
import { type ChartPick, type ChartPoint, nearestPoint, peakPoint, standoutLine } from './picks.ts';
import { HEIGHTS, LEAST_MS, type PlotLook, type PlotMarks, plotOptions } from './plot.ts';
import { formatSpan } from './words.ts';

export interface ChartLine {
  label: string;
  slot: number;
  dimmed: boolean;
  trend: Trend;
}

interface ChartProps extends PlotLook {
  /** Said in place of a chart that has no line. */
  emptyNote: string;
  x: number[];
  lines: ChartLine[];
  /** The time that the list is set to. */
  chosen: PlotMarks['span'];
  onPick(line: number, span: [from: number, to: number]): void;
}

const TITLES = { p95: 'p95 over time', failed: 'Failures' };
const HINTS = {
  p95: 'Click a point, or drag over a time, to list its requests.',
  failed: 'Click or drag to list the failures.',
};
/** A press that moves less is a click. */
const DRAG_PX = 8;
const KEY_MOVES: Record<string, [steps: number, lines: number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export function Chart(props: ChartProps): JSX.Element {
  const { kind, stepMs, lines, limits } = props;
  const isEmpty = lines.every(({ trend }) => trend[kind].every((y) => y === null));
  return (
    <figure class={kind}>
      <figcaption>
        {TITLES[kind]} <span class="note">for each {formatDuration(stepMs)}</span>
        {!isEmpty &&
          limits.map(({ label }) => (
            <span key={label} class="note limit">
              {label}
            </span>
          ))}
      </figcaption>
      {isEmpty ? <p class="empty">{props.emptyNote}</p> : <Plot {...props} />}
    </figure>
  );
}

function Plot(props: ChartProps): JSX.Element {
  const { kind, x, lines, limits, stepMs, chosen, onPick } = props;
  const values = lines.map(({ trend }) => trend[kind].map((y) => (y === 0 && kind === 'p95' ? LEAST_MS : y)));
  const middles = x.map((start) => start + stepMs / 2);
  const [pick, setPick] = useState<ChartPick | null>(null);
  const pressed = useRef<{ clientX: number; step: number } | null>(null);
  const released = useRef<ChartPick | null>(null);
  const spanOf = ({ step, fromStep = step }: ChartPick): [number, number] => [
    x[Math.min(step, fromStep)] ?? 0,
    (x[Math.max(step, fromStep)] ?? 0) + stepMs,
  ];
  const pickedLine = pick && lines[pick.line];
  const y = pick && pick.fromStep === undefined ? values[pick.line]?.[pick.step] : null;
  const { host, plot } = usePlot(props, [middles, ...values], {
    span: pick?.fromStep === undefined ? chosen : spanOf(pick),
    point: pick && y ? { x: middles[pick.step] ?? 0, y, slot: pickedLine?.slot ?? 0 } : null,
  });

  const placeOf = ({ clientX, clientY }: PointerEvent): ChartPoint => {
    const { left = 0, top = 0 } = plot.current?.over.getBoundingClientRect() ?? {};
    return { left: clientX - left, top: clientY - top };
  };
  const stepAt = (event: PointerEvent): number => plot.current?.posToIdx(placeOf(event).left) ?? 0;
  const pickAt = (event: PointerEvent): ChartPick | null => {
    const from = pressed.current;
    if (from === null || Math.abs(event.clientX - from.clientX) < DRAG_PX)
      return plot.current && nearestPoint(plot.current, values, placeOf(event));
    const step = stepAt(event);
    const candidates = values.map((ys, line) => (lines[line]?.dimmed ? [] : ys));
    return { line: standoutLine(candidates, from.step, step, kind === 'p95'), step, fromStep: from.step };
  };
  const choose = (picked: ChartPick | null): void => {
    if (picked) onPick(picked.line, spanOf(picked));
  };
  const letGo = (): void => {
    pressed.current = null;
    setPick(null);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key === 'Enter') choose(pick);
    const [steps, across] = KEY_MOVES[event.key] ?? [];
    if (steps === undefined || across === undefined) return;
    event.preventDefault();
    const { line, step, fromStep = step } = pick ?? peakPoint(values, kind === 'p95');
    setPick({
      line: (line + across + lines.length) % lines.length,
      step: Math.max(0, Math.min(x.length - 1, step + steps)),
      ...(event.shiftKey && { fromStep }),
    });
  };
  const named = limits.map(({ label }) => `, against ${label}`).join('');
  return (
    <>
      <div
        ref={host}
        class="plot"
        role="application"
        aria-label={`${TITLES[kind]}${named}. Arrow keys move, and Enter lists the requests`}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keys work on it.
        tabIndex={0}
        onPointerDown={(event) => {
          if (event.button !== 0) return;
          event.currentTarget.setPointerCapture(event.pointerId);
          pressed.current = { clientX: event.clientX, step: stepAt(event) };
          setPick(pickAt(event));
        }}
        onPointerMove={(event) => setPick(pickAt(event))}
        onPointerUp={(event) => {
          const picked = pressed.current && pickAt(event);
          const isDrag = picked?.fromStep !== undefined;
          released.current = isDrag ? null : picked;
          letGo();
          if (isDrag) choose(picked);
        }}
        // If a tap scrolled the page any sooner, its click would land on something else.
        onClick={() => choose(released.current)}
        // The focus, which starts at the peak, is for the keyboard.
        onMouseDown={(event) => event.preventDefault()}
        onPointerLeave={letGo}
        onFocus={() => setPick(peakPoint(values, kind === 'p95'))}
        onBlur={letGo}
        onKeyDown={onKeyDown}
      />
      {/* Under the chart, where it hides nothing. */}
      <p class="readout" aria-live="polite">
        {pick ? (
          <>
            {pick.fromStep === undefined && <b>{figureAt(kind, pickedLine?.trend, pick.step)}</b>}
            <span>{formatSpan(...spanOf(pick))}</span>
            {pickedLine && pickedLine.slot >= 0 && <Swatch slot={pickedLine.slot} />}
            <span class="name">{pickedLine?.label ?? 'any model'}</span>
          </>
        ) : (
          HINTS[kind]
        )}
      </p>
    </>
  );
}

function figureAt(kind: PlotLook['kind'], trend: Trend | undefined, step: number): string {
  const y = trend?.[kind][step] ?? null;
  if (kind === 'failed') return `${formatCount(y ?? 0)} failed`;
  return y === null ? 'no sample' : `p95 ${formatDuration(y)} (n = ${formatCount(trend?.counts[step] ?? 0)})`;
}

function usePlot(
  { kind, lines, limits, stepMs }: PlotLook,
  data: uPlot.AlignedData,
  marks: PlotMarks,
): { host: RefObject<HTMLDivElement>; plot: RefObject<uPlot> } {
  const look = { kind, limits, stepMs, lines: lines.map(({ slot, dimmed }) => ({ slot, dimmed })) };
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const latestMarks = useRef(marks);
  latestMarks.current = marks;
  useLayoutEffect(() => {
    const element = host.current;
    if (!element) return;
    const chart = new uPlot(
      plotOptions(look, element.clientWidth, () => latestMarks.current),
      data,
      element,
    );
    plot.current = chart;
    const resizes = new ResizeObserver(() =>
      chart.setSize({ width: element.clientWidth, height: HEIGHTS[kind] }),
    );
    resizes.observe(element);
    const scheme = matchMedia('(prefers-color-scheme: dark)');
    scheme.onchange = () => chart.redraw();
    return () => {
      scheme.onchange = null;
      resizes.disconnect();
      chart.destroy();
    };
  }, [JSON.stringify(look)]);
  useLayoutEffect(() => plot.current?.setData(data), [data]);
  return { host, plot };
}

/** A sample of a line, for the table that serves as the legend. */
export function Swatch({ slot }: { slot: number }): JSX.Element {
  return <i class="swatch" style={{ background: `var(--line-${slot})` }} />;
}
