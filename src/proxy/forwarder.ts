import type { Api, StallKind } from '../core/record.ts';
import { nameInHeader } from '../core/text.ts';
import type {
  Description,
  MeterListener,
  ReplicaResult,
  ReplyStage,
  TurnListener,
} from '../measure/measurement.ts';
import { mayAskForUsage } from '../protocols/usage-request.ts';
import { headerValue } from './headers.ts';
import { fallbackPlacement } from './hedge/fallback-placement.ts';
import { Race, type RaceListener } from './hedge/race.ts';
import { RequestBody } from './request-body.ts';
import { type Outgoing, type OutgoingContext, type RoutedRequest, Sending } from './sending.ts';

/** A stored reply is fetched, cancelled or deleted by its id. */
const STORED_REPLY = /\/(?:responses|interactions)\/([^/:]+)/;
const STORING_APIS: readonly (Api | undefined)[] = ['openai.responses', 'gemini.interactions'];

/** The upstream's half of a request: reads its body and sends it, once or in a race. `app` gets exactly one reply. */
export class Forwarder implements Outgoing, MeterListener {
  readonly request: RoutedRequest;
  readonly context: OutgoingContext;
  readonly body: RequestBody;
  readonly sendings: Sending[] = [];
  attemptsMade = 0;
  held: boolean;
  description: Description | null = null;
  unhurried = false;
  readonly #app: RaceListener;
  /** Where the request goes depends on what it says. */
  readonly #hasReplicas: boolean;
  #race: Race | null = null;
  #cancelled = false;

  constructor(request: RoutedRequest, context: OutgoingContext, app: RaceListener) {
    const { incoming, route, meter, dialect, websocket } = request;
    const appName = nameInHeader(headerValue(incoming.headers, 'x-tailspan-app'));
    const subject = { upstream: route.upstream.name, api: dialect?.api ?? 'other', app: appName };
    this.request = request;
    this.context = context;
    this.body = new RequestBody(incoming, meter, context, () => this.#start());
    this.held = !websocket && context.hedging.couldApply(subject);
    this.#app = app;
    this.#hasReplicas = route.load.replicas.several;
  }

  read(): void {
    const { incoming, route, meter, dialect } = this.request;
    const compressed = Boolean(incoming.headers['content-encoding']);
    const mayResend = this.#hasReplicas || this.held;
    if (mayResend) meter.listen(this);
    this.body.read({
      askForUsage: route.upstream.requestUsage && mayAskForUsage(dialect) && !compressed,
      keep: mayResend,
      waitForWhole: this.#hasReplicas,
      isModelCall: dialect !== null,
    });
  }

  pause(): void {
    for (const sending of this.sendings) sending.pause();
  }

  resume(): void {
    for (const sending of this.sendings) sending.resume();
  }

  /** Frees every slot, socket and buffer. */
  cancel(): void {
    this.#cancelled = true;
    this.#race?.stop();
    for (const sending of this.sendings) sending.cancel();
    this.body.release();
  }

  onDescribed(description: Description): void {
    this.description = description;
    this.#race?.decideSoon();
  }

  onUnhurried(): void {
    this.unhurried = true;
  }

  onReplyStage(attempt: number, stage: ReplyStage): void {
    const sending = this.#sendingOf(attempt);
    if (sending) sending.stage = stage;
    if ((stage === 'begun' || stage === 'complete') && this.request.dialect !== null)
      this.request.route.load[sending?.atFallback ? 'fallbackAnsweredAt' : 'answeredAt'] =
        this.context.clock.now();
    this.#race?.decideSoon();
  }

  onStalled(attempt: number, kinds: readonly StallKind[], fatal: StallKind | null): void {
    const sending = this.#sendingOf(attempt);
    if (sending) sending.stalls = { kinds, fatal };
    this.#race?.decideSoon();
  }

  /** A conversation stays on the replica that has its prompt cached, or its earlier replies stored. */
  onAnswering(attempt: number, conversation: string | null, responseId: string | null): void {
    const { dialect, route } = this.request;
    const { replicas } = route.load;
    const replica = this.#sendingOf(attempt)?.replica;
    if (replica && replicas.several)
      replicas.noteAnswering(replica, conversation, STORING_APIS.includes(dialect?.api) ? responseId : null);
  }

  /** A WebSocket's turns store replies and tell of its replica's health, as calls do. */
  listenerOfTurn(api: Api): TurnListener | null {
    const { replicas } = this.request.route.load;
    const replica = this.sendings[0]?.replica;
    if (!replica) return null;
    const choice = replicas.countChoice();
    return {
      onAnswering: (_attempt, conversation, responseId) =>
        replicas.noteAnswering(replica, conversation, STORING_APIS.includes(api) ? responseId : null),
      onReplicaJudged: (_attempt, result) => {
        if (result !== null) replicas.noteResult(replica, { result, choice, wasTest: false });
      },
    };
  }

  onReplicaJudged(attempt: number, result: ReplicaResult): void {
    this.#sendingOf(attempt)?.judgeReplica(result);
  }

  #sendingOf(attempt: number): Sending | undefined {
    // One that never left the queue shares its index with the one that took its place.
    return this.sendings.findLast(({ index }) => index === attempt);
  }

  #start(): void {
    const { path, route } = this.request;
    const responseId = this.description?.previousResponseId ?? STORED_REPLY.exec(path)?.[1];
    route.load.replicas.catchUp(responseId, this.description?.isLinking ?? false, () =>
      this.#send(responseId),
    );
  }

  #send(responseId: string | undefined): void {
    const { description, sendings } = this;
    const { method, dialect, route, websocket } = this.request;
    const { replicas } = route.load;
    if (this.#cancelled) return;
    const required = responseId ? replicas.byResponseId.get(responseId) : undefined;
    const placement = {
      // Listing models or keeping a WebSocket open must not wait behind generations, or starve them.
      needsSlot: method === 'POST',
      required,
      seeksHolder: !!responseId && required === undefined && replicas.isShared,
      ...replicas.leaningOf(description?.conversation ?? null, description?.isRetry ?? false),
      excluded: [],
      mayTest: dialect !== null || websocket,
      ...fallbackPlacement(this, responseId),
    };
    // Where the body has already shown that its budget does not hedge, there is nothing to hold.
    if (description !== null && description.budget.hedge === undefined) this.held = false;
    if (placement.mayUseStandby) this.held = true;
    if (this.held) this.#race = new Race(this, placement, this.#app);
    else sendings.push(new Sending(this, 'first', placement, this.#app));
    sendings[0]?.queue();
  }
}
