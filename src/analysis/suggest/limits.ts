// Ceilings and objectives from a workload's usual calls, each with what it would have caught among all of them.
import { formatCount, formatDuration, formatShare, listed } from '../../core/format.ts';
import { standingOf } from '../../core/samples.ts';
import { DEFAULT_STALL_RULES } from '../../core/settings.ts';
import { callsTool } from '../../core/task.ts';
import type { LedgerRow } from '../row.ts';
import { percentile, sortedSample } from '../statistics.ts';
import { MIN_USUAL_CALLS, reasons, thinks, type Workload } from './workloads.ts';

/** A ceiling marks what is broken, so it lies far above the usual. An objective only leaves room for chance. */
const CEILING_TIMES_P99 = 3;
const OBJECTIVE_TIMES_P95 = 1.3;
/** Tighter limits than these would flag a lost packet or a garbage collection. */
const FLOORS_MS = { firstToken: 2000, gap: 2000, thinking: 60_000, total: 30_000, objective: 50 };
const ROUND_STEPS = [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10];
/** Their finish reason does not show whether a tool was called. */
const APIS_THAT_HIDE_TOOLS = /^(openai\.responses|gemini\.|ollama\.chat)/;

/** A key of the config, its value and why. */
export interface SuggestedSetting {
  key: string;
  value: string;
  reason: string;
}

type TimeField = 'firstTokenMs' | 'maxGapMs' | 'totalMs';

const OBJECTIVE_FIELDS = { firstToken: 'firstTokenMs', maxGap: 'maxGapMs', total: 'totalMs' } as const;

export function ceilingsOf({ calls, usual }: Workload): {
  settings: SuggestedSetting[];
  gapMs: number | null;
} {
  const settings: SuggestedSetting[] = [];
  const add = (
    key: string,
    value: string,
    basis: string,
    flags: (row: LedgerRow) => boolean,
    about = '',
  ): void => {
    const flagged = formatCount(calls.filter(flags).length);
    settings.push({
      key,
      value,
      reason: `${basis}; would have flagged ${about}${flagged} of ${formatCount(calls.length)}`,
    });
  };
  const plain = usual.filter((row) => !thinks(row) && row.maxGapMs !== null);
  const firstToken = ceilingOf(usual, 'firstTokenMs', FLOORS_MS.firstToken);
  // A record does not say whether its longest gap was in text, so only calls with nothing else show the gap there.
  const gap = ceilingOf(plain.length >= MIN_USUAL_CALLS ? plain : usual, 'maxGapMs', FLOORS_MS.gap);
  const thinking = firstToken || gap ? thinkingOf(usual, Math.max(firstToken?.ms ?? 0, gap?.ms ?? 0)) : null;
  const modelReasons = usual.some(reasons);
  const excusedGap = (row: LedgerRow): boolean => thinking !== null && thinks(row);

  if (firstToken) {
    const applies = modelReasons
      ? `${firstToken.basis}; thinking replaces it for a model that reasons`
      : firstToken.basis;
    add(
      'firstToken',
      durationText(firstToken.ms),
      applies,
      (row) => !modelReasons && passed(row, 'firstTokenMs', firstToken.ms),
    );
  }
  if (gap)
    add('gap', durationText(gap.ms), gap.basis, (row) => !excusedGap(row) && passed(row, 'maxGapMs', gap.ms));
  if (thinking) {
    const flags = (row: LedgerRow): boolean =>
      (modelReasons && passed(row, 'firstTokenMs', thinking.ms)) ||
      (excusedGap(row) && passed(row, 'maxGapMs', thinking.ms));
    add('thinking', durationText(thinking.ms), thinking.basis, flags);
  }
  const speeds = sortedSample(usual.map((row) => row.tokensPerSecond));
  if (speeds.length >= MIN_USUAL_CALLS) {
    const median = percentile(speeds, 0.5) ?? 0;
    // A server that sends its reply in a burst has a speed that says nothing of how fast it generates.
    const floor = Number(Math.min(median / 5, (percentile(speeds, 0.01) ?? 0) / 2, 20).toPrecision(1));
    const crawls = (row: LedgerRow): boolean => {
      const writingMs =
        (row.totalMs ?? 0) - (row.firstTokenMs ?? Number.POSITIVE_INFINITY) - (row.maxGapMs ?? 0);
      return (
        writingMs >= DEFAULT_STALL_RULES.windowMs &&
        row.outputTokens !== null &&
        (1000 * row.outputTokens) / writingMs < floor
      );
    };
    if (floor >= 0.1)
      add(
        'minTokensPerSecond',
        String(floor),
        `the median is ${Number(median.toPrecision(3))}`,
        crawls,
        'about ',
      );
  }
  const longestMs = usual.reduce((longest, row) => Math.max(longest, row.totalMs ?? 0), 0);
  const total = ceilingOf(
    usual,
    'totalMs',
    Math.max(FLOORS_MS.total, 1.5 * longestMs, 1.5 * (thinking?.ms ?? 0)),
  );
  if (total) add('total', durationText(total.ms), total.basis, (row) => passed(row, 'totalMs', total.ms));
  return { settings, gapMs: gap?.ms ?? null };
}

export function objectivesOf({ calls, usual }: Workload): SuggestedSetting[] {
  return (['firstToken', 'maxGap', 'total'] as const).flatMap((measure) => {
    const p95 = quantileOf(usual, OBJECTIVE_FIELDS[measure], 0.95);
    if (p95 === null) return [];
    const limitMs = roundUp(Math.max(OBJECTIVE_TIMES_P95 * p95, FLOORS_MS.objective));
    const standings = calls.flatMap((row) => standingOf(row, { measure, quantile: 'p95', limitMs }) ?? []);
    const over = standings.filter((standing) => standing === 'over').length / standings.length;
    const reason = `usual p95 ${formatDuration(p95)}; ${formatShare(over)} were over${over >= 0.05 ? ', so this log fails it' : ''}`;
    return [{ key: measure, value: durationText(limitMs), reason }];
  });
}

interface Ceiling {
  ms: number;
  basis: string;
}

function ceilingOf(usual: readonly LedgerRow[], field: TimeField, floorMs: number): Ceiling | null {
  const p99 = quantileOf(usual, field, 0.99);
  if (p99 === null) return null;
  return {
    ms: roundUp(Math.max(CEILING_TIMES_P99 * p99, floorMs)),
    basis: `usual p99 ${formatDuration(p99)}`,
  };
}

/** Without `thinking`, a written ceiling would also hold while the model reasons or builds a tool call. */
function thinkingOf(usual: readonly LedgerRow[], plainCeilingMs: number): Ceiling | null {
  const share = (test: (row: LedgerRow) => boolean): number => usual.filter(test).length / usual.length;
  const [reasoning, tools] = [share(reasons), share((row) => callsTool(row.names))];
  const basis =
    listed([
      reasoning > 0 && `${formatShare(reasoning)} reason`,
      tools > 0 && `${formatShare(tools)} call tools`,
    ]) ||
    (usual.some(({ api }) => APIS_THAT_HIDE_TOOLS.test(api ?? '')) && 'this API may call tools unseen');
  if (!basis) return null;
  const silences = sortedSample(
    usual.filter(thinks).map((row) => Math.max(row.firstTokenMs ?? 0, row.maxGapMs ?? 0)),
  );
  const usualMs = CEILING_TIMES_P99 * (percentile(silences, 0.99) ?? 0);
  return { ms: roundUp(Math.max(usualMs, 1.5 * plainCeilingMs, FLOORS_MS.thinking)), basis };
}

function quantileOf(rows: readonly LedgerRow[], field: TimeField, q: number): number | null {
  const sorted = sortedSample(rows.map((row) => row[field]));
  return sorted.length < MIN_USUAL_CALLS ? null : percentile(sorted, q);
}

/** A stream that never had a token waited for one until it ended. */
function passed(row: LedgerRow, field: TimeField, limitMs: number): boolean {
  const neverCame = field === 'firstTokenMs' && row.stream && row.outcome !== 'ok';
  return (row[field] ?? (neverCame ? row.totalMs : null) ?? 0) >= limitMs;
}

/** To a number that a person would write, in minutes from one minute up. */
function roundUp(ms: number): number {
  const unitMs = ms > 50_000 ? 60_000 : 1;
  const amount = Math.max(1, ms / unitMs);
  const decade = 10 ** Math.floor(Math.log10(amount));
  const steps = unitMs > 1 && decade === 1 ? ROUND_STEPS.filter((step) => step !== 1.2) : ROUND_STEPS;
  return Math.round((steps.find((step) => step * decade >= amount) ?? 10) * decade * unitMs);
}

function durationText(ms: number): string {
  if (ms < 1000) return `${ms}ms`;
  return ms % 60_000 === 0 ? `${ms / 60_000}m` : `${ms / 1000}s`;
}
