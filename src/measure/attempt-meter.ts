import { budgetAborts, isTotalOnly } from '../core/apis.ts';
import { extended } from '../core/extended.ts';
import { type EngineLoad, FALLBACK, type Stall, type StallKind } from '../core/record.ts';
import type { OutputKind } from '../core/signals.ts';
import type { WatchedRequest } from '../core/sink.ts';
import type { ProxyError } from '../protocols/dialects/dialect.ts';
import { type OutputListener, ReplyTracker } from '../protocols/dialects/reply-tracker.ts';
import { isFlexTier } from '../protocols/dialects/slow-work.ts';
import { ReplyReader } from '../protocols/reply-reader.ts';
import type { BodyMeter } from './body-meter.ts';
import { UNCOUNTED_BYTES } from './memory-bound.ts';
import type {
  AttemptObservation,
  AttemptStart,
  Ending,
  EngineReading,
  HeaderLookup,
  RequestStart,
} from './observation.ts';
import { type Judgement, judge } from './outcome.ts';
import type { MeterServices } from './services.ts';
import { OutputTally } from './speed.ts';
import { chosenHeaders, providerMsOf, providerRequestIdOf, serviceTierOf } from './stalls/evidence.ts';
import {
  type Breach,
  type Expectations,
  findBreaches,
  shortestSilenceMs,
  windowOf,
} from './stalls/stalls.ts';
import type { RequestTask } from './tasks/request-task.ts';
import { Timeline } from './timeline.ts';
import { TokenHistory } from './tokens/token-history.ts';
import type { UploadClock } from './upload-clock.ts';

export const NOT_STALLED: readonly StallKind[] = [];

/** What an attempt needs to know of its request. */
export interface AttemptContext extends WatchedRequest {
  readonly start: RequestStart;
  readonly services: MeterServices;
  readonly body: BodyMeter;
  readonly upload: UploadClock;
  readonly receivedAt: number;
  readonly task: RequestTask;
  readonly queueMs: number | null;
  readonly loopLagMs: number;
  readonly concluded: boolean;
  /** The one that has committed, or until then the oldest that is still open. It speaks for the request. */
  readonly attempt: AttemptMeter;
  readonly attempts: readonly AttemptMeter[];
  flag(attempt: AttemptMeter, breach: Breach, ageMs?: number): void;
}

/** Measures one try at the upstream. Its times count from the request's arrival. */
export class AttemptMeter implements OutputListener {
  readonly timeline = new Timeline();
  readonly reply = new ReplyTracker(this);
  readonly tally = new OutputTally();
  readonly history = new TokenHistory();
  providerRequestId: string | null = null;
  /** Those of the reply that `log.headers` names. */
  headers: Record<string, string> | null = null;
  /** Its replica's highest readings while it waited for the first token. */
  engine: EngineLoad | null = null;
  stalls: Stall[] = [];
  stalledNow = NOT_STALLED;
  /** A ceiling that it is over right now, and at which the budget says to abort. */
  fatalStall: StallKind | null = null;
  /** Null until it is sent. */
  start: (AttemptStart & { atMs: number }) | null = null;
  committedMs: number | null = null;
  endedMs: number | null = null;
  /** How it went on the upstream's side, once it has ended. */
  result: Pick<Judgement, 'outcome' | 'error'> | { outcome: 'cancelled'; error: null } | null = null;
  /** Whether it was overdue when the client left it. Null unless that is how it ended. */
  leftOverdue: boolean | null = null;
  status: number | null = null;
  lastChunkAt = 0;
  gaveUp = false;
  replicaSick = false;
  suspended = false;
  sentAfterMs = 0;
  reader: ReplyReader | null = null;
  readonly #request: AttemptContext;
  #upstreamEnded = false;
  /** The gaps of a held reply, which enter the histograms only if it wins. The bound on held bytes bounds them. */
  #heldGapsMs: number[] | null = null;
  #closed = false;

  constructor(request: AttemptContext) {
    this.#request = request;
  }

  /** The reply is a stream that we can follow event by event. */
  get timed(): boolean {
    return this.reader?.timed ?? false;
  }

  /** We could not tell a first token or a failure in this reply. */
  get unreadable(): boolean {
    return this.gaveUp || (this.reader?.unreadable ?? false);
  }

  /** The app gets nothing of it yet. */
  get held(): boolean {
    return this.start?.held === true && this.committedMs === null;
  }

  /** Output is still to come, and the client is ready for it. */
  get keepsClientWaiting(): boolean {
    return this.#moreIsDue && !this.reply.finished && this.timeline.blockedSinceMs === null;
  }

  /** An account can have the flex tier as its default, which only the reply shows. */
  get unhurried(): boolean {
    return this.#request.body.asked.unhurried || isFlexTier(this.reply.serviceTier);
  }

  apply(observation: AttemptObservation, at: number): void {
    const { timeline } = this;
    const atMs = at - this.#request.receivedAt;
    switch (observation.type) {
      case 'replyData':
        this.lastChunkAt = at;
        this.#flagEndingSilence(atMs);
        timeline.read(atMs);
        this.reader?.push(observation.chunk, at);
        break;
      case 'replyMessage':
        this.lastChunkAt = at;
        this.#flagEndingSilence(atMs);
        this.reader?.message(observation.message, at);
        break;
      case 'turnSuspended':
        this.suspended = true;
        break;
      case 'turnProceeds':
        if (this.suspended) this.sentAfterMs = atMs - this.#request.upload.sendingMs(atMs);
        this.suspended = false;
        break;
      case 'turnDismissed':
        this.reply.finish(observation.reason);
        // A user who speaks again because nothing came does not undo that stall.
        if (observation.reason === 'unmeasured' || this.stalls.length === 0) this.reply.lack = 'acknowledged';
        break;
      case 'attemptStart':
        this.#begin(observation, atMs);
        break;
      case 'committed':
        this.committedMs = atMs;
        this.releaseSamples();
        break;
      case 'replicaSick':
        this.replicaSick = true;
        break;
      case 'attemptEnd':
        this.#end(observation.ending, observation.error, atMs);
        break;
      case 'connecting':
        timeline.connecting = true;
        break;
      case 'connected':
        timeline.connecting = false;
        timeline.connectMs = observation.connectMs;
        break;
      case 'replyHead':
        timeline.headersMs = atMs;
        this.#startReply(observation.status, observation.header);
        break;
      case 'replyEnd':
        this.#upstreamEnded = true;
        break;
      case 'clientBlocked':
        timeline.clientBlocked(atMs);
        break;
      case 'clientResumed':
        timeline.clientResumed(atMs);
        break;
    }
  }

  /** Takes a reading only if it was both asked for and answered during this attempt's wait. */
  noteEngine({ replica, origin, askedAt, load }: EngineReading): void {
    const { start, timeline, engine } = this;
    if (start === null || (start.replica === null ? start.origin !== origin : start.replica !== replica))
      return;
    const waits = this.endedMs === null && timeline.firstTokenMs === null && !timeline.connecting;
    if (!waits || askedAt < this.#request.receivedAt + start.atMs) return;
    const higher = (gauge: keyof EngineLoad): number | null =>
      load[gauge] === null ? (engine?.[gauge] ?? null) : Math.max(load[gauge], engine?.[gauge] ?? 0);
    this.engine = { running: higher('running'), waiting: higher('waiting'), kvCache: higher('kvCache') };
  }

  /** The ceilings that it is over at `atMs`. */
  check(atMs: number): Breach[] {
    const { budget, api, start } = this.#request;
    const breaches = this.#breachesAt(atMs);
    this.stalledNow = breaches.length === 0 ? NOT_STALLED : breaches.map(({ kind }) => kind);
    const fatal = budgetAborts(budget, api, start.transport ?? 'http')
      ? breaches.find(({ mayAbort }) => mayAbort)
      : undefined;
    this.fatalStall = fatal?.kind ?? null;
    return breaches;
  }

  /** What is due, by what the request asked for and what the reply has shown. `more`: the provider has more to send. */
  expectations(more: boolean, atMs: number): Expectations {
    const { body, upload, receivedAt, services } = this.#request;
    const at = receivedAt + atMs;
    return {
      more,
      progress: more && !this.suspended ? this.#progressDue() : null,
      reasoning: body.asked.reasoning,
      wholeOutput: body.asked.wholeOutput ?? false,
      unhurried: this.unhurried,
      text: !this.reply.sawAudio,
      excusedMs: upload.sendingMs(atMs),
      awakeMs: (spanMs) => spanMs - services.ticker.pausedMs(at - spanMs, at),
      sentAfterMs: this.sentAfterMs,
      uploadSilentMs: this.status === null || this.held ? upload.silentMs(atMs) : 0,
    };
  }

  /** Joins how the attempt ended on the wire with what its reply has said. */
  judge(ending: Ending, error: string | null, status = this.status): Judgement {
    const { reply, timed, timeline } = this;
    const unsent = timeline.blockedSinceMs !== null || (this.held && ending === 'client_closed');
    return judge({ ending, error, status, reply, timed, unsent });
  }

  /** This attempt speaks for the request, so its first token and its gaps count. */
  releaseSamples(): void {
    const request = this.#request;
    const { telemetry } = request.services;
    const gapsMs = this.#heldGapsMs;
    this.#heldGapsMs = null;
    if (gapsMs === null || this.timeline.firstTokenMs === null) return;
    telemetry.onFirstToken(request, this.timeline.firstTokenMs);
    for (const gapMs of gapsMs) telemetry.onGap(request, gapMs);
  }

  errorEvent(error: ProxyError): Buffer | null {
    const { upstreamPath, header } = this.#request.start;
    return this.reader?.errorEvent(error, upstreamPath, header('user-agent')) ?? null;
  }

  /** No more of the reply will come. */
  close(): void {
    if (!this.#closed) this.reader?.end(this.#upstreamEnded);
    this.#closed = true;
  }

  /** Leaves the rest of the reply unread, if that frees memory. */
  shed(): void {
    if ((this.reader?.keptBytes ?? 0) <= UNCOUNTED_BYTES || this.#closed) return;
    this.tally.partlyRead = true;
    this.reader?.shed();
  }

  /** From here on the reply counts as one that we cannot read. */
  giveUp(): void {
    this.reader = null;
    this.gaveUp = true;
  }

  onOutput(kind: OutputKind, text: string): void {
    const { eventAt: arrivedAt, eventHasOutput } = this.reply;
    const tokens = this.tally.add(arrivedAt, kind, text);
    if (!this.timed) return;
    const { timeline } = this;
    const request = this.#request;
    const atMs = arrivedAt - request.receivedAt;
    const windowMs = windowOf(request.budget.stall);
    this.history.add(atMs, this.tally.all.tokens);
    const { turn } = request.start;
    // In a conversation, sound is the answer.
    if (kind === 'answer' || (kind === 'audio' && turn !== undefined)) timeline.firstContentMs ??= atMs;
    if (eventHasOutput) {
      timeline.pace.add(0, tokens, windowMs);
      return;
    }
    const pausedMs = request.services.ticker.pausedMs(arrivedAt - timeline.silentMs(atMs), arrivedAt);
    const gapMs = timeline.token(atMs, tokens, windowMs, pausedMs);
    if (gapMs === null) {
      if (this.#heldGapsMs === null && !turn?.unmarked)
        request.services.telemetry.onFirstToken(request, atMs);
    } else if (this.#heldGapsMs === null) request.services.telemetry.onGap(request, gapMs);
    else this.#heldGapsMs.push(gapMs);
    if (this.stalledNow.length > 0) {
      this.stalledNow = this.stalledNow.filter((stalled) => stalled !== 'first_token' && stalled !== 'gap');
      this.fatalStall = null;
    }
  }

  onThinking(open: boolean): void {
    this.timeline.setThinking(open, this.reply.eventAt - this.#request.receivedAt);
  }

  onProgress(): void {
    this.timeline.work(this.reply.eventAt - this.#request.receivedAt);
  }

  /** Nothing was due after the seeming end, so a silence since then proves to be a stall only now. */
  onReopen(): void {
    this.#flagEndingSilence(this.reply.eventAt - this.#request.receivedAt, true);
  }

  /** A silence may pass its ceiling and end between two checks, so it is judged as something arrives too. */
  #flagEndingSilence(atMs: number, reopened = false): void {
    const request = this.#request;
    if (this.timeline.silentMs(atMs) < shortestSilenceMs(request.budget.stall)) return;
    if (request.api === 'other') return;
    for (const breach of this.#breachesAt(atMs, reopened || this.#moreIsDue))
      if (breach.kind === 'first_token' || breach.kind === 'gap') request.flag(this, breach, atMs);
  }

  get #moreIsDue(): boolean {
    const { reply } = this;
    return !this.#upstreamEnded && !reply.ended && reply.errorCode === null && reply.lack === null;
  }

  #breachesAt(atMs: number, more: boolean = this.#moreIsDue): Breach[] {
    return findBreaches(this.#request.budget.stall, this.timeline, this.expectations(more, atMs), atMs);
  }

  #progressDue(): Expectations['progress'] {
    const { api, body, upload } = this.#request;
    const { reader } = this;
    if (reader?.timed) return reader.inLargeEvent ? 'bytes' : 'tokens';
    if (reader !== null) return reader.opaque ? 'opaque' : null;
    if (isTotalOnly(api)) return null;
    if (this.gaveUp) return body.asked.stream ? 'opaque' : null;
    // Whether a stream is asked for may be in the part of the body that the upstream does not take.
    return body.asked.stream || (upload.blocked && this.start !== null) ? 'tokens' : null;
  }

  #begin(start: AttemptStart, atMs: number): void {
    const { budget, upload } = this.#request;
    const { turn } = this.#request.start;
    this.start = extended(start, { atMs });
    if (turn?.generatesNothing) this.reply.lack = 'acknowledged';
    if (start.held) this.#heldGapsMs = [];
    if (start.held && (budget.hedge !== undefined || start.replica === FALLBACK)) {
      this.sentAfterMs = atMs - upload.sendingMs(atMs);
      this.stalledNow = NOT_STALLED;
    }
  }

  #end(ending: Ending | 'cancelled', error: string | null, atMs: number): void {
    this.endedMs = atMs;
    this.close();
    const judgement = this.judge(ending === 'cancelled' ? 'client_closed' : ending, error);
    this.result = judgement.outcome === 'client_closed' ? { outcome: 'cancelled', error: null } : judgement;
  }

  #startReply(status: number, header: HeaderLookup): void {
    const { start, body, services } = this.#request;
    const { dialect } = start;
    const { losses } = services;
    this.status = status;
    this.providerRequestId = providerRequestIdOf(header);
    this.headers = chosenHeaders(header, services.settings().log?.headers);
    // What the body says of these replaces them.
    this.reply.providerMs = providerMsOf(header);
    this.reply.serviceTier = serviceTierOf(header);
    if (dialect === null) return;
    if (this.#request.api === 'other') this.giveUp();
    else
      this.reader = new ReplyReader({
        dialect,
        status,
        header,
        facts: body.asked,
        reply: this.reply,
        losses,
      });
  }
}
