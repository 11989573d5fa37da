import { mkdir, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { DEFAULT_LOG } from '../core/settings.ts';

/**
 * Records name apps, tasks and models, so a new log folder is closed to other users and hidden from git.
 * One that exists is left as its owner made it, and so is the way to it: either may hold other things.
 */
export async function makeLogFolder(dir: string): Promise<void> {
  const parent = dirname(dir);
  await (basename(parent) === DEFAULT_LOG.dir ? makeLogFolder(parent) : mkdir(parent, { recursive: true }));
  const isNew = (await mkdir(dir, { recursive: true, mode: 0o700 })) !== undefined;
  if (isNew) await writeFile(join(dir, '.gitignore'), '*\n');
}
