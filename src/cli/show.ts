// `tailspan show`: one request explained, or the calls of a task or trace.
import { EXIT, UserError } from '../core/errors.ts';
import { printable } from '../core/text.ts';
import { findCalls, MAX_CALLS_FOUND } from '../log/search.ts';
import { openLog, select } from './analyse.ts';
import { notice, print, printJson } from './output.ts';
import { callsText, requestText } from './requests/request-text.ts';
import { whyLogged } from './requests/why-logged.ts';

export async function show(
  id: string,
  named: string[],
  flags: { config?: string; json?: boolean },
): Promise<number> {
  if (id.trim() === '') throw new UserError('show needs the id of a request, a task or a trace.');
  const { paths, options } = select(named, flags);
  const found = await findCalls(await openLog(paths), id);
  const calls = found.map((call) => ({ ...call, why: whyLogged(call.request, options.budgets) }));
  const [first, second] = calls;
  if (first === undefined) {
    const what = `no request, task or trace in ${paths.join(', ')} has the id "${id}"`;
    throw new UserError(printable(`${what}. A request gets its record when it ends.`), EXIT.failure);
  }
  if (calls.length === MAX_CALLS_FOUND) notice(`tailspan: these are the latest ${MAX_CALLS_FOUND} calls.`);
  if (flags.json) await printJson(second ? calls : first);
  else await print(second ? callsText(calls) : requestText(first));
  return EXIT.ok;
}
