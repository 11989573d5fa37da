import { counted, formatDuration, formatRange, formatShare } from '../../core/format.ts';
import { type Difference, regressions } from '../baseline.ts';
import { keyName } from '../group-keys.ts';
import type { Report } from '../report.ts';
import { MIN_VERDICT_SAMPLES, type ShareVerdict, samplesToMeet, type Verdict } from '../verdicts.ts';
import { left, right, type Section } from './document.ts';
import { cappedTable } from './report-tables.ts';

type AnyVerdict = Verdict | ShareVerdict;

const CHANGE_NAMES = { worse: 'WORSE', better: 'better', same: 'within noise', thin: 'thin' };

export function verdictTable({ verdicts, shares, window }: Report): Section {
  const budgets = [...new Set([...verdicts, ...shares].map(({ budget }) => budget))];
  const all = [...verdicts, ...shares].sort((a, b) => budgets.indexOf(a.budget) - budgets.indexOf(b.budget));
  const rows = all.map((one) => [
    one.budget,
    objectiveName(one),
    String(one.n),
    ...figuresOf(one),
    verdictText(one),
  ]);
  const columns = [left('budget'), left('objective'), ...right('n', 'value', 'limit'), left('verdict')];
  const needed = Math.max(
    0,
    ...shares.map(({ verdict, n, limit }) => (verdict === 'thin' && n === window ? samplesToMeet(limit) : 0)),
  );
  const notes = [
    verdicts.some(({ atLeast }) => atLeast) &&
      '≥ marks a request that stalled and never finished. It is over, however soon it was ended.',
    needed > 0 && `The window is too short for a share so small: pass --window ${needed}, or none.`,
  ];
  return {
    title: `Budgets, on ${window === 'all' ? 'all samples' : `the latest ${window} samples`}`,
    table: { columns, rows, alarming: all.map(({ verdict }) => verdict === 'over') },
    notes: notes.filter((text) => text !== false),
  };
}

export function describeVerdict(one: AnyVerdict): string {
  const [value, limit] = figuresOf(one);
  if ('atLeast' in one && one.atLeast)
    return `${one.budget} ${objectiveName(one)} is a stalled request that never finished`;
  return `${one.budget} ${objectiveName(one)} is ${value} against a limit of ${limit}`;
}

export function differenceTable({ differences = [], against }: Report): Section {
  const row = (one: Difference): string[] => {
    const format = one.quantile ? formatDuration : formatShare;
    return [
      keyName(one.key),
      `${one.measure} ${one.quantile ?? ''}`,
      `${one.baselineN}/${one.n}`,
      format(one.baseline),
      format(one.value),
      one.quantile ? relative(one.baseline, one.value) : '',
      one.n === 0 ? 'missing' : CHANGE_NAMES[one.change],
    ];
  };
  const changed = (change: Difference['change']): Difference[] =>
    differences.filter((one) => one.change === change);
  const unchanged = [...changed('same'), ...changed('thin')].filter(
    ({ measure, quantile, baseline, value }) =>
      (quantile === 'p95' || measure === 'cachedShare') && (baseline || value),
  );
  const section = cappedTable(
    'Against the baseline: each p95, and all else that changed',
    [left('group'), left('figure'), ...right('n', 'before', 'now', 'change'), left('verdict')],
    [...regressions(differences), ...changed('better'), ...unchanged].map(row),
  );
  if (section.table) section.table.alarming = changed('worse').map(() => true);
  if (changed('worse').some(({ measure }) => measure === 'cachedShare'))
    section.notes = [...(section.notes ?? []), 'A lower cached share alone does not fail a check.'];
  if (!against) return section;
  const range = formatRange(Date.parse(against.from), Date.parse(against.to));
  return {
    ...section,
    notes: [
      ...(section.notes ?? []),
      `The baseline is the ${counted(against.requests, 'request')} ${range}.`,
    ],
  };
}

function objectiveName(one: AnyVerdict): string {
  return 'quantile' in one ? `${one.measure} ${one.quantile}` : `${one.measure} share`;
}

function figuresOf(one: AnyVerdict): [value: string, limit: string] {
  if (!('quantile' in one)) return [formatShare(one.value), formatShare(one.limit)];
  return [(one.atLeast ? '≥ ' : '') + formatDuration(one.value), formatDuration(one.limit)];
}

function verdictText(one: AnyVerdict): string {
  if (one.verdict === 'ok') return 'ok';
  if (!('quantile' in one))
    return one.verdict === 'over' ? 'over' : `thin: needs ${samplesToMeet(one.limit)}`;
  if (one.verdict === 'thin') return `thin: needs ${MIN_VERDICT_SAMPLES}`;
  if (one.atLeast) return 'over: never finished';
  return `over by ${formatDuration(one.overBy)} (${relative(one.limit, one.value)})`;
}

export function relative(from: number | null, to: number | null): string {
  if (!from || to === null) return '-';
  const percent = Math.round((to / from - 1) * 100);
  return `${percent < 0 ? '' : '+'}${percent}%`;
}
