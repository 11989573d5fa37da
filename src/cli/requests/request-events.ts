// One request's life, for a terminal: what happened when, and how its tokens came.
import { formatDuration } from '../../core/format.ts';
import { aboutTokens, tokensBy } from '../../explain/explained.ts';
import type { LoggedAttempt, LoggedRequest, LoggedStall } from '../../log/logged-line.ts';

const CHART_WIDTH = 60;
const BARS = '▁▂▃▄▅▆▇█';
/** A shorter upload, wait or gap is left out of the list. */
const NOTABLE_MS = 100;

type TimedEvent = [atMs: number | null, what: string];

/** In order of time. */
export function eventsOf(record: LoggedRequest): [atMs: number, what: string][] {
  const { queueMs, connectMs, uploadMs, headersMs, firstTokenMs, firstContentMs, lastTokenMs, error } =
    record;
  const notable = (ms: number | null): ms is number => ms !== null && ms >= NOTABLE_MS;
  const winner = record.attempts?.find(({ won }) => won);
  const sentMs = winner?.startMs ?? queueMs ?? 0;
  const pausedMs = record.uploadHeldMs ?? null;
  const paused = notable(pausedMs) ? `; the client could send nothing for ${formatDuration(pausedMs)}` : '';
  const ending = [
    `ended: ${record.outcome}${error === null ? '' : ` (${error})`}`,
    notable(record.clientBlockedMs) &&
      `the client was not reading for ${formatDuration(record.clientBlockedMs)}`,
    notable(record.loopLagMs) && `tailspan's longest pause was ${formatDuration(record.loopLagMs)}`,
  ];
  const events: TimedEvent[] = [
    [0, 'received'],
    [notable(uploadMs) ? uploadMs : null, `the whole request had come${paused}`],
    [notable(queueMs) ? queueMs : null, "its wait in tailspan's queue ended"],
    ...(record.attempts ?? []).flatMap(attemptEvents),
    [
      connectMs === null ? null : sentMs + connectMs,
      `spent ${formatDuration(connectMs)} opening a connection`,
    ],
    [headersMs, 'reply headers'],
    [firstTokenMs, 'first token'],
    [firstContentMs === firstTokenMs ? null : firstContentMs, 'first content'],
    [record.committedMs, 'the app began to get the reply'],
    gapEvent(record),
    ...record.stalls.map((stall) => stallEvent(stall, '')),
    [lastTokenMs === firstTokenMs || lastTokenMs === record.maxGapAtMs ? null : lastTokenMs, 'last token'],
    [record.totalMs, ending.filter(Boolean).join('; ')],
  ];
  return events.filter((event): event is [number, string] => event[0] !== null).sort((a, b) => a[0] - b[0]);
}

/** A bar for the tokens in each slice of the request's time, and a dot for silence. Empty without a timeline. */
export function tokenChart({ timeline = [], totalMs, maxGapAtMs }: LoggedRequest): string[] {
  const wholeMs = Math.max(totalMs ?? 0, timeline.at(-1)?.[0] ?? 0);
  if (timeline.length < 2 || wholeMs === 0) return [];
  const sliceOf = (ms: number): number => Math.min(CHART_WIDTH - 1, Math.floor((ms / wholeMs) * CHART_WIDTH));
  const slices = new Array<number>(CHART_WIDTH).fill(0);
  for (const [index, [atMs, tokens]] of timeline.entries()) {
    const [beforeMs, tokensBefore] = timeline[index - 1] ?? [atMs, 0];
    const [last, added] = [sliceOf(atMs), tokens - tokensBefore];
    // The tokens between two samples are spread over them. Those that end a silence came at its end.
    const between = Math.max(1, last - sliceOf(beforeMs));
    const spread = beforeMs === maxGapAtMs || added < between ? 1 : between;
    for (let slice = last; slice > last - spread; slice--)
      slices[slice] = (slices[slice] ?? 0) + added / spread;
  }
  const most = Math.max(...slices);
  const bars = slices.map((tokens) =>
    tokens > 0 ? BARS[Math.ceil((tokens / most) * BARS.length) - 1] : '·',
  );
  return ['Tokens over time (estimated)', `  0 ${bars.join('')} ${formatDuration(wholeMs)}`];
}

function gapEvent(record: LoggedRequest): TimedEvent {
  const { maxGapMs, maxGapAtMs } = record;
  if (maxGapAtMs === null || (maxGapMs ?? 0) < NOTABLE_MS) return [null, ''];
  const tokens = tokensBy(record, maxGapAtMs);
  return [
    maxGapAtMs,
    `${tokens ? `${aboutTokens(tokens)} so far, then ` : ''}the longest gap: ${formatDuration(maxGapMs)}`,
  ];
}

function stallEvent({ kind, atMs, limitMs }: LoggedStall, whose: string): TimedEvent {
  const limit =
    limitMs === null ? '' : `, past ${formatDuration(limitMs)}${kind === 'trickle' ? ' a token' : ''}`;
  return [atMs, `${whose}flagged: ${kind}${limit}`];
}

function attemptEvents(attempt: LoggedAttempt, index: number): TimedEvent[] {
  const { replica, reason, outcome, error } = attempt;
  const name = `attempt ${index + 1}`;
  const began: TimedEvent = [
    attempt.startMs,
    `${name} began${replica === null ? '' : ` at ${replica}`}${reason === 'first' ? '' : ` (reason: ${reason})`}`,
  ];
  // The request's own events are the winner's.
  if (attempt.won) return [began];
  return [
    began,
    [attempt.firstTokenMs, `${name} had its first token`],
    ...attempt.stalls.map((stall) => stallEvent(stall, `${name} was `)),
    [attempt.totalMs, `${name} ended: ${outcome}${error === null ? '' : ` (${error})`}`],
  ];
}
