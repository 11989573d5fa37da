// What a click, a drag or the keyboard means on a chart.
import type uPlot from 'uplot';

export type Values = (number | null)[];

/** A point, or with `fromStep` a span. `line` is -1 for a span that holds no point. */
export interface ChartPick {
  line: number;
  step: number;
  fromStep?: number;
}

export interface ChartPoint {
  left: number;
  top: number;
}

/** How much nearer than its neighbours a spike counts, at most. */
const SPIKE_PULL_PX = 16;

/**
 * On a phone a spike is far narrower than a finger, and it may end among other lines. So a point reaches
 * down to its line's median, and draws the pointer to it by its height above that.
 */
export function nearestPoint(plot: uPlot, lines: readonly Values[], place: ChartPoint): ChartPick | null {
  const feet = lines.map((ys) => plot.valToPos(medianOf(ys), 'y'));
  return bestPoint(lines, (y, line, step) => {
    const [left, top] = [plot.valToPos(plot.data[0][step] ?? 0, 'x'), plot.valToPos(y, 'y')];
    const height = Math.max(0, (feet[line] ?? 0) - top);
    const apart = Math.max(top - place.top, place.top - top - height, 0);
    return Math.min(SPIKE_PULL_PX, height / 3) - Math.hypot(left - place.left, apart);
  });
}

/** Where the keyboard starts. If `isRelative`, each line is held against its own median. */
export function peakPoint(lines: readonly Values[], isRelative: boolean): ChartPick {
  const usual = lines.map((ys) => (isRelative ? medianOf(ys) : 1));
  return bestPoint(lines, (y, line) => y / (usual[line] ?? 1)) ?? { line: 0, step: 0 };
}

/** The line that a drag is about: the one that is furthest above its own median there, or else the highest. */
export function standoutLine(
  lines: readonly Values[],
  step: number,
  otherStep: number,
  isRelative: boolean,
): number {
  const excesses = lines.map((ys) => {
    const usual = medianOf(ys);
    const inside = ys
      .slice(Math.min(step, otherStep), Math.max(step, otherStep) + 1)
      .filter((y) => y !== null);
    // Logarithms, so that the swings of a quiet model cancel out.
    const excess = inside.reduce((sum, y) => sum + (isRelative ? Math.log(y / usual) : y), 0);
    return inside.some((y) => y > 0) ? excess : -Infinity;
  });
  const most = Math.max(...excesses);
  return most === -Infinity ? -1 : excesses.indexOf(most);
}

/** A zero, such as a step without failures, leads to no request. */
function bestPoint(
  lines: readonly Values[],
  scoreOf: (y: number, line: number, step: number) => number,
): ChartPick | null {
  const points = lines.flatMap((ys, line) =>
    ys.flatMap((y, step) => (y === null || y === 0 ? [] : [{ line, step, score: scoreOf(y, line, step) }])),
  );
  return points.sort((a, b) => b.score - a.score)[0] ?? null;
}

function medianOf(ys: Values): number {
  const sorted = ys.filter((y) => y !== null).sort((a, b) => a - b);
  return sorted[Math.floor(sorted.length / 2)] ?? 1;
}
