// Runs in a worker thread, with its own copy of the latest lines.
import { parentPort } from 'node:worker_threads';
import type { LogLine } from '../../core/record.ts';
import type { RequestMeasure } from '../../core/samples.ts';
import { Ledger } from '../analysis/ledger.ts';
import { buildReport } from '../analysis/report.ts';
import { LatestLines } from './latest-lines.ts';
import { type TailOptions, tailsOf } from './tails.ts';
import type { Tails } from './views.ts';

/** The live page says how things stand now, so it judges only the latest samples. */
const VERDICT_WINDOW = 200;

/** The whole report, or the page's figures for a measure. */
export type FiguresRequest = 'report' | RequestMeasure;

type FigureOptions = Pick<TailOptions, 'budgets' | 'taskIdleMs'>;

/** Only a question is answered, with JSON text. */
export type FiguresWorkerInput = { lines: LogLine[] } | ({ question: FiguresRequest } & FigureOptions);

const latest = new LatestLines();

parentPort?.on('message', (message: FiguresWorkerInput) => {
  if ('lines' in message) {
    for (const line of message.lines) latest.add(line);
    return;
  }
  const { question, ...options } = message;
  const lines = latest.since(null);
  const answer =
    question === 'report'
      ? buildReport(lines, { ...options, window: VERDICT_WINDOW, findings: false })
      : liveTails(lines, question, options);
  parentPort?.postMessage(JSON.stringify(answer));
});

function liveTails(lines: readonly LogLine[], measure: RequestMeasure, options: FigureOptions): Tails {
  const ledger = new Ledger(options);
  for (const line of lines) ledger.add(line);
  return tailsOf(ledger, { ...options, window: VERDICT_WINDOW, leastSamples: VERDICT_WINDOW })(measure);
}
