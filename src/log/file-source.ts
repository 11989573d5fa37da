import { printable } from '../core/text.ts';
import { findLogFiles } from './log-files.ts';
import { readBack } from './read-back.ts';
import { readLog } from './reader.ts';
import type { LogSource } from './source.ts';

/** The log in some files and folders. */
export async function fileSource(paths: readonly string[]): Promise<LogSource> {
  const files = await findLogFiles(paths);
  const warnings = [`no *.jsonl or *.jsonl.gz file in ${printable(paths.join(', '))}.`];
  return {
    canReread: files.every((file) => file.modifiedEpochMs !== undefined),
    read: async (...how) => (files.length > 0 ? readLog(files, ...how) : { skippedLines: 0, warnings }),
    readBack: (...how) => readBack(files, ...how),
  };
}
