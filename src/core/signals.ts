/** The error of a redirect, or of a success that holds no model's reply, such as a sign-in page. */
export const NOT_A_REPLY = 'not_a_reply';

/** Why a reply lacks its answer, where that is no error: it is only a receipt, or it says that it is not done. */
export type Unanswered = 'acknowledged' | 'unfinished';

/**
 * `answer` is text that a person sees. `preamble` comes in the answer's place, before it: blanks, and reasoning in
 * tags. `other` is a refusal, a tool plan and the like.
 */
export type OutputKind = 'answer' | 'preamble' | 'reasoning' | 'tool' | 'audio' | 'other';

/** Running totals in the record's meaning: input includes the cache, output includes reasoning. */
export interface Usage {
  inputTokens: number | null;
  outputTokens: number | null;
  reasoningTokens: number | null;
  cachedTokens: number | null;
  cacheWriteTokens: number | null;
}

/** What a dialect finds in a reply. One event can give several signals. */
export interface Signals {
  /** Output that is not empty. For `audio`, which stands for any media, `text` is ''. */
  output(kind: OutputKind, text: string): void;
  /** An answer that is neither output nor a finish reason, such as a vector. */
  result(): void;
  /** A reasoning item or tool call has opened, or the last open one has closed. Silence is normal in between. */
  thinking(open: boolean): void;
  /** A sign of work that shows no token, such as a search that has moved on. */
  progress(): void;
  /** A field that is not null replaces the one before. `final` is false for an early output count. */
  usage(usage: Usage, final: boolean): void;
  /** The model that served the request. */
  model(name: string): void;
  /** An id that a later request may quote: the reply's own, or a tool call's. */
  reference(kind: 'response' | 'toolCall', id: string): void;
  /** The name of a tool that the app is to run. It may come more than once. */
  tool(name: string): void;
  /** The server's own account of its time, and the tier that served it. What is not null replaces the one before. */
  served(providerMs: number | null, serviceTier: string | null): void;
  /** Its account of the wait in its queue, and of reading the prompt. What is not null replaces the one before. */
  waited(serverQueueMs: number | null, prefillMs: number | null): void;
  /** Generation is over, for every choice. Usage or an error may still follow. */
  finish(reason: string | null): void;
  /** The stream's last event: nothing more is due. */
  terminal(): void;
  /** Output follows a finish or the terminal event, so neither holds. */
  reopen(): void;
  unanswered(why: Unanswered): void;
  /** A short code, never a message. */
  error(code: string): void;
}

export interface ReplyListener extends Signals {
  /** Comes before the signals of each event, with the arrival time of the chunk that completed it. */
  event(arrivedAt: number): void;
}
