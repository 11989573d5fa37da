import type { LogFilter } from './filter.ts';
import type { LoggedLine } from './logged-line.ts';

/** Where lines are read back from. Each method gives the lines that pass `lineTest(filter)`, and no other. */
export interface LogSource {
  /** False for a pipe. */
  canReread: boolean;
  /** Each instance's lines come in the order of their writing, to the millisecond. `onProgress` is told a share, up to 1. */
  read(
    filter: LogFilter,
    take: (line: LoggedLine) => void,
    onProgress?: (share: number) => void,
  ): Promise<LogFaults>;
  /**
   * The last written first, though instances may come one after the other.
   * `take` returns false for a line that is too old, and then gets none that was written before it.
   */
  readBack(filter: LogFilter, take: (line: LoggedLine) => boolean): Promise<void>;
}

export interface LogFaults {
  /** Lines that were neither blank nor a record. Lines of an unknown type are not among them. */
  skippedLines: number;
  /** What was left out and where, in sentences. */
  warnings: string[];
}
