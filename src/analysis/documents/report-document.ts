import { formatRange, listed } from '../../core/format.ts';
import type { Gate } from '../gate.ts';
import type { Plots } from '../plots.ts';
import type { Report } from '../report.ts';
import type { Section } from './document.ts';
import { differenceTable, verdictTable } from './gate-tables.ts';
import { renderHtml } from './html.ts';
import { chartSection } from './report-charts.ts';
import { summarySection } from './report-summary.ts';
import { figureTables, outcomeTable, slowestTable } from './report-tables.ts';
import { renderText } from './text.ts';

/** In a terminal the conclusions come last, where the eye rests. */
export function renderReport(report: Report): string {
  return renderText([
    opening(report),
    ...figureTables(report),
    verdictTable(report),
    differenceTable(report),
    findings(report),
    summarySection(report, true),
  ]);
}

export function renderReportPage(report: Report, plots: Plots): string {
  const conclusions = [
    opening(report),
    summarySection(report, false),
    findings(report),
    verdictTable(report),
    differenceTable(report),
  ];
  const details = [chartSection(report, plots), ...figureTables(report), slowestTable(plots)];
  return renderHtml('tailspan latency report', [...conclusions, ...details]);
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

function findings(report: Report): Section {
  return { title: 'Findings', bullets: report.findings };
}

/** What the figures cover, and what they leave out. */
function opening({ requests, from, to, method, filter, skippedLines, unfinishedStalls }: Report): Section {
  const span = from && to ? ` ${formatRange(Date.parse(from), Date.parse(to))}` : '';
  const count = `${requests} ${requests === 1 ? 'request' : 'requests'}`;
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
