// Why a request was slow or failed, in a sentence or two. The page, `show`, the terminal, spans and
// notifications all ask here. It is pure, runs in a browser too, and reads a record of any release.
import { formatDuration } from '../core/format.ts';
import type { Cause } from '../core/record.ts';
import type { Budget } from '../core/settings.ts';
import { explainAttempts } from './attempts.ts';
import { explainCache, waitAfterChange } from './cache.ts';
import { explainEnding, leftWhileSending } from './endings.ts';
import {
  type Explained,
  type ExplainedStall,
  elapsedMs,
  heldUntilMs,
  isOpen,
  type Why,
} from './explained.ts';
import { type Miss, missedObjectives } from './objectives.ts';
import { explainServer } from './server.ts';
import { type ExplainedWait, explainStall, firstTokenWait, silence, totalWait } from './stalls.ts';
import { describeShares, isAllProvider, ownPauseMs, wholeWait } from './waits.ts';

/** A wait that is worth explaining though it passed no limit: our own pause, or what a client gave up on. */
const LONG_WAIT_MS = 1000;

const OBJECTIVE_NAMES: Record<Miss['measure'], string> = {
  queue: "tailspan's own queue",
  firstToken: 'the first token',
  firstContent: 'the first content',
  maxGap: 'the longest gap',
  total: 'the total',
};

/** With its budget, a request that missed an objective is explained too. */
export function whyOf(record: Explained, budget?: Budget | null): Why {
  const wait = worstStall(record) ?? missedWait(record, budget) ?? unlimitedWait(record);
  const ending = explainEnding(record);
  const attempts = explainAttempts(record);
  // These endings answer a wait. The others are the trouble themselves.
  const waitLeads = ending === null || ['aborted', 'client_closed'].includes(record.outcome ?? '');
  const stalled = (record.stalls ?? []).length > 0;
  const waitCause = lostCache(record, wait) ? 'request' : wait?.cause;
  const cause = (waitLeads || stalled ? waitCause : null) ?? ending?.cause ?? attempts?.cause ?? null;
  const sentences = [wait && `${wait.clause}.`, attempts?.text, ending?.text];
  if (wait === null && ending === null) sentences.push(plainAccount(record, cause));
  if (cause === null || cause === 'provider') sentences.push(explainServer(record, wait?.waitMs));
  sentences.push(explainCache(record));
  return { cause, text: sentences.filter(Boolean).join(' ') };
}

/** One stall, at the moment it is flagged. `soFar` is the request as the attempt that stalled has it. */
export function whyStalled(stall: ExplainedStall, soFar: Explained): Why & { cause: Cause } {
  const { cause, clause, waitMs } = explainStall(stall, soFar);
  const server = cause === 'provider' && stall.kind === 'first_token' ? explainServer(soFar, waitMs) : null;
  const cache = stall.kind === 'first_token' ? explainCache(soFar) : null;
  return { cause: stall.cause ?? cause, text: [`${clause}.`, server, cache].filter(Boolean).join(' ') };
}

/** A changed prompt explains most of the wait that passed a limit or, if none did, a long one. */
function lostCache(record: Explained, wait: ExplainedWait | null): boolean {
  const lostMs = waitAfterChange(record);
  if (wait === null) return lostMs >= LONG_WAIT_MS;
  const midStream = record.stalls?.some(({ kind }) => kind === 'gap' || kind === 'trickle');
  return wait.cause === 'provider' && !midStream && lostMs > wait.waitMs / 2;
}

/** The one that holds right now, or else the longest. `total` says least, so it comes last. */
function worstStall(record: Explained): ExplainedWait | null {
  const stalls = record.stalls ?? [];
  const present = stalls.filter(({ kind }) => record.stalledNow?.includes(kind));
  const waits = (present.length > 0 ? present : stalls).map((stall) => {
    const wait = explainStall(stall, record);
    // A stall that was under half of a request that ran too long does not explain it.
    return { wait, weight: stall.kind === 'total' ? wait.waitMs / 2 : wait.waitMs };
  });
  return waits.sort((a, b) => b.weight - a.weight)[0]?.wait ?? null;
}

function missedWait(record: Explained, budget?: Budget | null): ExplainedWait | null {
  // Why it was refused or never sent says more than the time that this took.
  if (record.outcome === 'rejected' || record.outcome === 'unreachable') return null;
  const [miss] = budget ? missedObjectives(record, budget) : [];
  if (miss !== undefined) {
    const wait = waitBehind(miss, record);
    const objective = `the objective for ${OBJECTIVE_NAMES[miss.measure]} is ${formatDuration(miss.limitMs)}`;
    return { ...wait, clause: `${wait.clause}; ${objective}` };
  }
  // A finished request that never stalled has a timeline only if it missed an objective of its day.
  if (budget?.objectives.length || isOpen(record) || !record.timeline || record.totalMs == null) return null;
  const { firstTokenMs, maxGapMs, totalMs } = record;
  let wait = totalWait(record, totalMs);
  if ((firstTokenMs ?? 0) > totalMs / 2) wait = firstTokenWait(record, firstTokenMs ?? 0);
  else if ((maxGapMs ?? 0) > totalMs / 2) wait = silence(record);
  return { ...wait, clause: `${wait.clause}; it missed an objective of its budget` };
}

function waitBehind({ measure, valueMs }: Miss, record: Explained): ExplainedWait {
  const wait = formatDuration(valueMs);
  if (measure === 'total') return totalWait(record, valueMs);
  if (measure === 'maxGap') return silence(record);
  if (measure === 'queue') {
    return { cause: 'queue', clause: `It waited ${wait} in tailspan's own queue`, waitMs: valueMs };
  }
  const first = firstTokenWait(record, record.firstTokenMs ?? valueMs);
  if (first.waitMs >= valueMs) return first;
  const cause = first.waitMs > valueMs / 2 ? first.cause : 'provider';
  const rest =
    valueMs === record.committedMs ? `hedging held the reply until ${wait}` : `no content came until ${wait}`;
  return { cause, clause: `${first.clause}, and ${rest}`, waitMs: valueMs };
}

/** No ceiling tells of these: our own pause is never flagged, and a client may leave before any is passed. */
function unlimitedWait(record: Explained): ExplainedWait | null {
  const { firstTokenMs, totalMs } = record;
  if (record.api === 'other') return null;
  const waits: ExplainedWait[] = [];
  if (record.outcome === 'client_closed' && totalMs != null) {
    if (leftWhileSending(record) || (record.clientBlockedMs ?? 0) > totalMs / 2) return null;
    if (firstTokenMs == null) waits.push((record.stream ? firstTokenWait : totalWait)(record, totalMs));
    else if (record.maxGapAtMs === record.lastTokenMs) waits.push(silence(record));
  } else if (ownPauseMs(record) >= LONG_WAIT_MS) {
    waits.push(silence(record), totalWait(record, elapsedMs(record) ?? 0));
    if (firstTokenMs != null) waits.splice(1, 0, firstTokenWait(record, firstTokenMs));
    return waits.find(({ cause }) => cause === 'proxy') ?? null;
  }
  return waits.find(({ waitMs }) => waitMs >= LONG_WAIT_MS) ?? null;
}

function plainAccount(record: Explained, cause: Cause | null): string {
  const { firstTokenMs } = record;
  const wholeMs = elapsedMs(record);
  const verdict =
    cause !== null ? '' : isOpen(record) ? 'It has not stalled. ' : 'It did not stall or fail. ';
  if (wholeMs === null) return verdict.trim();
  const shares = wholeWait(record);
  const heldMs = heldUntilMs(record);
  const held =
    heldMs === null ? '' : `the app waited ${formatDuration(heldMs)} for a reply that was held back, though `;
  const first =
    firstTokenMs == null ? '' : `${held}the first token came after ${formatDuration(firstTokenMs)}`;
  const whole = `It ${isOpen(record) ? 'has been open for' : 'took'} ${formatDuration(wholeMs)}`;
  const parts = isAllProvider(shares) || wholeMs < LONG_WAIT_MS ? '' : `, with ${describeShares(shares)}`;
  return `${verdict}${whole}${parts}${first && `; ${first}`}.`;
}
