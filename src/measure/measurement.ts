// The meter as the relay knows it: observations go in, and named events come out. No method throws.
import type { StoredState } from '../core/conversation.ts';
import type { Api, StallKind } from '../core/record.ts';
import type { Budget, HedgePolicy } from '../core/settings.ts';
import type { WatchedRequest } from '../core/sink.ts';
import type { ProxyError } from '../protocols/dialects/dialect.ts';
import type { SocketSide } from '../protocols/websocket/messages.ts';
import type { SocketProtocol, SocketTurn } from '../protocols/websocket/protocol.ts';
import type { Ending, Observer, RequestStart } from './observation.ts';

export interface MeasurementOpener {
  /** Starts the clock of a request. Whoever opens it must tell it when the request has `finished`. */
  open(start: RequestStart): Measurement;
}

export type TraceContext = Pick<WatchedRequest, 'traceId' | 'parent' | 'span'>;

/** The measuring of one request. */
export interface Measurement extends Observer {
  readonly id: string;
  /** For a relay that chooses among replicas or attempts. To be called before the first observation. */
  listen(listener: MeterListener): void;
  traceContext(): TraceContext;
  /** Whether the reply whose head has just been observed is a stream that we can follow. */
  replyIsTimed(): boolean;
  /** The bytes that would end the reply with an error in its own dialect, or null if nothing can be added. */
  errorEvent(error: ProxyError): Buffer | null;
  /** How long a client will wait before its leaving is a stall. Null where no patience applies. */
  patienceMs(): number | null;
  /** A percentile of the `commitTimed` of calls like this one, or null if there are too few. */
  usualCommitMs(until: HedgePolicy['until'], quantile: number): number | null;
  /** The request was a handshake, and its WebSocket is open. */
  openSocket(start: SocketStart): SocketMeasurement;
}

/** What a request's body has said. */
export interface Description {
  budget: Budget;
  model: string | null;
  stream: boolean;
  /** Null where we could not tell. */
  storedState: StoredState | null;
  /** Sending it twice has no side effect. */
  repeatable: boolean;
  /** Shared by calls that continue each other, or whose task a header names. */
  conversation: string | null;
  /** It continues a call that we have yet to hear of from another instance. `conversation` changes if we do. */
  isLinking: boolean;
  /** The app's SDK says that it has tried before. */
  isRetry: boolean;
  previousResponseId: string | null;
}

/**
 * How far an attempt's reply has got. An `empty` one is complete with no output, and a `throttled` one has failed with a
 * rate limit. In an `unreadable` one we could tell neither a token nor a failure.
 */
export type ReplyStage = 'waiting' | 'begun' | 'complete' | 'empty' | 'failed' | 'throttled' | 'unreadable';

/**
 * What an attempt says of its replica. A `doubtful` one may be the request's own fault, which only the replica's peers
 * can show: a 4xx, an empty reply, or a client that soon left. Null says nothing.
 */
export type ReplicaResult = 'good' | 'bad' | 'doubtful' | null;

/** Events come during `observe`, or at a stall check. Attempts count from 0. */
export interface MeterListener {
  /** Once: at the body's end, or at once for a request that is no LLM call. */
  onDescribed(description: Description): void;
  /** The provider may queue this call for minutes, as on the flex tier. */
  onUnhurried(): void;
  onReplyStage(attempt: number, stage: ReplyStage): void;
  /** The ceilings that it is over have changed. At a `fatal` one, the budget says to abort. */
  onStalled(attempt: number, kinds: readonly StallKind[], fatal: StallKind | null): void;
  /** The app is getting this attempt's reply, which is no refusal. It comes again as the conversation and the id get known. */
  onAnswering(attempt: number, conversation: string | null, responseId: string | null): void;
  /** At most once for each attempt. */
  onReplicaJudged(attempt: number, result: ReplicaResult): void;
  /** The request is a WebSocket, on which a turn has begun. */
  listenerOfTurn(api: Api): TurnListener | null;
}

export type TurnListener = Pick<MeterListener, 'onAnswering' | 'onReplicaJudged'> & Partial<MeterListener>;

export interface SocketStart {
  /** Null for a socket whose API we do not know: then only its frames are followed. */
  protocol: SocketProtocol | null;
  query: string;
  /** Memory that all sockets share for measuring. `take` is false if that much is not left. */
  allowance: { take(bytes: number): boolean; giveBack(bytes: number): void };
  /** How many requests the upstream has open. */
  inFlight(): number | null;
  onAbort(kind: StallKind, budgetName: string, turn: SocketTurn): void;
  /** The upstream has failed with this reset or close code, and the socket was not closing already. */
  onFailed(code: string): void;
  /** It may have become idle. */
  onQuiet(): void;
}

/** The measuring of one WebSocket, each of whose turns gets a record. */
export interface SocketMeasurement {
  /** `chunk` arrived at `at`, and has been forwarded. */
  observe(from: SocketSide, chunk: Buffer, at: number): void;
  setClientBlocked(blocked: boolean): void;
  /** The turns that are open end this way. Only the first call counts. */
  close(ending: Ending, error: string | null): void;
  /** We follow its turns, none is open or about to begin, and neither side is in the middle of a message. */
  isIdle(): boolean;
  /** Whether a frame of ours could follow what `side` has sent. */
  betweenMessages(side: SocketSide): boolean;
}
