// What an SLO can limit, and how it is written and named.
import { readDuration } from '../config/units.ts';
import { badFlag } from '../core/errors.ts';
import { formatDuration } from '../core/format.ts';

export const CELL_MEASURES = {
  firstToken: 'first token',
  firstContent: 'first content',
  maxGap: 'longest gap',
  timePerToken: 'time per token',
  total: 'total',
} as const;
export type CellMeasure = keyof typeof CELL_MEASURES;
export const MEASURE_KEYS = Object.keys(CELL_MEASURES) as CellMeasure[];

/** A limit on the p95 of one measure. */
export interface Slo {
  measure: CellMeasure;
  p95Ms: number;
}

/** Reads `8s` or `firstToken=500ms`. */
export function readSlo(text: string): Slo {
  const [, name = 'total', limit = ''] = /^(?:(.*)=)?(.*)$/s.exec(text) ?? [];
  const measure = MEASURE_KEYS.find((key) => key.toLowerCase() === name.replace(/[\s_-]/g, '').toLowerCase());
  const p95Ms = readDuration(limit);
  if (measure && p95Ms) return { measure, p95Ms };
  const named = `alone or after one of ${MEASURE_KEYS.join(', ')}, such as 8s or firstToken=500ms`;
  throw badFlag('--slo', `a duration above zero with a unit, ${named}`, text);
}

export function sloName({ measure, p95Ms }: Slo): string {
  return `${CELL_MEASURES[measure]} p95 of ${formatDuration(p95Ms)}`;
}

/**
 * Several limits on one measure are alternatives, and limits on different measures hold together.
 * So the first set has the tightest limit of each measure, the second the next tightest, and so on.
 */
export function sloSets(slos: readonly Slo[]): Slo[][] {
  const byMeasure = MEASURE_KEYS.map((key) =>
    slos.filter(({ measure }) => measure === key).sort((a, b) => a.p95Ms - b.p95Ms),
  );
  const length = Math.max(...byMeasure.map((limits) => limits.length));
  return Array.from({ length }, (_, rank) =>
    byMeasure.flatMap((limits) => limits[rank] ?? limits.at(-1) ?? []),
  );
}

export function tightestSlos(slos: readonly Slo[]): Slo[] {
  return sloSets(slos)[0] ?? [];
}
