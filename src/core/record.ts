// The lines of the request log. docs/record.md explains each field; readers depend on these names.

export const FORMAT_VERSION = 1;

export const APIS = [
  'openai.chat',
  'openai.completions',
  'openai.responses',
  'openai.embeddings',
  'openai.speech',
  'openai.transcription',
  'anthropic.messages',
  'gemini.generate',
  'ollama.chat',
  'ollama.generate',
  'bedrock.converse',
  'bedrock.invoke',
  'cohere.chat',
  'gemini.interactions',
  'gemini.live',
  'openai.realtime',
  'openai.images',
  'gemini.embed',
  'ollama.embed',
  'cohere.embed',
  'rerank',
  'other',
] as const;
export type Api = (typeof APIS)[number];

export const OUTCOMES = [
  'ok',
  'upstream_error',
  'truncated',
  'unreachable',
  'client_closed',
  'aborted',
  'rejected',
  'shutdown',
] as const;
export type Outcome = (typeof OUTCOMES)[number];

export const STALL_KINDS = ['first_token', 'gap', 'trickle', 'total', 'client'] as const;
export type StallKind = (typeof STALL_KINDS)[number];

/** Whichever took most of a wait. `queue` is ours, and `proxy` is our own pause. */
export const WAIT_CAUSES = ['provider', 'connect', 'queue', 'client', 'proxy'] as const;
export type WaitCause = (typeof WAIT_CAUSES)[number];
/** `request` is what the app sent: the provider refused it, or could not use its cache for it. */
export type Cause = WaitCause | 'request';

export const ATTEMPT_REASONS = ['first', 'slow', 'failed', 'stalled'] as const;
export type AttemptReason = (typeof ATTEMPT_REASONS)[number];

/** In the order in which a cache holds them, so a change in one loses all that follow. */
export const PROMPT_PARTS = ['model', 'tools', 'system', 'messages'] as const;
export type PromptPart = (typeof PROMPT_PARTS)[number];

/** As a `replica`, the name of an upstream's fallback. */
export const FALLBACK = 'fallback';

export type Transport = 'http' | 'websocket';
export type TaskSource = 'header' | 'trace' | 'inferred';
export type TokenSource = 'reported' | 'estimated';

export interface Stall {
  kind: StallKind;
  atMs: number;
  /** The ceiling that it passed. For a trickle, the time for each token that the lowest pace allows. */
  limitMs: number | null;
  cause: Cause | null;
}

/** One try at the upstream, of a request that had several. Its times count from the request's arrival. */
export interface AttemptRecord {
  replica: string | null;
  reason: AttemptReason;
  startMs: number;
  firstTokenMs: number | null;
  /** When it ended; null while it is open, as is its outcome. */
  totalMs: number | null;
  outcome: Outcome | 'cancelled' | null;
  error: string | null;
  stalls: Stall[];
  providerRequestId: string | null;
  /** False if no connection opened, so that it cost nothing. */
  sent: boolean;
  /** The output that had come when it ended, judged from the text's length: an estimate. */
  tokensSoFar: number;
  /** The app got this attempt's reply. */
  won: boolean;
  engine?: EngineLoad;
}

/** What an inference server says of its own load. Null for a gauge that it lacks. */
export interface EngineLoad {
  running: number | null;
  waiting: number | null;
  /** The share of the KV cache in use, from 0 to 1. */
  kvCache: number | null;
}

interface Line<Type extends string> {
  v: number;
  type: Type;
  /** ISO 8601, UTC. */
  at: string;
  /** The process that wrote it. */
  instance?: string;
  /** Only with a database: its place among that process's lines, from 1. */
  seq?: number;
}

/** One request. Every `…Ms` instant counts from `at`; what was not measured is null. */
export interface RequestRecord extends Line<'request'> {
  id: string;
  traceId: string | null;
  /** Null when no upstream matched the path. */
  upstream: string | null;
  method: string;
  path: string;
  api: Api;
  model: string | null;
  responseModel: string | null;
  app: string | null;
  task: string | null;
  taskSource: TaskSource | null;
  budget: string;
  stream: boolean;
  status: number | null;
  outcome: Outcome;
  error: string | null;
  finishReason: string | null;
  inFlight: number | null;
  queueMs: number | null;
  connectMs: number | null;
  headersMs: number | null;
  firstTokenMs: number | null;
  firstContentMs: number | null;
  lastTokenMs: number | null;
  flushMs: number | null;
  totalMs: number;
  maxGapMs: number | null;
  /** When the longest gap began. */
  maxGapAtMs: number | null;
  clientBlockedMs: number | null;
  loopLagMs: number | null;
  inputTokens: number | null;
  outputTokens: number | null;
  reasoningTokens: number | null;
  cachedTokens: number | null;
  tokenSource: TokenSource | null;
  tokensPerSecond: number | null;
  stalls: Stall[];
  /** When the request's last byte had been read. */
  uploadMs: number | null;
  /** Under `hedge`, when the app began to get the reply. */
  committedMs: number | null;
  transport: Transport | null;
  /** False for a call that generates nothing, which is in no latency figure. */
  timed: boolean | null;
  /** The one that answered, where the upstream has several. */
  replica: string | null;
  providerRequestId: string | null;
  responseId: string | null;
  /** The server's own account of its time. */
  providerMs: number | null;
  serviceTier: string | null;
  /** How many times the app's SDK says that it has tried before. */
  retry: number | null;
  /** Its replica was failing calls that its peers served, so a 4xx is not the request's fault. */
  replicaSick?: true;
  /** The names of the tools that the reply called, at most 8. */
  tools?: string[];
  /** The part of the input that was written to the provider's cache. */
  cacheWriteTokens?: number;
  /** Only for a call that continues another but does not extend its prompt: the first part that differs. */
  promptChange?: PromptPart;
  /** Only for a call that continues another after so long that a cache may have expired: how long. */
  resumedAfterMs?: number;
  /** The server's own account of the wait in its queue, and of reading the prompt. */
  serverQueueMs?: number;
  prefillMs?: number;
  /** The replica's highest readings while the request waited for its first token. */
  engine?: EngineLoad;
  /** Only if the upstream or our queue stopped taking the request's body: for how long. */
  uploadHeldMs?: number;
  /** Only for a turn of a WebSocket: the `id` of the socket's own record. */
  socketId?: string;
  /** The reply headers that `log.headers` names. */
  headers?: Record<string, string>;
  /** Only when there were several. */
  attempts?: AttemptRecord[];
  /** Pairs of an instant and the tokens so far, only for a request that stalled or missed an objective. */
  timeline?: [atMs: number, tokens: number][];
}

/** The record so far of a request that is still open. */
export interface OpenRecord extends Omit<RequestRecord, 'outcome' | 'totalMs'> {
  outcome: null;
  totalMs: null;
  ageMs: number;
  /** Time since the last token, or null before the first. */
  silentMs: number | null;
  /** How long the client has not been reading, or null while it reads. */
  blockedNowMs: number | null;
  /** Judged from the text's length: an estimate. */
  tokensSoFar: number;
  /** The kinds that hold right now; `stalls` also keeps those it has recovered from. */
  stalledNow: StallKind[];
  /** Whom it is waiting for at this moment. */
  waitingOn?: Exclude<WaitCause, 'proxy'>;
  /** Only beside a stall that is flagged as its client gives up. */
  clientLeft?: true;
}

/** Written at the moment a stall is flagged; `at` is that moment and `id` the request's. */
export interface StallRecord extends Line<'stall'>, Stall {
  id: string;
  traceId: string | null;
  upstream: string | null;
  api: Api | null;
  model: string | null;
  app: string | null;
  budget: string;
  replica: string | null;
  providerRequestId: string | null;
}

/** What the end user's client saw of request `id`. */
export interface ClientRecord extends Line<'client'> {
  id: string;
  firstTokenMs: number | null;
  totalMs: number | null;
}

/** A step that is not proxied, such as retrieval. */
export interface StageRecord extends Line<'stage'> {
  stage: string;
  totalMs: number;
  task: string | null;
  app: string | null;
  budget: string;
}

export type LogLine = RequestRecord | StallRecord | ClientRecord | StageRecord;
