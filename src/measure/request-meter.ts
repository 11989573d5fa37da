import { matchBudget } from '../core/budget.ts';
import type { RequestFacts } from '../core/conversation.ts';
import { roundTenth } from '../core/format.ts';
import { guarded } from '../core/guard.ts';
import { newRequestId, newTraceId, parseTraceParent } from '../core/ids.ts';
import { type Api, FORMAT_VERSION, type OpenRecord, type Stall, type StallKind } from '../core/record.ts';
import type { Budget, HedgePolicy } from '../core/settings.ts';
import type { OwnSpan, TraceParent } from '../core/sink.ts';
import { nameInHeader, nameOf } from '../core/text.ts';
import { whyStalled } from '../explain/why.ts';
import type { ProxyError } from '../protocols/dialects/dialect.ts';
import { type AttemptContext, AttemptMeter, NOT_STALLED } from './attempt-meter.ts';
import { BodyMeter } from './body-meter.ts';
import type {
  Measurement,
  SocketMeasurement,
  SocketStart,
  TraceContext,
  TurnListener,
} from './measurement.ts';
import { type Detail, type MemoryUser, UNCOUNTED_BYTES } from './memory-bound.ts';
import type { AttemptObservation, Finished, Observation, RequestStart } from './observation.ts';
import { finalRecord, openRecord } from './request-record.ts';
import type { MeterServices } from './services.ts';
import { Announcer } from './stalls/announcer.ts';
import { clientWaitOf, judgeLeaving, learnWaits } from './stalls/patience.ts';
import { type Breach, concernsRequest } from './stalls/stalls.ts';
import { RequestTask } from './tasks/request-task.ts';
import { settleTokenCounts } from './tokens/token-counts.ts';
import { UploadClock } from './upload-clock.ts';

/** A second attempt costs money, so its percentile rests on more calls than the patience does. */
const MIN_COMMIT_TIMES = 100;

export type SocketOpener = (handshake: RequestMeter, start: SocketStart) => SocketMeasurement;

/** Measures one request from copies of its bytes, and ends in exactly one record. It has no socket. */
export class RequestMeter implements Measurement, AttemptContext, MemoryUser {
  readonly id: string;
  readonly startedAtEpochMs: number;
  readonly receivedAt: number;
  readonly traceId: string;
  readonly parent: TraceParent | null;
  readonly upstream: string | null;
  api: Api;
  readonly app: string | null;
  readonly start: RequestStart;
  readonly services: MeterServices;
  readonly #openSocket: SocketOpener;
  readonly body = new BodyMeter();
  readonly task: RequestTask;
  readonly upload = new UploadClock();
  attempt: AttemptMeter = new AttemptMeter(this);
  /** The first is there from the request's arrival, since the wait for its first token includes the queue. */
  readonly attempts = [this.attempt];
  span?: OwnSpan;
  model: string | null = null;
  /** By the request's own words. A model that has reasoned before may not do so for this one. */
  asksToReason = false;
  budget: Budget;
  queueMs: number | null = null;
  loopLagMs = 0;
  concluded = false;
  countedBytes = 0;
  listener: TurnListener | null = null;
  /** The bytes of the reply that have come since its memory was counted. */
  #uncountedBytes = 0;
  #clientLeft = false;
  #announcer: Announcer | null = null;

  constructor(start: RequestStart, services: MeterServices, openSocket: SocketOpener) {
    const { clock, losses, settings } = services;
    const { dialect, header, turn } = start;
    const now = clock.now();
    this.receivedAt = start.dueAt ?? turn?.beganAt ?? now;
    this.start = start;
    this.services = services;
    this.#openSocket = openSocket;
    this.task = new RequestTask(services);
    this.startedAtEpochMs = clock.epochMs() - Math.round(now - this.receivedAt);
    this.id = newRequestId(this.startedAtEpochMs);
    this.parent = parseTraceParent(header('traceparent'), header('tracestate'));
    this.traceId = this.parent?.traceId ?? newTraceId();
    this.upstream = start.upstream;
    this.api = dialect?.api ?? 'other';
    this.app = nameInHeader(header('x-tailspan-app'));
    this.budget = matchBudget(settings().budgets, this);
    if (turn === undefined) guarded(losses, () => this.body.start(start, losses));
  }

  listen(listener: TurnListener): void {
    this.listener = listener;
    this.#announcer = new Announcer(this, listener);
    this.#announce();
  }

  observe(observation: Observation, at: number = this.services.clock.now()): void {
    if (this.concluded) return;
    this.#apply(observation, at);
    this.#announce();
    // Counting asks every reader, which would cost too much for each token.
    this.#uncountedBytes += observation.type === 'replyData' ? observation.chunk.length : UNCOUNTED_BYTES;
    if (this.#uncountedBytes < UNCOUNTED_BYTES) return;
    this.#uncountedBytes = 0;
    this.services.memory.recount(this);
  }

  get keptBytes(): number {
    if (this.concluded) return 0;
    return this.attempts.reduce((bytes, { reader }) => bytes + (reader?.keptBytes ?? 0), this.body.keptBytes);
  }

  shed(detail: Detail): void {
    guarded(this.services.losses, () => {
      this.body.shed(detail);
      if (detail === 'document') for (const attempt of this.attempts) attempt.shed();
    });
    this.#announce();
  }

  get origin(): string | null {
    return this.attempt.start?.origin ?? this.start.origin;
  }

  get stalledNow(): readonly StallKind[] {
    return this.concluded ? NOT_STALLED : this.attempt.stalledNow;
  }

  ageMs(): number {
    return this.services.clock.now() - this.receivedAt;
  }

  traceContext(): TraceContext {
    return this;
  }

  usualCommitMs(until: HedgePolicy['until'], quantile: number): number | null {
    return this.services.waits.percentile(this, `commit at ${until}`, quantile, MIN_COMMIT_TIMES);
  }

  openSocket(start: SocketStart): SocketMeasurement {
    return this.#openSocket(this, start);
  }

  patienceMs(): number | null {
    return clientWaitOf(this, this.attempt, this.ageMs())?.patienceMs ?? null;
  }

  snapshot(): OpenRecord {
    return openRecord(this, this.attempt, this.ageMs());
  }

  replyIsTimed(): boolean {
    return this.attempt.timed;
  }

  errorEvent(error: ProxyError): Buffer | null {
    return guarded(this.services.losses, () => this.attempt.errorEvent(error));
  }

  notePause(lagMs: number): void {
    if (lagMs > this.loopLagMs) this.loopLagMs = Math.min(lagMs, this.ageMs());
  }

  /** Flags the ceilings that this request had passed at `settledAt`. */
  watch(settledAt: number): void {
    if (this.api === 'other') return;
    for (const attempt of this.attempts) {
      const leads = attempt === this.attempt;
      // A failure that is held waits for the rest of the upload, in which the client may stall.
      if (attempt.endedMs !== null && (!leads || (attempt.held && this.upload.endedMs !== null))) continue;
      const breaches = attempt.check(settledAt - this.receivedAt);
      for (const breach of breaches) if (leads || !concernsRequest(breach.kind)) this.flag(attempt, breach);
    }
    this.#announce();
    // Whether another attempt can still save a held one is for the relay to say.
    const { fatalStall, held } = this.attempt;
    if (fatalStall !== null && !held) this.start.onAbort?.(fatalStall, this.budget.name);
  }

  #announce(): void {
    const announcer = this.#announcer;
    if (announcer !== null) guarded(this.services.losses, () => announcer.announceChanges());
  }

  /** The guard of all measuring. It is written out, since a closure for each token would show in the profile. */
  #apply(observation: Observation, at: number): void {
    let part: { giveUp(): void } = this.body;
    try {
      switch (observation.type) {
        case 'bodyData':
          this.upload.apply(observation, at - this.receivedAt);
          this.body.push(observation.chunk, at);
          break;
        case 'bodyEnd':
          this.upload.apply(observation, at - this.receivedAt);
          this.#onFacts(observation.facts ?? this.body.takeFacts(true));
          break;
        case 'uploadBraked':
        case 'uploadBlocked':
        case 'uploadResumed':
          this.upload.apply(observation, at - this.receivedAt);
          break;
        case 'queued':
          this.queueMs = (this.queueMs ?? 0) + observation.waitedMs;
          break;
        case 'commitTimed':
          if (!this.attempt.unhurried)
            this.services.waits.add(this, `commit at ${observation.until}`, observation.ms);
          break;
        case 'hedgeSkipped':
          this.services.telemetry.onHedgeSkipped?.(this, observation.reason);
          break;
        case 'finished':
          this.#finish(observation, at);
          break;
        default: {
          const attempt = this.#attemptOf(observation);
          part = attempt;
          this.#applyToAttempt(attempt, observation, at);
        }
      }
    } catch {
      this.services.losses.unmeasured('internal');
      part.giveUp();
    }
  }

  #attemptOf({ type, attempt = 0 }: AttemptObservation): AttemptMeter {
    // The client reads only the reply that has committed.
    if (type === 'clientBlocked' || type === 'clientResumed') return this.attempt;
    this.attempts[attempt] ??= new AttemptMeter(this);
    return this.attempts[attempt];
  }

  #applyToAttempt(attempt: AttemptMeter, observation: AttemptObservation, at: number): void {
    const { held, reply } = attempt;
    attempt.apply(observation, at);
    if (observation.type === 'committed') this.#handOver(attempt);
    else if (this.attempt.endedMs !== null && this.attempt.committedMs === null)
      this.#handOver(this.attempts.find(({ endedMs }) => endedMs === null) ?? this.attempt);
    // The app may send its next call as soon as it reads the end, before the upstream closes this one.
    const reachesApp = held ? observation.type === 'committed' : observation.type === 'replyData';
    if (reachesApp && reply.finished && reply.sawText) this.task.replied(reply, at);
  }

  /** A `total` or `client` stall is the request's own, whichever attempt wins. */
  #handOver(next: AttemptMeter): void {
    const last = this.attempt;
    if (next === last) return;
    next.stalls.push(...last.stalls.filter(({ kind }) => concernsRequest(kind)));
    last.stalls = last.stalls.filter(({ kind }) => !concernsRequest(kind));
    this.attempt = next;
  }

  #onFacts(facts: RequestFacts | null): void {
    const { settings, reasoningModels } = this.services;
    const { header, turn } = this.start;
    if (facts === null) return;
    if (facts.callsNoModel) this.api = 'other';
    this.model = nameOf(facts.model);
    this.asksToReason = facts.reasoning;
    const print = this.body.describe(facts, this.model !== null && reasoningModels.has(this.model));
    this.budget = matchBudget(settings().budgets, this);
    if (facts.callsNoModel) return;
    this.task.joinNamed(nameInHeader(header('x-tailspan-task')), this.parent?.traceId ?? null);
    if (print !== null) this.task.infer(print, facts.previousResponseId, this);
    else if (turn) this.task.joinInferred(turn.task ?? this.id);
    if (this.task.isLinking) this.task.whenLinked(() => this.#announce());
  }

  /** Records a stall and tells the sinks, once for each attempt and kind. */
  flag(attempt: AttemptMeter, { kind, limitMs }: Breach, ageMs: number = this.ageMs()): void {
    const { id, traceId, model } = this;
    if (attempt.stalls.some((stall) => stall.kind === kind)) return;
    const atMs = roundTenth(ageMs);
    const at = new Date(this.startedAtEpochMs + atMs).toISOString();
    const stall: Stall = { kind, atMs, limitMs, cause: null };
    attempt.stalls.push(stall);
    const soFar = openRecord(this, attempt, ageMs);
    if (this.#clientLeft) soFar.clientLeft = true;
    stall.cause = whyStalled(stall, soFar).cause;
    this.services.telemetry.onStall(
      {
        v: FORMAT_VERSION,
        type: 'stall',
        at,
        id,
        traceId,
        ...stall,
        upstream: soFar.upstream,
        api: soFar.api,
        model,
        app: soFar.app,
        budget: this.budget.name,
        replica: soFar.replica,
        providerRequestId: soFar.providerRequestId,
      },
      this,
      soFar,
    );
  }

  #finish(finished: Finished, at: number): void {
    const { attempt, services } = this;
    this.notePause(services.ticker.lagAt(at));
    this.concluded = true;
    services.onFinished(this);
    guarded(services.losses, () => this.#onFacts(this.body.takeFacts(false)));
    attempt.close();
    services.memory.recount(this);
    attempt.releaseSamples();
    if (finished.ending === 'client_closed')
      guarded(services.losses, () => this.#judgeLeaving(at - this.receivedAt));
    this.task.whenLinked(() => this.#record(finished, at));
  }

  #judgeLeaving(atMs: number): void {
    const wait = judgeLeaving(this, atMs);
    this.#clientLeft = true;
    if (wait !== null)
      this.flag(this.attempt, { kind: wait.kind, limitMs: wait.patienceMs, mayAbort: false }, atMs);
  }

  #record(finished: Finished, at: number): void {
    const { attempt, services } = this;
    const record = finalRecord(this, finished, at - this.receivedAt);
    learnWaits(this, record);
    if (record.outcome === 'ok') guarded(services.losses, () => this.task.replied(attempt.reply, at));
    settleTokenCounts(record, attempt, this.body.prompt, services, () => services.onRecorded(record, this));
  }
}
