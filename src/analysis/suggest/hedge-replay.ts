// Would hedging have helped? Slow spells cluster, so a second attempt is taken to fare as a neighbouring call did,
// and never as a call drawn from the whole log.
import {
  counted,
  formatCount,
  formatDuration,
  formatRoughly,
  formatShare,
  listed,
} from '../../core/format.ts';
import { DEFAULT_HEDGE, HEDGE_QUANTILES, MAX_SAVED_HEDGES, RECENT_CALLS } from '../../core/settings.ts';
import { isServerTrouble } from '../../core/status.ts';
import type { LedgerRow } from '../row.ts';
import { countUpTo, percentile, sortedSample } from '../statistics.ts';

/** A p99 of fewer calls is one or two of them. */
const MIN_CALLS = 200;
const RECALCULATE_EVERY = 100;
const MAX_NEIGHBOURS = 30;
/** A neighbour stands in for a call only if it had at least this share of its work. */
const MIN_WORK_SHARE = 0.7;
const SMALL_PROMPT_TOKENS = 1000;
/** Hedging is proposed if it takes this much off the p99 or off the failures, in more than a few calls. */
const MIN_GAIN = 0.25;
const MIN_GAIN_MS = 200;
const MIN_WINS = 3;
const MIN_RESCUED_SHARE = 0.005;

interface HedgeAdvice {
  /** The value of `hedge`; null if it is not proposed. */
  value: string | null;
  reason: string;
}

interface Replay {
  after: 'p95' | 'p90';
  p99Ms: number;
  hedged: number;
  won: number;
  rescued: number;
  /** A loser has its prompt read, and one that is not streamed may write its whole reply. */
  tokens: number;
}

/** `calls` are one workload's, oldest first, incidents and all. `gapCeilingMs` is the ceiling that it is given. */
export function hedgeAdviceOf(allCalls: readonly LedgerRow[], gapCeilingMs: number | null): HedgeAdvice {
  const none = (reason: string): HedgeAdvice => ({ value: null, reason });
  if (allCalls.some((row) => row.committedMs !== null))
    return none(
      'These calls were hedged already, which hides what hedging gains: keep the hedge that you have.',
    );
  if (allCalls.filter(isSentOnce).length > allCalls.length / 2)
    return none('No hedge: WebSocket turns and requests for images are never sent twice.');
  const calls = allCalls.filter((row) => row.at !== null && (commitMs(row) !== null || couldRetry(row)));
  const waits = sortedSample(calls.map(waitMs));
  if (waits.length < MIN_CALLS) return none(`No hedge: it takes ${MIN_CALLS} calls to judge one.`);

  const beforeMs = percentile(waits, 0.99) ?? 0;
  const failed = calls.filter((row) => commitMs(row) === null).length;
  const [byP95, byP90] = [replay(calls, 'p95'), replay(calls, 'p90')];
  // The earlier hedge costs twice as much, so it must be clearly better.
  const best = byP90.p99Ms < (1 - MIN_GAIN) * byP95.p99Ms ? byP90 : byP95;
  const faster = best.won >= MIN_WINS && beforeMs - best.p99Ms >= Math.max(MIN_GAIN_MS, MIN_GAIN * beforeMs);
  const safer = best.rescued >= Math.max(MIN_WINS, MIN_GAIN * failed, MIN_RESCUED_SHARE * calls.length);
  // A reply without tokens is held until its end.
  const measure = calls.some((row) => row.outcome === 'ok' && row.firstTokenMs === null)
    ? "the waiting time's"
    : 'first token';
  const change = `${measure} p99 from ${formatDuration(beforeMs)} to ${formatDuration(best.p99Ms)}`;
  if (!faster && !safer) {
    const same = formatDuration(beforeMs) === formatDuration(best.p99Ms);
    const effect = same ? `leaves ${measure} p99 at ${formatDuration(beforeMs)}` : `takes ${change}`;
    return none(
      `No hedge: a replay with neighbouring calls ${effect}.${lateStallAdvice(allCalls, gapCeilingMs)}`,
    );
  }
  const gains = listed([
    faster && `takes ${change}`,
    safer && `saves ${formatCount(best.rescued)} of ${counted(failed, 'failure')}`,
  ]);
  const tokens = best.tokens > 0 ? ` and about ${formatRoughly(best.tokens)} tokens` : '';
  const cost = `${formatShare(best.hedged / allCalls.length)} more requests${tokens}`;
  return {
    value: best.after === 'p95' ? 'true' : `{ after: ${best.after} }`,
    reason: `An estimate: a replay with neighbouring calls ${gains}, for ${cost}.${lateStallAdvice(allCalls, gapCeilingMs)}`,
  };
}

function replay(calls: readonly LedgerRow[], after: Replay['after']): Replay {
  const times = Float64Array.from(calls, ({ at }) => at ?? 0);
  const result = { after, hedged: 0, won: 0, rescued: 0, tokens: 0 };
  let afterMs = 0;
  let saved = MAX_SAVED_HEDGES;
  const waits = calls.map((row, place) => {
    if (place % RECALCULATE_EVERY === 0) {
      // The first calls borrow the percentile of those that follow, as if the proxy had been running before.
      const from = Math.max(0, place - RECENT_CALLS);
      const recent = sortedSample(calls.slice(from, from + RECENT_CALLS).map(waitMs));
      afterMs = percentile(recent, HEDGE_QUANTILES[after]) ?? Number.POSITIVE_INFINITY;
    }
    saved = Math.min(MAX_SAVED_HEDGES, saved + DEFAULT_HEDGE.limit);
    const ownMs = commitMs(row) ?? Number.POSITIVE_INFINITY;
    const startMs = ownMs === Number.POSITIVE_INFINITY ? Math.min(afterMs, row.totalMs ?? 0) : afterMs;
    if (ownMs <= startMs || saved < 1 || isSentOnce(row)) return waitMs(row);
    saved--;
    result.hedged++;
    result.tokens += (row.inputTokens ?? 0) + (row.stream ? 0 : (row.outputTokens ?? 0));
    const neighbour = neighbourOf(calls, row, countUpTo(times, (row.at ?? 0) + startMs));
    const secondMs = startMs + ((neighbour && commitMs(neighbour)) ?? Number.POSITIVE_INFINITY);
    if (secondMs >= ownMs) return waitMs(row);
    result.won++;
    if (ownMs === Number.POSITIVE_INFINITY) result.rescued++;
    return secondMs;
  });
  return { ...result, p99Ms: percentile(sortedSample(waits), 0.99) ?? 0 };
}

/** The first call from `place` on that had as much to do, on another replica if there are several. */
function neighbourOf(calls: readonly LedgerRow[], row: LedgerRow, place: number): LedgerRow | undefined {
  const asMuch = (work: (call: LedgerRow) => number, other: LedgerRow): boolean =>
    work(other) >= MIN_WORK_SHARE * work(row);
  const prompt = (call: LedgerRow): number =>
    Math.max(SMALL_PROMPT_TOKENS, (call.inputTokens ?? 0) - (call.cachedTokens ?? 0));
  const unseenOutput = (call: LedgerRow): number =>
    (call.stream ? call.reasoningTokens : call.outputTokens) ?? 0;
  const { replica } = row.names;
  return calls.slice(place, place + MAX_NEIGHBOURS).find(
    (other) =>
      other.stream === row.stream &&
      (replica === null || other.names.replica !== replica) &&
      // A failure has no counts to compare, and passing over it would flatter.
      (commitMs(other) === null || (asMuch(prompt, other) && asMuch(unseenOutput, other))),
  );
}

function isSentOnce({ names }: LedgerRow): boolean {
  return names.transport === 'websocket' || names.api === 'openai.images';
}

/** When the app could have been given the reply; null if it failed before. */
function commitMs(row: LedgerRow): number | null {
  return row.firstTokenMs ?? (row.outcome === 'ok' ? row.totalMs : null);
}

/** A call that hung until it was ended waited at least that long. */
function waitMs(row: LedgerRow): number | null {
  return commitMs(row) ?? (row.stalls.length > 0 ? row.totalMs : null);
}

/** Whether the proxy would have made a second attempt. After a 429, it does only on another replica. */
function couldRetry({ names: { outcome, status, replica }, stalls }: LedgerRow): boolean {
  if (stalls.length > 0 || outcome === 'unreachable' || outcome === 'truncated') return true;
  if (outcome !== 'upstream_error') return false;
  return status === 429 ? replica !== null : status === null || status < 400 || isServerTrouble(status);
}

/** Only the user knows whether anybody reads along, so `until: end` is mentioned and never set. */
function lateStallAdvice(calls: readonly LedgerRow[], gapCeilingMs: number | null): string {
  const brokeLate = (row: LedgerRow): boolean =>
    row.firstTokenMs !== null &&
    (row.outcome === 'truncated' ||
      row.outcome === 'upstream_error' ||
      (row.stalls.some(({ kind }) => kind === 'gap') && (row.maxGapMs ?? 0) >= (gapCeilingMs ?? 0)));
  const broken = calls.flatMap((row, place) => (brokeLate(row) ? [{ row, place }] : []));
  const saved = broken.filter(({ row, place }) => {
    const neighbour = neighbourOf(calls, row, place + 1);
    return neighbour?.outcome === 'ok' && neighbour.stalls.length === 0;
  });
  if (saved.length < Math.max(MIN_WINS, broken.length / 2, MIN_RESCUED_SHARE * calls.length)) return '';
  return (
    ` ${counted(broken.length, 'stream')} stalled or broke halfway, and for ${formatCount(saved.length)} a neighbour went well. ` +
    `If nobody reads along, a hedge with "until: end" could save those, for ${formatShare(broken.length / calls.length)} more requests.`
  );
}
