// The search behind `requests`, `show` and the page, over any source. Each keeps a bounded number of lines.
import { epochMsOfId } from '../core/ids.ts';
import { RecentMap } from '../core/recent-map.ts';
import type { ClientRecord } from '../core/record.ts';
import { type LogFilter, lineTest, type TimeRange, writtenEpochMs } from './filter.ts';
import { Foremost } from './foremost.ts';
import { bareId, spellingsOf } from './id-match.ts';
import type { LoggedLine, LoggedRequest } from './logged-line.ts';
import { LineParser } from './parse-line.ts';
import type { LogSource } from './source.ts';

/** An app may use one task name for ever. Only the latest calls of such a task are kept. */
export const MAX_CALLS_FOUND = 10_000;
/** Nearly every request has ended this long after it began, and its client has posted its timing. */
export const SOON_MS = 20 * 60_000;

export interface FoundCall {
  request: LoggedRequest;
  client: ClientRecord | null;
}

export interface SearchNotes {
  warnings: string[];
  /** When stalls or an id are sought: what the `stall` lines say of requests that have no record. */
  unfinished: LoggedRequest[];
}

type StallLine = Extract<LoggedLine, { type: 'stall' }>;

/** Hands over the requests that pass, in no useful order. */
export async function searchRequests(
  source: LogSource,
  filter: LogFilter,
  take: (request: LoggedRequest) => void,
  takeClient?: (timing: ClientRecord) => void,
): Promise<SearchNotes> {
  const passes = lineTest(filter);
  const stalls = new Map<string, StallLine[]>();
  // A stall that is flagged as its request ends can come just after the record.
  const ended = new RecentMap<string, true>(MAX_CALLS_FOUND);
  const { sinceEpochMs, outcomes, ...rest } = filter;
  // A stall's record is needed even if it does not pass, to know that the request has ended.
  const wanted: LogFilter =
    filter.stalled || filter.id ? { written: { sinceEpochMs }, ...rest } : { ...filter, types: ['request'] };
  const { warnings } = await source.read(wanted, (line) => {
    if (line.type === 'client') takeClient?.(line);
    if (line.type === 'stall' && stalls.size < MAX_CALLS_FOUND && !ended.get(line.id))
      stalls.set(line.id, [...(stalls.get(line.id) ?? []), line]);
    if (line.type !== 'request') return;
    stalls.delete(line.id);
    if (line.stalls.length > 0 || line.attempts) ended.set(line.id, true);
    if (passes(line)) take(line);
  });
  return { warnings, unfinished: [...stalls.values()].flatMap(unfinishedRequest) };
}

export function byArrival(a: LoggedLine, b: LoggedLine): number {
  return Number(a.at > b.at) - Number(a.at < b.at);
}

/** Another tool's line may lack what the page needs to list it and to link to it. */
export function isListable(line: LoggedLine): boolean {
  return line.at !== '' && (line.type !== 'request' || (line.id !== '' && line.totalMs !== null));
}

/** The last to be written first. */
export async function latestLines(
  source: LogSource,
  filter: LogFilter,
  limit: number,
): Promise<LoggedLine[]> {
  const latest = new Foremost<LoggedLine>(limit, (a, b) => writtenEpochMs(b) - writtenEpochMs(a));
  await source.readBack(filter, (line) => !isListable(line) || latest.add(line));
  return latest.sorted();
}

/** The request with this id, ours or the provider's, or else the calls of this task or trace, oldest first. */
export async function findCalls(source: LogSource, pasted: string, ownOnly = false): Promise<FoundCall[]> {
  const id = { spellings: spellingsOf(pasted), ownOnly };
  const clients = new Map<string, ClientRecord>();
  const isOwn = (request: LoggedRequest): boolean => id.spellings.includes(request.id.toLowerCase());
  const search = async (written?: TimeRange): Promise<LoggedRequest[]> => {
    // An inferred task is named after its first call, which must not be crowded out by the rest.
    const found = new Foremost<LoggedRequest>(
      MAX_CALLS_FOUND,
      (a, b) => Number(isOwn(b)) - Number(isOwn(a)) || byArrival(b, a),
    );
    const { unfinished } = await searchRequests(
      source,
      { id, written },
      (request) => found.add(request),
      (timing) => clients.set(timing.id, timing),
    );
    // In a part of the log, a stall's record may merely be out of sight.
    if (!written) for (const request of unfinished) found.add(request);
    return found.sorted().toSorted(byArrival);
  };

  // Our own id holds its time, which tells where to look first.
  const sinceEpochMs = source.canReread ? epochMsOfId(bareId(pasted).toUpperCase()) : null;
  let requests =
    sinceEpochMs === null ? [] : await search({ sinceEpochMs, untilEpochMs: sinceEpochMs + SOON_MS });
  if (!requests.some(isOwn)) requests = await search();
  // Two tasks may differ in case alone.
  const ofTask = requests.filter(({ task }) => task === pasted);
  if (requests.some(isOwn)) requests = requests.filter(isOwn).slice(0, 1);
  else if (ofTask.length > 0) requests = ofTask;

  if (source.canReread && requests.some((request) => !clients.has(request.id))) {
    const ids = new Set(requests.map((request) => request.id));
    const written = {
      sinceEpochMs: Date.parse(requests[0]?.at ?? '') || undefined,
      untilEpochMs: Math.max(...requests.map(writtenEpochMs)) + SOON_MS || undefined,
    };
    await source.read({ types: ['client'], written }, (line) => {
      if (line.type === 'client' && ids.has(line.id)) clients.set(line.id, line);
    });
  }
  return requests.map((request) => ({ request, client: clients.get(request.id) ?? null }));
}

/** A request that is still open, or was lost with its process. Its outcome is `unfinished`. */
function unfinishedRequest(stalls: StallLine[]): LoggedRequest[] {
  const last = stalls.at(-1);
  const beganEpochMs = Date.parse(last?.at ?? '') - (last?.atMs ?? 0);
  const at = Number.isNaN(beganEpochMs) ? null : new Date(beganEpochMs).toISOString();
  const line = new LineParser().parse(
    JSON.stringify({ ...last, type: 'request', at, outcome: 'unfinished', stalls }),
  );
  return typeof line !== 'string' && line.type === 'request' ? [line] : [];
}
