import { spawnSync } from 'node:child_process';
import { accessSync, constants, existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** A path in the public data that lies beside the checkout. */
export const shared = (...parts) => join(ROOT, '..', 'shared', ...parts);

/** A program's full path, or null if it is not on PATH. */
export function which(program) {
  for (const dir of (process.env.PATH ?? '').split(delimiter)) {
    try {
      accessSync(join(dir, program), constants.X_OK);
      return join(dir, program);
    } catch {}
  }
  return null;
}

const hasNamespaces = () => spawnSync('unshare', ['-rnm', 'ip', 'link', 'set', 'lo', 'up']).status === 0;

/**
 * A suite that needs programs, public data or Linux's namespaces. Without them it skips and says why;
 * under REQUIRE_ALL_SUITES, as in CI, it fails instead. `body` runs only when all is there.
 */
export function describeWith({ programs = [], data = [], namespaces = false }, name, body) {
  const missing = [
    ...programs.filter((program) => which(program) === null).map((program) => `${program} on PATH`),
    ...data.filter((path) => !existsSync(shared(path))).map((path) => `../shared/${path}`),
    ...(namespaces && !hasNamespaces() ? ['`ip`, and `unshare` with the right to make namespaces'] : []),
  ];
  if (missing.length === 0) return describe(name, body);
  const reason = `needs ${missing.join(' and ')}`;
  test(name, (context) => {
    if (process.env.REQUIRE_ALL_SUITES) throw new Error(`This suite may not skip, but it ${reason}.`);
    process.stderr.write(`skipped: ${name} (${reason})\n`);
    context.skip(reason);
  });
}
