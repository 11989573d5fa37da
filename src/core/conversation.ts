import type { EncodedText } from './encoded-text.ts';

/** One message of a request, reduced to what is the same in every API. */
export interface Turn {
  role: 'system' | 'user' | 'assistant' | 'tool';
  /** For a system turn that is no message, and so is not kept by a provider that keeps the history. */
  part?: 'tools' | 'instructions';
  /** All that the model reads as text, in order, tool calls and results included. No images or audio. */
  texts: (string | EncodedText)[];
  /** For an assistant turn: the start of its answer text, without reasoning or tool calls. */
  answer?: string;
  /** For an assistant turn: the id of its first tool call. */
  toolCallId?: string;
}

/** What is kept of a request's facts while it is open. Nothing of an `unread` one is known, so it may have asked for anything. */
export type Asked = Omit<RequestFacts, 'turns'> & { unread?: boolean };

/** What a request needs its provider to have kept: earlier `replies`, or `uploads` such as files and caches. */
export type StoredState = 'none' | 'replies' | 'uploads';

/** What a request says of itself. It holds the prompt, so it is read at once and never stored. */
export interface RequestFacts {
  model: string | null;
  stream: boolean;
  /** The request asks the model to reason, or names one that does so unasked. */
  reasoning: boolean;
  /** How many completions it asks for. One, when left out. */
  choices?: number;
  /** The reply may hold output that the server sends only when whole, such as a tool call or an image. */
  wholeOutput?: boolean;
  /** It lets the provider queue it for minutes, as the flex tier does. */
  unhurried?: boolean;
  /** The reply may rightly hold no answer, as when the work is to go on in the background. */
  answerOptional?: boolean;
  /** Tool definitions count as a system turn. Empty when the body could not be read, and without those that came in batches. */
  turns: Turn[];
  /** Whether a later request can extend this one: true for chat, false for embeddings. */
  conversational: boolean;
  /** The reply that this request continues, where the provider keeps the history. */
  previousResponseId: string | null;
  /** The body was read whole, and nothing in it can act outside the reply. Only then may it be sent twice. */
  repeatable?: boolean;
  /** Left out unless the body was read whole, and is a call to a model. */
  storedState?: StoredState;
  /** Its path is that of a model's API, but its body is not. */
  callsNoModel?: true;
}

export const NOTHING_ASKED: Readonly<Asked> = {
  model: null,
  stream: false,
  reasoning: false,
  conversational: true,
  previousResponseId: null,
};
