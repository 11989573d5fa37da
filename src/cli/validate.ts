import { loadSettings } from '../config/load.ts';
import { UserError } from '../core/errors.ts';
import { counted } from '../core/format.ts';
import { type Budget, MATCH_KEYS } from '../core/settings.ts';
import { printable } from '../core/text.ts';
import { readCertificate } from '../proxy/certificate.ts';
import { notice, print } from './output.ts';
import { checkUpstreamUrls } from './upstream-urls.ts';

/** Loads the file as `serve` would in this environment. A bad one throws, with every error in the message. */
export async function validate(file: string): Promise<void> {
  const settings = loadSettings({ config: file });
  const { upstreams, budgets, tls } = settings;
  const warnings = checkUpstreamUrls(settings, process.env);
  try {
    if (tls !== null) readCertificate(tls);
  } catch (error) {
    // A file is often checked far from the machine that holds its key.
    if (!(error instanceof UserError)) throw error;
    warnings.push(error.message);
  }
  for (const [index, budget] of budgets.entries()) {
    const earlier = budgets.slice(0, index).findIndex((other) => covers(other, budget));
    if (earlier < 0) continue;
    warnings.push(
      `budgets[${index}] is never used, since budgets[${earlier}] comes first and matches all that it does.`,
    );
  }
  for (const warning of warnings) notice(`warning: ${warning}`);
  const contents = `${counted(upstreams.length, 'upstream')}, ${counted(budgets.length, 'budget')}`;
  await print(`${printable(file)} is valid: ${contents}.\n`);
}

/** Errs towards no: it sees only globs that are absent, equal, or a stem and a star. */
function covers({ match: wide }: Budget, { match: narrow }: Budget): boolean {
  if ((wide.stage === undefined) !== (narrow.stage === undefined)) return false;
  return MATCH_KEYS.every((key) => {
    const [outer, inner] = [wide[key] ?? '*', narrow[key] ?? '*'];
    return outer === inner || (outer.endsWith('*') && inner.startsWith(outer.slice(0, -1)));
  });
}
