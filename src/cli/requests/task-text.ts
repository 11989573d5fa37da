// What `show` prints of a task or trace: where its time went, then its calls and the pauses between them.
import { left, right } from '../../analysis/documents/document.ts';
import { renderTable } from '../../analysis/documents/text.ts';
import { counted, formatDuration } from '../../core/format.ts';
import type { Budget } from '../../core/settings.ts';
import {
  durationOf,
  pauseName,
  runText,
  stagesText,
  startOf,
  type TaskRun,
} from '../../explain/task-time.ts';
import type { LoggedRequest } from '../../log/logged-line.ts';
import { paragraphs } from './request-text.ts';
import { whyLogged } from './why-logged.ts';

const WATERFALL_WIDTH = 24;
const COLUMNS = [
  ...right('call'),
  ...['id', 'model', 'outcome'].map(left),
  ...right('began', 'first token', 'total'),
  ...['', ''].map(left),
];

export function taskText(run: TaskRun<LoggedRequest>, budgets: readonly Budget[] | undefined): string {
  const { calls, pauses, startedAtEpochMs, endedAtEpochMs } = run;
  const wholeMs = endedAtEpochMs - startedAtEpochMs;
  const column = (ms: number): number =>
    Math.min(WATERFALL_WIDTH - 1, Math.floor((ms / wholeMs) * WATERFALL_WIDTH) || 0);
  const bar = (mark: string, fromMs: number, ms: number): string =>
    ' '.repeat(column(fromMs)) + mark.repeat(column(fromMs + ms) - column(fromMs) + 1);
  const rows = calls.flatMap((call, index) => {
    const startMs = startOf(call) - startedAtEpochMs;
    const times = [startMs, call.firstTokenMs, call.totalMs].map(formatDuration);
    const names = [String(index + 1), call.id, call.model ?? call.path, call.outcome];
    const own = [...names, ...times, bar('█', startMs, durationOf(call)), ''];
    const pause = pauses.get(call);
    if (pause === undefined) return [own];
    const endMs = startMs + durationOf(call);
    const pauseTimes = [formatDuration(endMs), '', formatDuration(pause.ms)];
    const what = [pauseName(pause), stagesText(pause.stages)].filter(Boolean).join(', with ');
    return [own, ['', '', '', '', ...pauseTimes, bar('░', endMs, pause.ms), what]];
  });
  const from = startedAtEpochMs === 0 ? '' : `, from ${new Date(startedAtEpochMs).toISOString()}`;
  return paragraphs([
    [runText(run)],
    [`${counted(calls.length, 'call')} in ${formatDuration(wholeMs)}${from}`],
    renderTable(COLUMNS, rows, Number.POSITIVE_INFINITY).split('\n'),
    calls.flatMap((call, index) => {
      const { cause, text } = whyLogged(call, budgets);
      return cause ? [`Call ${index + 1} (${cause}): ${text}`] : [];
    }),
  ]);
}
