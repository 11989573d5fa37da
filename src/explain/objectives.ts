// Which of its budget's objectives one request missed.
import { figureLimit, type RequestMeasure } from '../core/samples.ts';
import type { Budget } from '../core/settings.ts';
import { type Explained, elapsedMs, isOpen } from './explained.ts';

export interface Miss {
  measure: RequestMeasure;
  valueMs: number;
  limitMs: number;
}

/** The most telling first: a long wait in the queue also makes the first token late, and that the total. */
const MEASURES_BY_DETAIL = ['queue', 'firstToken', 'maxGap', 'firstContent', 'total'] as const;

/**
 * One request is judged by the p95 objective of each measure, or else the loosest,
 * because half of all healthy requests are over a median.
 */
export function missedObjectives(record: Explained, budget: Budget): Miss[] {
  const misses: Miss[] = [];
  if (budget.objectives.length === 0 || record.api === 'other' || record.timed === false) return misses;
  for (const measure of MEASURES_BY_DETAIL) {
    const limitMs = figureLimit(budget, measure);
    const valueMs = limitMs === null ? null : measured(record, measure);
    if (limitMs !== null && valueMs !== null && valueMs > limitMs) misses.push({ measure, valueMs, limitMs });
  }
  return misses;
}

/** What has not come yet counts at the time waited for it. */
function measured(record: Explained, measure: RequestMeasure): number | null {
  if (measure === 'total') return elapsedMs(record);
  if (measure === 'queue') return record.queueMs ?? (record.waitingOn === 'queue' ? elapsedMs(record) : null);
  if (measure === 'maxGap') return Math.max(record.maxGapMs ?? 0, (isOpen(record) && record.silentMs) || 0);
  const cameMs = measure === 'firstToken' ? record.firstTokenMs : record.firstContentMs;
  if (cameMs != null) return Math.max(cameMs, record.committedMs ?? 0);
  return record.stream && record.outcome !== 'ok' ? elapsedMs(record) : null;
}
