import type { Clock } from '../core/clock.ts';
import { formatDuration } from '../core/format.ts';
import type { AttemptRecord, OpenRecord, RequestRecord, StallRecord } from '../core/record.ts';
import type { Losses, Sink, WatchedRequest } from '../core/sink.ts';
import { printable } from '../core/text.ts';
import { whyStalled } from '../explain/why.ts';
import type { StandardStream } from '../internals/terminal-stream.ts';
import { LineWriter } from './line-writer.ts';

export interface TerminalStreams {
  /** Gets a line for each finished request, unless null. */
  requests: StandardStream | null;
  /** Gets stalls and warnings. */
  notices: StandardStream;
}

export class TerminalSink implements Sink {
  readonly name = 'terminal';
  readonly #requests: LineWriter | null;
  readonly #notices: LineWriter;

  constructor({ requests, notices }: TerminalStreams, clock: Clock, losses: Losses) {
    const onDropped = (lines: number): void =>
      losses.dropped(this.name, lines, 'the output is closed or not read');
    this.#notices = new LineWriter(notices, clock, onDropped);
    this.#requests =
      requests === notices ? this.#notices : requests && new LineWriter(requests, clock, onDropped);
  }

  notice(message: string): void {
    this.#notices.write(`tailspan: ${message}`);
    void this.#notices.flush();
  }

  onStall(stall: StallRecord, request: WatchedRequest, soFar: OpenRecord): void {
    const { at, kind, model, budget, id, traceId, replica, providerRequestId } = stall;
    const name = `${model ?? request.api}${request.app === null ? '' : ` for ${request.app}`}`;
    const where = replica === null ? '' : ` at ${replica}`;
    const theirId = providerRequestId === null ? '' : `, provider's id ${providerRequestId}`;
    const ids = `budget ${budget}, id ${id}, trace ${traceId}${theirId}`;
    const { text } = whyStalled(stall, soFar);
    this.#notices.write(printable(`${timeOf(at)} STALL ${kind}  ${name}${where}: ${text} (${ids})`));
  }

  onRecord(record: RequestRecord): void {
    this.#requests?.write(requestLine(record));
  }

  async close(): Promise<void> {
    await Promise.all([this.#requests?.flush(), this.#notices.flush()]);
  }
}

function requestLine(record: RequestRecord): string {
  const { firstTokenMs, inputTokens, outputTokens, tokensPerSecond, stalls, error } = record;
  const parts = [
    `${timeOf(record.at)} ${record.status ?? '---'} ${record.outcome}${error === null ? '' : ` (${error})`}`,
    printable(record.model ?? `${record.method} ${record.path}`).padEnd(16),
  ];
  if (firstTokenMs !== null) parts.push(`first token ${formatDuration(firstTokenMs).padStart(6)}`);
  parts.push(`total ${formatDuration(record.totalMs).padStart(6)}`);
  if (record.tokenSource !== null) {
    const estimated = record.tokenSource === 'estimated' ? ' (estimated)' : '';
    parts.push(`tokens ${inputTokens ?? '-'} in, ${outputTokens ?? '-'} out${estimated}`);
  }
  if (tokensPerSecond !== null) parts.push(`${tokensPerSecond}/s`);
  if (stalls.length > 0) parts.push(`stalled: ${stalls.map(({ kind }) => kind).join(', ')}`);
  if (record.attempts) parts.push(`attempts: ${printable(record.attempts.map(attemptWords).join(', '))}`);
  else if (record.replica !== null) parts.push(`replica ${printable(record.replica)}`);
  return parts.join('  ');
}

/** Such as `gpu-1:8000 slow` and `gpu-2:8000 won`. A loser is described by why the next one began. */
function attemptWords(attempt: AttemptRecord, index: number, all: AttemptRecord[]): string {
  const result =
    attempt.won && attempt.outcome === 'ok' ? 'won' : (all[index + 1]?.reason ?? attempt.outcome);
  return `${attempt.replica ?? `#${index + 1}`} ${result}${attempt.error === null ? '' : ` (${attempt.error})`}`;
}

/** The time of day, in UTC like the log. */
function timeOf(at: string): string {
  return `${at.slice(11, 19)}Z`;
}
