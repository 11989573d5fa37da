// What a reader must know to trust a sweep's figures.

import { ENOUGH_SAMPLES, isThin } from '../analysis/statistics.ts';
import { formatDuration } from '../core/format.ts';
import { type Cell, failedCount } from './cell.ts';
import { isBrief } from './playbook.ts';
import { CELL_MEASURES, tightestSlos } from './slo.ts';
import type { SweepResult } from './sweeper.ts';
import { cellName } from './wording.ts';

export function notesOf({ cells, chains, playbook, interrupted }: SweepResult): string[] {
  const about = (applies: (cell: Cell) => boolean, text: string): string[] => {
    const names = cells.filter(applies).map(cellName);
    if (names.length === 0) return [];
    return [
      `${text} (${names.length === cells.length && names.length > 1 ? 'every cell' : names.join(', ')}).`,
    ];
  };
  const parts = [...cells, ...chains];
  const limits = tightestSlos(playbook[0]?.slos ?? []).map(
    ({ measure, p95Ms }) => `${formatDuration(p95Ms)} (${CELL_MEASURES[measure]})`,
  );
  const { p50, p95, p99 } = ENOUGH_SAMPLES;
  return [
    ...(interrupted ? ['The sweep was interrupted. This is what it had measured.'] : []),
    ...(limits.length > 0
      ? [`Goodput is the requests a second that succeeded within ${limits.join(' and ')}.`]
      : []),
    ...(parts.some((part) => failedCount(part) > 0)
      ? [
          '! marks a figure from a row with failures. It leaves out those that failed fast, so it looks better than the row was.',
        ]
      : []),
    ...(parts.some(({ measures }) => Object.values(measures).some((summary) => isThin(summary, 'p99')))
      ? [`* marks a percentile from too few samples: p50 needs ${p50}, p95 ${p95} and p99 ${p99}.`]
      : []),
    ...about(
      (cell) => cell.tokens.estimated,
      '~ marks an estimate: the server did not report its token counts',
    ),
    ...about(
      (cell) => cell.partial,
      'A cell that was cut short lacks its slowest requests and is not judged',
    ),
    ...about(
      (cell) => cell.generatorLimited,
      'The load generator itself was the limit, out of CPU or sockets: the server may do better',
    ),
    ...about(
      (cell) => cell.heldBack > 0,
      '--max-in-flight was reached, so requests were sent late. Their times count from when they were due',
    ),
    ...about(
      isBrief,
      'Requests arrived too briefly for the load to build up, so a longer --duration may do worse',
    ),
    ...about(
      (cell) => !cell.partial && cell.requests < (cell.concurrency ?? 0),
      'Fewer requests were measured than were open at once, so throughput is rough',
    ),
    ...about(
      (cell) => cell.unmeasured.failed > 0 && failedCount(cell) === 0,
      'Warm-up or cool-down requests failed, although no measured one did',
    ),
    ...about(
      ({ tokens, outcomes }) => tokens.output < ((outcomes.ok ?? 0) * tokens.outputLimit) / 2,
      'Replies averaged under half of the output size asked for',
    ),
    ...about(
      (cell) => cell.cutPrompts > 0,
      'The server counted far fewer input tokens than were sent, so it cut the prompts short and whole ones will be slower. Raise its context length',
    ),
    ...about(
      ({ tokens }) => tokens.cached > tokens.input / 2,
      "Over half of the prompts' tokens came from the server's cache, so new prompts may be slower",
    ),
  ];
}
