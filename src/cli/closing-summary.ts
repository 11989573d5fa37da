// What `run` and `serve` print at their end: the report's summary of the calls that this process saw.

import { summarySection } from '../analysis/documents/report-summary.ts';
import { THIN_NOTE } from '../analysis/documents/report-tables.ts';
import { renderText } from '../analysis/documents/text.ts';
import { buildReport } from '../analysis/report.ts';
import { counted, formatCount } from '../core/format.ts';
import type { LogLine, RequestRecord } from '../core/record.ts';
import type { Settings } from '../core/settings.ts';
import type { Sink } from '../core/sink.ts';
import { printable } from '../core/text.ts';
import { Ring } from '../live/ring.ts';

/** Of each kind of line, so that stages cannot push requests out. */
const KEPT_LINES = 10_000;

export class SummarySink implements Sink {
  readonly name = 'summary';
  readonly #requests = new Ring<LogLine>(KEPT_LINES);
  readonly #stages = new Ring<LogLine>(KEPT_LINES);
  /** Requests that call no model, such as for a list of them. */
  #others = 0;

  onRecord(record: RequestRecord): void {
    if (record.api === 'other') this.#others++;
    else this.#requests.add(record);
  }

  onStage(line: LogLine): void {
    this.#stages.add(line);
  }

  /** Null if no request came. */
  text({ budgets, tasks, log }: Pick<Settings, 'budgets' | 'tasks' | 'log'>): string | null {
    const seen = this.#requests.added;
    if (seen + this.#others === 0) return null;
    if (seen === 0)
      return `tailspan: no call to a model came, only ${counted(this.#others, 'other request')}.\n`;
    const lines = [...this.#requests.toArray(), ...this.#stages.toArray()];
    const report = buildReport(lines, { budgets, taskIdleMs: tasks.idleMs });
    const part =
      seen > KEPT_LINES
        ? `This covers the latest ${formatCount(KEPT_LINES)} of ${formatCount(seen)} requests.\n`
        : '';
    const more = log === null ? '' : `For the whole log: tailspan report ${shellWord(printable(log.dir))}\n`;
    const section = summarySection(report);
    const isThin = section.table?.rows.some(([, ...figures]) => figures.join().includes('*'));
    return `\n${renderText([{ ...section, notes: isThin ? [THIN_NOTE] : [] }])}${part}${more}`;
  }
}

function shellWord(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
