// Lets `npm test` and `npm run demo` work on a fresh clone: installs what is missing, then builds.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const installed =
  modifiedAt('node_modules/typescript') > 0 &&
  modifiedAt('node_modules/.package-lock.json') >= modifiedAt('package-lock.json');

if (!installed) {
  console.error('Installing dependencies…');
  execSync('npm ci --include=dev --ignore-scripts --no-audit --no-fund', { stdio: ['ignore', 2, 2] });
}
await import('./build.mjs');
