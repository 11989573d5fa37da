import { counted, formatRange, listed } from '../../core/format.ts';
import type { Gate } from '../gate.ts';
import type { Plots } from '../plots.ts';
import type { Report } from '../report.ts';
import type { Section } from './document.ts';
import { differenceTable, verdictTable } from './gate-tables.ts';
import { renderHtml } from './html.ts';
import { distributionSection, trendSection } from './report-charts.ts';
import { summarySection } from './report-summary.ts';
import { figureTables, outcomeTable, slowestTable } from './report-tables.ts';
import { renderText } from './text.ts';

/** The summary goes where the eye rests: at the start of a file or a pipe, and at the end in a terminal. */
export function renderReport(report: Report, summaryAt: 'start' | 'end' = 'end'): string {
  const summary = summarySection(report);
  const conclusions = [
    summary,
    otherFindings(report, summary),
    differenceTable(report),
    verdictTable(report),
  ];
  const tables = figureTables(report);
  const body = summaryAt === 'start' ? [...conclusions, ...tables] : [...tables, ...conclusions.reverse()];
  return renderText([opening(report), ...body]);
}

export function renderReportPage(report: Report, plots: Plots): string {
  const summary = summarySection(report);
  return renderHtml('tailspan latency report', [
    opening(report),
    // On a phone, the table would push the sentences off the first screen.
    { title: 'Summary', bullets: summary.bullets },
    trendSection(report, plots),
    { title: summary.table && 'Slowest groups', table: summary.table },
    otherFindings(report, summary),
    differenceTable(report),
    verdictTable(report),
    distributionSection(report, plots),
    ...figureTables(report),
    slowestTable(plots),
  ]);
}

export function renderCheck(report: Report, { result, reason }: Gate): string {
  const ending = `${{ ok: 'PASS', over: 'FAIL', thin: 'TOO FEW SAMPLES' }[result]}: ${reason}`;
  return renderText([
    opening(report),
    outcomeTable(report),
    verdictTable(report),
    differenceTable(report),
    { notes: [ending] },
  ]);
}

function otherFindings({ findings }: Report, { bullets = [] }: Section): Section {
  const others = findings.filter(({ text }) => !bullets.some((told) => told.text === text));
  return { title: 'More findings', bullets: others };
}

/** What the figures cover, and what they leave out. */
function opening({ requests, from, to, method, filter, skippedLines, unfinishedStalls }: Report): Section {
  const span = from && to ? ` ${formatRange(Date.parse(from), Date.parse(to))}` : '';
  const count = counted(requests, 'request');
  const globs = Object.entries(filter).flatMap(([key, glob]) =>
    glob === undefined ? [] : `${key} "${glob}"`,
  );
  const which = globs.length > 0 ? ` with ${listed(globs)}` : '';
  const notes = [
    requests === 0 ? `No requests${which}.` : `${count}${which}${span}; ${method} percentiles.`,
    skippedLines > 0 && `Unreadable lines skipped: ${skippedLines}.`,
    unfinishedStalls > 0 &&
      `Stalled requests with no record, being still open or lost with their proxy: ${unfinishedStalls}. They count against their budget, and are in no table.`,
  ];
  return { notes: notes.filter((text) => text !== false) };
}
