import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Clock } from '../core/clock.ts';
import type { AttemptReason } from '../core/record.ts';
import { isServerTrouble } from '../core/status.ts';
import type { AttemptMeter } from '../measure/attempt-meter.ts';
import type { AttemptObservation } from '../measure/observation.ts';
import type { RequestMeter } from '../measure/request-meter.ts';
import { OUT_OF_DESCRIPTORS } from './descriptors.ts';
import { upstreamHeaders, withOwnTraceParent } from './headers.ts';
import type { RequestBody } from './request-body.ts';
import type { Route } from './routes.ts';
import type { SlotSeeker } from './slot-queue.ts';
import { Attempt, type AttemptListener, type ReplyEnd, type ReplyHead } from './upstream/attempt.ts';
import type { Replica } from './upstream/replica.ts';
import type { Placement } from './upstream/replica-set.ts';

/** A request as it goes out. All its attempts share this. */
export interface Outgoing {
  readonly clock: Clock;
  readonly meter: RequestMeter;
  readonly body: RequestBody;
  readonly route: Route;
  readonly incoming: IncomingMessage;
  /** With its `?`, or empty. */
  readonly query: string;
  readonly websocket: boolean;
  /** It may be sent with the credentials in our config. */
  readonly mayBorrow: boolean;
  /** Replies are kept from the app until one commits. */
  readonly held: boolean;
  /** One, or two of a hedged request. */
  readonly sendings: Sending[];
  attemptsMade: number;
  reviewSoon(): void;
}

export interface SendingListener extends AttemptListener {
  onSent?(): void;
  /** No slot came free in time. */
  onRefused(reason: string): void;
}

/**
 * Gets a request to one replica: it waits for a slot, makes an attempt, and goes on to the next replica as long as
 * no connection opens. A hedged request has two of these.
 */
export class Sending implements SlotSeeker, AttemptListener {
  /** That of the latest attempt, as is `index`. */
  replica: Replica | null = null;
  index = 0;
  readonly #outgoing: Outgoing;
  readonly #placement: Placement;
  readonly #listener: SendingListener;
  #reason: AttemptReason;
  /** Null unless an attempt is open. */
  #attempt: Attempt | null = null;
  #mayQueue = false;
  #replied = false;
  #isTest = false;
  #replicaJudged = false;

  constructor(outgoing: Outgoing, reason: AttemptReason, placement: Placement, listener: SendingListener) {
    this.#outgoing = outgoing;
    this.#reason = reason;
    this.#placement = placement;
    this.#listener = listener;
  }

  /** The meter of the latest attempt. */
  get measured(): AttemptMeter | undefined {
    return this.#outgoing.meter.attempts[this.index];
  }

  /** Goes out as soon as it has a slot. `takeSlot` alone sends it now or not at all. */
  queue(): void {
    const { load, upstream } = this.#outgoing.route;
    this.#mayQueue = true;
    load.slots.enter(this, upstream.maxQueueWaitMs, this.replica !== null);
  }

  takeSlot(waitedMs: number): boolean {
    const { clock, meter, body, route, incoming, query, websocket, mayBorrow, held } = this.#outgoing;
    const { replicas } = route.load;
    const replica = replicas.choose(this.#placement);
    if (replica === null) return false;
    replicas.occupy(replica, this.#placement.needsSlot);
    this.replica = replica;
    this.index = this.#outgoing.attemptsMade++;
    this.#replicaJudged = false;
    this.#isTest = this.#placement.mayTest && replica.load.health.isDueForTest(clock.now());
    if (this.#isTest) replica.load.health.tester = this;

    const name = replicas.several ? replica.name : null;
    meter.observe({ type: 'queued', waitedMs });
    this.observe({ type: 'attemptStart', reason: this.#reason, replica: name, origin: replica.origin, held });
    const headers = upstreamHeaders(incoming, mayBorrow ? replica.authorization : null, body.askedForUsage);
    this.#attempt = new Attempt(clock, this, this);
    this.#attempt.send(replica.pool, {
      method: meter.start.method,
      path: route.upstreamPath(meter.start.path, replica) + replica.queryFor(query, mayBorrow),
      headers: route.upstream.propagate ? withOwnTraceParent(headers, meter) : headers,
      body: body.take(),
      upgrade: websocket ? 'websocket' : null,
    });
    this.#listener.onSent?.();
    return true;
  }

  onRefused(waitedMs: number, reason: string): void {
    this.#outgoing.meter.observe({ type: 'queued', waitedMs });
    this.#listener.onRefused(reason);
  }

  /** Tells the meter which attempt an observation is of. */
  observe(observation: AttemptObservation, at?: number): void {
    if (this.index > 0) observation.attempt = this.index;
    this.#outgoing.meter.observe(observation, at);
  }

  onHead(head: ReplyHead): void {
    this.#replied = true;
    this.#listener.onHead(head);
  }

  onData(chunks: readonly Buffer[], end: ReplyEnd | null): void {
    this.#listener.onData(chunks, end);
  }

  onUpgrade(headers: string[], upstream: Duplex): void {
    this.#listener.onUpgrade?.(headers, upstream);
  }

  onEnd(end: ReplyEnd): void {
    const { failure } = end;
    const ours = failure !== null && OUT_OF_DESCRIPTORS.includes(failure);
    const replicaIsDown = !ours && this.#attempt?.connecting === true;
    if (ours || replicaIsDown) this.judgeReplica(ours ? null : 'bad');
    this.#endAttempt(failure === null ? 'delivered' : this.#replied ? 'broken' : 'unreachable', failure);
    const movedOn = replicaIsDown && this.#tryNextReplica();
    this.#outgoing.route.load.slots.admitWaiting();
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
    const { meter, route } = this.#outgoing;
    const waitedMs = route.load.slots.leave(this);
    if (waitedMs !== null) meter.observe({ type: 'queued', waitedMs });
    if (this.#attempt === null) return;
    this.#attempt.cancel();
    this.#endAttempt('cancelled', null);
    route.load.slots.admitWaiting();
  }

  /** Tells the replica's health how the attempt has gone, as soon as the meter knows. */
  review(): void {
    const { measured } = this;
    if (measured === undefined || this.#replicaJudged || this.#outgoing.meter.api === 'other') return;
    const { stalls, result, status, leftOverdue } = measured;
    if (leftOverdue !== null) this.judgeReplica(leftOverdue ? 'bad' : null);
    // A stall in our queue, or of the client's making, is not the replica's.
    else if (stalls.some(({ cause }) => cause === 'provider' || cause === 'connect'))
      this.judgeReplica('bad');
    else if (result === null || result.outcome === 'cancelled') return;
    else if (result.outcome === 'ok') this.judgeReplica('good');
    else if (status !== null && status >= 400 && !isServerTrouble(status)) this.judgeReplica(null);
    else this.judgeReplica('bad');
  }

  /** Only the first word on an attempt counts. Null says that it tells nothing of the replica. */
  judgeReplica(result: 'good' | 'bad' | null): void {
    const { replicas, slots } = this.#outgoing.route.load;
    if (this.#replicaJudged || this.replica === null) return;
    this.#replicaJudged = true;
    // A test that has stalled may hang for good, and must not keep the next one from being made.
    this.#allowNextTest();
    if (result === null || !replicas.several) return;
    replicas.noteResult(this.replica, result === 'bad', this.#isTest);
    // A replica that wakes brings its slots with it.
    if (result === 'good') slots.admitWaiting();
  }

  #endAttempt(ending: 'delivered' | 'broken' | 'unreachable' | 'cancelled', error: string | null): void {
    const { meter, route } = this.#outgoing;
    this.#attempt = null;
    if (this.replica === null) return;
    route.load.replicas.vacate(this.replica, this.#placement.needsSlot);
    this.#allowNextTest();
    if (meter.start.onNews !== undefined) this.observe({ type: 'attemptEnd', ending, error });
  }

  #allowNextTest(): void {
    const health = this.replica?.load.health;
    if (health?.tester === this) health.tester = null;
  }

  /** Nothing was sent, so this is safe for any request. */
  #tryNextReplica(): boolean {
    const { body, route } = this.#outgoing;
    const { excluded } = this.#placement;
    if (this.replica !== null) excluded.push(this.replica.load);
    if (!body.kept || route.load.replicas.all.every(({ load }) => excluded.includes(load))) return false;
    if (this.#reason === 'first') this.#reason = 'failed';
    if (!this.#mayQueue) return this.takeSlot(0);
    this.queue();
    return true;
  }
}
