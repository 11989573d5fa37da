import { matchBudget, type Subject } from '../../core/budget.ts';
import { type Budget, HEDGE_QUANTILES, type HedgePolicy } from '../../core/settings.ts';
import type { HedgeSkipReason, WatchedRequest } from '../../core/sink.ts';
import { isUnhurried } from '../../measure/expectations.ts';
import type { RequestMeter } from '../../measure/request-meter.ts';

/** A budget starts with this many second attempts, and saves up no more. */
const MAX_SAVED = 10;
/** Ten times 0.1 is a little under 1 in binary. */
const ROUNDING = 1e-9;
/** A second attempt costs money, so its percentile rests on more calls than the patience does. */
const MIN_CALLS = 100;

type Hedged = Pick<WatchedRequest, 'budget'>;

/** What the hedged requests of a process share: each budget's limit, and how long first attempts take. */
export class Hedging {
  /** No second attempt starts in a drain. */
  draining = false;
  readonly onSkipped: (request: WatchedRequest, reason: HedgeSkipReason) => void;
  readonly #budgets: () => readonly Budget[];
  /** By the budget's name, so that a reload does not refill it. */
  readonly #saved = new Map<string, number>();

  constructor(budgets: () => readonly Budget[], onSkipped: Hedging['onSkipped']) {
    this.#budgets = budgets;
    this.onSkipped = onSkipped;
  }

  get inUse(): boolean {
    return this.#budgets().some(({ hedge }) => hedge !== undefined);
  }

  /** Whether a request could come under a budget that hedges, whichever model its body turns out to name. */
  couldApply(request: Subject): boolean {
    for (const budget of this.#budgets()) {
      const anyModel = { ...budget, match: { ...budget.match, model: undefined } };
      if (matchBudget([anyModel], request) !== anyModel) continue;
      if (budget.hedge !== undefined) return true;
      if (budget.match.model === undefined) return false;
    }
    return false;
  }

  /** Each request earns its budget a share of a second attempt. */
  earn({ budget }: Hedged, { limit }: HedgePolicy): void {
    this.#saved.set(budget.name, Math.min(MAX_SAVED, this.#savedBy(budget) + limit));
  }

  canAfford({ budget }: Hedged): boolean {
    return this.#savedBy(budget) >= 1 - ROUNDING;
  }

  spend({ budget }: Hedged): void {
    this.#saved.set(budget.name, this.#savedBy(budget) - 1);
  }

  /** How long a first attempt may take before it is slow, or null if it never is. */
  delayMs(request: RequestMeter, { after, until }: HedgePolicy): number | null {
    if (typeof after !== 'string') return after || null;
    return request.services.waits.percentile(
      request,
      `commit at ${until}`,
      HEDGE_QUANTILES[after],
      MIN_CALLS,
    );
  }

  noteCommitTime(request: RequestMeter, { after, until }: HedgePolicy, ms: number): void {
    if (typeof after === 'string' && !isUnhurried(request, request.attempt))
      request.services.waits.add(request, `commit at ${until}`, ms);
  }

  #savedBy({ name }: Budget): number {
    return this.#saved.get(name) ?? MAX_SAVED;
  }
}
