import type { Clock } from '../core/clock.ts';
import { formatDuration } from '../core/format.ts';
import type { RequestRecord, StallKind, StallRecord } from '../core/record.ts';
import type { Call, Losses, Sink } from '../core/sink.ts';
import { printable } from '../core/text.ts';

const BATCH_MS = 50;
/** What may wait for a reader that has stopped. */
const MAX_UNREAD_BYTES = 1e6;

const STALL_PHRASES: Record<StallKind, string> = {
  first_token: 'no first token',
  gap: 'tokens have stopped',
  trickle: 'tokens are only trickling',
  total: 'still open',
  client: 'the client is not reading',
};

/** Writes lines to stdout or stderr in batches. A closed or unread stream loses lines and holds nothing up. */
export class LineWriter {
  readonly #stream: NodeJS.WriteStream;
  readonly #clock: Clock;
  readonly #onDropped: (lines: number) => void;
  #lines: string[] = [];

  constructor(stream: NodeJS.WriteStream, clock: Clock, onDropped: (lines: number) => void) {
    this.#stream = stream.on('error', () => {});
    this.#clock = clock;
    this.#onDropped = onDropped;
    // Node writes to a terminal synchronously, so Ctrl-S or a stuck SSH session would stop every stream.
    // It has no public switch for that.
    const { _handle: handle } = stream as { _handle?: { setBlocking?(blocking: boolean): void } };
    if (process.platform !== 'win32') handle?.setBlocking?.(false);
  }

  write(line: string): void {
    if (this.#lines.push(line) === 1) this.#clock.after(BATCH_MS, () => void this.flush());
  }

  /** Settles when the lines so far have been written or dropped. */
  flush(): Promise<void> {
    const lines = this.#lines;
    this.#lines = [];
    return new Promise((resolve) => {
      const done = (failed: unknown): void => {
        if (failed) this.#onDropped(lines.length);
        resolve();
      };
      if (lines.length === 0) resolve();
      else if (this.#stream.writableLength > MAX_UNREAD_BYTES) done(true);
      else this.#stream.write(`${lines.join('\n')}\n`, done);
    });
  }
}

export interface TerminalStreams {
  /** Gets a line for each finished request, unless null. */
  requests: NodeJS.WriteStream | null;
  /** Gets stalls and warnings. */
  notices: NodeJS.WriteStream;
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

  onStall({ at, kind, atMs, model, budget, id, traceId }: StallRecord, call: Call): void {
    const name = `${model ?? call.api}${call.app === null ? '' : ` for ${call.app}`}`;
    const what = `${STALL_PHRASES[kind]}, ${formatDuration(atMs)} in`;
    this.#notices.write(
      printable(
        `${timeOf(at)} STALL ${kind}  ${name}: ${what} (budget ${budget}, id ${id}, trace ${traceId})`,
      ),
    );
  }

  onRecord(record: RequestRecord): void {
    this.#requests?.write(requestLine(record));
  }

  async close(): Promise<void> {
    await Promise.all([this.#requests?.flush(), this.#notices.flush()]);
  }
}

export function requestLine(record: RequestRecord): string {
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
  return parts.join('  ');
}

/** The time of day, in UTC like the log. */
function timeOf(at: string): string {
  return `${at.slice(11, 19)}Z`;
}
