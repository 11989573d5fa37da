// What `report`, `check` and `suggest` share: their options, and the way from paths to a report.
import { existsSync } from 'node:fs';
import { startProgress } from '../analysis/documents/progress.ts';
import { ReportBuilder, type ReportOptions } from '../analysis/report.ts';
import type { VerdictWindow } from '../analysis/verdicts.ts';
import { loadBudgetSettings } from '../config/load.ts';
import { readDuration } from '../config/units.ts';
import { badFlag, UserError } from '../core/errors.ts';
import type { LogSettings } from '../core/settings.ts';
import { printable } from '../core/text.ts';
import { type LogPlace, openSource } from '../database/database-source.ts';
import type { NameFilter } from '../log/filter.ts';
import type { LoggedLine } from '../log/logged-line.ts';
import { readRange } from '../log/read-range.ts';
import type { LogSource } from '../log/source.ts';
import { notice } from './output.ts';
import { readBaseline } from './saved-report.ts';
import { timeRangeOf } from './time-range.ts';

/** Some thirty years, which keeps every range within what a date can hold. */
const MAX_STEP_BACK_MS = 1e12;

/** The flags that choose a log and a part of it. */
export interface SelectionFlags extends NameFilter {
  config?: string;
  database?: string;
  since?: string;
  until?: string;
}

export interface LogOptions extends SelectionFlags {
  baseline?: string;
  against?: string;
  window?: string;
  json?: boolean;
}

interface Analysis {
  place: LogPlace;
  options: ReportOptions;
}

/** Checks the flags that choose what is read, and opens the config. */
export function select(paths: string[], flags: SelectionFlags): Analysis {
  const range = timeRangeOf(flags);
  if (paths.length > 0 && flags.database !== undefined)
    throw new UserError('a path and --database each name a log. Give one.');
  const { budgets, tasks, log, database } = loadBudgetSettings({
    ...flags,
    needsDatabase: paths.length === 0,
  });
  const hasConfig = Boolean(flags.config ?? process.env.TAILSPAN_CONFIG);
  const filter = { model: flags.model, app: flags.app, upstream: flags.upstream };
  return {
    place: paths.length > 0 ? paths : (database ?? [folderOf(log)]),
    options: { ...range, filter, budgets: hasConfig ? budgets : undefined, taskIdleMs: tasks.idleMs },
  };
}

function folderOf(log: LogSettings | null): string {
  if (log === null) throw new UserError('the config keeps no log, so name a file or folder.');
  if (existsSync(log.dir)) return log.dir;
  throw new UserError(
    `there is no log in ${printable(log.dir)} yet. Run the proxy, or name a file or folder.`,
  );
}

/** Checks all options and opens the config and the baseline, before a long read. */
export async function prepare(paths: string[], flags: LogOptions): Promise<Analysis> {
  const analysis = select(paths, flags);
  const { options } = analysis;
  if (flags.window !== undefined) options.window = windowOf(flags.window);
  if (flags.against !== undefined) {
    if (flags.baseline !== undefined)
      throw new UserError('--against and --baseline each name a baseline. Give one.');
    const backMs = stepBackOf(flags.against);
    const until = options.untilEpochMs ?? Date.now();
    const since = options.sinceEpochMs ?? until - backMs;
    options.sinceEpochMs = since;
    // No request may be on both sides, even when the range is longer than the step back.
    options.earlier = { sinceEpochMs: since - backMs, untilEpochMs: Math.min(since, until - backMs) };
  }
  if (flags.baseline !== undefined) options.baseline = await readBaseline(flags.baseline);
  return analysis;
}

export async function analyse(
  place: LogPlace,
  options: ReportOptions,
): Promise<ReturnType<ReportBuilder['finish']>> {
  const builder = new ReportBuilder(options);
  return builder.finish(await readInto(builder, { place, options }));
}

/** The log of a command, which is read under a progress bar. */
export async function openLog(place: LogPlace): Promise<LogSource> {
  const source = await openSource(place);
  return {
    ...source,
    read(filter, take) {
      const progress = startProgress('Reading', 1);
      return source.read(filter, take, progress.update).finally(progress.finish);
    },
  };
}

/** Reads the logs, says on stderr what it had to leave out, and returns how many lines it skipped. */
export async function readInto(
  taker: { add(line: LoggedLine): void },
  { place, options }: Analysis,
): Promise<number> {
  const range = {
    sinceEpochMs: options.earlier?.sinceEpochMs ?? options.sinceEpochMs,
    untilEpochMs: options.untilEpochMs,
    taskIdleMs: options.taskIdleMs,
  };
  const { skippedLines, warnings } = await readRange(await openLog(place), range, (line) => taker.add(line));
  for (const warning of warnings) notice(`tailspan: ${warning}`);
  return skippedLines;
}

function windowOf(text: string): VerdictWindow {
  if (text.toLowerCase() === 'all') return 'all';
  if (/^\d{1,15}$/.test(text) && Number(text) > 0) return Number(text);
  throw badFlag('--window', 'a number of samples such as 1000, or all', text);
}

function stepBackOf(text: string): number {
  const ms = readDuration(text);
  if (ms && ms <= MAX_STEP_BACK_MS) return ms;
  throw badFlag('--against', 'a duration such as 1d or 7d', text);
}
