import { formatDuration, formatShare } from '../../core/format.ts';
import { PERCENTILES } from '../../core/settings.ts';
import { USAGE_HINT } from '../../explain/cache.ts';
import { keyName } from '../group-keys.ts';
import type { Figure, Group } from '../groups.ts';
import type { Plots } from '../plots.ts';
import type { Report } from '../report.ts';
import { ENOUGH_SAMPLES, formatPercentile, isThin, type Summary } from '../statistics.ts';
import { PHASE_NAMES, PHASES } from '../wait.ts';
import { left, right, type Section, type TableColumn } from './document.ts';

/** A table shows its worst rows up to this many. `--json` has them all. */
const MAX_ROWS = 50;

export const FIGURE_NAMES: Record<Figure, string> = {
  total: 'Total',
  firstToken: 'First token',
  firstContent: 'First content',
  maxGap: 'Longest gap',
  queue: "tailspan's queue",
  task: 'Whole task',
  clientFirstToken: 'First token at the client',
  clientTotal: 'Total at the client',
  network: 'Network plus client',
};
const FIGURE_ORDER = Object.keys(FIGURE_NAMES) as Figure[];

export const THIN_NOTE = `* too few samples: p50 needs ${ENOUGH_SAMPLES.p50}, p95 ${ENOUGH_SAMPLES.p95} and p99 ${ENOUGH_SAMPLES.p99}`;

export function figureTables(report: Report): Section[] {
  const { groups, stages } = report;
  const keyTitle = report.by.join(' / ');
  const [total = {}, ...others] = FIGURE_ORDER.map((figure) =>
    summaryTable(
      FIGURE_NAMES[figure],
      keyTitle,
      saysSomething(groups, figure)
        ? groups.map(({ key, measures }) => [keyName(key), measures[figure]])
        : [],
    ),
  );
  const stageTable = (title: string, field: 'total' | 'perTask'): Section =>
    summaryTable(
      title,
      'stage',
      stages.map((stage) => [stage.stage, stage[field]]),
    );
  const sections = [
    total,
    outcomeTable(report),
    ...others,
    report.by.includes('stage') ? {} : stageTable('Stages', 'total'),
    stageTable('Stages, added up for each task', 'perTask'),
    waitTable('Average wait of a stream', report, 'wait'),
    waitTable("Average wait at the user's client", report, 'clientWait'),
  ];
  const cells = sections.flatMap(({ table }) => table?.rows.flatMap((row) => row.slice(1)) ?? []);
  return [...sections, { notes: cells.some((cell) => cell.endsWith('*')) ? [THIN_NOTE] : [] }];
}

export function outcomeTable({ groups, by }: Report): Section {
  const withCache = groups.some(({ cachedShare }) => cachedShare !== null);
  const row = (group: Group): string[] => {
    const { key, requests, outcomes, stalled, tokensPerSecond, estimatedSpeeds, cachedShare } = group;
    const speed = tokensPerSecond?.p50 ?? null;
    const rounded = speed?.toFixed(speed < 9.95 ? 1 : 0);
    const speedCell = rounded === undefined ? '-' : `${estimatedSpeeds > 0 ? '~' : ''}${rounded}`;
    const cacheCells = withCache ? [formatShare(cachedShare)] : [];
    return [
      keyName(key),
      String(requests),
      String(outcomes.ok ?? 0),
      String(stalled),
      speedCell,
      ...cacheCells,
    ];
  };
  // One kind of failure to a line, so that none is cut off.
  const rows = groups.slice(0, MAX_ROWS).flatMap((group) => {
    const failures = Object.entries(group.outcomes).filter(([outcome]) => outcome !== 'ok');
    const [first = '-', ...more] = failures.map(([outcome, count]) => `${count} ${outcome}`);
    return [[...row(group), first], ...more.map((text) => [...row(group).fill(''), text])];
  });
  const columns = [
    left(by.join(' / ')),
    ...right('requests', 'ok', 'stalled', 'tokens/s p50', ...(withCache ? ['cached'] : [])),
    left('failed'),
  ];
  const notes = moreRows(groups.length - MAX_ROWS);
  if (groups.some((group) => group.estimatedSpeeds > 0)) notes.push('~ from estimated token counts');
  if (groups.some((group) => group.estimatedSpeeds > 0 && group.cachedShare === null)) notes.push(USAGE_HINT);
  return { title: 'Outcomes and speed', table: { columns, rows }, notes };
}

/** A queue that is always empty, or content that always comes with the first token, needs no table. */
function saysSomething(groups: Group[], figure: Figure): boolean {
  return groups.some(({ measures }) => {
    if (figure === 'firstContent')
      return JSON.stringify(measures[figure]) !== JSON.stringify(measures.firstToken);
    return figure !== 'queue' || Boolean(measures.queue?.max);
  });
}

/** Worst first, by its own p95. */
function summaryTable(
  title: string,
  keyTitle: string,
  named: [string, Summary | null | undefined][],
): Section {
  const rows = named
    .toSorted(([, a], [, b]) => (b?.p95 ?? 0) - (a?.p95 ?? 0))
    .flatMap(([name, summary]) => (summary ? [[name, ...summaryCells(summary)]] : []));
  const columns = [left(keyTitle), ...right('n', 'avg', 'p50', 'p95', 'p99', 'max', 'p99:p50', 'CV')];
  return cappedTable(title, columns, rows);
}

function summaryCells(summary: Summary): string[] {
  const { n, avg, p50, p99, max, cv } = summary;

  const ratio = p50 && p99 !== null ? p99 / p50 : null;
  return [
    String(n),
    formatDuration(avg),
    ...PERCENTILES.map((quantile) => formatPercentile(summary, quantile)),
    formatDuration(max),
    ratio === null ? '-' : ratio.toFixed(ratio < 100 ? 2 : 0) + (isThin(summary, 'p99') ? '*' : ''),
    cv === null ? '-' : `${Math.round(cv * 100)}%`,
  ];
}

function waitTable(title: string, { groups, by }: Report, field: 'wait' | 'clientWait'): Section {
  const withClient = field === 'clientWait';
  const rows = groups.flatMap(({ key, [field]: wait }) => {
    if (!wait) return [];
    const parts = [...PHASES.map((phase) => wait[phase]), ...(withClient ? [wait.network] : [])];
    return [[keyName(key), String(wait.n), ...parts.map(formatDuration)]];
  });
  const titles = [...PHASES.map((phase) => PHASE_NAMES[phase]), ...(withClient ? ['network + client'] : [])];
  return cappedTable(title, [left(by.join(' / ')), ...right('n', ...titles)], rows);
}

export function slowestTable({ slowest }: Plots): Section {
  const columns = [
    left('model'),
    ...right('total', 'first token', 'longest gap', 'tokens out'),
    ...['outcome', 'began (UTC)', 'id'].map(left),
  ];
  const rows = slowest.map((record) => [
    [record.model ?? '-', record.replica].filter(Boolean).join(' on '),
    ...[record.totalMs, record.firstTokenMs, record.maxGapMs].map(formatDuration),
    record.outputTokens === null
      ? '-'
      : `${record.tokenSource === 'estimated' ? '~' : ''}${record.outputTokens}`,
    [record.outcome, ...record.stalls.map(({ kind }) => `${kind} stall`)].join(', '),
    record.at.slice(0, 19).replace('T', ' '),
    record.id,
  ]);
  return { title: 'Slowest requests', table: { columns, rows } };
}

export function cappedTable(title: string, columns: TableColumn[], rows: string[][]): Section {
  return {
    title,
    table: { columns, rows: rows.slice(0, MAX_ROWS) },
    notes: moreRows(rows.length - MAX_ROWS),
  };
}

function moreRows(count: number): string[] {
  return count > 0 ? [`and ${count} more, which --json lists`] : [];
}
