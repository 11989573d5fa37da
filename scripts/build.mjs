// Compiles src/ into dist/. Prints only to stderr, so that `npm pack` and `demo` keep stdout.
import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', '.', '--noCheck'], {
  stdio: ['ignore', 2, 2],
});
chmodSync('dist/cli/main.js', 0o755);
