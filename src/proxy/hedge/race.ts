// The attempts of a request that may be hedged: when a second starts, and which one the app gets. docs/hedging.md has the rules.

import { DEFAULT_BUDGET } from '../../core/budget.ts';
import type { AttemptReason, StallKind } from '../../core/record.ts';
import { type Budget, HEDGE_QUANTILES, type HedgePolicy } from '../../core/settings.ts';
import type { HedgeSkipReason } from '../../core/sink.ts';
import { Loan } from '../byte-allowance.ts';
import type { Placement } from '../replicas/replica-set.ts';
import type { Outgoing, SendingListener } from '../sending.ts';
import type { Hedging } from './hedging.ts';
import { HeldReply, type HeldReplyListener, type ReplyStanding } from './held-reply.ts';
import { placementOfSecond } from './second-placement.ts';

/** A timer that is this late was delayed by a pause of ours. */
const LATE_MS = 5;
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
  readonly #first: HeldReply;
  #second: HeldReply | null = null;
  /** The one whose head came last. */
  #latestReply: HeldReply | null = null;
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
    this.#learnPolicy();
    // A test of a resting replica may well hang, so it is given only to a request that could then be rescued.
    if (this.#policy && !hedging.canAfford(this.#budget)) placement.mayTest = false;
  }

  onSent(): void {
    this.#sentAt ??= this.#outgoing.context.clock.now();
    this.#startTimer();
    this.decideSoon();
  }

  onHeldHead(reply: HeldReply): void {
    this.#latestReply = reply;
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
    const live = replies.filter(
      (_, index) => standings[index] !== 'failed' && standings[index] !== 'refused',
    );
    const ready = ofFirst === 'refused' ? this.#first : replies[standings.indexOf('ready')];

    if (ready !== undefined) this.#commit(ready, ofFirst);
    else if (this.#overflowed || standings.includes('unreadable'))
      this.#commit(live.find(({ stalled }) => !stalled) ?? live[0] ?? this.#lastFailure, ofFirst);
    else if (this.#awaitsDescription(ofFirst) || this.#trySecond(ofFirst)) return;
    else if (live.length === 0) this.#commit(this.#lastFailure, ofFirst);
    else if (this.#first.head !== null && (!this.#policy || this.#obstacle !== null)) this.#passAlong();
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
    return this.#second === null ? [this.#first] : [this.#first, this.#second];
  }

  /** What the app gets when all attempts have failed: the later HTTP reply, or else the later failure to connect. */
  get #lastFailure(): HeldReply {
    return this.#latestReply ?? this.#second ?? this.#first;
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
    if (this.#policy !== null) this.#hedging.earn(description.budget, this.#policy);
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
    const dueAt = clock.now() + delayMs;
    const onSlow = (): void => {
      this.#slow = true;
      this.decideSoon();
    };
    // Timers run before sockets are read, and the first token may have come while we stood still.
    this.#cancelTimer = clock.after(delayMs, () =>
      clock.now() - dueAt < LATE_MS ? onSlow() : setImmediate(onSlow),
    );
  }

  #trySecond(ofFirst: ReplyStanding | undefined): boolean {
    const { meter, route } = this.#outgoing.request;
    const { head, sending, stalled } = this.#first;
    // The `total` ceiling counts from the request's arrival, so it would end a second attempt too.
    if (sending.stalls.fatal === 'total') return false;
    const slow = this.#slow && !this.#outgoing.unhurried;
    const reason = ofFirst === 'failed' ? 'failed' : stalled ? 'stalled' : slow ? 'slow' : null;
    if (reason === null || this.#reasonsTried.has(reason) || this.#second !== null) return false;
    if (!this.#policy || sending.replica === null || this.#hedging.draining) return false;
    this.#reasonsTried.add(reason);

    const failure = reason === 'failed' ? head : null;
    const placement = placementOfSecond(this.#placement, route.load.replicas, sending.replica.load, failure);
    if (placement === null) return false;
    const second = new HeldReply(this.#outgoing, reason, placement, this);
    let skipped = this.#obstacle ?? (this.#hedging.canAfford(this.#budget) ? null : 'limit');
    if (skipped === null && (route.load.slots.depth > 0 || !second.sending.takeSlot(0))) skipped = 'no_slot';
    if (skipped === null) {
      this.#hedging.spend(this.#budget);
      this.#second = second;
      this.#outgoing.sendings.push(second.sending);
    } else if (!this.#skipCounted) {
      this.#skipCounted = true;
      meter.observe({ type: 'hedgeSkipped', reason: skipped });
    }
    return skipped === null;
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
    } else if (ofFirst === 'ready') {
      this.#noteCommitTime(this.#outgoing.context.clock.now() - (this.#sentAt ?? 0));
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
  }
}
