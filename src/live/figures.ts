// What a worker thread works out for the page: from the latest lines, or from a range of the log.

import { totalmem } from 'node:os';
import { REQUEST_MEASURES } from '../analysis/groups.ts';
import { Ledger } from '../analysis/ledger.ts';
import { buildReport, type Report } from '../analysis/report.ts';
import { hashOf } from '../analysis/row.ts';
import type { LogLine } from '../core/record.ts';
import type { RequestMeasure } from '../core/samples.ts';
import type { Budget } from '../core/settings.ts';
import { callsTool, longestIdleMs, OTHER_TOOL } from '../core/task.ts';
import { writtenEpochMs } from '../log/filter.ts';
import type { LogSource } from '../log/source.ts';
import { type TailOptions, tailsOf } from './tails.ts';
import type { Tails } from './views.ts';

/** The live page says how things stand now, so it judges only the latest samples. */
const VERDICT_WINDOW = 200;
/** Exact percentiles keep every sample, so memory is bounded by reading no further back than this. */
const MAX_LINES = 1_000_000;
/** Each objective keeps its own samples. With more than this in one budget, fewer lines are read. */
const USUAL_OBJECTIVES = 6;
/** A line takes up to a fifth of this, and so a range takes up to a fifth of the memory that we may use. */
const MEMORY_BYTES_PER_LINE = 2500;
const MAX_NAME_PAIRS = 2000;
/** No figure of the page uses these, and the ledger would keep every combination of them. */
const UNUSED = { headers: undefined, responseModel: null, finishReason: null, status: null, replica: null };

type FigureOptions = Pick<TailOptions, 'budgets' | 'taskIdleMs' | 'nowEpochMs'>;

export function liveReport(lines: readonly LogLine[], { budgets, taskIdleMs }: FigureOptions): Report {
  return buildReport(lines, { budgets, taskIdleMs, window: VERDICT_WINDOW, findings: false });
}

export function liveTails(lines: readonly LogLine[], measure: RequestMeasure, options: FigureOptions): Tails {
  const ledger = new Ledger(options);
  for (const line of lines) ledger.add(line);
  return tailsOf(ledger, { ...options, window: VERDICT_WINDOW })(measure);
}

/** The figures of the last `rangeMs`, for each of `REQUEST_MEASURES`. */
export async function rangeTails(
  source: LogSource,
  rangeMs: number,
  options: FigureOptions,
  maxLines = affordableLines(options.budgets),
): Promise<Tails[]> {
  const { budgets, taskIdleMs, nowEpochMs } = options;
  const sinceEpochMs = nowEpochMs - rangeMs;
  const ledger = new Ledger({ budgets, sinceEpochMs });
  const namePairs = new Set<string>();
  const stalledIds = new Set<number>();
  let kept = 0;
  let cutShort = false;
  // The calls just before the range show which tasks began before it.
  const written = { sinceEpochMs: sinceEpochMs - longestIdleMs(taskIdleMs) };
  await source.readBack({ types: ['request', 'stall', 'stage'], written }, (line) => {
    // A stall's line matters only if its request has no record, which would have come first.
    if (line.type === 'stall' && stalledIds.has(hashOf(line.id))) return true;
    if (line.type === 'request') {
      Object.assign(line, UNUSED, { tools: callsTool(line) ? [OTHER_TOOL] : undefined });
      namePairs.add(`${line.model} ${line.app}`);
      if (line.stalls.length > 0) stalledIds.add(hashOf(line.id));
    }
    const fits = ++kept <= maxLines && namePairs.size <= MAX_NAME_PAIRS;
    if (fits) ledger.add(line);
    else cutShort = writtenEpochMs(line) >= sinceEpochMs;
    return fits;
  });
  stalledIds.clear();
  const tailsFor = tailsOf(ledger, { ...options, window: 'all' });
  const reading = { atEpochMs: nowEpochMs, cutShort };
  return REQUEST_MEASURES.map((measure) => ({ ...tailsFor(measure), reading }));
}

function affordableLines(budgets: readonly Budget[]): number {
  const memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const counts = budgets.map(({ objectives, max = {} }) => objectives.length + Object.keys(max).length);
  const share = USUAL_OBJECTIVES / Math.max(USUAL_OBJECTIVES, ...counts);
  return share * Math.min(MAX_LINES, memoryBytes / MEMORY_BYTES_PER_LINE);
}
