import { readdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { UserError } from '../core/errors.ts';
import { errorCode, printable } from '../core/text.ts';
import { textOf } from './file-text.ts';

export const LOG_NAME = /\.jsonl(\.gz)?$/i;

/** Where made-up traffic goes, inside the default log folder, so that it is never judged along with the real. */
export const TRIAL_FOLDERS = { demo: 'tailspan-demo', sweep: 'tailspan-sweep' } as const;

export interface LogFile {
  path: string;
  bytes: number;
  /** Absent for a pipe, which can be read only once. */
  modifiedEpochMs?: number;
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
  return [...files.values()];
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
