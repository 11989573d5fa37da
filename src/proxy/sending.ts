import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { AttemptReason, StallKind } from '../core/record.ts';
import { isServerTrouble } from '../core/status.ts';
import type { Description, Measurement, ReplicaResult, ReplyStage } from '../measure/measurement.ts';
import type { AttemptObservation } from '../measure/observation.ts';
import type { Dialect } from '../protocols/dialects/dialect.ts';
import { OUT_OF_DESCRIPTORS } from './descriptors.ts';
import { upstreamHeaders, withOwnTraceParent, without } from './headers.ts';
import { Fallback } from './hedge/fallback.ts';
import type { Hedging } from './hedge/hedging.ts';
import type { Replica } from './replicas/replica.ts';
import type { Placement } from './replicas/replica-set.ts';
import { retryAfterMs } from './replicas/retry-after.ts';
import type { SlotSeeker } from './replicas/slot-queue.ts';
import type { BodyContext, RequestBody } from './request-body.ts';
import type { Route } from './routes.ts';
import { Attempt, type AttemptListener, type ReplyEnd, type ReplyHead } from './upstream/attempt.ts';

/** A request that has an upstream to go to. */
export interface RoutedRequest {
  readonly incoming: IncomingMessage;
  readonly method: string;
  readonly path: string;
  /** With its `?`, or empty. */
  readonly query: string;
  readonly dialect: Dialect | null;
  readonly websocket: boolean;
  /** It may be sent with the credentials in our config. */
  readonly mayBorrow: boolean;
  readonly route: Route;
  readonly meter: Measurement;
}

export interface OutgoingContext extends BodyContext {
  hedging: Hedging;
}

/** What all the attempts of a request share. */
export interface Outgoing {
  readonly request: RoutedRequest;
  readonly context: OutgoingContext;
  readonly body: RequestBody;
  /** Replies are kept from the app until one commits. */
  readonly held: boolean;
  /** Null until the body has been read, and where neither replicas nor hedging need it. */
  readonly description: Description | null;
  readonly unhurried: boolean;
  /** One, and one more each for a hedge and for the fallback. */
  readonly sendings: Sending[];
  attemptsMade: number;
}

const NO_STALLS: Sending['stalls'] = { kinds: [], fatal: null };

/** If no slot comes free in time, the `failure` that it hears is one of `QUEUE_REFUSALS`. */
export interface SendingListener extends AttemptListener {
  onSent?(): void;
}

/**
 * Gets a request to one replica: it waits for a slot, makes an attempt, and goes on to the next replica as long as
 * no connection opens. A hedged request has two of these.
 */
export class Sending implements SlotSeeker, AttemptListener {
  /** These four are of the latest attempt. The meter's events set the last two. */
  replica: Replica | null = null;
  index = 0;
  stage: ReplyStage = 'waiting';
  stalls: { kinds: readonly StallKind[]; fatal: StallKind | null } = NO_STALLS;
  readonly #outgoing: Outgoing;
  readonly #placement: Placement;
  readonly #listener: SendingListener;
  #reason: AttemptReason;
  /** Null unless an attempt is open. */
  #attempt: Attempt | null = null;
  #mayQueue = false;
  #replied = false;
  /** This replica lacks the stored reply, so its answer is kept from the app. */
  #isPassedOver = false;
  #wasConnected = false;
  #isTest = false;
  #choice = 0;
  #replicaJudged = false;

  constructor(outgoing: Outgoing, reason: AttemptReason, placement: Placement, listener: SendingListener) {
    this.#outgoing = outgoing;
    this.#reason = reason;
    this.#placement = placement;
    this.#listener = listener;
  }

  get atFallback(): boolean {
    return this.replica instanceof Fallback;
  }

  /** A server may have got the request. */
  get reachedServer(): boolean {
    return this.#wasConnected || this.#attempt?.connecting === false;
  }

  /** Goes out as soon as it has a slot. `takeSlot` alone sends it now or not at all. */
  queue(): void {
    const { load, upstream } = this.#outgoing.request.route;
    this.#mayQueue = true;
    load.slots.enter(this, upstream.maxQueueWaitMs, this.replica !== null);
  }

  takeSlot(waitedMs: number): boolean {
    const { request, context, body, held, description } = this.#outgoing;
    const { meter, route, incoming, method, path, query, websocket, mayBorrow } = request;
    const { replicas } = route.load;
    const replica = replicas.choose(this.#placement);
    if (replica === null) return false;
    replicas.occupy(replica, this.#placement.needsSlot);
    this.replica = replica;
    this.#choice = replica.load.lastChoice;
    this.index = this.#outgoing.attemptsMade++;
    this.#replicaJudged = false;
    // The first attempt has been watched since the request arrived.
    if (this.index > 0) {
      this.stage = 'waiting';
      this.stalls = NO_STALLS;
    }
    this.#isTest = this.#placement.mayTest && replica.load.health.isDueForTest(context.clock.now());
    if (this.#isTest) replica.load.health.beginTest(this, context.clock.now());

    const name = replicas.several ? replica.name : null;
    meter.observe({ type: 'queued', waitedMs });
    this.observe({ type: 'attemptStart', reason: this.#reason, replica: name, origin: replica.origin, held });
    const headers = upstreamHeaders(incoming, mayBorrow ? replica.authorization : null, body.askedForUsage);
    const asked = { path, query, headers, body: body.take() };
    const sent =
      replica instanceof Fallback ? replica.rewrite(asked, incoming, description?.model ?? null) : asked;
    this.#attempt = new Attempt(context.clock, this, this);
    this.#attempt.send(replica.pool, {
      method,
      path: route.upstreamPath(sent.path, replica) + replica.queryFor(sent.query, mayBorrow),
      headers: route.upstream.propagate
        ? withOwnTraceParent(sent.headers, meter.traceContext())
        : sent.headers,
      body: sent.body,
      upgrade: websocket ? 'websocket' : null,
    });
    this.#listener.onSent?.();
    return true;
  }

  onRefused(waitedMs: number, reason: string): void {
    this.#outgoing.request.meter.observe({ type: 'queued', waitedMs });
    this.#listener.onEnd({ failure: reason });
  }

  /** Tells the meter which attempt an observation is of. */
  observe(observation: AttemptObservation, at?: number): void {
    if (this.index > 0) observation.attempt = this.index;
    this.#outgoing.request.meter.observe(observation, at);
  }

  onHead(head: ReplyHead): void {
    this.#replied = true;
    const isUnknownHere = this.#placement.seeksHolder === true && [400, 404].includes(head.status);
    this.#isPassedOver = isUnknownHere && this.#mayQueue && this.#hasNextReplica;
    if (this.#isPassedOver) {
      this.judgeReplica(null);
      return;
    }
    if (head.status >= 400) this.#judgeRefusal(head);
    // The app would send the fallback's cookies back, and they would reach the upstream.
    this.#listener.onHead(this.atFallback ? { ...head, headers: without(head.headers, 'set-cookie') } : head);
  }

  onData(chunks: readonly Buffer[], end: ReplyEnd | null): void {
    if (!this.#isPassedOver) this.#listener.onData(chunks, end);
  }

  onUpgrade(headers: string[], upstream: Duplex): void {
    this.judgeReplica('good');
    this.#listener.onUpgrade?.(headers, upstream);
  }

  onEnd(end: ReplyEnd): void {
    const { failure } = end;
    const ours = failure !== null && OUT_OF_DESCRIPTORS.includes(failure);
    const replicaIsDown = !ours && this.#attempt?.connecting === true;
    if (ours || replicaIsDown || this.#outgoing.request.websocket) this.judgeReplica(ours ? null : 'bad');
    this.#endAttempt(failure === null ? 'delivered' : this.#replied ? 'broken' : 'unreachable', failure);
    const movedOn = (replicaIsDown || this.#isPassedOver) && this.#tryNextReplica();
    this.#outgoing.request.route.load.slots.admitWaiting();
    if (!movedOn) this.#listener.onEnd(end);
  }

  pause(): void {
    this.#attempt?.pause();
  }

  resume(): void {
    this.#attempt?.resume();
  }

  /** Gives up whatever it has: a place in the queue, or a slot and a socket. Safe to repeat. */
  cancel(): void {
    const { meter, route } = this.#outgoing.request;
    const waitedMs = route.load.slots.leave(this);
    if (waitedMs !== null) meter.observe({ type: 'queued', waitedMs });
    if (this.#attempt === null) return;
    // The meter judges calls and turns, but not a handshake that was never answered.
    if (this.#outgoing.request.websocket) this.judgeReplica('doubtful');
    this.#attempt.cancel();
    this.#endAttempt('cancelled', null);
    route.load.slots.admitWaiting();
  }

  /** Only the first word on an attempt counts. */
  judgeReplica(result: ReplicaResult): void {
    const { replicas, slots } = this.#outgoing.request.route.load;
    if (this.#replicaJudged || this.replica === null) return;
    this.#replicaJudged = true;
    // A test that has stalled may hang for good, and must not keep the next one from being made.
    this.allowNextTest();
    if (result === null || !replicas.several) return;
    if (result !== 'good')
      replicas.noteFailed(this.replica, this.#outgoing.description?.conversation ?? null);
    const atFault = replicas.noteResult(this.replica, {
      result,
      choice: this.#choice,
      wasTest: this.#isTest,
    });
    if (atFault) this.observe({ type: 'replicaSick' });
    // A replica that wakes brings its slots with it.
    if (result === 'good') slots.admitWaiting();
  }

  /** At its head, since the app may retry before the body has been read. */
  #judgeRefusal({ status, header }: ReplyHead): void {
    const { request, context } = this.#outgoing;
    const { clock } = context;
    if (this.replica === null || (request.dialect === null && !request.websocket)) return;
    if (isServerTrouble(status)) {
      const { health } = this.replica.load;
      health.busyUntil = Math.max(health.busyUntil, clock.now() + retryAfterMs(header, clock.epochMs()));
      this.judgeReplica('bad');
    } else {
      // No peer could have been asked for a stored reply that only this one holds.
      this.judgeReplica(this.#placement.required === undefined ? 'doubtful' : null);
    }
  }

  #endAttempt(ending: 'delivered' | 'broken' | 'unreachable' | 'cancelled', error: string | null): void {
    const { route } = this.#outgoing.request;
    this.#wasConnected = this.reachedServer;
    this.#attempt = null;
    if (this.replica === null) return;
    route.load.replicas.vacate(this.replica, this.#placement.needsSlot);
    this.allowNextTest();
    this.observe({ type: 'attemptEnd', ending, error });
  }

  allowNextTest(): void {
    const health = this.replica?.load.health;
    if (health?.tester === this) health.tester = null;
  }

  get #hasNextReplica(): boolean {
    const { body, request } = this.#outgoing;
    const tried = [this.replica?.load, ...this.#placement.excluded];
    return body.kept && request.route.load.replicas.all.some(({ load }) => !tried.includes(load));
  }

  /** Nothing was sent, or it was refused, so this is safe for any request. */
  #tryNextReplica(): boolean {
    // Whether it then goes to the upstream is for the race to say.
    if (this.atFallback) return false;
    if (this.replica !== null) this.#placement.excluded.push(this.replica.load);
    if (!this.#isPassedOver && !this.#hasNextReplica) return false;
    this.#isPassedOver = this.#replied = false;
    if (this.#reason === 'first') this.#reason = 'failed';
    if (!this.#mayQueue) return this.takeSlot(0);
    this.queue();
    return true;
  }
}
