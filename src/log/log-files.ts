import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { UserError } from '../core/errors.ts';
import { errorCode, printable } from '../core/text.ts';
import { textOf } from './file-text.ts';
import type { LogFilter } from './filter.ts';

export const LOG_NAME = /\.jsonl(\.gz)?$/i;

/** Where made-up traffic goes, inside the default log folder, so that it is never judged along with the real. */
export const TRIAL_FOLDERS = { demo: 'tailspan-demo', sweep: 'tailspan-sweep' } as const;

const OWN_NAME = /^tailspan-(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(\d{3})Z-([\da-f]{8})\.jsonl(?:\.gz)?$/;
/** How far out of order lines can be: one waits for its token estimate, or the system clock is set back. */
const DISORDER_MS = 5 * 60_000;
/** A modification time may come from a file server's clock. */
const CLOCK_SKEW_MS = 24 * 3_600_000;

export interface LogFile {
  path: string;
  bytes: number;
  /** Absent for a pipe, which can be read only once. */
  modifiedEpochMs?: number;
  /** Its lines were written between these. Only our own files say so, and no other is judged unread. */
  begunEpochMs?: number;
  endedEpochMs?: number;
}

/**
 * The files named, and the logs in the folders named at any depth. Each log appears once.
 * A trial's folder is read only if it is named, or no other log is beside it.
 */
export async function findLogFiles(paths: readonly string[]): Promise<LogFile[]> {
  const files = new Map<string, LogFile>();
  const seen = new Set<string>();
  const visit = async (path: string, named: boolean): Promise<void> => {
    const stats = await stat(path, { bigint: true }).catch((error) => {
      // A running proxy may remove an old file between the listing and this look.
      if (named || errorCode(error) !== 'ENOENT') throw unreadable(path, error);
    });
    if (!stats || seen.has(`${stats.dev}:${stats.ino}`)) return;
    if (!stats.isDirectory() && !named && !(stats.isFile() && LOG_NAME.test(path))) return;
    // By inode, so that links neither count a file twice nor lead in circles.
    seen.add(`${stats.dev}:${stats.ino}`);
    if (!stats.isDirectory()) {
      const modified = stats.isFile() && { modifiedEpochMs: Number(stats.mtimeMs) };
      return void files.set(resolve(path), { path, bytes: Number(stats.size), ...modified });
    }
    const names = await readdir(path).catch((error) => {
      // Every mounted ext4 volume has this folder, which only root may list.
      if (!named && path.endsWith('lost+found')) return [];
      throw unreadable(path, error);
    });
    const trials = names.sort().filter((name) => Object.values<string>(TRIAL_FOLDERS).includes(name));
    const foundBefore = files.size;
    for (const name of names) if (!trials.includes(name)) await visit(join(path, name), false);
    if (files.size === foundBefore) for (const name of trials) await visit(join(path, name), false);
  };
  for (const path of paths) await visit(path, true);

  for (const [fullPath, plain] of files) {
    const packed = files.get(`${fullPath}.gz`);
    if (packed && (await beginAlike(plain.path, packed.path))) files.delete(`${fullPath}.gz`);
  }
  noteTimes(files.values());
  return [...files.values()];
}

/** A file ends when its writer begins the next. A writer's last has only its modification time, which a copy renews. */
function noteTimes(files: Iterable<LogFile>): void {
  const nextBegun = new Map<string, number>();
  for (const file of [...files].sort((a, b) => (a.path < b.path ? 1 : -1))) {
    const [, year, month, day, hour, minute, second, ms, suffix] = OWN_NAME.exec(basename(file.path)) ?? [];
    const begun = Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}.${ms}Z`);
    if (Number.isNaN(begun) || file.modifiedEpochMs === undefined) continue;
    const writer = `${dirname(file.path)} ${suffix}`;
    const ended = nextBegun.get(writer) ?? file.modifiedEpochMs + CLOCK_SKEW_MS;
    nextBegun.set(writer, begun);
    file.begunEpochMs = begun;
    if (ended > begun) file.endedEpochMs = ended;
  }
}

/** False for a file that was written wholly outside the filter's times. */
export function mayHold(file: LogFile, { sinceEpochMs, written }: LogFilter): boolean {
  const { begunEpochMs = -Infinity, endedEpochMs = Infinity } = file;
  const since = Math.max(sinceEpochMs ?? -Infinity, written?.sinceEpochMs ?? -Infinity);
  return (
    endedEpochMs + DISORDER_MS >= since && begunEpochMs - DISORDER_MS < (written?.untilEpochMs ?? Infinity)
  );
}

export function unreadable(path: string, error: unknown): UserError {
  const code = errorCode(error);
  const reason = { ENOENT: 'no such file or folder', EACCES: 'permission denied' }[code] ?? code;
  return new UserError(`cannot read ${printable(path)}: ${reason}.`);
}

/** A `.gz` beside a log is its copy, unless rotation has since begun a new log under the old name. */
async function beginAlike(plainPath: string, packedPath: string): Promise<boolean> {
  const [plain = '', packed = ''] = await Promise.all([plainPath, packedPath].map(firstText));
  return plain !== '' && (plain.startsWith(packed) || packed.startsWith(plain));
}

async function firstText(path: string): Promise<string> {
  try {
    for await (const text of textOf(path)) if (text !== '') return text;
  } catch {
    // `readLog` will meet the same fault and report it.
  }
  return '';
}
