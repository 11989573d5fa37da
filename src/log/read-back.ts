// Reads log files from their ends, for a reader that wants only the latest of a large log.
import { type FileHandle, open } from 'node:fs/promises';
import { errorCode } from '../core/text.ts';
import { type LogFilter, lineTest, writtenEpochMs } from './filter.ts';
import { type LogFile, mayHold, unreadable } from './log-files.ts';
import type { LoggedLine } from './logged-line.ts';
import { LineParser } from './parse-line.ts';
import { forEachLine } from './reader.ts';
import { type Sieve, sieveOf } from './sieve.ts';

const BLOCK_BYTES = 1024 * 1024;
const MAX_LINES_KEPT = 50_000;
const NEWLINE = 10;

export async function readBack(
  files: readonly LogFile[],
  filter: LogFilter,
  take: (line: LoggedLine) => boolean,
): Promise<void> {
  // Packing or copying a file renews its modification time, so the time in its name comes first.
  const timeOf = (file: LogFile): number => file.begunEpochMs ?? file.modifiedEpochMs ?? 0;
  const parser = new LineParser();
  let left = filter;
  eachFile: for (const file of files.toSorted((a, b) => timeOf(a) - timeOf(b)).reverse()) {
    if (!mayHold(file, left)) continue;
    const [sieve, passes] = [sieveOf(left), lineTest(left)];
    for await (const texts of textsFromEnd(file.path, sieve)) {
      for (const text of texts.reverse()) {
        const line = parser.parse(text);
        if (typeof line === 'string' || !passes(line) || take(line)) continue;
        left = { ...left, written: { ...left.written, sinceEpochMs: writtenEpochMs(line) || undefined } };
        continue eachFile;
      }
    }
  }
}

/** The lines that the sieve keeps, in runs, the last run first. */
async function* textsFromEnd(path: string, sieve: Sieve): AsyncGenerator<string[]> {
  let handle: FileHandle | undefined;
  try {
    handle = await open(path);
    const { buffer: start } = await handle.read(Buffer.alloc(2), 0, 2, 0);
    yield* start.toString() === '{"' ? blocksFromEnd(handle, sieve) : passesFromEnd(path, sieve);
  } catch (error) {
    // A running proxy may have removed it meanwhile.
    if (errorCode(error) !== 'ENOENT') throw unreadable(path, error);
  } finally {
    await handle?.close();
  }
}

async function* blocksFromEnd(handle: FileHandle, sieve: Sieve): AsyncGenerator<string[]> {
  for (let end = (await handle.stat()).size; end > 0; ) {
    const from = Math.max(0, end - BLOCK_BYTES);
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(end - from), 0, end - from, from);
    // The line that the block's start cuts is read with the next block, unless it is too long for any.
    const firstWhole = from === 0 ? 0 : buffer.subarray(0, bytesRead).indexOf(NEWLINE) + 1;
    end = firstWhole > 0 && firstWhole < bytesRead ? from + firstWhole : from;
    yield buffer
      .toString('utf8', firstWhole, bytesRead)
      .split('\n')
      .filter((text) => text !== '' && sieve(text));
  }
}

/** A packed or UTF-16 file can be read only from its start, so each pass holds the run before the last one. */
async function* passesFromEnd(path: string, sieve: Sieve): AsyncGenerator<string[]> {
  for (let end = Infinity; end > 0; ) {
    const ring: string[] = [];
    let count = 0;
    await forEachLine(path, (text) => {
      // A copy, since a slice would keep alive all that was read with it.
      if (count < end && text !== '' && sieve(text))
        ring[count++ % MAX_LINES_KEPT] = Buffer.from(text.trim()).toString();
    });
    end = count - ring.length;
    yield ring.splice(count % MAX_LINES_KEPT).concat(ring);
  }
}
