import { matchBudget } from '../core/budget.ts';
import type { RequestFacts } from '../core/conversation.ts';
import { roundTenth } from '../core/format.ts';
import { guarded } from '../core/guard.ts';
import { newRequestId, newTraceId, parseTraceParent } from '../core/ids.ts';
import type { Scheduler } from '../core/overload.ts';
import { type Api, FORMAT_VERSION, type OpenRecord, type Stall, type StallKind } from '../core/record.ts';
import type { Budget } from '../core/settings.ts';
import type { OwnSpan, TraceParent } from '../core/sink.ts';
import { nameInHeader, nameOf } from '../core/text.ts';
import { whyStalled } from '../core/why.ts';
import type { ProxyError } from '../protocols/dialects/dialect.ts';
import { type AttemptContext, type AttemptMeter, NOT_STALLED } from './attempt-meter.ts';
import { AttemptMeters } from './attempt-meters.ts';
import { BodyMeter } from './body-meter.ts';
import type { AttemptObservation, Finished, Observation, Observer, RequestStart } from './observation.ts';
import { ObservationQueue } from './observation-queue.ts';
import { judgeLeaving, learnWaits, waitingOf } from './patience.ts';
import { finalRecord, openRecord } from './request-record.ts';
import { RequestTask } from './request-task.ts';
import type { MeterServices } from './services.ts';
import { type Breach, concernsRequest } from './stalls.ts';
import { settleTokenCounts } from './token-counts.ts';
import { UploadClock } from './upload-clock.ts';

/** How far ahead the check of a silent request looks, to spare it the checks in between. */
const LULL_MS = 1000;

/** Once the request is over, its body and then its reply may still be with a decompressor. */
type MeterPhase =
  { name: 'open' } | { name: 'readingBody'; finished: Finished; at: number } | { name: 'concluding' };

/**
 * Measures one request from copies of its bytes, and ends in exactly one record. It holds no socket.
 * This is the boundary between forwarding and measuring: no method throws, and under load it may fall behind.
 */
export class RequestMeter implements Observer, AttemptContext {
  readonly id: string;
  readonly startedAtEpochMs: number;
  readonly receivedAt: number;
  readonly traceId: string;
  readonly parent: TraceParent | null;
  readonly upstream: string | null;
  readonly api: Api;
  readonly app: string | null;
  readonly start: RequestStart;
  readonly services: MeterServices;
  readonly body = new BodyMeter();
  readonly task: RequestTask;
  readonly upload = new UploadClock();
  readonly attempts: AttemptMeters = new AttemptMeters(this);
  span?: OwnSpan;
  model: string | null = null;
  /** By the request's own words. A model that has reasoned before may not do so for this one. */
  asksToReason = false;
  budget: Budget;
  queueMs: number | null = null;
  loopLagMs = 0;
  /** The request is over, and all its bytes have been read. */
  concluded = false;
  /** A check before this time would find what the last one found. */
  lullEndsAt = Number.NEGATIVE_INFINITY;
  #phase: MeterPhase = { name: 'open' };
  readonly #queue: ObservationQueue;
  /** `finished` has been observed, though it may not have been applied. */
  #over = false;
  #clientLeft = false;

  constructor(start: RequestStart, services: MeterServices) {
    const { clock, losses, settings } = services;
    const { dialect, header, turn } = start;
    const now = clock.now();
    this.receivedAt = start.dueAt ?? turn?.beganAt ?? now;
    this.start = start;
    this.services = services;
    this.task = new RequestTask(services);
    this.#queue = new ObservationQueue(this, services);
    this.startedAtEpochMs = clock.epochMs() - Math.round(now - this.receivedAt);
    this.id = newRequestId(this.startedAtEpochMs);
    this.parent = parseTraceParent(header('traceparent'), header('tracestate'));
    this.traceId = this.parent?.traceId ?? newTraceId();
    this.upstream = start.upstream;
    this.api = dialect?.api ?? 'other';
    this.app = nameInHeader(header('x-tailspan-app'));
    this.budget = matchBudget(settings().budgets, this);
    if (dialect === null) return;
    guarded(losses, () => {
      this.task.joinNamed(nameInHeader(header('x-tailspan-task')), this.parent?.traceId ?? null);
      if (turn === undefined) this.body.start(start, losses, this.pace, (facts) => this.#onFacts(facts));
    });
  }

  observe(observation: Observation, at: number = this.services.clock.now()): void {
    if (this.#over) return;
    this.endLull();
    if (observation.type === 'finished') {
      this.notePause(this.services.ticker.lagAt(at));
      this.#over = true;
    }
    // An attempt whose start still waits in the queue has no meter yet.
    const isRoutineToken =
      observation.type === 'replyData' && this.attempts.all[observation.attempt ?? 0]?.awaitsNews === false;
    this.#queue.add(observation, at, isRoutineToken ? 'nextTick' : this.start.batched ? 'turnEnd' : 'now');
  }

  /** Whether all that came up to `at` has been read. */
  hasRead(at: number): boolean {
    return (this.#queue.unreadSince ?? Number.POSITIVE_INFINITY) > at;
  }

  get pace(): Scheduler {
    return this.#queue.pace;
  }

  /** The attempt that speaks for the request. */
  get attempt(): AttemptMeter {
    return this.attempts.lead;
  }

  get origin(): string | null {
    return this.attempt.start?.origin ?? this.start.origin;
  }

  get stalledNow(): readonly StallKind[] {
    return this.#phase.name === 'open' ? this.attempt.stalledNow : NOT_STALLED;
  }

  ageMs(): number {
    return this.services.clock.now() - this.receivedAt;
  }

  /** How long the present wait may last before a client that gives up has stalled. Null where no patience applies. */
  patienceMs(): number | null {
    return waitingOf(this, this.attempt, this.ageMs())?.patienceMs ?? null;
  }

  snapshot(): OpenRecord {
    this.#queue.catchUpIfQuick();
    return openRecord(this, this.attempt, this.ageMs());
  }

  /** Whether the reply whose head has just been observed is a stream that we can follow. */
  replyIsTimed(contentType: string): boolean {
    const { asked, undescribed } = this.body;
    // A plain answer to a plain request is told apart without reading ahead of the write.
    if (contentType.includes('application/json') && !undescribed && !asked.stream && !asked.unread)
      return false;
    this.#queue.catchUpIfQuick();
    return this.attempt.timed;
  }

  /** The bytes that would end the reply with an error in its own dialect, or null if nothing can be added. */
  errorEvent(error: ProxyError): Buffer | null {
    this.#queue.catchUp();
    return guarded(this.services.losses, () => this.attempt.errorEvent(error));
  }

  notePause(lagMs: number): void {
    if (lagMs <= this.loopLagMs || this.#over) return;
    this.loopLagMs = Math.min(lagMs, this.ageMs());
    this.endLull();
  }

  /** Flags the ceilings that this request had passed at `settledAt`. */
  watch(settledAt: number): void {
    if (this.api === 'other') return;
    this.#queue.shedIfLate(settledAt);
    if (this.#over) return;
    // Of the time since the oldest unread bytes came, we know nothing yet.
    const readUntil = Math.min(
      settledAt,
      this.#queue.unreadSince ?? settledAt,
      this.start.turn?.unreadSince() ?? settledAt,
    );
    for (const attempt of this.attempts.all) {
      const leads = attempt === this.attempt;
      // A failure that is held waits for the rest of the upload, in which the client may stall.
      if (attempt.endedMs !== null && (!leads || (attempt.held && this.upload.endedMs !== null))) continue;
      const breaches = attempt.check(readUntil - this.receivedAt);
      for (const breach of breaches) if (leads || !concernsRequest(breach.kind)) this.flag(attempt, breach);
      if (breaches.length > 0 || attempt.held) this.start.onNews?.();
      // Whether another attempt can still save a held one is for the owner to say.
      const { fatalStall } = attempt;
      if (fatalStall !== null && leads && !attempt.held) this.start.onAbort?.(fatalStall);
    }
    this.#noteLull(readUntil);
  }

  /** For whatever may change what the next check finds. */
  endLull(): void {
    this.lullEndsAt = Number.NEGATIVE_INFINITY;
  }

  #noteLull(checkedAt: number): void {
    // A turn's bytes may wait on its socket, and a second attempt has ceilings of its own.
    if (this.start.turn !== undefined || this.attempts.all.length > 1 || this.body.undescribed) return;
    if (this.attempt.isInLull(checkedAt - this.receivedAt, LULL_MS) && this.#queue.unreadSince === null)
      this.lullEndsAt = checkedAt + LULL_MS;
  }

  /** For the queue alone. This is the guard of all measuring. It is written out, since a closure for each token would show in the profile. */
  apply(observation: Observation, at: number): void {
    let part: { giveUp(): void } = this.body;
    try {
      switch (observation.type) {
        case 'bodyData':
        case 'bodyEnd':
          this.upload.apply(observation, at - this.receivedAt);
          this.body.apply(observation, at);
          break;
        case 'uploadTurn':
        case 'uploadHeld':
        case 'uploadResumed':
          this.upload.apply(observation, at - this.receivedAt);
          break;
        case 'turnAsked':
          this.upload.apply({ type: 'bodyEnd' }, at - this.receivedAt);
          this.#onFacts(observation.facts);
          break;
        case 'queued':
          this.queueMs = (this.queueMs ?? 0) + observation.waitedMs;
          break;
        case 'finished':
          this.#finish(observation, at);
          break;
        default:
          part = this.attempts.of(observation);
          this.#applyToAttempt(observation, at);
      }
    } catch {
      this.services.losses.unmeasured('internal');
      part.giveUp();
      this.start.onNews?.();
      this.#concludeWhenRead();
    }
  }

  #applyToAttempt(observation: AttemptObservation, at: number): void {
    const { held, reply } = this.attempts.of(observation);
    this.attempts.apply(observation, at);
    if (held) this.start.onNews?.();
    // The app may send its next call as soon as it reads the end, before the upstream closes this one.
    const reachesApp = held ? observation.type === 'committed' : observation.type === 'replyData';
    if (reachesApp && reply.finished && reply.sawText) this.task.replied(reply, at);
  }

  #onFacts(facts: RequestFacts): void {
    const { settings, reasoningModels, losses } = this.services;
    guarded(losses, () => {
      this.model = nameOf(facts.model);
      this.asksToReason = facts.reasoning;
      const print = this.body.describe(facts, this.model !== null && reasoningModels.has(this.model));
      this.budget = matchBudget(settings().budgets, this);
      if (print !== null) this.task.infer(print, facts.previousResponseId, this, () => this.#onKnown());
      else if (this.start.turn) this.task.joinInferred(this.start.turn.task ?? this.id);
    });
    this.#onKnown();
  }

  #onKnown(): void {
    this.start.onNews?.();
    this.#concludeWhenRead();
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
    this.#phase = { name: 'readingBody', finished, at };
    this.services.onFinished(this);
    this.body.close();
    this.#concludeWhenRead();
  }

  #judgeLeaving(atMs: number): void {
    const wait = judgeLeaving(this, atMs);
    this.#clientLeft = true;
    if (wait !== null)
      this.flag(this.attempt, { kind: wait.kind, limitMs: wait.patienceMs, mayAbort: false }, atMs);
  }

  #concludeWhenRead(): void {
    if (this.#phase.name !== 'readingBody' || this.body.undescribed || this.task.inferring) return;
    const { finished, at } = this.#phase;
    const { attempt, services } = this;
    this.#phase = { name: 'concluding' };
    attempt.close(() => {
      this.concluded = true;
      this.#queue.close();
      attempt.releaseSamples();
      const totalMs = at - this.receivedAt;
      if (finished.ending === 'client_closed') guarded(services.losses, () => this.#judgeLeaving(totalMs));
      this.start.onNews?.();
      const record = finalRecord(this, finished, totalMs);
      learnWaits(this, record);
      if (record.outcome === 'ok') guarded(services.losses, () => this.task.replied(attempt.reply, at));
      settleTokenCounts(record, attempt.reply, this.body.prompt, services, () =>
        services.onRecorded(record, this),
      );
    });
  }
}
