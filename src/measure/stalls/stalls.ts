// Which ceilings a request is over right now. docs/stalls.md gives the rules in prose.
import { roundTenth } from '../../core/format.ts';
import type { StallKind } from '../../core/record.ts';
import { DEFAULT_STALL_RULES, type StallRules } from '../../core/settings.ts';
import type { Timeline } from '../timeline.ts';

export interface Breach {
  kind: StallKind;
  /** For a trickle, the longest that a token may take on average. */
  limitMs: number;
  /** The user wrote this ceiling. Only such a ceiling may end a stream. */
  mayAbort: boolean;
}

export interface Expectations {
  /**
   * What shows that a stream moves; null where none is due. Any byte does while a large event arrives, and in an
   * `opaque` stream, which we cannot read and whose silence never ends it.
   */
  progress: 'tokens' | 'bytes' | 'opaque' | null;
  /** The provider has more to send. */
  more: boolean;
  /** The request asks for reasoning, or its model is known to reason. */
  reasoning: boolean;
  /** The server may be writing a tool call or an image that it sends only when whole. */
  wholeOutput: boolean;
  /** The provider may queue the call for minutes, as on the flex tier. */
  unhurried: boolean;
  /** The output is text, whose length tells its pace. Audio's does not. */
  text: boolean;
  /** Time that is not the provider's: the client's upload. */
  excusedMs: number;
  /** How much of the last `spanMs` we were running. When we stand still, the network or the server may do so too. */
  awakeMs(spanMs: number): number;
  /** What had passed, apart from that time, when a hedged attempt was sent. Its first token is awaited from there. */
  sentAfterMs: number;
  /** How long the client has sent nothing of a body that is not complete. */
  uploadSilentMs: number;
}

type SilenceKind = 'first_token' | 'gap';

export const CEILINGS = { first_token: 'firstTokenMs', gap: 'gapMs', total: 'totalMs' } as const;

/** A stream that we cannot read has begun its output after this many arrivals. Fewer may be only its opening. */
const FLOWING_READS = 3;

/** The makers of the flex tier promise a start within this time. */
const UNHURRIED_WAIT_MS = 900_000;

/** The other kinds concern one attempt, and a second attempt may save the request from them. */
export function concernsRequest(kind: StallKind): boolean {
  return kind === 'total' || kind === 'client';
}

export function windowOf(rules: StallRules): number {
  return rules.windowMs || DEFAULT_STALL_RULES.windowMs;
}

export function findBreaches(
  rules: StallRules,
  timeline: Timeline,
  expected: Expectations,
  atMs: number,
): Breach[] {
  const breaches: Breach[] = [];
  if (expected.progress !== null && timeline.blockedSinceMs === null && !timeline.connecting) {
    const silence = silenceBreach(rules, timeline, expected, atMs);
    if (silence !== null) breaches.push(silence);
    if (expected.progress === 'tokens' && expected.text && isTrickle(rules, timeline, expected, atMs)) {
      const limitMs = roundTenth(1000 / (rules.minTokensPerSecond || DEFAULT_STALL_RULES.minTokensPerSecond));
      breaches.push({ kind: 'trickle', limitMs, mayAbort: rules.minTokensPerSecond !== undefined });
    }
  }
  const total = expected.more ? totalBreach(rules, timeline, expected, atMs) : null;
  if (total !== null) breaches.push(total);
  const clientMs = ceiling(rules, 'clientMs');
  const clientWaitMs = Math.max(atMs - (timeline.blockedSinceMs ?? atMs), expected.uploadSilentMs);
  if (lasted(clientWaitMs, clientMs, expected)) {
    breaches.push({ kind: 'client', limitMs: clientMs, mayAbort: rules.clientMs !== undefined });
  }
  return breaches;
}

function silenceBreach(
  rules: StallRules,
  timeline: Timeline,
  expected: Expectations,
  atMs: number,
): Breach | null {
  const opaque = expected.progress === 'opaque';
  const { kind, silentMs } = silenceOf(timeline, expected, atMs);
  const first = kind === 'first_token';
  const key = CEILINGS[kind];
  const queued = first && expected.unhurried && rules.firstTokenMs === undefined;
  const limitMs = queued ? UNHURRIED_WAIT_MS : ceiling(rules, key);
  if (!lasted(silentMs, limitMs, expected)) return null;

  const ceilingIsSet = rules[key] !== undefined;
  const thinkingIsSet = rules.thinkingMs !== undefined;
  const plain: Breach = { kind, limitMs, mayAbort: ceilingIsSet && !opaque };
  if (!allowsThinking(rules, kind)) return plain;
  const allowanceMs = ceiling(rules, 'thinkingMs');

  // Each sign of work starts the wait afresh, and so does the end of thinking.
  const idleMs = expected.awakeMs(Math.min(silentMs, timeline.sinceWorkMs(atMs)));
  if (idleMs < limitMs) return null;
  if (!isThinking(timeline, expected, first) || allowanceMs <= limitMs) return plain;
  return idleMs < allowanceMs ? null : { kind, limitMs: allowanceMs, mayAbort: thinkingIsSet && !opaque };
}

/** The present silence of a stream. */
export function silenceOf(
  timeline: Timeline,
  expected: Expectations,
  atMs: number,
): { kind: SilenceKind; silentMs: number } {
  const flows = expected.progress === 'opaque' && timeline.reads >= FLOWING_READS;
  const first = timeline.firstTokenMs === null && !flows;
  const silentMs = Math.min(
    timeline.silentMs(atMs) - (first ? expected.excusedMs + expected.sentAfterMs : 0),
    expected.progress === 'tokens' ? Number.POSITIVE_INFINITY : timeline.sinceReadMs(atMs),
  );
  return { kind: first ? 'first_token' : 'gap', silentMs };
}

/** No shorter silence passes a ceiling. */
export function shortestSilenceMs(rules: StallRules): number {
  return Math.min(ceiling(rules, 'firstTokenMs'), ceiling(rules, 'gapMs'));
}

/** A ceiling that the user wrote is taken at its word, unless `thinking` is written too. */
export function allowsThinking(rules: StallRules, kind: SilenceKind): boolean {
  return rules.thinkingMs === undefined ? rules[CEILINGS[kind]] === undefined : rules.thinkingMs !== false;
}

/** Whether the model may be at work that shows nothing. `first` says that no output has come yet. */
export function isThinking(timeline: Timeline, expected: Expectations, first: boolean): boolean {
  const hidden = first || expected.progress === 'opaque';
  return timeline.thinking || expected.wholeOutput || (expected.reasoning && hidden);
}

function totalBreach(
  rules: StallRules,
  timeline: Timeline,
  expected: Expectations,
  atMs: number,
): Breach | null {
  const isSet = rules.totalMs !== undefined;
  const limitMs = ceiling(rules, 'totalMs') + (expected.unhurried && !isSet ? UNHURRIED_WAIT_MS : 0);
  // An upload that crawls for ever must still reach the ceiling some time.
  let waitMs = atMs - Math.min(expected.excusedMs, DEFAULT_STALL_RULES.totalMs);
  // A long reply is no fault, so the default starts afresh whenever a stream moves.
  if (!isSet) waitMs = Math.min(waitMs, sinceMovedMs(timeline, expected, atMs));
  return lasted(waitMs, limitMs, expected) ? { kind: 'total', limitMs, mayAbort: isSet } : null;
}

function sinceMovedMs(timeline: Timeline, { progress }: Expectations, atMs: number): number {
  const sinceReadMs = progress === 'bytes' || progress === 'opaque' ? timeline.sinceReadMs(atMs) : atMs;
  return Math.min(atMs - (timeline.lastTokenMs ?? 0), timeline.sinceWorkMs(atMs), sinceReadMs);
}

/** The first comparison spares a healthy stream the search for pauses. */
function lasted(waitMs: number, limitMs: number, expected: Expectations): boolean {
  return waitMs >= limitMs && expected.awakeMs(waitMs) >= limitMs;
}

function isTrickle(rules: StallRules, timeline: Timeline, expected: Expectations, atMs: number): boolean {
  const minPerSecond = rules.minTokensPerSecond ?? DEFAULT_STALL_RULES.minTokensPerSecond;
  if (minPerSecond === false || rules.windowMs === false) return false;
  return timeline.pace.isTrickle(expected.awakeMs(timeline.silentMs(atMs)), minPerSecond, windowOf(rules));
}

function ceiling(
  rules: StallRules,
  key: 'firstTokenMs' | 'gapMs' | 'thinkingMs' | 'totalMs' | 'clientMs',
): number {
  const limitMs = rules[key] ?? DEFAULT_STALL_RULES[key];
  return limitMs === false ? Number.POSITIVE_INFINITY : limitMs;
}
