import type { IncomingMessage } from 'node:http';
import type { Clock } from '../core/clock.ts';
import type { RequestMeter } from '../measure/request-meter.ts';
import { mayAskForUsage } from '../protocols/usage-request.ts';
import type { Hedging } from './hedge/hedging.ts';
import { Race, type RaceListener } from './hedge/race.ts';
import { Placer } from './placement.ts';
import { type BodyContext, RequestBody } from './request-body.ts';
import type { Route } from './routes.ts';
import { type Outgoing, Sending } from './sending.ts';

export interface ForwarderContext extends BodyContext {
  hedging: Hedging;
}

/** The upstream's half of a request: reads its body and sends it, once or in a race. `app` gets exactly one reply. */
export class Forwarder implements Outgoing {
  readonly clock: Clock;
  readonly meter: RequestMeter;
  readonly body: RequestBody;
  readonly route: Route;
  readonly incoming: IncomingMessage;
  readonly query: string;
  readonly websocket: boolean;
  readonly mayBorrow: boolean;
  held: boolean;
  readonly sendings: Sending[] = [];
  attemptsMade = 0;
  readonly #context: ForwarderContext;
  readonly #app: RaceListener;
  readonly #placer: Placer;
  #state: 'reading' | 'awaitingPlacement' | 'started' | 'cancelled' = 'reading';
  #race: Race | null = null;
  #reviewDue = false;

  constructor(
    arrival: Pick<Outgoing, 'incoming' | 'query' | 'websocket' | 'mayBorrow'>,
    route: Route,
    meter: RequestMeter,
    context: ForwarderContext,
    app: RaceListener,
  ) {
    this.clock = context.clock;
    this.meter = meter;
    this.route = route;
    this.incoming = arrival.incoming;
    this.query = arrival.query;
    this.websocket = arrival.websocket;
    this.mayBorrow = arrival.mayBorrow;
    this.held = meter.start.onNews !== undefined && !arrival.websocket && context.hedging.couldApply(meter);
    this.body = new RequestBody(arrival.incoming, meter, context, () => this.#start());
    this.#context = context;
    this.#app = app;
    this.#placer = new Placer(meter, route.load.replicas, () => this.reviewSoon());
  }

  read(): void {
    const { upstream, load } = this.route;
    const { several } = load.replicas;
    const compressed = Boolean(this.incoming.headers['content-encoding']);
    this.body.read({
      askForUsage: upstream.requestUsage && mayAskForUsage(this.meter.start.dialect) && !compressed,
      keep: several || this.held,
      waitForWhole: several,
    });
  }

  pause(): void {
    for (const sending of this.sendings) sending.pause();
  }

  resume(): void {
    for (const sending of this.sendings) sending.resume();
  }

  /** Frees every slot, socket and held byte. */
  cancel(): void {
    this.#state = 'cancelled';
    this.#race?.stop();
    for (const sending of this.sendings) sending.cancel();
    this.body.release();
    this.#placer.finish();
  }

  /** Replicas and hedging decide by what the meter knows. They look once the code that is running has returned. */
  reviewSoon(): void {
    if (this.#reviewDue) return;
    this.#reviewDue = true;
    process.nextTick(() => this.#review());
  }

  #review(): void {
    this.#reviewDue = false;
    if (this.#state === 'awaitingPlacement') this.#start();
    this.#race?.decide();
    for (const sending of this.sendings) sending.review();
    this.#placer.remember(this.sendings);
  }

  #start(): void {
    const { meter, body } = this;
    const placement = this.#placer.place(body.complete);
    if (placement === null) {
      this.#state = 'awaitingPlacement';
      return;
    }
    this.#state = 'started';
    // Where the body has already shown that its budget does not hedge, there is nothing to hold.
    if (!meter.body.undescribed && meter.budget.hedge === undefined) this.held = false;
    if (this.held)
      this.#race = new Race(this, placement, this.#context.hedging, this.#context.heldBytes, this.#app);
    else this.sendings.push(new Sending(this, 'first', placement, this.#app));
    this.sendings[0]?.queue();
  }
}
