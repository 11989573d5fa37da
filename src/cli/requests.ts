// `tailspan requests`: the records of a log that match, as a table, JSON lines or CSV.
import { badFlag, UserError } from '../core/errors.ts';
import { OUTCOMES } from '../core/record.ts';
import type { LoggedRequest } from '../log/logged-line.ts';
import { openLog, type SelectionFlags, select } from './analyse.ts';
import { oneOf } from './choices.ts';
import { notice, print } from './output.ts';
import { csvFormat, jsonFormat, tableFormat } from './requests/formats.ts';
import { listOldestFirst, listSlowest } from './requests/listing.ts';

const OUTCOME_NAMES = [...OUTCOMES, 'failed'] as const;
const MAX_SLOWEST = 100_000;
const MAX_IDS_NAMED = 3;

interface RequestsFlags extends SelectionFlags {
  outcome?: string;
  stalled?: boolean;
  header?: string[];
  slowest?: string;
  json?: boolean;
  csv?: boolean;
}

export async function requests(named: string[], flags: RequestsFlags): Promise<void> {
  if (flags.json && flags.csv) throw new UserError('--json and --csv each choose a format. Give one.');
  const outcomes = flags.outcome?.split(',').map((name) => oneOf('--outcome', OUTCOME_NAMES, name));
  const slowest = flags.slowest === undefined ? null : slowestCountOf(flags.slowest);
  const headers = flags.header && Object.fromEntries(flags.header.map(headerOf));
  const { place, options } = select(named, flags);
  const { filter, budgets, sinceEpochMs, untilEpochMs } = options;
  const format = flags.json ? jsonFormat : (flags.csv ? csvFormat : tableFormat)(budgets);

  let listed = 0;
  // A reader such as `head` leaves early, and the rest of a long list need not be read.
  let readerLeft = false;
  process.stdout.once('error', () => {
    readerLeft = true;
  });
  const query = {
    source: await openLog(place),
    filter: { ...filter, sinceEpochMs, untilEpochMs, outcomes, stalled: flags.stalled, headers },
    async onBatch(records: LoggedRequest[]): Promise<boolean> {
      for (const text of format(records, listed === 0)) if (!readerLeft) await print(text);
      listed += records.length;
      return !readerLeft;
    },
  };
  const { warnings, unfinished } = await (slowest === null
    ? listOldestFirst(query)
    : listSlowest(query, slowest));

  if (listed === 0) warnings.push('no request matches.');
  if (listed === 0 && headers)
    warnings.push('a header is kept only if log.requestHeaders or log.headers names it.');
  if (flags.stalled && unfinished.length > 0) {
    const ids = unfinished
      .slice(-MAX_IDS_NAMED)
      .map(({ id }) => id)
      .join(', ');
    const more = unfinished.length > MAX_IDS_NAMED ? ` and ${unfinished.length - MAX_IDS_NAMED} more` : '';
    warnings.push(`flagged, but still open or lost with their process, and so not listed: ${ids}${more}.`);
  }
  for (const warning of warnings) notice(`tailspan: ${warning}`);
}

function headerOf(text: string): [name: string, value: string] {
  const [, name, value] = /^\s*([\w.-]+)\s*[=:](.*)$/.exec(text) ?? [];
  if (name === undefined || value === undefined)
    throw badFlag('--header', 'NAME=VALUE, such as x-customer-id=42', text);
  return [name.toLowerCase(), value.trim()];
}

export function slowestCountOf(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_SLOWEST) return Number(text);
  throw badFlag('--slowest', `a number from 1 to ${MAX_SLOWEST}`, text);
}
