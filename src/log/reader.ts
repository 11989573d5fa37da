import { errorCode, printable } from '../core/text.ts';
import { textOf } from './file-text.ts';
import { type LogFilter, lineTest } from './filter.ts';
import { type LogFile, mayHold, unreadable } from './log-files.ts';
import type { LoggedLine } from './logged-line.ts';
import { LineParser } from './parse-line.ts';
import { sieveOf } from './sieve.ts';
import type { LogFaults } from './source.ts';

/** A record is a few KB at most. A longer line than this is skipped without being kept. */
const MAX_LINE_LENGTH = 1024 * 1024;
const MAX_PLACES_NAMED = 3;

/** Streams the lines that pass to `onLine`, file by file. */
export async function readLog(
  files: readonly LogFile[],
  filter: LogFilter,
  onLine: (line: LoggedLine) => void,
  onProgress?: (share: number) => void,
): Promise<LogFaults> {
  const parser = new LineParser();
  const warnings: string[] = [];
  const places: string[] = [];
  let skippedLines = 0;
  let unknownLines = 0;
  const wanted = files.filter((file) => mayHold(file, filter));
  const [sieve, passes] = [sieveOf(filter), lineTest(filter)];
  const totalBytes = wanted.reduce((sum, { bytes }) => sum + bytes, 0);
  let bytesDone = 0;

  for (const { path, bytes } of wanted) {
    let lineNumber = 0;
    const take = (text: string): void => {
      lineNumber++;
      // This also trims a byte order mark, which joined files have in the middle.
      const trimmed = text.trim();
      if (trimmed === '' || !sieve(trimmed)) return;
      if (lineNumber === 1 && trimmed.startsWith('[')) {
        warnings.push(`${printable(path)} looks like a JSON array. Make it a log with: jq -c '.[]'`);
      }
      const line = text.length > MAX_LINE_LENGTH ? 'broken' : parser.parse(trimmed);
      if (line === 'unknown') unknownLines++;
      else if (line !== 'broken') {
        if (passes(line)) onLine(line);
      } else if (++skippedLines <= MAX_PLACES_NAMED) places.push(`${printable(path)}:${lineNumber}`);
    };
    const fault = await forEachLine(
      path,
      take,
      (read) => totalBytes > 0 && onProgress?.((bytesDone + read) / totalBytes),
    );
    bytesDone += bytes;
    if (fault) warnings.push(`${printable(path)} ${fault}; ${lineNumber} of its lines were read.`);
  }

  if (skippedLines > 0) {
    const where = places.join(', ') + (skippedLines > places.length ? ' and more' : '');
    const what = skippedLines === 1 ? '1 line that is' : `${skippedLines} lines that are`;
    warnings.push(`skipped ${what} not a whole JSON record with a "type": ${where}.`);
  }
  if (unknownLines > 0)
    warnings.push(`lines of a type that this release does not know, ignored: ${unknownLines}.`);
  if (parser.badFields.size > 0) {
    const fields = [...parser.badFields].map(([field, times]) => `${field} (${times})`).join(', ');
    warnings.push(`values of the wrong type or out of range, taken as null: ${fields}.`);
  }
  return { skippedLines, warnings };
}

/** Returns what is wrong with a file that could be read only in part. */
export async function forEachLine(
  path: string,
  take: (line: string) => void,
  onBytes?: (soFar: number) => void,
): Promise<string | null> {
  let rest = '';
  let afterReturn = false;
  let fault: string | null = null;
  try {
    for await (const piece of textOf(path, onBytes)) {
      const text = afterReturn && piece.startsWith('\n') ? piece.slice(1) : piece;
      afterReturn = piece.endsWith('\r');
      const lines = text.split(text.includes('\r') ? /\r\n?|\n/ : '\n');
      lines[0] = rest.length > MAX_LINE_LENGTH ? rest : rest + lines[0];
      rest = lines.pop() ?? '';
      for (const line of lines) take(line);
    }
  } catch (error) {
    const code = errorCode(error);
    if (code.startsWith('Z_')) fault = 'is a damaged or unfinished gzip file';
    else if (code === 'ENOENT') fault = 'was removed meanwhile';
    else throw error instanceof Error && 'syscall' in error ? unreadable(path, error) : error;
  }
  if (rest !== '') take(rest);
  return fault;
}
