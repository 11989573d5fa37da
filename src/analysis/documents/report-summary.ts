// The report on one screen.
import {
  counted,
  formatCount,
  formatDuration,
  formatRoughly,
  formatShare,
  listed,
} from '../../core/format.ts';
import { keyName } from '../group-keys.ts';
import type { Group } from '../groups.ts';
import type { Report } from '../report.ts';
import { formatPercentile } from '../statistics.ts';
import { type Bullet, left, right, type Section } from './document.ts';
import { describeVerdict } from './gate-tables.ts';
import { renderText } from './text.ts';

/** A terminal of 24 lines, less one for the prompt. */
const SCREEN_LINES = 23;
const MAX_GROUPS = 5;
const MAX_FINDINGS = 2;

/** `withFindings` repeats the first findings, as many as fit. */
export function summarySection(report: Report, withFindings: boolean): Section {
  if (report.requests === 0) return {};
  const groups = report.groups.slice(0, MAX_GROUPS);
  const columns = [
    left(report.by.join(' / ')),
    ...right('requests', 'failed', 'stalled', 'first token p95', 'total p50', 'total p95'),
  ];
  const findings = withFindings ? report.findings.filter(({ kind }) => kind !== 'projection') : [];
  const texts = [
    outcomeText(report),
    ...fallbackText(report),
    ...budgetText(report),
    ...baselineText(report),
    ...hedgeText(report),
    ...findings.slice(0, MAX_FINDINGS).map(({ text }) => text),
  ];
  const bullets: Bullet[] = [];
  const someLeftOut = report.groups.length > groups.length;
  const section = {
    title: someLeftOut
      ? `Summary, with the slowest ${MAX_GROUPS} of ${report.groups.length} groups`
      : 'Summary',
    table: { columns, rows: groups.map(groupRow) },
    bullets,
  };
  for (const text of texts) {
    bullets.push({ text });
    if (withFindings && renderText([section]).trimEnd().split('\n').length > SCREEN_LINES) bullets.pop();
  }
  return section;
}

function groupRow({ key, requests, failed, stalled, measures }: Group): string[] {
  return [
    keyName(key),
    String(requests),
    formatShare(failed / requests),
    formatShare(stalled / requests),
    formatPercentile(measures.firstToken, 'p95'),
    formatPercentile(measures.total, 'p50'),
    formatPercentile(measures.total, 'p95'),
  ];
}

function outcomeText({ requests, groups }: Report): string {
  const sum = (field: 'failed' | 'stalled' | 'cutShort'): number =>
    groups.reduce((count, group) => count + group[field], 0);
  const parts = (['failed', 'stalled'] as const).map(
    (field) =>
      sum(field) > 0 && `${formatCount(sum(field))} ${field} (${formatShare(sum(field) / requests)})`,
  );
  const caveat = ` The tables count the ${formatCount(sum('cutShort'))} that never finished after a stall at the time they had waited.`;
  return `Of ${counted(requests, 'request')}, ${listed(parts) || 'none failed or stalled'}.${sum('cutShort') > 0 ? caveat : ''}`;
}

function fallbackText({ fallbackAnswered: answered, requests }: Report): string[] {
  if (answered === 0) return [];
  return [`The fallback answered ${counted(answered, 'request')} (${formatShare(answered / requests)}).`];
}

function budgetText({ verdicts, shares }: Report): string[] {
  const all = [...verdicts, ...shares];
  const [over, ...moreOver] = all.filter(({ verdict }) => verdict === 'over');
  const thin = all.filter(({ verdict }) => verdict === 'thin').length;
  const objectives = counted(all.length, 'objective');
  if (over)
    return [
      `Over budget in ${moreOver.length + 1} of ${objectives}: ${describeVerdict(over)}${andMore(moreOver)}.`,
    ];
  if (thin > 0) return [`No objective is over, but ${thin} of ${all.length} had too few samples to judge.`];
  return all.length > 0 ? [`Within budget: ${objectives} met.`] : [];
}

function baselineText({ differences }: Report): string[] {
  if (!differences) return [];
  const [worse, ...moreWorse] = differences.filter(({ change }) => change === 'worse');
  if (worse) {
    const format = worse.quantile ? formatDuration : formatShare;
    const figure = [keyName(worse.key), worse.measure, worse.quantile].filter(Boolean).join(' ');
    return [
      `Worse than the baseline: ${figure} went from ${format(worse.baseline)} to ${format(worse.value)}${andMore(moreWorse)}.`,
    ];
  }
  const compared = differences.some(({ change }) => change !== 'thin');
  return [
    compared
      ? 'Nothing is worse than the baseline.'
      : 'There are too few samples to compare with the baseline.',
  ];
}

function hedgeText({ hedges: { hedged, secondWon, loserTokens }, requests }: Report): string[] {
  if (hedged === 0) return [];

  return [
    `Hedged ${counted(hedged, 'request')} (${formatShare(hedged / requests)}), and the second attempt won ${formatCount(secondWon)}. ` +
      `The losers cost about ${formatRoughly(loserTokens.input)} input and ${formatRoughly(loserTokens.output)} output tokens.`,
  ];
}

function andMore({ length }: readonly unknown[]): string {
  return length > 0 ? `, and ${length} more` : '';
}
