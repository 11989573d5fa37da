// The report on one screen.
import {
  counted,
  formatCount,
  formatDuration,
  formatRoughly,
  formatShare,
  listed,
} from '../../core/format.ts';
import { type Difference, regressions } from '../baseline.ts';
import { keyName } from '../group-keys.ts';
import type { Group } from '../groups.ts';
import type { Report } from '../report.ts';
import { formatPercentile } from '../statistics.ts';
import { left, right, type Section } from './document.ts';
import { describeVerdict, relative } from './gate-tables.ts';
import { FIGURE_NAMES } from './report-tables.ts';
import { renderText } from './text.ts';

/** A terminal of 24 lines, less one for the prompt. */
const SCREEN_LINES = 23;
const MAX_GROUPS = 5;
const MAX_REGRESSIONS = 3;
const MAX_FINDINGS = 3;

/** What got worse and by how much, then when and why. The findings are the first few, as many as fit. */
export function summarySection(report: Report): Section {
  if (report.requests === 0) return {};
  const groups = report.groups.slice(0, MAX_GROUPS);
  const columns = [
    left(report.by.join(' / ')),
    ...right('requests', 'failed', 'stalled', 'first token p95', 'total p50', 'total p95'),
  ];
  const more = report.groups.length > groups.length;
  const withFindings = (count: number): Section => ({
    title: more ? `Summary, with the slowest ${MAX_GROUPS} of ${report.groups.length} groups` : 'Summary',
    table: { columns, rows: groups.map(groupRow) },
    bullets: [
      ...baselineText(report),
      ...budgetText(report),
      ...report.findings.slice(0, count).map(({ text }) => text),
      outcomeText(report),
      ...fallbackText(report),
      ...hedgeText(report),
    ].map((text) => ({ text })),
  });
  let count = MAX_FINDINGS;
  while (
    count > 1 &&
    renderText([withFindings(count)])
      .trimEnd()
      .split('\n').length > SCREEN_LINES
  )
    count--;
  return withFindings(count);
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

function budgetText({ verdicts, shares, window }: Report): string[] {
  const all = [...verdicts, ...shares];
  // A request that never finished is over any limit.
  const excess = (one: (typeof all)[number]): number =>
    'atLeast' in one && one.atLeast ? Number.MAX_VALUE : (one.value ?? 0) / one.limit;
  const over = all.filter(({ verdict }) => verdict === 'over').sort((a, b) => excess(b) - excess(a));
  const thin = all.filter(({ verdict }) => verdict === 'thin').length;
  const objectives = counted(all.length, 'objective');
  const on = window === 'all' ? '' : `, on the latest ${window} samples`;
  if (over[0]) {
    const worst = over.length > 1 ? '. The worst' : '';
    return [`Over budget in ${over.length} of ${objectives}${on}${worst}: ${describeVerdict(over[0])}.`];
  }
  if (thin > 0) return [`No objective is over, but ${thin} of ${all.length} had too few samples to judge.`];
  return all.length > 0 ? [`Within budget${on}: ${objectives} met.`] : [];
}

/** One slowdown moves many figures, so each group is named once, by its worst. */
function baselineText({ differences }: Report): string[] {
  if (!differences) return [];
  const worse = regressions(differences).filter(
    (one, at, all) => all.findIndex(({ key }) => key === one.key) === at,
  );
  const more = worse.length - MAX_REGRESSIONS;
  if (worse.length > 0) {
    const rest = more > 0 ? [`${counted(more, 'more group')} got worse.`] : [];
    return [...worse.slice(0, MAX_REGRESSIONS).map(regressionText), ...rest];
  }
  const compared = differences.some(({ change }) => change !== 'thin');
  return [
    compared
      ? 'Nothing is worse than the baseline.'
      : 'There are too few samples to compare with the baseline.',
  ];
}

function regressionText({ key, measure, quantile, baseline, value }: Difference): string {
  const change =
    measure === 'failures' || measure === 'cachedShare'
      ? `${measure === 'failures' ? 'failures' : 'cached share'} went from ${formatShare(baseline)} to ${formatShare(value)}`
      : `${FIGURE_NAMES[measure].toLowerCase()} ${quantile} went from ${formatDuration(baseline)} to ${formatDuration(value)} (${relative(baseline, value)})`;
  return `Worse than the baseline: ${keyName(key)}, whose ${change}.`;
}

function hedgeText({ hedges: { hedged, secondWon, loserTokens }, requests }: Report): string[] {
  if (hedged === 0) return [];

  return [
    `Hedged ${counted(hedged, 'request')} (${formatShare(hedged / requests)}), and the second attempt won ${formatCount(secondWon)}. ` +
      `The losers cost about ${formatRoughly(loserTokens.input)} input and ${formatRoughly(loserTokens.output)} output tokens.`,
  ];
}
