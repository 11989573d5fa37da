import { FALLBACK } from '../core/record.ts';
import type { NameFilter, TimeRange } from '../log/filter.ts';
import type { LoggedLine } from '../log/logged-line.ts';
import { type Baseline, compare, type Difference } from './baseline.ts';
import type { Finding } from './finding.ts';
import { findingsOf } from './findings.ts';
import { type GroupKey, isTimeKey } from './group-keys.ts';
import { type Group, Grouping } from './groups.ts';
import { addHedge, type HedgeTotals, noHedges } from './hedges.ts';
import { Ledger, type LedgerOptions } from './ledger.ts';
import { type Plots, plotsOf } from './plots.ts';
import { type Stage, StageSamples } from './stages.ts';
import type { PercentileMethod } from './statistics.ts';
import { forEachTask } from './tasks.ts';
import { Judge, type ShareVerdict, type Verdict, type VerdictWindow } from './verdicts.ts';

/** Saved reports are baselines for later releases: add fields, and never change what one means. */
export const REPORT_VERSION = 1;

/** What `report --json` prints. Times are in milliseconds. */
export interface Report {
  v: number;
  method: PercentileMethod;
  by: readonly GroupKey[];
  filter: NameFilter;
  window: VerdictWindow;
  skippedLines: number;
  requests: number;
  /** When the first and the last request began. */
  from: string | null;
  to: string | null;
  /** Requests that were flagged but have no record: still open, or lost with their process. */
  unfinishedStalls: number;
  /** Worst first, by the p95 of the total. */
  groups: Group[];
  stages: Stage[];
  hedges: HedgeTotals;
  /** Requests that a fallback answered. */
  fallbackAnswered: number;
  verdicts: Verdict[];
  shares: ShareVerdict[];
  findings: Finding[];
  /** The earlier range that `--against` compares with. */
  against?: { from: string; to: string; requests: number };
  /** Present with a baseline, or an earlier range. */
  differences?: Difference[];
}

export interface ReportOptions extends LedgerOptions {
  by?: readonly GroupKey[];
  method?: PercentileMethod;
  taskIdleMs?: number;
  findings?: boolean;
  baseline?: Baseline;
  /** Another range of the same log, to take as the baseline. */
  earlier?: Required<TimeRange>;
  /** By default every sample is judged. */
  window?: VerdictWindow;
}

export function buildReport(lines: Iterable<LoggedLine>, options: ReportOptions = {}): Report {
  const builder = new ReportBuilder(options);
  for (const line of lines) builder.add(line);
  return builder.finish().report;
}

/** Takes the lines of a log in any order. */
export class ReportBuilder {
  readonly #options: ReportOptions;
  readonly #ledger: Ledger;

  constructor(options: ReportOptions = {}) {
    this.#options = options;
    this.#ledger = new Ledger(options);
  }

  add(line: LoggedLine): void {
    this.#ledger.add(line);
  }

  /** The charts' numbers cost another pass, so they are made only when asked for. */
  finish(skippedLines = 0): { report: Report; plots(): Plots } {
    const options = this.#options;
    const {
      budgets = [],
      filter = {},
      by = ['model'],
      method = 'rank',
      findings = true,
      window = 'all',
    } = options;
    const ledger = this.#ledger;
    const groupings: Grouping[] = [];
    const groupingBy = (keys: readonly GroupKey[]): Grouping => {
      const grouping =
        groupings.find((other) => other.by.join() === keys.join()) ?? new Grouping(keys, ledger);
      if (!groupings.includes(grouping)) groupings.push(grouping);
      return grouping;
    };
    const shown = groupingBy(by);
    const models = findings ? groupingBy(['model']) : null;
    // Two ranges have no day, hour or minute in common, and nor have the two ends of a chart.
    const timeless = by.filter((key) => !isTimeKey(key));
    const lasting = groupingBy(timeless.length > 0 ? timeless : ['model']);
    const earlier = this.#earlierBaseline(lasting.by, method);
    const baseline = earlier?.baseline ?? options.baseline;
    const compared = baseline && groupingBy(baseline.by);
    const stages = new StageSamples();
    const hedges = noHedges();
    const judge = new Judge(budgets);

    let requests = 0;
    let fallbackAnswered = 0;
    let from: number | null = null;
    let to: number | null = null;
    ledger.forEach((row) => {
      judge.add(row);
      for (const grouping of groupings) grouping.add(row);
      if (row.names.stage === null) {
        requests++;
        from ??= row.at;
        to = row.at;
        addHedge(hedges, row.hedge);
        if (row.names.replica === FALLBACK && row.outcome === 'ok') fallbackAnswered++;
      } else stages.add(row.names.stage, row);
    });
    forEachTask(ledger, options.taskIdleMs, (task) => {
      judge.addTask(task);
      for (const grouping of groupings) grouping.samplesOf(task).addTask(task);
    });
    const unfinished = ledger.unfinishedStalls();
    for (const flagged of unfinished) judge.addUnfinished(flagged);
    // A budget for traffic that was filtered out would otherwise keep the gate shut for want of samples.
    if (Object.values(filter).some((glob) => glob !== undefined)) judge.dropUnused();

    const report: Report = {
      v: REPORT_VERSION,
      method,
      by,
      filter,
      skippedLines,
      requests,
      from: from === null ? null : isoTime(from),
      to: to === null ? null : isoTime(to),
      unfinishedStalls: unfinished.length,
      groups: shown.toGroups(method),
      stages: stages.toStages(method),
      hedges,
      fallbackAnswered,
      window,
      verdicts: judge.verdicts(window, method),
      shares: judge.shares(window),
      findings: models ? findingsOf(ledger, models.all, { ...options, method }) : [],
      ...(earlier && { against: earlier.against }),
      ...(baseline && compared && { differences: compare(baseline, compared) }),
    };
    return { report, plots: () => plotsOf(ledger, shown, lasting, method) };
  }

  #earlierBaseline(
    by: readonly GroupKey[],
    method: PercentileMethod,
  ): { baseline: Baseline; against: Report['against'] } | null {
    const range = this.#options.earlier;
    if (!range) return null;
    const grouping = new Grouping(by, this.#ledger);
    this.#ledger.forEach((row) => void grouping.add(row), range);
    forEachTask(
      this.#ledger,
      this.#options.taskIdleMs,
      (task) => grouping.samplesOf(task).addTask(task),
      range,
    );
    const groups = grouping.toGroups(method);
    const requests = groups.reduce((sum, group) => sum + group.requests, 0);
    return {
      baseline: { method, by: grouping.by, groups },
      against: { from: isoTime(range.sinceEpochMs), to: isoTime(range.untilEpochMs), requests },
    };
  }
}

function isoTime(epochMs: number): string {
  return new Date(epochMs).toISOString();
}
