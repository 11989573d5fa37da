// All that the owner of a request's sockets tells the meter.
import type { RequestFacts } from '../core/conversation.ts';
import type { AttemptReason, EngineLoad, Outcome, StallKind, Transport } from '../core/record.ts';
import type { HedgePolicy } from '../core/settings.ts';
import type { HedgeSkipReason } from '../core/sink.ts';
import type { Dialect } from '../protocols/dialects/dialect.ts';
import type { Fields } from '../protocols/dialects/values.ts';
import type { TurnOpening } from '../protocols/websocket/protocol.ts';

/** Looks a header up by its lower-case name. */
export type HeaderLookup = (name: string) => string | undefined;

export interface RequestStart {
  method: string;
  /** As the caller wrote it, without the query. */
  path: string;
  /** As the upstream gets it, without the query. */
  upstreamPath: string;
  dialect: Dialect | null;
  upstream: string | null;
  origin: string | null;
  inFlight: number | null;
  header: HeaderLookup;
  /** By default `http`. */
  transport?: Transport;
  turn?: TurnStart;
  /** A request that was sent by a schedule is timed from when it was due. */
  dueAt?: number;
  /** The budget says to end this request. The owner of the sockets does so, and reports it as `finished`. */
  onAbort?(kind: StallKind, budgetName: string): void;
}

/** What sets one turn of a WebSocket apart from a request. */
export interface TurnStart extends Pick<TurnOpening, 'unmarked' | 'generatesNothing'> {
  socketId: string;
  /** Its clock starts here. That it is a turn is known only later, when its first message has been read. */
  beganAt: number;
  /** The task that it continues, where there is no prompt to tell. */
  task: string | null;
}

/**
 * `bodyEnd`: a turn of a WebSocket has no bytes of its own, and brings its `facts`.
 * `uploadBlocked`: we have stopped reading, since the upstream or our queue takes no more.
 * `uploadBraked`: we have stopped or resumed reading, since all uploads together come too fast.
 */
export type UploadObservation =
  | { type: 'bodyData'; chunk: Buffer }
  | { type: 'bodyEnd'; facts?: RequestFacts }
  | { type: 'uploadBraked'; waiting: boolean }
  | { type: 'uploadBlocked' | 'uploadResumed' };

export interface AttemptStart {
  type: 'attemptStart';
  reason: AttemptReason;
  /** Null where the upstream has only one. */
  replica: string | null;
  origin: string;
  /** Its reply is kept from the app until it has `committed`. */
  held: boolean;
}

/** `attempt` counts from 0, which is the default. */
export type AttemptObservation = { attempt?: number } & (
  | AttemptStart
  | { type: 'connecting' }
  | { type: 'connected'; connectMs: number }
  | { type: 'replyHead'; status: number; header: HeaderLookup }
  | { type: 'replyData'; chunk: Buffer }
  /** A turn's reply comes as messages, which its socket has read already to tell whose they are. */
  | { type: 'replyMessage'; message: Fields }
  /** No output is due in between, as when a turn waits for an earlier one. */
  | { type: 'turnSuspended' | 'turnProceeds' }
  /** No reply is due any more, or none could be seen. */
  | { type: 'turnDismissed'; reason: 'interrupted' | 'unmeasured' }
  /** The upstream has sent everything. From here on, only the client can be late. */
  | { type: 'replyEnd' }
  | { type: 'attemptEnd'; ending: 'delivered' | 'broken' | 'unreachable' | 'cancelled'; error: string | null }
  | { type: 'committed' }
  /** The replica's peers have shown that its refusal is no fault of the request. */
  | { type: 'replicaSick' }
  | { type: 'clientBlocked' }
  | { type: 'clientResumed' }
);

/**
 * How the request ended on the wire. `delivered`: the upstream ended cleanly and the client has every byte.
 * `broken`: the upstream's connection failed after its headers.
 */
export type Ending = 'delivered' | 'broken' | Exclude<Outcome, 'ok' | 'upstream_error' | 'truncated'>;

export interface Finished {
  type: 'finished';
  ending: Ending;
  /** The code that came with the ending. */
  error: string | null;
  /** That of a reply which we wrote ourselves. */
  status?: number;
}

export type Observation =
  | UploadObservation
  | AttemptObservation
  | { type: 'queued'; waitedMs: number }
  /** How long a first attempt took to commit. It is endless for one that was given up. */
  | { type: 'commitTimed'; until: HedgePolicy['until']; ms: number }
  | { type: 'hedgeSkipped'; reason: HedgeSkipReason }
  | Finished;

/** What a replica's gauges have just said. It concerns every request that waits there. */
export interface EngineReading {
  upstream: string;
  replica: string;
  origin: string;
  askedAt: number;
  load: EngineLoad;
}

/** The one way into the meter. It never throws. `at` is by default the present. */
export interface Observer {
  observe(observation: Observation, at?: number): void;
}
