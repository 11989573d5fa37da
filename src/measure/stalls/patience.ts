// Apps time out long before the default ceilings, so a client that gives up is often the only sign of a hung provider.
// docs/stalls.md gives the rules in prose.
import { roundTenth } from '../../core/format.ts';
import { FALLBACK, type RequestRecord } from '../../core/record.ts';
import type { AttemptContext, AttemptMeter } from '../attempt-meter.ts';
import type { ComparableCall, WaitKind } from './recent-waits.ts';
import { allowsThinking, CEILINGS, isThinking, silenceOf } from './stalls.ts';

const QUANTILE = 0.95;
const TIMES_USUAL = 2;
const MIN_CALLS = 20;
const SHORTEST_MS = 5000;
/** For a wait whose usual length we do not know yet, and at least this while a model may be thinking. */
const CAUTIOUS_MS = 20_000;
/** Shorter pauses of ours mean a busy host. They would add up to hide a hang for good, since the client is gone. */
const STANDSTILL_MS = 1000;

type Call = AttemptContext & ComparableCall;

/** What a client awaits from an attempt. */
export interface ClientWait {
  kind: WaitKind;
  /** Since the last sign of progress, apart from the client's own time and our standstills. */
  waitedMs: number;
  /** The same without our short pauses too, since a replica may be judged on a wait of that size. */
  awakeMs: number;
  patienceMs: number;
  /** A replica that is left after this long has done badly, which may be well within the patience. */
  overdueMs: number;
}

/** Null where no patience applies. */
export function clientWaitOf(call: Call, attempt: AttemptMeter, atMs: number): ClientWait | null {
  const { timeline, reply } = attempt;
  const expected = attempt.expectations(true, atMs);
  if (call.api === 'other' || expected.unhurried || attempt.suspended || reply.lack === 'acknowledged')
    return null;

  // The client has waited since it asked, however late a hedged attempt was sent.
  if (call.start.turn === undefined) expected.sentAfterMs = 0;
  const isWhole = expected.progress === null;
  const { kind, silentMs } = isWhole
    ? { kind: 'total' as const, silentMs: timeline.silentMs(atMs) - expected.excusedMs }
    : silenceOf(timeline, expected, atMs);
  const rules = call.budget.stall;
  if (rules[CEILINGS[kind]] === false) return null;

  const thinking =
    kind !== 'total' && allowsThinking(rules, kind) && isThinking(timeline, expected, kind === 'first_token');
  const usualMs = call.services.waits.percentile(call, kind, QUANTILE, MIN_CALLS);
  const longMs = usualMs === null ? CAUTIOUS_MS : roundTenth(TIMES_USUAL * usualMs);
  const patienceMs = Math.max(longMs, thinking ? CAUTIOUS_MS : SHORTEST_MS);
  const idleMs = Math.min(silentMs, timeline.sinceWorkMs(atMs));
  const at = call.receivedAt + atMs;
  return {
    kind,
    waitedMs: idleMs - call.services.ticker.pausedMs(at - idleMs, at, STANDSTILL_MS),
    awakeMs: expected.awakeMs(idleMs),
    patienceMs,
    overdueMs: kind === 'gap' ? patienceMs : longMs,
  };
}

/** Tells each attempt that the client left at `atMs` whether it was overdue. Returns the wait that was a stall, if any. */
export function judgeLeaving(call: Call, atMs: number): ClientWait | null {
  const { attempt: lead, attempts: all } = call;
  if (!lead.keepsClientWaiting) return null;
  const racing = lead.committedMs === null ? all.filter(({ status }) => (status ?? 0) < 300) : [lead];
  let waitedMs = Number.POSITIVE_INFINITY;
  for (const attempt of racing) {
    const waiting = clientWaitOf(call, attempt, atMs);
    if (waiting === null) return null;
    // An attempt's progress counts, though the app has seen none of it.
    waitedMs = Math.min(waitedMs, waiting.waitedMs);
    if (attempt.start !== null && (attempt.result?.outcome ?? 'cancelled') === 'cancelled')
      attempt.leftOverdue = Math.min(waiting.awakeMs, atMs - attempt.start.atMs) > waiting.overdueMs;
  }
  const waiting = clientWaitOf(call, lead, atMs);
  return waiting !== null && Math.min(waitedMs, waiting.waitedMs) > waiting.patienceMs ? waiting : null;
}

/** Only a good call shows what is usual. */
export function learnWaits(call: Call, record: RequestRecord): void {
  const { outcome, stalls, timed, api, firstTokenMs, maxGapMs, totalMs } = record;
  if (outcome !== 'ok' || stalls.length > 0 || timed === false || api === 'other') return;
  // The fallback's times include the patience that was spent before it, which would then grow for ever.
  if (call.attempt.unhurried || record.replica === FALLBACK) return;
  const { waits } = call.services;
  const uploadMs = call.upload.sendingMs(firstTokenMs ?? totalMs);
  if (firstTokenMs !== null) waits.add(call, 'first_token', firstTokenMs - uploadMs);
  if (maxGapMs !== null) waits.add(call, 'gap', maxGapMs);
  if (!call.attempt.timed) waits.add(call, 'total', totalMs - uploadMs);
}
