import { matchBudget } from '../core/budget.ts';
import type { Clock } from '../core/clock.ts';
import type { RequestFacts } from '../core/conversation.ts';
import { roundTenth } from '../core/format.ts';
import { newRequestId, newTraceId, parseTraceParent } from '../core/ids.ts';
import {
  type Api,
  FORMAT_VERSION,
  type OpenRecord,
  type RequestRecord,
  type Stall,
  type StallKind,
  type TaskSource,
} from '../core/record.ts';
import type { Budget, Settings } from '../core/settings.ts';
import type { OutputKind } from '../core/signals.ts';
import type { Call, Losses, Telemetry, TraceParent } from '../core/sink.ts';
import { nameOf } from '../core/text.ts';
import { type ReplyReader, readReply } from '../decode/reply-reader.ts';
import { readRequest } from '../decode/request-reader.ts';
import type { Dialect, ProxyError } from '../dialects/dialect.ts';
import type { Estimator } from '../tokens/estimator.ts';
import { samplePrompt, type TextSample } from '../tokens/sample.ts';
import type { Backlog } from './backlog.ts';
import { type Ending, judge } from './outcome.ts';
import { type Progress, ReplyTally } from './reply-tally.ts';
import { findBreaches, windowOf } from './stalls.ts';
import type { Reply, TaskLinker } from './task-linker.ts';
import type { TaskTracker } from './task-tracker.ts';
import type { Ticker } from './ticker.ts';
import { Timeline } from './timeline.ts';
import { settleTokenCounts } from './token-counts.ts';

/** Looks a header up by its lower-case name. */
export type HeaderLookup = (name: string) => string | undefined;

export interface CallStart {
  method: string;
  /** As the caller wrote it, without the query. */
  path: string;
  /** As the upstream gets it, without the query. */
  upstreamPath: string;
  dialect: Dialect | null;
  upstream: string | null;
  origin: string | null;
  inFlight: number | null;
  header: HeaderLookup;
  /** The budget says to end this request. The owner of the sockets does so, and calls `finish`. */
  onAbort?(kind: StallKind): void;
}

/** What all calls share. */
export interface Instruments {
  clock: Clock;
  settings(): Pick<Settings, 'budgets' | 'tasks'>;
  telemetry: Pick<Telemetry, 'onOpen' | 'onFirstToken' | 'onGap' | 'onStall' | 'onRecord'>;
  losses: Losses;
  estimator: Pick<Estimator, 'count'>;
  ticker: Ticker;
  backlog: Backlog;
  linker: TaskLinker;
  tasks: TaskTracker;
  reasoningModels: ReadonlySet<string>;
  ended(call: CallMeter): void;
  recorded(record: RequestRecord, call: CallMeter): void;
}

const NOT_STALLED: readonly StallKind[] = [];

/** Measures one request from copies of its bytes. It holds no socket, and ends in exactly one record. */
export class CallMeter implements Call, Progress {
  readonly id: string;
  readonly startedAtEpochMs: number;
  readonly traceId: string;
  readonly parent: TraceParent | null;
  readonly upstream: string | null;
  readonly origin: string | null;
  readonly api: Api;
  readonly app: string | null;
  model: string | null = null;
  budget: Budget;
  stalledNow = NOT_STALLED;

  readonly #start: CallStart;
  readonly #instruments: Instruments;
  readonly #receivedAt: number;
  readonly #timeline = new Timeline();
  readonly #reply = new ReplyTally(this);
  readonly #stalls: Stall[] = [];
  #asked = { stream: false, reasoning: false, choices: 1 };
  #requestReader: ReturnType<typeof readRequest> | null = null;
  #replyReader: ReplyReader | null = null;
  #prompt: TextSample | null = null;
  #task: string | null = null;
  #taskSource: TaskSource | null = null;
  #conversationKey: number | null = null;
  #remembered: Reply | null = null;
  #status: number | null = null;
  #lastChunkAt = 0;
  #upstreamEnded = false;
  #finished = false;

  constructor(start: CallStart, instruments: Instruments) {
    const { clock, losses, settings } = instruments;
    const { dialect, header } = start;
    this.#receivedAt = clock.now();
    this.#start = start;
    this.#instruments = instruments;
    this.startedAtEpochMs = clock.epochMs();
    this.id = newRequestId(this.startedAtEpochMs);
    this.parent = parseTraceParent(header('traceparent'), header('tracestate'));
    this.traceId = this.parent?.traceId ?? newTraceId();
    this.upstream = start.upstream;
    this.origin = start.origin;
    this.api = dialect?.api ?? 'other';
    this.app = nameOf(header('x-tailspan-app'));
    this.budget = matchBudget(settings().budgets, this);
    if (dialect === null) return;

    const named = nameOf(header('x-tailspan-task'));
    if (named !== null) this.#joinTask(named, 'header');
    else if (this.parent !== null) this.#joinTask(this.traceId, 'trace');
    const onFacts = (facts: RequestFacts): void => this.#describe(facts);
    this.#requestReader = readRequest({ dialect, path: start.upstreamPath, header, losses, onFacts });
  }

  /** The reply is a stream that we can follow event by event. */
  get timed(): boolean {
    return this.#replyReader?.timed ?? false;
  }

  requestData(chunk: Buffer): void {
    this.#requestReader?.push(chunk);
  }

  requestEnd(): void {
    this.#requestReader?.end();
  }

  queued(queueMs: number): void {
    this.#timeline.queueMs = queueMs;
  }

  connecting(): void {
    this.#timeline.connecting = true;
  }

  connected(connectMs: number): void {
    this.#timeline.connecting = false;
    this.#timeline.connectMs = connectMs;
  }

  replyStart(status: number, header: HeaderLookup, arrivedAt: number): void {
    const { dialect, upstreamPath: path } = this.#start;
    this.#status = status;
    this.#timeline.headersMs = arrivedAt - this.#receivedAt;
    if (dialect === null) return;
    const { losses } = this.#instruments;
    this.#replyReader = readReply({
      dialect,
      path,
      status,
      header,
      facts: this.#asked,
      listener: this.#reply,
      losses,
    });
  }

  replyData(chunk: Buffer, arrivedAt: number): void {
    if (this.#replyReader === null) return;
    const { backlog } = this.#instruments;
    backlog.add(this, chunk, arrivedAt);
    // A first token and a recovery are news; the other tokens can wait for the next tick.
    if (this.#timeline.firstTokenMs === null || this.stalledNow !== NOT_STALLED) backlog.drain();
  }

  /** The backlog's turn has come for a chunk of this reply. */
  read(chunk: Buffer, arrivedAt: number): void {
    this.#lastChunkAt = arrivedAt;
    this.#replyReader?.push(chunk, arrivedAt);
    // The app may send its next call as soon as it reads the end, before the upstream closes this one.
    if (this.#reply.finished) this.#rememberReply();
  }

  /** The upstream has sent everything. From here on, only the client can be late. */
  replyEnd(): void {
    this.#upstreamEnded = true;
  }

  clientBlocked(): void {
    this.#instruments.backlog.drain();
    this.#timeline.clientBlocked(this.ageMs());
  }

  clientResumed(): void {
    this.#instruments.backlog.drain();
    this.#timeline.clientResumed(this.ageMs());
  }

  /** The bytes that would end the reply with an error in its own dialect, or null if nothing can be added. */
  errorEvent(error: ProxyError): Buffer | null {
    this.#instruments.backlog.drain();
    return this.#replyReader?.errorEvent(error) ?? null;
  }

  /** Ends the measurement; later calls do nothing. `status` is that of a reply which we wrote ourselves. */
  finish(ending: Ending, error: string | null = null, status: number | null = this.#status): void {
    if (this.#finished) return;
    this.#finished = true;
    const { clock, ticker, backlog, estimator, ended, recorded } = this.#instruments;
    const now = clock.now();
    backlog.drain();
    const totalMs = now - this.#receivedAt;
    this.#status = status;
    this.stalledNow = NOT_STALLED;
    this.notePause(ticker.lagAt(now));
    ended(this);
    this.#requestReader?.destroy();

    const conclude = (): void => {
      const timeline = this.#timeline;
      const reply = this.#reply;
      const unsent = timeline.blockedSinceMs !== null;
      const { timed } = this;
      const verdict = judge({ ending, error, status, reply, timed, unsent });
      if (timed && !reply.finished) timeline.endSilence(totalMs);
      if (verdict.outcome === 'ok') this.#rememberReply();
      if (this.#remembered !== null) this.#remembered.endedAt = now;
      const flushMs = ending === 'delivered' ? totalMs : this.#lastChunkAt - this.#receivedAt;
      const record = this.#recordAt(totalMs, verdict.outcome, roundTenth(totalMs));
      record.error = verdict.error;
      record.flushMs = verdict.flushed ? roundTenth(flushMs) : null;
      settleTokenCounts(record, reply, this.#prompt, estimator, () => recorded(record, this));
    };
    if (this.#replyReader === null) conclude();
    else this.#replyReader.end(this.#upstreamEnded, conclude);
  }

  ageMs(): number {
    return this.#instruments.clock.now() - this.#receivedAt;
  }

  snapshot(): OpenRecord {
    this.#instruments.backlog.drain();
    const ageMs = this.ageMs();
    const { lastTokenMs } = this.#timeline;
    return {
      ...this.#recordAt(ageMs, null, null),
      ageMs: roundTenth(ageMs),
      silentMs: lastTokenMs === null ? null : roundTenth(ageMs - lastTokenMs),
      tokensSoFar: this.#reply.roughTokens,
      stalledNow: [...this.stalledNow],
    };
  }

  notePause(lagMs: number): void {
    if (lagMs > this.#timeline.loopLagMs) this.#timeline.loopLagMs = Math.min(lagMs, this.ageMs());
  }

  /** Flags the ceilings that this request had passed at `settledAt`. */
  watch(settledAt: number): void {
    if (this.api === 'other') return;
    const more = !this.#upstreamEnded && !this.#reply.sawTerminal;
    const tokens = more && (this.#replyReader?.timed ?? this.#asked.stream);
    const expected = { more, tokens, reasoning: this.#asked.reasoning, text: !this.#reply.sawAudio };
    const rules = this.budget.stall;
    const breaches = findBreaches(rules, this.#timeline, expected, settledAt - this.#receivedAt);
    this.stalledNow = breaches.length === 0 ? NOT_STALLED : breaches.map(({ kind }) => kind);
    for (const kind of this.stalledNow) this.#flag(kind);
    const fatal = rules.action === 'abort' ? breaches.find(({ written }) => written) : undefined;
    if (fatal !== undefined) this.#start.onAbort?.(fatal.kind);
  }

  onOutput(arrivedAt: number, kind: OutputKind, tokens: number, newEvent: boolean): void {
    if (!this.timed) return;
    const timeline = this.#timeline;
    const atMs = arrivedAt - this.#receivedAt;
    const windowMs = windowOf(this.budget.stall);
    if (kind === 'answer') timeline.firstContentMs ??= atMs;
    if (!newEvent) {
      timeline.pace.add(0, tokens, windowMs);
      return;
    }
    const gapMs = timeline.token(atMs, tokens, windowMs);
    if (gapMs === null) this.#instruments.telemetry.onFirstToken(this, atMs);
    else this.#instruments.telemetry.onGap(this, gapMs);
    if (this.stalledNow !== NOT_STALLED) {
      this.stalledNow = this.stalledNow.filter((stalled) => stalled !== 'first_token' && stalled !== 'gap');
    }
  }

  onThinking(arrivedAt: number, open: boolean): void {
    this.#timeline.setThinking(open, arrivedAt - this.#receivedAt);
  }

  #describe(facts: RequestFacts): void {
    const { settings, reasoningModels, linker, backlog } = this.#instruments;
    const { budgets, tasks } = settings();
    this.#requestReader = null;
    this.model = nameOf(facts.model);
    this.budget = matchBudget(budgets, this);
    this.#asked.stream = facts.stream;
    this.#asked.choices = facts.choices ?? 1;
    this.#asked.reasoning = facts.reasoning || (this.model !== null && reasoningModels.has(this.model));
    this.#prompt = samplePrompt(facts.turns, facts.conversational);
    if (this.#task !== null || !tasks.infer || !facts.conversational || facts.turns.length === 0) return;
    backlog.drain();
    const { task, key } = linker.link(facts, this.app, this.#receivedAt, tasks.idleMs);
    this.#conversationKey = key;
    this.#joinTask(task ?? this.id, 'inferred');
  }

  #joinTask(task: string, source: TaskSource): void {
    this.#task = task;
    this.#taskSource = source;
    this.#instruments.tasks.callOpened(task);
  }

  #rememberReply(): void {
    if (this.#remembered !== null || this.#conversationKey === null || this.#task === null) return;
    const { linker, clock, settings } = this.#instruments;
    const { idleMs } = settings().tasks;
    this.#remembered = linker.remember(this.#conversationKey, this.#task, this.#reply, clock.now(), idleMs);
  }

  #flag(kind: StallKind): void {
    if (this.#stalls.some((stall) => stall.kind === kind)) return;
    const { id, traceId, model } = this;
    const atMs = roundTenth(this.ageMs());
    const at = new Date(this.startedAtEpochMs + atMs).toISOString();
    this.#stalls.push({ kind, atMs });
    this.#instruments.telemetry.onStall(
      { v: FORMAT_VERSION, type: 'stall', at, id, traceId, kind, atMs, model, budget: this.budget.name },
      this,
    );
  }

  #recordAt<Outcome, Total>(
    ageMs: number,
    outcome: Outcome,
    totalMs: Total,
  ): Omit<RequestRecord, 'outcome' | 'totalMs'> & { outcome: Outcome; totalMs: Total } {
    const timeline = this.#timeline;
    const { reported, responseModel, finishReason } = this.#reply;
    return {
      v: FORMAT_VERSION,
      type: 'request',
      id: this.id,
      at: new Date(this.startedAtEpochMs).toISOString(),
      traceId: this.traceId,
      upstream: this.upstream,
      method: this.#start.method,
      path: nameOf(this.#start.path) ?? '',
      api: this.api,
      model: this.model,
      responseModel,
      app: this.app,
      task: this.#task,
      taskSource: this.#taskSource,
      budget: this.budget.name,
      stream: this.#asked.stream || timeline.firstTokenMs !== null,
      status: this.#status,
      outcome,
      error: null,
      finishReason,
      inFlight: this.#start.inFlight,
      queueMs: rounded(timeline.queueMs),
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
      loopLagMs: roundTenth(timeline.loopLagMs),
      inputTokens: reported.inputTokens,
      outputTokens: reported.outputTokens,
      reasoningTokens: reported.reasoningTokens,
      cachedTokens: reported.cachedTokens,
      tokenSource: (reported.inputTokens ?? reported.outputTokens) === null ? null : 'reported',
      tokensPerSecond: null,
      stalls: [...this.#stalls],
    };
  }
}

function rounded(ms: number | null): number | null {
  return ms === null ? null : roundTenth(ms);
}
