// The timed calls of Anish Singh Walia's tail-latency study (see ../shared/study), as log records.
import { readFileSync } from 'node:fs';
import { requestRecord, toJsonl } from './log-lines.ts';
import { shared } from './needs.ts';

const START = Date.parse('2026-07-27T08:00:00Z');

export function rowsOf(...path) {
  const [header, ...lines] = readFileSync(shared(...path), 'utf8')
    .trim()
    .split(/\r?\n/);
  const names = header.split(',');
  const cellOf = (text) => (text === '' ? null : Number.isNaN(Number(text)) ? text : Number(text));
  return lines.map((line) =>
    Object.fromEntries(line.split(',').map((text, at) => [names[at], cellOf(text)])),
  );
}

/**
 * One request record for each call, laid end to end in time. `app` is `single` or `chain`; `inFlight` is the
 * concurrency of a single call and null in a chain. A chain is a task that lasts exactly its recorded total.
 */
export function studyCalls() {
  const chainTotals = new Map(
    rowsOf('study', 'chains.csv').map((row) => [`${row.model}/${row.chain}`, row.total_ms]),
  );
  let now = START;
  let chainStart = START;
  return rowsOf('study', 'calls.csv').map((row, index) => {
    const task = row.phase === 'chain' ? `${row.model}/${row.chain}` : null;
    if (row.step === 0) chainStart = now;
    let totalMs = row.total_ms;
    let at = now;
    if (row.step === 9) {
      // A record's time is in whole milliseconds, so the last call takes up the fraction.
      at = chainStart + Math.round(chainTotals.get(task) - totalMs);
      totalMs = Number((chainStart - at + chainTotals.get(task)).toFixed(1));
    }
    now = Math.round(at + totalMs);
    const timed = row.ttft_ms !== null && row.completion_tokens !== null;
    return requestRecord({
      id: `study-${index}`,
      at: new Date(at).toISOString(),
      model: row.model,
      responseModel: row.model,
      app: row.phase,
      task,
      taskSource: task && 'header',
      inFlight: row.concurrency,
      firstTokenMs: row.ttft_ms,
      firstContentMs: row.ttft_ms,
      lastTokenMs: row.ttft_ms === null ? null : totalMs,
      flushMs: totalMs,
      totalMs,
      inputTokens: row.prompt_tokens,
      outputTokens: row.completion_tokens,
      tokenSource: row.completion_tokens === null ? null : 'reported',
      // The study's own definition, which counts the first token too.
      tokensPerSecond: timed ? (1000 * row.completion_tokens) / (row.total_ms - row.ttft_ms) : null,
    });
  });
}

/** The same calls as the text of a `.jsonl` file. */
export const studyLog = () => toJsonl(studyCalls());
