// From what the meter knows to the record, of a request that is open or over.
import { roundTenth } from '../core/format.ts';
import { CACHE_LIFE_MS } from '../core/prompt-cache.ts';
import { type AttemptRecord, FORMAT_VERSION, type OpenRecord, type RequestRecord } from '../core/record.ts';
import { nameOf } from '../core/text.ts';
import { missedObjectives } from '../explain/objectives.ts';
import type { AttemptContext, AttemptMeter } from './attempt-meter.ts';
import type { Finished } from './observation.ts';
import { chosenHeaders, retryOf } from './stalls/evidence.ts';

/** The clock of a turn whose start nothing marked runs from its first output. */
const UNKNOWN_WAIT = { uploadMs: null, headersMs: null, firstTokenMs: null, firstContentMs: null };

/** The request as `attempt` has it. */
export function openRecord(request: AttemptContext, attempt: AttemptMeter, ageMs: number): OpenRecord {
  const { timeline, tally } = attempt;
  const record: OpenRecord = {
    ...recordOf(request, attempt, ageMs, null, null),
    ageMs: roundTenth(ageMs),
    silentMs: timeline.lastTokenMs === null ? null : roundTenth(ageMs - timeline.lastTokenMs),
    blockedNowMs: timeline.blockedSinceMs === null ? null : roundTenth(ageMs - timeline.blockedSinceMs),
    tokensSoFar: tally.all.tokens,
    stalledNow: [...attempt.stalledNow],
    waitingOn: waitingOn(request, attempt),
  };
  addTimeline(record, request, attempt);
  return record;
}

function waitingOn({ upload, queueMs }: AttemptContext, attempt: AttemptMeter): OpenRecord['waitingOn'] {
  const { timeline, status, start } = attempt;
  if (timeline.blockedSinceMs !== null) return 'client';
  if (status !== null) return 'provider';
  if (timeline.connecting) return 'connect';
  if (upload.endedMs === null && !upload.blocked) return 'client';
  return start === null && queueMs === null ? 'queue' : 'provider';
}

/** Only a request that has something to explain carries one, which keeps a healthy record small. */
function addTimeline(
  record: OpenRecord | RequestRecord,
  request: AttemptContext,
  attempt: AttemptMeter,
): void {
  if (record.stalls.length > 0 || missedObjectives(record, request.budget).length > 0) {
    record.timeline = attempt.history.points();
  }
}

/** All but the counts that have to be estimated, and the speed. */
export function finalRecord(request: AttemptContext, finished: Finished, totalMs: number): RequestRecord {
  const { attempt: lead, attempts: all } = request;
  const { timeline, reply, timed } = lead;
  const { ending, error, status = lead.held ? null : lead.status } = finished;
  const judgement = lead.judge(ending, error, status);
  if (timed && (lead.stalledNow.includes('gap') || !reply.finished))
    timeline.endSilence(lead.endedMs ?? totalMs);
  const flushMs =
    ending === 'delivered' ? totalMs : Math.max(lead.lastChunkAt - request.receivedAt, lead.committedMs ?? 0);
  const record = recordOf(request, lead, totalMs, judgement.outcome, roundTenth(totalMs));
  record.status = status;
  if (lead.tally.partlyRead) record.lastTokenMs = record.maxGapMs = record.maxGapAtMs = null;
  record.error = judgement.error;
  record.flushMs = judgement.flushed ? roundTenth(flushMs) : null;
  for (const [index, entry] of record.attempts?.entries() ?? []) {
    entry.totalMs ??= record.totalMs;
    if (all[index] === lead && (entry.won || entry.outcome === null))
      Object.assign(entry, { outcome: record.outcome, error: record.error });
    entry.outcome ??= 'cancelled';
  }
  // A request that was ended while it waited for a connection must not look like one that reused its own.
  if (timeline.connecting && lead.start !== null && record.outcome !== 'unreachable') {
    record.connectMs = roundTenth(totalMs - lead.start.atMs);
  }
  addTimeline(record, request, lead);
  return record;
}

function attemptRecordOf(attempt: AttemptMeter, lead: AttemptMeter): AttemptRecord {
  const { start, timeline, result, status } = attempt;
  return {
    replica: start?.replica ?? null,
    reason: start?.reason ?? 'first',
    startMs: roundTenth(start?.atMs ?? 0),
    firstTokenMs: rounded(timeline.firstTokenMs),
    totalMs: rounded(attempt.endedMs),
    outcome: result?.outcome ?? null,
    error: result?.error ?? null,
    stalls: [...attempt.stalls],
    providerRequestId: attempt.providerRequestId,
    sent: !timeline.connecting,
    tokensSoFar: attempt.tally.all.tokens,
    won: attempt === lead && status !== null && !attempt.held,
    ...(attempt.engine && { engine: attempt.engine }),
  };
}

type RecordWith<Outcome, Total> = Omit<RequestRecord, 'outcome' | 'totalMs'> & {
  outcome: Outcome;
  totalMs: Total;
};

function recordOf<Outcome, Total>(
  request: AttemptContext,
  attempt: AttemptMeter,
  ageMs: number,
  outcome: Outcome,
  totalMs: Total,
): RecordWith<Outcome, Total> {
  const { start, task, attempts } = request;
  const { timeline, reply, status, stalls, committedMs, headers } = attempt;
  const hedged = request.budget.hedge !== undefined && committedMs !== null;
  const { reported, responseModel, finishReason } = reply;
  const record: RecordWith<Outcome, Total> = {
    v: FORMAT_VERSION,
    type: 'request',
    id: request.id,
    at: new Date(request.startedAtEpochMs).toISOString(),
    traceId: request.traceId,
    upstream: request.upstream,
    method: start.method,
    path: nameOf(start.path) ?? '',
    api: request.api,
    model: request.model,
    responseModel,
    app: request.app,
    task: task.id,
    taskSource: task.source,
    budget: request.budget.name,
    stream: request.body.asked.stream || timeline.firstTokenMs !== null,
    status,
    outcome,
    error: null,
    finishReason,
    inFlight: start.inFlight,
    queueMs: rounded(request.queueMs),
    connectMs: rounded(timeline.connectMs),
    headersMs: rounded(timeline.headersMs),
    firstTokenMs: rounded(timeline.firstTokenMs),
    firstContentMs: rounded(timeline.firstContentMs),
    lastTokenMs: rounded(timeline.lastTokenMs),
    flushMs: null,
    totalMs,
    maxGapMs: rounded(timeline.maxGapMs),
    maxGapAtMs: rounded(timeline.maxGapAtMs),
    clientBlockedMs: roundTenth(timeline.blockedMs(ageMs)),
    loopLagMs: roundTenth(request.loopLagMs),
    inputTokens: reported.inputTokens,
    outputTokens: reported.outputTokens,
    reasoningTokens: reported.reasoningTokens,
    cachedTokens: reported.cachedTokens,
    tokenSource: (reported.inputTokens ?? reported.outputTokens) === null ? null : 'reported',
    tokensPerSecond: null,
    stalls: [...stalls],
    uploadMs: rounded(request.upload.endedMs),
    committedMs:
      hedged && timeline.headersMs !== null ? roundTenth(Math.max(committedMs, timeline.headersMs)) : null,
    transport: start.transport ?? 'http',
    timed: reply.lack !== 'acknowledged',
    replica: attempt.start?.replica ?? null,
    // Gemini sends no id in its headers. Its support asks for the reply's own.
    providerRequestId:
      attempt.providerRequestId ?? (request.api.startsWith('gemini.') ? reply.responseId : null),
    responseId: reply.responseId,
    providerMs: reply.providerMs,
    serviceTier: reply.serviceTier,
    retry: retryOf(start.header),
  };
  // Spreading these into the literal would make V8 build every record the slow way.
  if (reported.cacheWriteTokens !== null) record.cacheWriteTokens = reported.cacheWriteTokens;
  const promptChange = task.promptChange(responseModel ?? request.model);
  if (promptChange !== null) record.promptChange = promptChange;
  if (task.sinceLastCallMs >= CACHE_LIFE_MS) record.resumedAfterMs = roundTenth(task.sinceLastCallMs);
  if (reply.tools.length > 0) record.tools = [...reply.tools];
  const requestHeaders = chosenHeaders(start.header, request.services.settings().log?.requestHeaders);
  if (headers ?? requestHeaders) record.headers = { ...headers, ...requestHeaders };
  if (reply.serverQueueMs !== null) record.serverQueueMs = roundTenth(reply.serverQueueMs);
  if (reply.prefillMs !== null) record.prefillMs = roundTenth(reply.prefillMs);
  if (attempt.engine !== null) record.engine = attempt.engine;
  const uploadHeldMs = roundTenth(request.upload.blockedMs(ageMs));
  if (uploadHeldMs > 0) record.uploadHeldMs = uploadHeldMs;
  if (start.turn)
    Object.assign(record, { socketId: start.turn.socketId }, start.turn.unmarked && UNKNOWN_WAIT);
  if (attempt.replicaSick) record.replicaSick = true;
  if (attempts.length > 1) record.attempts = attempts.map((each) => attemptRecordOf(each, attempt));
  return record;
}

function rounded(ms: number | null): number | null {
  return ms === null ? null : roundTenth(ms);
}
