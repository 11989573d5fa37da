import { formatCount } from '../../core/format.ts';
import type { Cause, OpenRecord, RequestRecord, Stall, StallKind } from '../../core/record.ts';
import type { Measure } from '../../core/settings.ts';
import { printable } from '../../core/text.ts';

export type AnyRecord = RequestRecord | OpenRecord;

export const MEASURE_NAMES: Record<Measure, string> = {
  queue: "tailspan's queue",
  firstToken: 'First token',
  firstContent: 'First content',
  maxGap: 'Longest gap',
  total: 'Total',
  task: 'Task',
};

const STALL_NAMES: Record<StallKind, string> = {
  first_token: 'no first token',
  gap: 'gap',
  trickle: 'trickle',
  total: 'too long',
  client: 'client not reading',
};

export const CAUSE_NAMES: Record<Cause, string> = {
  provider: 'the provider',
  connect: 'the connection',
  queue: "tailspan's queue",
  client: 'the client',
  proxy: 'tailspan itself',
  request: 'the request',
};

/** A wait that is not the provider's is named by its cause, so that nobody blames the provider for it. */
export function stallName(
  { kind, cause }: Pick<Stall, 'kind' | 'cause'>,
  replyBegan: boolean | null,
): string {
  if (kind === 'client' && !replyBegan) return replyBegan === null ? 'slow client' : 'client not sending';
  if (cause === 'queue') return 'in our queue';
  if (cause === 'connect') return 'connecting';
  if (cause === 'proxy') return 'our own pause';
  // A later release's log may hold other kinds.
  return STALL_NAMES[kind] ?? printable(kind);
}

export function stallNames(record: AnyRecord, stalls: readonly Stall[] = record.stalls): string {
  return [...new Set(stalls.map((stall) => stallName(stall, hasReply(record))))].join(', ');
}

/** Null when the record does not tell. */
export function hasReply(record: AnyRecord): boolean | null {
  return hasTimes(record) ? (record.headersMs ?? record.firstTokenMs) !== null : null;
}

export function formatName(name: string | null): string {
  return name === null ? '-' : printable(name);
}

/** `~` marks an estimate. */
export function formatTokens(count: number | null, estimated: boolean): string {
  return (estimated && count ? '~' : '') + formatCount(count);
}

/** Local time, with the date unless it is today. */
export function formatTime(at: string | number): string {
  const date = new Date(at);
  const time = date.toLocaleTimeString('en-GB');
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString('en', { month: 'short', day: 'numeric' })} ${time}`;
}

/** Such as `14:20 to 14:50`. */
export function formatSpan(fromEpochMs: number, toEpochMs: number): string {
  const hasSeconds = fromEpochMs % 60_000 > 0 || toEpochMs % 60_000 > 0;
  const [from, to] = [fromEpochMs, toEpochMs].map((at) =>
    formatTime(at).slice(0, hasSeconds ? undefined : -3),
  );
  if (!Number.isFinite(fromEpochMs)) return Number.isFinite(toEpochMs) ? `before ${to}` : 'any time';
  if (!Number.isFinite(toEpochMs)) return `from ${from}`;
  const isOneDay = new Date(fromEpochMs).toDateString() === new Date(toEpochMs).toDateString();
  return `${from} to ${isOneDay ? to?.split(' ').at(-1) : to}`;
}

/** A local date and time in full, with the zone that all the page's times are in. */
export function formatInstant(at: string): string {
  const date = new Date(at);
  if (Number.isNaN(date.getTime())) return '-';
  const day = date.toLocaleDateString('en', { year: 'numeric', month: 'short', day: 'numeric' });
  const milliseconds = `${date.getMilliseconds()}`.padStart(3, '0');
  return `${day} ${date.toLocaleTimeString('en-GB')}.${milliseconds} ${zoneName(date)}`;
}

/** Such as `UTC` or `UTC+5:30`. */
export function zoneName(date = new Date()): string {
  const parts = new Intl.DateTimeFormat('en', { timeZoneName: 'shortOffset' }).formatToParts(date);
  const offset = parts.find(({ type }) => type === 'timeZoneName')?.value ?? '';
  return offset.replace('GMT', 'UTC').replace(/\+0$/, '');
}

/** A record that another tool logged may have no total. */
export function elapsedMs(record: AnyRecord): number {
  return record.outcome === null ? record.ageMs : (record.totalMs ?? 0);
}

/** False for a request that was lost with its process, and left only the lines of its stalls. */
export function hasTimes(record: AnyRecord): boolean {
  return record.outcome === null || record.totalMs !== null;
}
