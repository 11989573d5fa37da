import { renderReport, renderReportPage } from '../analysis/documents/report-document.ts';
import { METHODS } from '../analysis/statistics.ts';
import { analyse, type LogOptions, prepare } from './analyse.ts';
import { groupKeysOf, oneOf } from './choices.ts';
import { preparePage, print, printJson, writePage } from './output.ts';

/** A report only describes, so it exits with 0 whatever its verdicts. `check` is the gate. */
export async function report(
  paths: string[],
  options: LogOptions & { by?: string; method?: string; html?: string },
): Promise<void> {
  const by = groupKeysOf(options.by ?? 'model');
  const method = oneOf('--method', METHODS, options.method ?? 'rank');
  const analysis = await prepare(paths, options);
  if (options.html !== undefined) await preparePage(options.html);
  const result = await analyse(analysis.place, { ...analysis.options, by, method });
  const summaryAt = process.stdout.isTTY ? 'end' : 'start';
  await (options.json ? printJson(result.report) : print(renderReport(result.report, summaryAt)));
  if (options.html !== undefined)
    await writePage(options.html, renderReportPage(result.report, result.plots()));
}
