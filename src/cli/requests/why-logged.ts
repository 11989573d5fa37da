import { matchBudget } from '../../core/budget.ts';
import type { Budget } from '../../core/settings.ts';
import type { Why } from '../../explain/explained.ts';
import { whyOf } from '../../explain/why.ts';
import type { LoggedRequest } from '../../log/logged-line.ts';

/** With a config, a record is matched afresh against its budgets, as in a report. */
export function whyLogged(record: LoggedRequest, budgets: readonly Budget[] | undefined): Why {
  return whyOf(record, budgets && matchBudget(budgets, record));
}
