import { loadSettings } from '../config/load.ts';
import { EXIT, UserError } from '../core/errors.ts';
import { counted } from '../core/format.ts';
import { type Budget, MATCH_KEYS } from '../core/settings.ts';
import { printable } from '../core/text.ts';
import { readCertificate } from '../proxy/certificate.ts';
import { checkUpstreamUrls } from './upstream-urls.ts';

/** Loads the file as `serve` would in this environment. A bad one throws, with every error in the message. */
export async function validate(file: string): Promise<number> {
  const settings = loadSettings({ config: file });
  const { upstreams, budgets, tls } = settings;
  for (const warning of checkUpstreamUrls(settings, process.env))
    process.stderr.write(`warning: ${warning}\n`);
  try {
    if (tls !== null) readCertificate(tls);
  } catch (error) {
    // A file is often checked far from the machine that holds its key.
    if (!(error instanceof UserError)) throw error;
    process.stderr.write(`warning: ${error.message}\n`);
  }
  for (const [index, budget] of budgets.entries()) {
    const earlier = budgets.slice(0, index).findIndex((other) => covers(other, budget));
    if (earlier < 0) continue;
    process.stderr.write(
      `warning: budgets[${index}] is never used, since budgets[${earlier}] comes first and matches all that it does.\n`,
    );
  }
  process.stdout.write(
    `${printable(file)} is valid: ${counted(upstreams.length, 'upstream')}, ${counted(budgets.length, 'budget')}.\n`,
  );
  return EXIT.ok;
}

/** Errs towards no: it sees only globs that are absent, equal, or a stem and a star. */
function covers({ match: wide }: Budget, { match: narrow }: Budget): boolean {
  if ((wide.stage === undefined) !== (narrow.stage === undefined)) return false;
  return MATCH_KEYS.every((key) => {
    const [outer, inner] = [wide[key] ?? '*', narrow[key] ?? '*'];
    return outer === inner || (outer.endsWith('*') && inner.startsWith(outer.slice(0, -1)));
  });
}
