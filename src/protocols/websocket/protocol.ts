// What each WebSocket API must tell: where a turn begins and ends, and which turn a message belongs to.
import type { RequestFacts } from '../../core/conversation.ts';
import type { Dialect, ProxyError } from '../dialects/dialect.ts';
import type { Fields } from '../dialects/values.ts';

export interface SocketProtocol {
  /** Its `path` is that of the handshake, and its `event` reads the messages of one turn. */
  dialect: Dialect;
  /** `query` is the handshake's. */
  follow(turns: TurnOpener, query: URLSearchParams): TurnFollower;
  /** The message that makes the official client raise `error` for `turn`, in an API that has one. */
  errorMessage?(error: ProxyError, turn: SocketTurn): unknown;
  /** The API has no error message, and reports a failure by its close code. */
  failsByClosing?: boolean;
}

/** Holds the state of one socket's conversation. */
export interface TurnFollower {
  fromClient(message: Fields): void;
  fromServer(message: Fields): void;
  /** The user is speaking, so a turn is about to begin. */
  readonly userSpeaks: boolean;
}

export interface TurnOpening {
  facts: RequestFacts;
  /** No message marked the start, so the turn opens at its first output and its wait is unknown. */
  unmarked?: boolean;
  /** It only prepares state, and no output is due. */
  generatesNothing?: boolean;
  /** It is part of the latest turn's task, as when it brings the result of that turn's tool call. */
  continuesTask?: boolean;
  /** What the server's messages for this turn name it by, besides the response's id. */
  lane?: string;
}

export interface TurnOpener {
  /** The turn's clock starts with the message that is being read. */
  open(opening: TurnOpening): SocketTurn;
}

/** One request and its reply. Once it has ended, these do nothing. */
export interface SocketTurn {
  readonly lane: string;
  readonly ended: boolean;
  readonly hasStalled: boolean;
  /** Hands over the server's message that is being read. */
  read(message: Fields): void;
  /** No output is due until `proceed`: it waits for an earlier turn, or the user has cut in. */
  suspend(): void;
  proceed(): void;
  /** Stops its clock. It still reads its usage until `end`, which follows by itself after `limitMs`. */
  awaitUsage(limitMs: number): void;
  end(): void;
  /** Ends a turn that the model never began, because the user has spoken or asked again. */
  withdraw(): void;
}

/** What makes a long silence normal in a turn. */
export type SlowWork = Pick<RequestFacts, 'reasoning' | 'wholeOutput' | 'unhurried'>;

/** The facts of a turn whose prompt is sound, or is kept by the provider. */
export function promptlessFacts(model: string | null, slowWork: SlowWork): RequestFacts {
  return { model, stream: true, ...slowWork, turns: [], conversational: true, previousResponseId: null };
}
