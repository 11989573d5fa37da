// The attempts of a request that may be hedged, or moved to a fallback: when another starts, and which one the app gets.
// docs/hedging.md has the rules.

import { DEFAULT_BUDGET } from '../../core/budget.ts';
import type { AttemptReason, StallKind } from '../../core/record.ts';
import { type Budget, DEFAULT_HEDGE, HEDGE_QUANTILES, type HedgePolicy } from '../../core/settings.ts';
import type { HedgeSkipReason } from '../../core/sink.ts';
import { Loan } from '../byte-allowance.ts';
import type { Placement } from '../replicas/replica-set.ts';
import type { Outgoing, SendingListener } from '../sending.ts';
import type { Hedging } from './hedging.ts';
import { HeldReply, type HeldReplyListener, type ReplyStanding } from './held-reply.ts';
import { placementOfSecond } from './second-placement.ts';
import { afterReading, FallbackTimer } from './timers.ts';

/** For all the attempts of a request. */
const MAX_HELD_BYTES = 4e6;
/** About what a Buffer costs beyond its bytes, which matters for a stream of small events. */
const CHUNK_OVERHEAD_BYTES = 128;

export interface RaceListener extends SendingListener {
  abort(kind: StallKind, budgetName: string): void;
  /** Calls `done` once the client has taken what it was given so far, or is gone. */
  whenWritten(done: () => void): void;
}

export class Race implements HeldReplyListener {
  readonly #outgoing: Outgoing;
  readonly #placement: Placement;
  readonly #hedging: Hedging;
  readonly #loan: Loan;
  readonly #app: RaceListener;
  #first: HeldReply;
  /** The hedge's. */
  #second: HeldReply | null = null;
  /** The one at the fallback, or at the upstream if the first went to the fallback. */
  #across: HeldReply | null = null;
  /** In the order in which their heads came. */
  readonly #answered: HeldReply[] = [];
  /** Null unless the request may go to either side. */
  readonly #fallbackTimer: FallbackTimer | null;
  /** Undefined until the body has been read, and null if its budget does not hedge. */
  #policy: HedgePolicy | null | undefined;
  #sentAt: number | null = null;
  #cancelTimer: (() => void) | null = null;
  /** `after` has passed. */
  #slow = false;
  #decisionDue = false;
  /** Each reason gets one try at a second attempt. */
  readonly #reasonsTried = new Set<AttemptReason>();
  #skipCounted = false;
  #heldBytes = 0;
  #overflowed = false;
  /** While `passing`, the app already gets the first reply, and we watch only to count a second attempt that falls due. */
  #state: 'holding' | 'passing' | 'over' = 'holding';
  /** Why the request can never be sent twice, once that is known. */
  #obstacle: HedgeSkipReason | null = null;

  constructor(outgoing: Outgoing, placement: Placement, app: RaceListener) {
    const { hedging, bufferBytes } = outgoing.context;
    this.#outgoing = outgoing;
    this.#placement = placement;
    this.#hedging = hedging;
    this.#loan = new Loan(bufferBytes, Number.POSITIVE_INFINITY);
    this.#app = app;
    this.#first = new HeldReply(outgoing, 'first', placement, this);
    outgoing.sendings.push(this.#first.sending);
    const fallback = placement.mayUseStandby ? outgoing.request.route.fallback : null;
    this.#fallbackTimer =
      fallback && new FallbackTimer(outgoing, fallback.settings.afterMs, () => this.decideSoon());
    this.#learnPolicy();
    // A test of a resting replica may well hang, so it is given only to a request that could then be rescued.
    if (this.#policy && !fallback && !hedging.canAfford(this.#budget)) placement.mayTest = false;
  }

  onSent(): void {
    this.#sentAt ??= this.#outgoing.context.clock.now();
    this.#startTimer();
    this.decideSoon();
  }

  onHeldHead(reply: HeldReply): void {
    this.#answered.push(reply);
    this.decideSoon();
  }

  onHeldData(chunks: readonly Buffer[]): void {
    for (const { length } of chunks) {
      this.#heldBytes += length;
      this.#overflowed ||=
        this.#heldBytes > MAX_HELD_BYTES || !this.#loan.take(length + CHUNK_OVERHEAD_BYTES);
    }
    this.decideSoon();
  }

  /** A decision may cancel an attempt, so it waits until that attempt's read has been handled. */
  decideSoon(): void {
    if (this.#decisionDue || this.#state === 'over') return;
    this.#decisionDue = true;
    process.nextTick(() => this.#decide());
  }

  /** Looks at how the attempts stand, and does what is due. */
  #decide(): void {
    this.#decisionDue = false;
    if (this.#state === 'over') return;
    this.#learnPolicy();
    const replies = this.#replies;
    const standings = replies.map((reply) => reply.standing(this.#policy?.until ?? 'firstToken'));
    const [ofFirst] = standings;
    if (this.#state === 'passing') {
      if (ofFirst === 'waiting' || ofFirst === 'failed') this.#trySecond(ofFirst);
      if (ofFirst !== 'waiting') this.#end();
      return;
    }
    const having = (...wanted: ReplyStanding[]): HeldReply[] =>
      replies.filter((_, index) => wanted.includes(standings[index] ?? 'failed'));
    const live = having('waiting', 'unreadable');
    // A later attempt's empty reply must not displace an answer that is still coming.
    const [empty] = live.every(({ stalled }) => stalled) ? having('empty') : [];
    const firstIsFinal = ofFirst === 'refused' || ofFirst === 'empty' || this.#refusalStands;
    const ready = firstIsFinal ? this.#first : (having('ready')[0] ?? empty);
    const goesOnce = this.#obstacle !== null || (!this.#policy && this.#fallbackTimer === null);

    if (ready !== undefined) this.#commit(ready, ofFirst);
    else if (this.#overflowed || standings.includes('unreadable'))
      this.#commit(live.find(({ stalled }) => !stalled) ?? live[0] ?? this.#lastFailure, ofFirst);
    else if (this.#awaitsDescription(ofFirst) || this.#tryAcross(ofFirst) || this.#trySecond(ofFirst)) return;
    else if (live.length === 0) this.#commit(this.#lastFailure, ofFirst);
    else if (this.#first.head !== null && goesOnce) this.#passAlong();
    else this.#abortIfHopeless(live);
  }

  /** The request is over. */
  stop(): void {
    if (this.#state === 'passing') this.#decide();
    if (this.#state === 'holding') this.#loan.repay();
    const gaveUpWaiting = this.#state === 'holding' && (this.#slow || this.#reasonsTried.has('stalled'));
    if (gaveUpWaiting) this.#noteCommitTime(Number.POSITIVE_INFINITY);
    this.#end();
  }

  get #budget(): Budget {
    return this.#outgoing.description?.budget ?? DEFAULT_BUDGET;
  }

  get #replies(): HeldReply[] {
    return [this.#first, this.#second, this.#across].filter((reply) => reply !== null);
  }

  /** What the app gets when all attempts have failed: the later HTTP reply, or else the upstream's failure to give one. */
  get #lastFailure(): HeldReply {
    return (
      this.#answered.findLast(({ refusedByFallback }) => !refusedByFallback) ??
      this.#answered.find(({ fallbackBlamesRequest }) => fallbackBlamesRequest) ??
      this.#replies.findLast(({ sending }) => !sending.atFallback) ??
      this.#first
    );
  }

  /** The fallback has called the request wrong, and the upstream has had its time to say otherwise. */
  get #refusalStands(): boolean {
    return (
      this.#fallbackTimer?.state === 'down' &&
      this.#across?.head === null &&
      this.#first.fallbackBlamesRequest
    );
  }

  /** A compressed body is read a moment after it is all here, and a server may fail before it has taken the rest. */
  #awaitsDescription(ofFirst: ReplyStanding | undefined): boolean {
    const { body } = this.#outgoing;
    const restIsComing = body.keeping && !this.#first.sending.stalls.kinds.includes('client');
    return this.#policy === undefined && (body.complete || (ofFirst === 'failed' && restIsComing));
  }

  #learnPolicy(): void {
    const { description, body } = this.#outgoing;
    if (this.#policy !== undefined || description === null) return;
    this.#policy = description.budget.hedge ?? null;
    if (this.#policy || this.#fallbackTimer)
      this.#hedging.earn(description.budget, this.#policy ?? DEFAULT_HEDGE);
    if (!body.keeping) this.#obstacle = 'too_large';
    else if (!description.repeatable) this.#obstacle = 'unsafe';
    // A first attempt that went out during the upload cannot be slow before the upload's end.
    if (this.#sentAt !== null) this.#sentAt = this.#outgoing.context.clock.now();
    this.#startTimer();
  }

  #startTimer(): void {
    const { clock } = this.#outgoing.context;
    const { meter } = this.#outgoing.request;
    if (!this.#policy || this.#sentAt === null || this.#cancelTimer !== null) return;
    const { after, until } = this.#policy;
    const delayMs =
      typeof after === 'string' ? meter.usualCommitMs(until, HEDGE_QUANTILES[after]) : after || null;
    if (delayMs === null) return;
    this.#cancelTimer = afterReading(clock, delayMs, () => {
      this.#slow = true;
      this.decideSoon();
    });
  }

  /** Sends the request to the fallback, or to the upstream if it is the fallback that has failed or hangs. */
  #tryAcross(ofFirst: ReplyStanding | undefined): boolean {
    const { sending, stalled } = this.#first;
    const { fallback } = this.#outgoing.request.route;
    const lateness = this.#fallbackTimer?.state;
    if (lateness === undefined || fallback === null || this.#across !== null) return false;
    if (this.#hedging.draining || sending.stalls.fatal === 'total') return false;
    const silent = this.#replies.every((reply) => reply.sending.stage !== 'begun');
    // One that has been moved to the fallback is late already, and must not be moved back for that.
    const hangsThere = lateness === 'down' && sending.reachedServer && this.#outgoing.sendings.length === 1;
    const late = sending.atFallback ? hangsThere : lateness !== 'early';
    const slow = late && silent && !this.#outgoing.unhurried;
    const reason = ofFirst === 'failed' ? 'failed' : stalled ? 'stalled' : slow ? 'slow' : null;
    if (reason === null) return false;
    if (this.#obstacle !== null && sending.reachedServer) return this.#skip(this.#obstacle);
    if (reason === 'slow' && lateness === 'slow') {
      if (!this.#hedging.canAfford(this.#budget)) return this.#skip('limit');
      this.#hedging.spend(this.#budget);
    }

    const required = sending.atFallback ? undefined : fallback.load;
    const placement = { needsSlot: true, required, excluded: [], mayTest: false };
    const next = new HeldReply(this.#outgoing, reason, placement, this);
    if (ofFirst === 'waiting' && !sending.reachedServer) {
      // It is still queued or connecting, so it can be moved rather than sent twice.
      sending.judgeReplica('bad');
      this.#first.discard();
      this.#first = next;
    } else this.#across = next;
    this.#outgoing.sendings.push(next.sending);
    next.sending.queue();
    return true;
  }

  #trySecond(ofFirst: ReplyStanding | undefined): boolean {
    const { route } = this.#outgoing.request;
    const { sending, stalled, askedToWait } = this.#first;
    if (this.#across !== null || (sending.atFallback && this.#fallbackTimer !== null)) return false;
    // The `total` ceiling counts from the request's arrival, so it would end a second attempt too.
    if (sending.stalls.fatal === 'total') return false;
    const slow = this.#slow && !this.#outgoing.unhurried;
    const reason = ofFirst === 'failed' ? 'failed' : stalled ? 'stalled' : slow ? 'slow' : null;
    if (reason === null || this.#reasonsTried.has(reason) || this.#second !== null) return false;
    if (!this.#policy || sending.replica === null || this.#hedging.draining) return false;
    const shared = route.load.replicas.sharedCap;
    if (this.#obstacle === null && shared?.isOpen() === false) {
      shared.whenOpen(() => this.#decide());
      return true;
    }
    this.#reasonsTried.add(reason);

    const mustWait = reason === 'failed' && askedToWait;
    const placement = placementOfSecond(this.#placement, route.load.replicas, sending.replica.load, mustWait);
    if (placement === null) return false;
    const second = new HeldReply(this.#outgoing, reason, placement, this);
    let skipped = this.#obstacle ?? (this.#hedging.canAfford(this.#budget) ? null : 'limit');
    if (skipped === null && (route.load.slots.depth > 0 || !second.sending.takeSlot(0))) skipped = 'no_slot';
    if (skipped !== null) return this.#skip(skipped);
    this.#hedging.spend(this.#budget);
    this.#second = second;
    this.#outgoing.sendings.push(second.sending);
    return true;
  }

  #skip(reason: HedgeSkipReason): false {
    if (!this.#skipCounted) this.#outgoing.request.meter.observe({ type: 'hedgeSkipped', reason });
    this.#skipCounted = true;
    return false;
  }

  /** `action: abort` acts once every attempt that is left has passed a ceiling. */
  #abortIfHopeless(live: readonly HeldReply[]): void {
    const kinds = live.map(({ sending }) => sending.stalls.fatal);
    const kind = kinds.at(-1);
    if (kind && !kinds.includes(null)) this.#app.abort(kind, this.#budget.name);
  }

  #commit(winner: HeldReply, ofFirst: ReplyStanding | undefined): void {
    const outrun = winner !== this.#first && ofFirst !== 'failed';
    if (outrun) {
      this.#noteCommitTime(Number.POSITIVE_INFINITY);
      this.#first.sending.judgeReplica('bad');
    } else if (ofFirst === 'ready' && !winner.sending.atFallback) {
      this.#noteCommitTime(this.#outgoing.context.clock.now() - (this.#sentAt ?? 0));
      // Traffic would be slow to return if each test had to run to the end of a long reply.
      if (this.#fallbackTimer !== null) winner.sending.allowNextTest();
    }
    this.#end();
    for (const reply of this.#replies) if (reply !== winner) reply.discard();
    this.#handOver(winner);
  }

  /** Holding the reply of a request that cannot be sent twice would gain nothing. */
  #passAlong(): void {
    this.#state = 'passing';
    if (!this.#policy) this.#end();
    this.#handOver(this.#first);
  }

  /** What was held stays in memory for as long as the client does not read it. */
  #handOver(reply: HeldReply): void {
    reply.commit(this.#app);
    this.#app.whenWritten(() => this.#loan.repay());
  }

  #noteCommitTime(ms: number): void {
    if (typeof this.#policy?.after === 'string')
      this.#outgoing.request.meter.observe({ type: 'commitTimed', until: this.#policy.until, ms });
  }

  #end(): void {
    this.#state = 'over';
    this.#cancelTimer?.();
    this.#fallbackTimer?.stop();
  }
}
