import type { StallKind } from '../core/record.ts';
import { nameInHeader } from '../core/text.ts';
import type { Description, MeterListener, ReplicaResult, ReplyStage } from '../measure/measurement.ts';
import { mayAskForUsage } from '../protocols/usage-request.ts';
import { headerValue } from './headers.ts';
import type { Hedging } from './hedge/hedging.ts';
import { Race, type RaceListener } from './hedge/race.ts';
import { Placer } from './placement.ts';
import { type BodyContext, RequestBody } from './request-body.ts';
import { type Outgoing, type RoutedRequest, Sending } from './sending.ts';
import type { Placement } from './upstream/replica-set.ts';

export interface ForwarderContext extends BodyContext {
  hedging: Hedging;
}

/** The upstream's half of a request: reads its body and sends it, once or in a race. `app` gets exactly one reply. */
export class Forwarder implements MeterListener {
  readonly body: RequestBody;
  readonly #outgoing: Outgoing;
  readonly #context: ForwarderContext;
  readonly #app: RaceListener;
  readonly #placer: Placer;
  /** Where the request goes depends on what it says. */
  readonly #hasReplicas: boolean;
  #state: 'receiving' | 'awaitingDescription' | 'started' | 'cancelled' = 'receiving';
  #race: Race | null = null;

  constructor(request: RoutedRequest, context: ForwarderContext, app: RaceListener) {
    const { incoming, route, meter, dialect, websocket } = request;
    const api = dialect?.api ?? 'other';
    const appName = nameInHeader(headerValue(incoming.headers, 'x-tailspan-app'));
    this.body = new RequestBody(incoming, meter, context, () => this.#start());
    this.#outgoing = {
      clock: context.clock,
      body: this.body,
      api,
      held: !websocket && context.hedging.couldApply({ upstream: route.upstream.name, api, app: appName }),
      description: null,
      unhurried: false,
      sendings: [],
      attemptsMade: 0,
      ...request,
    };
    this.#context = context;
    this.#app = app;
    this.#placer = new Placer(this.#outgoing);
    this.#hasReplicas = route.load.replicas.several;
  }

  read(): void {
    const { incoming, route, meter, dialect, held } = this.#outgoing;
    const compressed = Boolean(incoming.headers['content-encoding']);
    if (this.#hasReplicas || held) meter.listen(this);
    this.body.read({
      askForUsage: route.upstream.requestUsage && mayAskForUsage(dialect) && !compressed,
      keep: this.#hasReplicas || held,
      waitForWhole: this.#hasReplicas,
      isModelCall: dialect !== null,
    });
  }

  pause(): void {
    for (const sending of this.#outgoing.sendings) sending.pause();
  }

  resume(): void {
    for (const sending of this.#outgoing.sendings) sending.resume();
  }

  /** Frees every slot, socket and buffer. */
  cancel(): void {
    this.#state = 'cancelled';
    this.#race?.stop();
    for (const sending of this.#outgoing.sendings) sending.cancel();
    this.body.release();
    if (this.#hasReplicas) this.#placer.noteReplySent();
  }

  onDescribed(description: Description): void {
    this.#outgoing.description = description;
    if (this.#state === 'awaitingDescription') this.#start();
    else this.#race?.decideSoon();
  }

  onUnhurried(): void {
    this.#outgoing.unhurried = true;
  }

  onReplyStage(attempt: number, stage: ReplyStage): void {
    const sending = this.#sendingOf(attempt);
    if (sending) sending.stage = stage;
    this.#race?.decideSoon();
  }

  onStalled(attempt: number, kinds: readonly StallKind[], fatal: StallKind | null): void {
    const sending = this.#sendingOf(attempt);
    if (sending) sending.stalls = { kinds, fatal };
    this.#race?.decideSoon();
  }

  onAnswering(attempt: number, task: string | null, responseId: string | null): void {
    const replica = this.#sendingOf(attempt)?.replica;
    if (replica) this.#placer.remember(replica.load, task, responseId);
  }

  onReplicaJudged(attempt: number, result: ReplicaResult): void {
    this.#sendingOf(attempt)?.judgeReplica(result);
  }

  onConcluded(): void {
    this.#placer.noteReplyRead();
  }

  #sendingOf(attempt: number): Sending | undefined {
    return this.#outgoing.sendings.find(({ index }) => index === attempt);
  }

  #start(): void {
    // A compressed body is described a moment after it is all here.
    const waits = this.#hasReplicas && this.body.complete && this.#outgoing.description === null;
    this.#state = waits ? 'awaitingDescription' : 'started';
    if (!waits) this.#placer.place((placement) => this.#send(placement));
  }

  #send(placement: Placement): void {
    const outgoing = this.#outgoing;
    const { description, sendings } = outgoing;
    if (this.#state === 'cancelled') return;
    // Where the body has already shown that its budget does not hedge, there is nothing to hold.
    if (description !== null && description.budget.hedge === undefined) outgoing.held = false;
    if (outgoing.held)
      this.#race = new Race(outgoing, placement, this.#context.hedging, this.#context.bufferBytes, this.#app);
    else sendings.push(new Sending(outgoing, 'first', placement, this.#app));
    sendings[0]?.queue();
  }
}
