// Our own files are written in order of time, so a glance tells when one ends. No other file is judged unread.
import { open } from 'node:fs/promises';
import { basename } from 'node:path';
import type { LogFilter } from './filter.ts';
import type { LogFile } from './log-files.ts';
import { glancedEpochMs } from './sieve.ts';

const OWN_NAME = /^tailspan-(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(\d{3})Z-[\da-f]{8}\.jsonl(?:\.gz)?$/;
const GLANCES = 5;
const GLANCE_BYTES = 16 * 1024;
/** How far out of order lines can be: one waits for its token estimate, or the system clock is set back. */
const DISORDER_MS = 5 * 60_000;

/** When one of our own files was begun, by its name, or null for any other file. */
export function begunEpochMs({ path }: LogFile): number | null {
  const [, year, month, day, hour, minute, second, ms] = OWN_NAME.exec(basename(path)) ?? [];
  return Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}.${ms}Z`) || null;
}

/** False for a file that was written wholly outside the filter's times. */
export async function mayHold(file: LogFile, { sinceEpochMs, written }: LogFilter): Promise<boolean> {
  const since = Math.max(sinceEpochMs ?? -Infinity, written?.sinceEpochMs ?? -Infinity);
  const until = written?.untilEpochMs ?? Infinity;
  const ended = since === -Infinity && until === Infinity ? null : await lastWrittenEpochMs(file);
  return ended === null || (ended + DISORDER_MS >= since && (begunEpochMs(file) ?? 0) - DISORDER_MS < until);
}

/**
 * When the last line of one of our own files was written, or null if that is in doubt.
 * It is read from the lines, because a copy has a new modification time. Lines that are out of order,
 * or older than the file's name, show that something else was put there.
 */
async function lastWrittenEpochMs(file: LogFile): Promise<number | null> {
  const begun = begunEpochMs(file);
  if (begun === null || file.modifiedEpochMs === undefined) return null;
  // A packed file cannot be read from its end, but it was packed after its last line was written.
  if (file.path.endsWith('.gz')) return file.modifiedEpochMs >= begun ? file.modifiedEpochMs : null;
  const times = await glance(file).catch(() => []);
  let latest = begun;
  for (const time of times) {
    if (time === null || time < latest - DISORDER_MS) return null;
    latest = Math.max(latest, time);
  }
  return times.length > 0 ? latest : null;
}

/** When the lines at a few places in the file were written, from its start to its end. */
async function glance({ path }: LogFile): Promise<(number | null)[]> {
  const handle = await open(path);
  try {
    const { size } = await handle.stat();
    // Glances must not overlap, so a small file gets one, at all of it.
    const bytes = size <= GLANCES * GLANCE_BYTES ? size : GLANCE_BYTES;
    const lastPlace = size - bytes;
    const times: (number | null)[] = [];
    for (let place = 0; place < (lastPlace === 0 ? 1 : GLANCES); place++) {
      const position = Math.round((lastPlace * place) / (GLANCES - 1));
      const { buffer, bytesRead } = await handle.read(Buffer.alloc(bytes), 0, bytes, position);
      const lines = buffer.toString('latin1', 0, bytesRead).split('\n');
      const whole = lines.slice(position === 0 ? 0 : 1, -1).filter((line) => line !== '');
      if (whole.length === 0) return [];
      for (const line of whole) times.push(glancedEpochMs(line));
    }
    return times;
  } finally {
    await handle.close();
  }
}
