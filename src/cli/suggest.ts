import { Ledger } from '../analysis/ledger.ts';
import { budgetsText } from '../analysis/suggest/budgets-text.ts';
import { MIN_USUAL_CALLS, workloadsOf } from '../analysis/suggest/workloads.ts';
import { EXIT, UserError } from '../core/errors.ts';
import { readInto, type SelectionFlags, select } from './analyse.ts';
import { print } from './output.ts';

export async function suggest(paths: string[], flags: SelectionFlags): Promise<void> {
  const analysis = select(paths, flags);
  const ledger = new Ledger(analysis.options);
  await readInto(ledger, analysis);
  const found = workloadsOf(ledger);
  if (found.workloads.length === 0) {
    throw new UserError(
      `too few samples: a budget needs ${MIN_USUAL_CALLS} calls to one model that went well.`,
      EXIT.thin,
    );
  }
  await print(budgetsText(found));
}
