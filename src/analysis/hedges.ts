// What hedging did, and what it cost.
import type { LoggedRequest } from '../log/logged-line.ts';

/** Of one request that was sent twice. The token counts are estimates. */
export interface HedgeResult {
  secondWon: boolean;
  loserInputTokens: number;
  loserOutputTokens: number;
}

export interface HedgeTotals {
  /** Requests that were sent twice. */
  hedged: number;
  /** Those that the second attempt answered, with more than an error. */
  secondWon: number;
  /** An estimate, since a provider reports no usage for a call that was cancelled. */
  loserTokens: { input: number; output: number };
}

/** Null unless two attempts were sent: one whose connection never opened is no hedge, and costs nothing. */
export function hedgeOf({
  attempts,
  inputTokens,
  outcome,
  firstTokenMs,
}: Partial<LoggedRequest>): HedgeResult | null {
  const sent = attempts?.filter((attempt) => attempt.sent);
  if (!sent || sent.length < 2) return null;
  // An attempt that failed before any output is taken to be free. Any other has had its prompt read.
  const billed = sent.filter(
    (attempt) =>
      !attempt.won &&
      (attempt.firstTokenMs !== null ||
        (attempt.outcome !== 'upstream_error' && attempt.outcome !== 'unreachable')),
  );
  return {
    secondWon: (outcome === 'ok' || typeof firstTokenMs === 'number') && sent.findIndex(({ won }) => won) > 0,
    loserInputTokens: billed.length * (inputTokens ?? 0),
    loserOutputTokens: billed.reduce((sum, { tokensSoFar }) => sum + tokensSoFar, 0),
  };
}

export function noHedges(): HedgeTotals {
  return { hedged: 0, secondWon: 0, loserTokens: { input: 0, output: 0 } };
}

export function addHedge(totals: HedgeTotals, hedge: HedgeResult | null): void {
  if (hedge === null) return;
  totals.hedged++;
  if (hedge.secondWon) totals.secondWon++;
  totals.loserTokens.input += hedge.loserInputTokens;
  totals.loserTokens.output += hedge.loserOutputTokens;
}
