import type { Clock } from '../../core/clock.ts';
import { FALLBACK, type OpenRecord, type RequestRecord, type StallRecord } from '../../core/record.ts';
import type { NotifyTarget } from '../../core/settings.ts';
import type { Losses, Sink, WatchedRequest } from '../../core/sink.ts';
import { errorCode } from '../../core/text.ts';
import { messageBody, moveBody } from './message.ts';
import type { Move } from './move.ts';
import { type GroupLabels, type StalledStream, StallGroup } from './stall-group.ts';
import type { Webhook } from './webhook.ts';

/** In any one `every`. One of them is kept back to sum the rest. */
const MAX_MESSAGES = 10;
/** Model names come from requests, so anyone can make more. One further group takes all the rest. */
const MAX_GROUPS = 1000;
const FURTHER_GROUPS: GroupLabels = { budget: null, upstream: null, model: null, kind: null };
/** The groups are looked at twenty times in an `every`, within these bounds. */
const MIN_LOOK_MS = 10;
const MAX_LOOK_MS = 1000;
/** A burst is mostly over after this long, and a sum that is sent then covers it. */
const MAX_GATHER_MS = 2000;

export interface NotifyOptions {
  target: NotifyTarget;
  webhook: Pick<Webhook, 'deliver' | 'hurry'>;
  clock: Clock;
  losses: Losses;
  /** Where people open the live page. */
  pageUrl(): string;
  /** Whether all of an upstream's own replicas rest. */
  hasMoved(upstream: string): boolean;
}

/**
 * Tells one receiver of stalls, and of moves to a fallback. There is no queue of messages: a stall only raises its
 * group's count, and a message is written when the one before it is through. So a slow or dead receiver costs no
 * memory, and hears the latest figures.
 */
export class NotifySink implements Sink {
  readonly name = 'notify';
  readonly #options: NotifyOptions;
  readonly #groups = new Map<string, StallGroup>();
  readonly #moves = new Map<string, Move>();
  /** When the latest messages about single groups were through, oldest first. */
  #singlesAt: number[] = [];
  #summedAt = Number.NEGATIVE_INFINITY;
  /** Since when groups have been due with no message left for them. */
  #crowdedSinceAt: number | null = null;
  /** Gives whether the message that is under way arrived. */
  #posting: Promise<boolean> | null = null;
  #cancelLook: (() => void) | null = null;
  #closed = false;

  constructor(options: NotifyOptions) {
    this.#options = options;
  }

  onStall(stall: StallRecord, request: StalledStream, soFar: OpenRecord): void {
    const own = { budget: stall.budget, upstream: request.upstream, model: stall.model, kind: stall.kind };
    const hasRoom = this.#groups.size < MAX_GROUPS || this.#groups.has(keyOf(own));
    const labels = hasRoom ? own : FURTHER_GROUPS;
    const group = this.#groups.get(keyOf(labels)) ?? new StallGroup(labels, { stall, soFar });
    this.#groups.set(keyOf(labels), group);
    group.add({ stall, soFar }, request);
    if (group.total === 1) this.#postNext();
    this.#keepLooking();
  }

  onRecord(record: RequestRecord, request: WatchedRequest): void {
    if (record.replica === FALLBACK) this.noteFallback(record);
    // A loser's stall is only in its entry of `attempts`.
    if (record.stalls.length > 0 || record.attempts !== undefined) this.forget(request);
  }

  forget(stream: StalledStream): void {
    for (const group of this.#groups.values()) group.forget(stream);
  }

  /** Sends the stalls that are still untold in one last message. Nothing is called resolved: we only stop looking. */
  async close(): Promise<void> {
    const { webhook, losses } = this.#options;
    this.#closed = true;
    this.#cancelLook?.();
    webhook.hurry();
    const reachable = (await this.#posting) ?? true;
    const [first, ...others] = [...this.#groups.values()].filter(({ untold }) => untold > 0);
    if (first === undefined) return;
    if (reachable && (this.#maySendSingle() || this.#maySendSum()))
      await this.#postStalls([first, ...others], true);
    else losses.dropped(this.name, 1, 'the proxy stopped before the last message could be sent');
  }

  noteFallback(latest: RequestRecord): void {
    const { upstream } = latest;
    if (upstream === null || !this.#options.hasMoved(upstream)) return;
    const move = this.#moves.get(upstream) ?? {
      upstream,
      latest,
      total: 0,
      next: 'moved',
      toldAt: Number.NEGATIVE_INFINITY,
    };
    this.#moves.set(upstream, move);
    move.latest = latest;
    if (++move.total === 1) this.#postNext();
    this.#keepLooking();
  }

  #keepLooking(): void {
    if (this.#groups.size + this.#moves.size === 0 || this.#closed) return;
    const { clock, target } = this.#options;
    this.#cancelLook ??= clock.after(
      Math.max(MIN_LOOK_MS, Math.min(target.everyMs / 20, MAX_LOOK_MS)),
      () => {
        this.#cancelLook = null;
        for (const group of this.#groups.values()) group.look(clock.now());
        this.#postNext();
        this.#keepLooking();
      },
    );
  }

  #postNext(): void {
    if (this.#posting !== null || this.#closed) return;
    const { everyMs } = this.#options.target;
    const now = this.#options.clock.now();
    const due = [...this.#groups.values()].filter((group) => group.isDue(now, everyMs));
    const [first, ...others] = due;
    const move = [...this.#moves.values()].find(
      ({ upstream, next, toldAt }) =>
        next === 'moved' || (this.#isAnEveryAgo(toldAt) && !this.#options.hasMoved(upstream)),
    );
    if (move !== undefined && this.#maySendSingle()) {
      this.#posting = this.#postMove(move);
    } else if (first === undefined) {
      this.#crowdedSinceAt = null;
    } else if (this.#maySendSingle()) {
      this.#posting = this.#postStalls([mostPressing(due) ?? first], false);
    } else {
      this.#crowdedSinceAt ??= now;
      const gathered = now >= this.#crowdedSinceAt + Math.min(everyMs / 4, MAX_GATHER_MS);
      if (gathered && this.#maySendSum()) this.#posting = this.#postStalls([first, ...others], true);
    }
  }

  #maySendSingle(): boolean {
    this.#singlesAt = this.#singlesAt.filter((at) => !this.#isAnEveryAgo(at));
    return this.#singlesAt.length < MAX_MESSAGES - 1;
  }

  #maySendSum(): boolean {
    return this.#isAnEveryAgo(this.#summedAt);
  }

  #isAnEveryAgo(at: number): boolean {
    return this.#options.clock.now() >= at + this.#options.target.everyMs;
  }

  #postStalls(groups: [StallGroup, ...StallGroup[]], isSum: boolean): Promise<boolean> {
    const { target, pageUrl } = this.#options;
    const posting = this.#post(() => messageBody(groups, target, pageUrl()), groups, isSum);
    for (const group of groups) {
      if (group.untold === 0) this.#groups.delete(keyOf(group.labels));
      group.untold = 0;
    }
    return posting;
  }

  #postMove(move: Move): Promise<boolean> {
    const { target, pageUrl } = this.#options;
    const posting = this.#post(() => moveBody(move, target, pageUrl()), [move], false);
    if (move.next === 'back') this.#moves.delete(move.upstream);
    move.next = 'back';
    return posting;
  }

  /** `write` is called at once. What it throws loses only that message. */
  async #post(write: () => string, subjects: { toldAt: number }[], isSum: boolean): Promise<boolean> {
    const { clock, losses, webhook } = this.#options;
    const deliver = async (): Promise<string | null> => webhook.deliver(write());
    const failure = await deliver().catch(errorCode);
    if (failure !== null) losses.dropped(this.name, 1, failure);
    // The limits count from the answer, so that they also hold by the receiver's own clock.
    const now = clock.now();
    for (const subject of subjects) subject.toldAt = now;
    if (isSum) this.#summedAt = now;
    else this.#singlesAt.push(now);
    this.#posting = null;
    this.#postNext();
    return failure === null;
  }
}

function keyOf({ budget, upstream, model, kind }: GroupLabels): string {
  return JSON.stringify([budget, upstream, model, kind]);
}

/** Stalls come before their being over, and a group that was never told of comes before a repeat. */
function mostPressing(due: readonly StallGroup[]): StallGroup | undefined {
  return due.find(({ untold, total }) => untold === total) ?? due.find(({ untold }) => untold > 0);
}
