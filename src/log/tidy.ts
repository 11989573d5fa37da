// Keeps a log folder to its size and age. Processes with different configs can share one, so a limit that
// nobody wrote must never undo one that somebody did.
import { readdir, readFile, rm, stat, unlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { DEFAULT_LOG, type LogSettings } from '../core/settings.ts';
import { errorCode } from '../core/text.ts';

/** Each process writes its own files, so several can share a folder with no lock and no torn line in the middle. */
const OWN_FILE = /^tailspan-\d{8}T\d{9}Z-[\da-f]{8}\.jsonl$/;
/** Holds a written limit in bytes, where that is larger than the default. */
const LIMIT_FILE = '.max-size';
/** More than a few processes can leave under the default limit, each with one file too many. */
const BEYOND_DEFAULT_BYTES = 1.2 * DEFAULT_LOG.maxBytes;
/** A process that is killed before its first request leaves an empty file. */
const EMPTY_FILE_LIFE_MS = 24 * 3_600_000;

interface Retention extends LogSettings {
  /** What the file in use can grow to. */
  fileBytes: number;
  /** How the names of this process's files end. */
  suffix: string;
}

interface FoundFile {
  path: string;
  size: number;
  mtimeMs: number;
}

export class Tidier {
  readonly #retention: Retention;
  #wasBeyondDefault: boolean | undefined;

  constructor(retention: Retention) {
    this.#retention = retention;
  }

  /** Deletes those of our files that were last written too long ago, and then the oldest until the rest fit. */
  async tidy(nowEpochMs: number, pathInUse: string | undefined): Promise<void> {
    const { dir, maxAgeMs = Number.POSITIVE_INFINITY, fileBytes } = this.#retention;
    const files = await oldestFirst(dir, pathInUse);
    const { maxBytes, limited } = await this.#sizeLimit(files);
    let excess = bytesOf(limited) + fileBytes - maxBytes;
    const mayGo = new Set(limited);
    for (const file of files) {
      const ageMs = nowEpochMs - file.mtimeMs;
      const isExcess = excess > 0 && mayGo.has(file);
      if (!(file.size === 0 ? ageMs > EMPTY_FILE_LIFE_MS : isExcess || ageMs > maxAgeMs)) continue;
      await unlink(file.path).catch(() => {});
      if (isExcess) excess -= file.size;
    }
  }

  /** The limit that holds, and the files that it holds for. */
  async #sizeLimit(files: FoundFile[]): Promise<{ maxBytes: number; limited: FoundFile[] }> {
    const { dir, maxBytes, suffix } = this.#retention;
    // A full disk must not stop the deleting that would make room.
    if (maxBytes !== undefined) await noteLimit(dir, maxBytes).catch(() => {});
    const written = maxBytes ?? (await notedLimit(dir));
    if (typeof written === 'number') return { maxBytes: written, limited: files };
    // Earlier releases left no note, so only the folder's size shows that it is kept under a larger limit.
    this.#wasBeyondDefault ??= bytesOf(files) > BEYOND_DEFAULT_BYTES;
    const isUnknown = written === 'unreadable' || this.#wasBeyondDefault;
    const limited = isUnknown ? files.filter(({ path }) => path.endsWith(suffix)) : files;
    return { maxBytes: DEFAULT_LOG.maxBytes, limited };
  }
}

const bytesOf = (files: readonly FoundFile[]): number => files.reduce((sum, { size }) => sum + size, 0);

/** The files in a folder that tailspan wrote. */
export async function oldestFirst(dir: string, pathInUse?: string): Promise<FoundFile[]> {
  const files: FoundFile[] = [];
  for (const name of (await readdir(dir)).filter((entry) => OWN_FILE.test(entry)).sort()) {
    const path = join(dir, name);
    // Another process may have just deleted it.
    const found = path === pathInUse ? null : await stat(path).catch(() => null);
    if (found?.isFile()) files.push({ path, size: found.size, mtimeMs: found.mtimeMs });
  }
  return files.sort((a, b) => a.mtimeMs - b.mtimeMs);
}

async function noteLimit(dir: string, maxBytes: number): Promise<void> {
  const path = join(dir, LIMIT_FILE);
  if (maxBytes <= DEFAULT_LOG.maxBytes) await rm(path, { force: true });
  else if (Number.isFinite(maxBytes)) await writeFile(path, `${maxBytes}\n`);
}

async function notedLimit(dir: string): Promise<number | 'none' | 'unreadable'> {
  try {
    const maxBytes = Number(await readFile(join(dir, LIMIT_FILE), 'utf8'));
    return maxBytes > DEFAULT_LOG.maxBytes ? maxBytes : 'unreadable';
  } catch (error) {
    return errorCode(error) === 'ENOENT' ? 'none' : 'unreadable';
  }
}
