import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from './processes.ts';

/** Writes a config file and returns its path. */
export function configFile(content) {
  const file = join(tempDir(), 'tailspan.yaml');
  writeFileSync(file, content);
  return file;
}
