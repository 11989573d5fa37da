// The sentence for each kind of stall.
import { formatDuration } from '../core/format.ts';
import type { Cause } from '../core/record.ts';
import {
  aboutTokens,
  type Explained,
  type ExplainedStall,
  elapsedMs,
  isOpen,
  tokensBy,
} from './explained.ts';
import { describeShares, firstWait, gapWait, isAllProvider, mainCause, wholeWait } from './waits.ts';

/** A wait in words. `clause` has no full stop, so that the limit which it passed can follow. */
export interface ExplainedWait {
  cause: Cause;
  clause: string;
  /** How long it lasted, to choose among several. */
  waitMs: number;
}

export function explainStall(stall: ExplainedStall, record: Explained): ExplainedWait {
  const wait = waitBehind(stall, record);
  if (!stall.limitMs) return wait;
  if (stall.kind === 'trickle') {
    return { ...wait, clause: `${wait.clause}; the floor is ${perSecond(1, stall.limitMs)}` };
  }
  const gaveUp = record.clientLeft || (record.outcome === 'client_closed' && stall.atMs === record.totalMs);
  const limit = gaveUp ? 'the client gave up, and that is a stall after' : 'the ceiling is';
  return { ...wait, clause: `${wait.clause}; ${limit} ${formatDuration(stall.limitMs)}` };
}

function waitBehind(stall: ExplainedStall, record: Explained): ExplainedWait {
  const flaggedMs = stall.atMs ?? 0;
  switch (stall.kind) {
    case 'first_token':
      return firstTokenWait(record, record.firstTokenMs ?? elapsedMs(record) ?? flaggedMs, stall);
    case 'gap':
      return silence(record, stall);
    case 'trickle':
      return trickle(record, stall);
    case 'total':
      return totalWait(asFlagged(record, stall), elapsedMs(record) ?? flaggedMs);
    case 'client':
      return clientWait(record, stall);
    default: {
      const clause = `It was flagged as stalled (${stall.kind}), ${formatDuration(flaggedMs)} in`;
      return { cause: stall.cause ?? 'provider', clause, waitMs: 0 };
    }
  }
}

/** A wait that never ended has no figure in the record, and only the stall tells whose it was. */
function asFlagged(record: Explained, stall?: ExplainedStall): Explained {
  const cause = stall?.cause;
  // The client's own time is excused, so an upload that outlasted the flag was delayed by the provider.
  // What is left here is the client's part alone, so the wait must not be taken off it again.
  if (stall?.atMs != null && cause === 'provider' && (record.uploadMs ?? 0) > stall.atMs)
    return { ...record, uploadMs: Math.max(0, stall.atMs - (stall.limitMs ?? 0)), uploadHeldMs: null };
  const figures = { queue: record.queueMs, connect: record.connectMs, client: record.uploadMs };
  if (cause !== 'queue' && cause !== 'connect' && cause !== 'client') return record;
  return figures[cause] == null && !isOpen(record) ? { ...record, waitingOn: cause } : record;
}

/** A stall is flagged only once the socket has been read, so nothing had come by then. */
function silentUntilMs(stall?: ExplainedStall): number {
  return stall?.cause === 'provider' ? (stall.atMs ?? 0) : 0;
}

export function firstTokenWait(record: Explained, waitMs: number, stall?: ExplainedStall): ExplainedWait {
  const { firstTokenMs, headersMs } = record;
  const provenMs = firstTokenMs == null ? waitMs : silentUntilMs(stall);
  const shares = firstWait(asFlagged(record, stall), waitMs, provenMs);
  const wait = formatDuration(waitMs);
  const came = firstTokenMs != null;
  const has = isOpen(record) ? 'has ' : '';
  const laterWinner = record.attempts?.slice(1).find(({ won }) => won);
  let clause: string;
  if (!isAllProvider(shares)) {
    const lead = came ? `The first token took ${wait}` : `No token ${has ? 'has come' : 'came'} in ${wait}`;
    clause = `${lead}, with ${describeShares(shares)}`;
  } else if (came && laterWinner?.startMs != null) {
    clause = `The first token took ${wait}, of which the attempt that won needed ${formatDuration(waitMs - laterWinner.startMs)}`;
  } else if (came) {
    clause = `The provider took ${wait} to send its first token`;
  } else if (headersMs != null) {
    const began = record.transport === 'websocket' ? 'took up the turn' : 'sent its headers';
    clause = `The provider ${began} after ${formatDuration(headersMs)} and ${has}sent no token in ${wait}`;
  } else {
    clause = `The provider ${has}sent nothing for ${wait}`;
  }
  // The upload does not count towards the ceiling, so it is not why the ceiling was passed.
  return { cause: mainCause(stall ? { ...shares, client: 0 } : shares), clause, waitMs };
}

/** A piece of sound counts as one token while it streams, which is no figure to quote. */
function isVoice({ api }: Explained): boolean {
  return api === 'openai.realtime' || api === 'gemini.live';
}

/** The silence in which a stall was flagged, unless it was the longest. A longer one may have been allowed for thinking. */
function shorterSilence(
  record: Explained,
  stall?: ExplainedStall,
): { beganMs: number; waitMs: number } | null {
  const { timeline, maxGapAtMs, maxGapMs } = record;
  const index = timeline?.findLastIndex(([pointMs]) => pointMs < (stall?.atMs ?? 0)) ?? -1;
  const beganMs = timeline?.[index]?.[0];
  if (beganMs === undefined || beganMs === maxGapAtMs) return null;
  const waitMs = (timeline?.[index + 1]?.[0] ?? elapsedMs(record) ?? beganMs) - beganMs;
  return waitMs >= (stall?.limitMs ?? 0) && waitMs < (maxGapMs ?? 0) ? { beganMs, waitMs } : null;
}

/** The present silence between tokens, the one that was flagged, or else the longest. */
export function silence(record: Explained, stall?: ExplainedStall): ExplainedWait {
  const silentMs = isOpen(record) ? (record.silentMs ?? 0) : 0;
  const present = silentMs > 0 && (silentMs >= (record.maxGapMs ?? 0) || record.stalledNow?.includes('gap'));
  const shorter = present ? null : shorterSilence(record, stall);
  const waitMs = present ? silentMs : (shorter?.waitMs ?? record.maxGapMs);
  const beganMs = present ? record.lastTokenMs : (shorter?.beganMs ?? record.maxGapAtMs);
  if (waitMs == null) {
    const when = stall?.atMs == null ? '' : `, and was flagged ${formatDuration(stall.atMs)} in`;
    return { cause: stall?.cause ?? 'provider', clause: `The provider stopped sending${when}`, waitMs: 0 };
  }
  const neverEnded = present || (beganMs != null && beganMs === record.lastTokenMs);
  const provenMs = neverEnded ? waitMs : silentUntilMs(stall) - (beganMs ?? 0);
  const shares = gapWait(record, waitMs, Math.max(0, provenMs));
  const cause = mainCause(shares);
  const wait = formatDuration(waitMs);
  const tokens = beganMs == null || isVoice(record) ? null : tokensBy(record, beganMs);
  let clause: string;
  if (cause === 'proxy') {
    clause = `No token was passed on for ${wait}, because tailspan itself paused for ${formatDuration(shares.proxy)}`;
  } else if (tokens) {
    clause = `The provider sent ${aboutTokens(tokens)} and then nothing for ${wait}`;
  } else {
    const when = beganMs == null ? '' : `, from ${formatDuration(beganMs)} in`;
    clause = `The provider sent nothing for ${wait} in the middle of its reply${when}`;
  }
  if (shorter) clause += ` (its longest gap was ${formatDuration(record.maxGapMs ?? null)})`;
  return { cause, clause, waitMs };
}

function trickle(record: Explained, stall: ExplainedStall): ExplainedWait {
  const cause = 'provider';
  const { firstTokenMs, lastTokenMs } = record;
  const whole = [record.tokensSoFar ?? record.outputTokens ?? 0, (lastTokenMs ?? 0) - (firstTokenMs ?? 0)];
  const [tokens = 0, waitMs = 0] = slowStretch(record, stall) ?? whole;
  if (tokens === 0 || waitMs <= 0) return { cause, clause: "The provider's tokens only trickled", waitMs: 0 };
  const figures = `${aboutTokens(tokens)} in ${formatDuration(waitMs)}, or ${perSecond(tokens, waitMs)}`;
  const clause = `The provider's tokens only trickled${tokens === whole[0] ? `, with ${figures} overall` : `: ${figures}`}`;
  return { cause, clause, waitMs };
}

/** The tokens and the length of the run of slow steps in the timeline around the flag. */
function slowStretch({ timeline }: Explained, { atMs, limitMs }: ExplainedStall): number[] | null {
  if (!timeline || atMs == null || limitMs == null) return null;
  const between = (from: number, to: number): [tokens: number, ms: number] => {
    const [[fromMs, fromTokens] = [0, 0], [toMs, toTokens] = [0, 0]] = [timeline[from], timeline[to]];
    return [toTokens - fromTokens, toMs - fromMs];
  };
  // Two steps at a time, so that tokens which come in bursts do not break the run.
  const isSlow = (from: number, to: number): boolean => {
    const [tokens, ms] = between(Math.max(0, from), Math.min(timeline.length - 1, to));
    return ms >= tokens * limitMs;
  };
  let last = timeline.findLastIndex(([pointMs]) => pointMs <= atMs);
  let first = last;
  while (first > 0 && (isSlow(first - 1, first) || isSlow(first - 2, first))) first--;
  while (last >= 0 && last < timeline.length - 1 && (isSlow(last, last + 1) || isSlow(last, last + 2)))
    last++;
  return first < last ? between(first, last) : null;
}

function perSecond(tokens: number, ms: number): string {
  return `${Number(((tokens * 1000) / ms).toPrecision(2))} a second`;
}

export function totalWait(record: Explained, waitMs: number): ExplainedWait {
  const shares = wholeWait(record, waitMs);
  const took = `${isOpen(record) ? 'has taken' : 'took'} ${formatDuration(waitMs)}`;
  const cause = mainCause(shares);
  if (!isAllProvider(shares)) {
    return { cause, clause: `The request ${took}, with ${describeShares(shares)}`, waitMs };
  }
  const { firstTokenMs } = record;
  const tokens = (!isVoice(record) && record.tokensSoFar) || record.outputTokens;
  const output = tokens ? ` for ${aboutTokens(tokens)}` : '';
  const first = firstTokenMs == null ? '' : `, with its first token after ${formatDuration(firstTokenMs)}`;
  return { cause, clause: `The provider ${took}${output}${first}`, waitMs };
}

function clientWait(record: Explained, { atMs, limitMs }: ExplainedStall): ExplainedWait {
  const cause = 'client';
  const { uploadMs, clientBlockedMs } = record;
  const sending =
    uploadMs == null
      ? clientBlockedMs === 0 || (clientBlockedMs == null && record.transport != null)
      : (atMs ?? Number.POSITIVE_INFINITY) <= uploadMs;
  if (sending) {
    const waitMs = uploadMs ?? elapsedMs(record) ?? atMs ?? 0;
    const whole =
      uploadMs == null ? `${isOpen(record) ? 'is' : 'was'} still not whole after` : 'was whole only after';
    const clause = `The client stopped sending its request, which ${whole} ${formatDuration(waitMs)}`;
    return { cause, clause, waitMs };
  }
  const waitMs = clientBlockedMs ?? limitMs ?? 0;
  const wait = clientBlockedMs == null ? '' : `, and held the reply up for ${formatDuration(waitMs)}`;
  return { cause, clause: `The client stopped reading${wait}`, waitMs };
}
