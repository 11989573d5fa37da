import { matchBudget, type Subject } from '../../core/budget.ts';
import { type Budget, type HedgePolicy, MAX_SAVED_HEDGES } from '../../core/settings.ts';

/** Ten times 0.1 is a little under 1 in binary. */
const ROUNDING = 1e-9;

/** What the hedged requests of a process share: each budget's limit on second attempts. */
export class Hedging {
  /** No second attempt starts in a drain. */
  draining = false;
  readonly #budgets: () => readonly Budget[];
  /** By the budget's name, so that a reload does not refill it. */
  readonly #saved = new Map<string, number>();

  constructor(budgets: () => readonly Budget[]) {
    this.#budgets = budgets;
  }

  /** Whether a request could come under a budget that hedges, whichever model its body turns out to name. */
  couldApply(request: Subject): boolean {
    const budgets = this.#budgets();
    if (budgets.every(({ hedge }) => hedge === undefined)) return false;
    for (const budget of budgets) {
      const anyModel = { ...budget, match: { ...budget.match, model: undefined } };
      if (matchBudget([anyModel], request) !== anyModel) continue;
      if (budget.hedge !== undefined) return true;
      if (budget.match.model === undefined) return false;
    }
    return false;
  }

  /** Each request earns its budget a share of a second attempt. */
  earn(budget: Budget, { limit }: HedgePolicy): void {
    this.#saved.set(budget.name, Math.min(MAX_SAVED_HEDGES, this.#savedBy(budget) + limit));
  }

  canAfford(budget: Budget): boolean {
    return this.#savedBy(budget) >= 1 - ROUNDING;
  }

  spend(budget: Budget): void {
    this.#saved.set(budget.name, this.#savedBy(budget) - 1);
  }

  #savedBy({ name }: Budget): number {
    return this.#saved.get(name) ?? MAX_SAVED_HEDGES;
  }
}
