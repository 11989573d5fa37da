// Logs come from other releases and other tools too. A field that is missing or of the wrong type is null.
import { type EngineLoad, FORMAT_VERSION } from '../core/record.ts';
import { nameOf } from '../core/text.ts';
import { type Fields, isFields } from '../protocols/dialects/values.ts';
import { readIsoTime } from './iso-time.ts';
import type { LoggedAttempt, LoggedLine, LoggedRequest, LoggedStall } from './logged-line.ts';

/** Over 30 years in milliseconds. A larger number is a slip, such as an epoch time, and would swamp an average. */
const MAX_AMOUNT = 1e12;

/** The spelling that tailspan writes, which needs no further look. */
const OWN_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;

/** Python's `json` writes these, though JSON has no such values. */
const NOT_FINITE = /:\s*(?:NaN|-?Infinity)(?=\s*[,}])/g;

/** The amounts that a record leaves out where they are unknown. */
const OPTIONAL_AMOUNTS = [
  'uploadHeldMs',
  'cacheWriteTokens',
  'resumedAfterMs',
  'serverQueueMs',
  'prefillMs',
] as const;
const OPTIONAL_NAMES = ['promptChange', 'socketId', 'instance'] as const;
/** Stands for a missing name, and is in no list of them. */
const UNKNOWN = 'unknown' as never;

export class LineParser {
  /** How often each field held a value that could not be used. */
  readonly badFields = new Map<string, number>();

  /** `unknown` is a well-formed line of a type that this release does not know. */
  parse(text: string): LoggedLine | 'unknown' | 'broken' {
    const fields = parseJson(text);
    if (typeof fields?.type !== 'string') return 'broken';
    if (fields.type === 'request') return this.#request(fields);
    if (fields.type !== 'stage' && fields.type !== 'client' && fields.type !== 'stall') return 'unknown';

    const line = { v: FORMAT_VERSION, at: this.#time(fields.at) };
    const totalMs = this.#amount(fields.totalMs, 'totalMs');
    const budget = this.#name(fields.budget, 'budget') ?? 'default';
    if (fields.type === 'stage') {
      const stage = this.#name(fields.stage, 'stage');
      if (stage === null || totalMs === null) return 'broken';
      const names = { task: this.#name(fields.task, 'task'), app: this.#name(fields.app, 'app') };
      return { ...line, type: 'stage', stage, totalMs, budget, ...names };
    }
    const id = this.#name(fields.id, 'id');
    if (id === null) return 'broken';
    if (fields.type === 'client') {
      const firstTokenMs = this.#amount(fields.firstTokenMs, 'firstTokenMs');
      return { ...line, type: 'client', id, totalMs, firstTokenMs };
    }
    return {
      ...line,
      type: 'stall',
      id,
      budget,
      traceId: this.#name(fields.traceId, 'traceId'),
      upstream: this.#name(fields.upstream, 'upstream'),
      api: this.#name(fields.api, 'api'),
      app: this.#name(fields.app, 'app'),
      model: this.#name(fields.model, 'model'),
      replica: this.#name(fields.replica, 'replica'),
      providerRequestId: this.#name(fields.providerRequestId, 'providerRequestId'),
      ...this.#stall(fields),
    };
  }

  #request(fields: Fields): LoggedRequest {
    const status = this.#amount(fields.status, 'status');
    const error = this.#name(fields.error, 'error');
    const firstTokenMs = this.#amount(fields.firstTokenMs, 'firstTokenMs');
    const failed = error !== null || (status ?? 0) >= 400;
    const outcome = fields.outcome ?? (failed ? 'upstream_error' : 'ok');
    const request: LoggedRequest = {
      v: FORMAT_VERSION,
      type: 'request',
      id: this.#name(fields.id, 'id') ?? '',
      at: this.#time(fields.at),
      traceId: this.#name(fields.traceId, 'traceId'),
      upstream: this.#name(fields.upstream, 'upstream'),
      method: this.#name(fields.method, 'method') ?? '',
      path: this.#name(fields.path, 'path') ?? '',
      api: this.#name(fields.api, 'api'),
      model: this.#name(fields.model, 'model'),
      responseModel: this.#name(fields.responseModel, 'responseModel'),
      app: this.#name(fields.app, 'app'),
      task: this.#name(fields.task, 'task'),
      taskSource: this.#name(fields.taskSource, 'taskSource'),
      budget: this.#name(fields.budget, 'budget') ?? 'default',
      stream: typeof fields.stream === 'boolean' ? fields.stream : firstTokenMs !== null,
      status,
      outcome: this.#name(outcome, 'outcome') ?? UNKNOWN,
      error,
      finishReason: this.#name(fields.finishReason, 'finishReason'),
      inFlight: this.#amount(fields.inFlight, 'inFlight'),
      queueMs: this.#amount(fields.queueMs, 'queueMs'),
      connectMs: this.#amount(fields.connectMs, 'connectMs'),
      headersMs: this.#amount(fields.headersMs, 'headersMs'),
      firstTokenMs,
      firstContentMs: this.#amount(fields.firstContentMs, 'firstContentMs'),
      lastTokenMs: this.#amount(fields.lastTokenMs, 'lastTokenMs'),
      flushMs: this.#amount(fields.flushMs, 'flushMs'),
      totalMs: this.#amount(fields.totalMs, 'totalMs'),
      maxGapMs: this.#amount(fields.maxGapMs, 'maxGapMs'),
      maxGapAtMs: this.#amount(fields.maxGapAtMs, 'maxGapAtMs'),
      clientBlockedMs: this.#amount(fields.clientBlockedMs, 'clientBlockedMs'),
      loopLagMs: this.#amount(fields.loopLagMs, 'loopLagMs'),
      inputTokens: this.#amount(fields.inputTokens, 'inputTokens'),
      outputTokens: this.#amount(fields.outputTokens, 'outputTokens'),
      reasoningTokens: this.#amount(fields.reasoningTokens, 'reasoningTokens'),
      cachedTokens: this.#amount(fields.cachedTokens, 'cachedTokens'),
      tokenSource: this.#name(fields.tokenSource, 'tokenSource'),
      tokensPerSecond: this.#amount(fields.tokensPerSecond, 'tokensPerSecond'),
      stalls: this.#stalls(fields.stalls),
      uploadMs: this.#amount(fields.uploadMs, 'uploadMs'),
      committedMs: this.#amount(fields.committedMs, 'committedMs'),
      transport: this.#name(fields.transport, 'transport'),
      timed: typeof fields.timed === 'boolean' ? fields.timed : null,
      replica: this.#name(fields.replica, 'replica'),
      providerRequestId: this.#name(fields.providerRequestId, 'providerRequestId'),
      responseId: this.#name(fields.responseId, 'responseId'),
      providerMs: this.#amount(fields.providerMs, 'providerMs'),
      serviceTier: this.#name(fields.serviceTier, 'serviceTier'),
      retry: this.#amount(fields.retry, 'retry'),
    };
    const { tools, engine, headers, attempts, timeline } = fields;
    for (const field of OPTIONAL_AMOUNTS) {
      const amount = this.#amount(fields[field], field);
      if (amount !== null) request[field] = amount;
    }
    for (const field of OPTIONAL_NAMES) {
      const name = this.#name<never>(fields[field], field);
      if (name !== null) request[field] = name;
    }
    if (Array.isArray(tools)) request.tools = tools.flatMap((tool) => this.#name(tool, 'tools') ?? []);
    else this.#reject(tools, 'tools');
    if (isFields(engine)) request.engine = this.#engine(engine);
    else this.#reject(engine, 'engine');
    if (fields.replicaSick === true) request.replicaSick = true;
    if (isFields(headers)) request.headers = this.#headers(headers);
    else this.#reject(headers, 'headers');
    if (Array.isArray(attempts) && attempts.every(isFields)) {
      request.attempts = attempts.map((attempt, index) => this.#attempt(attempt, index));
    } else this.#reject(attempts, 'attempts');
    if (Array.isArray(timeline) && timeline.every(isPoint)) request.timeline = timeline;
    else this.#reject(timeline, 'timeline');
    return request;
  }

  #engine({ running, waiting, kvCache }: Fields): EngineLoad {
    return {
      running: this.#amount(running, 'engine'),
      waiting: this.#amount(waiting, 'engine'),
      kvCache: this.#amount(kvCache, 'engine'),
    };
  }

  #headers(headers: Fields): Record<string, string> {
    const entries = Object.entries(headers).map(([name, value]) => [name, this.#name(value, 'headers')]);
    return Object.fromEntries(entries.filter(([, value]) => value !== null));
  }

  #attempt(fields: Fields, index: number): LoggedAttempt {
    return {
      replica: this.#name(fields.replica, 'replica'),
      reason: this.#name(fields.reason, 'reason') ?? (index === 0 ? 'first' : UNKNOWN),
      startMs: this.#amount(fields.startMs, 'startMs') ?? 0,
      firstTokenMs: this.#amount(fields.firstTokenMs, 'firstTokenMs'),
      totalMs: this.#amount(fields.totalMs, 'totalMs'),
      outcome: this.#name(fields.outcome, 'outcome'),
      error: this.#name(fields.error, 'error'),
      stalls: this.#stalls(fields.stalls),
      providerRequestId: this.#name(fields.providerRequestId, 'providerRequestId'),
      sent: fields.sent !== false,
      tokensSoFar: this.#amount(fields.tokensSoFar, 'tokensSoFar') ?? 0,
      won: fields.won === true,
      ...(isFields(fields.engine) && { engine: this.#engine(fields.engine) }),
    };
  }

  #stalls(stalls: unknown): LoggedStall[] {
    if (!Array.isArray(stalls)) return this.#reject(stalls, 'stalls') ?? [];
    return stalls.filter((stall) => typeof stall?.kind === 'string').map((stall) => this.#stall(stall));
  }

  #stall(fields: Fields): LoggedStall {
    return {
      kind: this.#name(fields.kind, 'kind') ?? UNKNOWN,
      atMs: this.#amount(fields.atMs, 'atMs'),
      limitMs: this.#amount(fields.limitMs, 'limitMs'),
      cause: this.#name(fields.cause, 'cause'),
    };
  }

  #amount(value: unknown, field: string): number | null {
    return isAmount(value) ? value : this.#reject(value, field);
  }

  /** Other tools number their ids and tasks. The cast lets through names that a later release may add. */
  #name<Name extends string = string>(value: unknown, field: string): Name | null {
    const text = typeof value === 'number' ? String(value) : value;
    return typeof text === 'string' ? (nameOf(text) as Name | null) : this.#reject(value, field);
  }

  /** Empty when there is no usable time. */
  #time(value: unknown): string {
    if (typeof value === 'string' && OWN_TIME.test(value)) return value;
    const epochMs = typeof value === 'string' ? readIsoTime(value) : null;
    return epochMs === null ? (this.#reject(value, 'at') ?? '') : new Date(epochMs).toISOString();
  }

  #reject(value: unknown, field: string): null {
    if (value !== undefined && value !== null)
      this.badFields.set(field, (this.badFields.get(field) ?? 0) + 1);
    return null;
  }
}

function isAmount(value: unknown): value is number {
  return typeof value === 'number' && value >= 0 && value < MAX_AMOUNT;
}

function isPoint(value: unknown): value is [number, number] {
  return Array.isArray(value) && value.length === 2 && value.every(isAmount);
}

function parseJson(text: string): Fields | null {
  try {
    return JSON.parse(text);
  } catch {
    const repaired = text.replace(NOT_FINITE, ':1e999');
    return repaired === text ? null : parseJson(repaired);
  }
}
