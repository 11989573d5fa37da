// A request or a stage as a row of numbers, a fraction of its size as an object.

import { type CacheResult, cachedTokensOf, cacheResultOf } from '../core/prompt-cache.ts';
import type { Budget } from '../core/settings.ts';
import { LONG_SERVER_WAIT_MS, type ServerWait, serverWaitOf } from '../explain/server.ts';
import type { LoggedRequest, LoggedStall } from '../log/logged-line.ts';
import { type HedgeResult, hedgeOf } from './hedges.ts';

/** The fields with few values, which many rows therefore share. */
export const NAME_FIELDS = [
  'stream',
  'timed',
  'transport',
  'taskSource',
  'outcome',
  'status',
  'finishReason',
  'promptChange',
  'tools',
  'api',
  'upstream',
  'replica',
  'app',
  'responseModel',
  'model',
] as const;
export type NameField = (typeof NAME_FIELDS)[number];

/** What many rows share, and is therefore kept once. */
export interface RowNames extends Pick<LoggedRequest, NameField> {
  stalls: Pick<LoggedStall, 'kind' | 'cause'>[];
  /** Null for a request. */
  stage: string | null;
  /** The budget matched afresh, or one without objectives under the stored name. */
  budget: Budget;
  /** They pass the name filters. */
  selected: boolean;
}

export type RowSource = Pick<LoggedRequest, NameField | 'budget' | 'task' | 'totalMs' | 'stalls'> &
  Partial<LoggedRequest>;

export const ROW_WIDTH = 21;

const NEW_CONNECTION = 1;
const ESTIMATED = 2;
const RETRY = 4;
const SECOND_WON = 8;
const RESUMED = 128;
const CACHE_FLAGS = { hit: 256, miss: 512, unused: 1024, unknown: 0 };
const SERVER_QUEUE = 16;
const PREFILL = 32;
const SERVER_PART_INFERRED = 64;

/** In a page, NaN stands for null. It never leaves the page. */
export function pack(record: RowSource, page: Float64Array, start: number): void {
  const hedge = hedgeOf(record);
  page[start] =
    serverFlags(record) +
    (record.retry ? RETRY : 0) +
    (record.resumedAfterMs ? RESUMED : 0) +
    CACHE_FLAGS[cacheResultOf(record)] +
    (hedge?.secondWon ? SECOND_WON : 0) +
    (typeof record.connectMs === 'number' ? NEW_CONNECTION : 0) +
    (record.tokenSource === 'estimated' ? ESTIMATED : 0);
  page[start + 1] = record.id ? hashOf(record.id) : Number.NaN;
  page[start + 2] = record.task ? hashOf(record.task) : Number.NaN;
  page[start + 3] = record.totalMs ?? Number.NaN;
  page[start + 4] = record.queueMs ?? Number.NaN;
  page[start + 5] = record.firstTokenMs ?? Number.NaN;
  page[start + 6] = record.firstContentMs ?? Number.NaN;
  page[start + 7] = record.lastTokenMs ?? Number.NaN;
  page[start + 8] = record.flushMs ?? Number.NaN;
  page[start + 9] = record.maxGapMs ?? Number.NaN;
  page[start + 10] = record.inFlight ?? Number.NaN;
  page[start + 11] = record.inputTokens ?? Number.NaN;
  page[start + 12] = record.outputTokens ?? Number.NaN;
  page[start + 13] = cachedTokensOf(record) ?? Number.NaN;
  page[start + 14] = record.tokensPerSecond ?? Number.NaN;
  page[start + 15] = record.committedMs ?? Number.NaN;
  page[start + 16] = record.loopLagMs ?? Number.NaN;
  page[start + 17] = record.reasoningTokens ?? Number.NaN;
  page[start + 18] = hedge?.loserInputTokens ?? Number.NaN;
  page[start + 19] = hedge?.loserOutputTokens ?? Number.NaN;
  page[start + 20] = record.engine?.waiting ?? Number.NaN;
}

function serverFlags(record: RowSource): number {
  const wait = serverWaitOf(record);
  if (wait === null || wait.part === null || wait.waitMs < LONG_SERVER_WAIT_MS) return 0;
  // The server is not to blame for a request that waited longer in our queue.
  if (wait.waitMs < (record.queueMs ?? 0)) return 0;
  return (wait.part === 'queue' ? SERVER_QUEUE : PREFILL) + (wait.partMs === null ? SERVER_PART_INFERRED : 0);
}

/** A view of a packed row. It fits what core/samples.ts asks of a record. */
export class LedgerRow {
  readonly names: RowNames;
  /** Epoch milliseconds. */
  readonly at: number | null;
  /** Its place in the ledger, in the order in which lines were added. */
  readonly index: number;
  readonly #page: Float64Array;
  readonly #start: number;

  constructor(names: RowNames, at: number | null, index: number, page: Float64Array, start: number) {
    this.index = index;
    this.names = names;
    this.at = at;
    this.#page = page;
    this.#start = start;
  }

  get api(): RowNames['api'] {
    return this.names.api;
  }
  get outcome(): RowNames['outcome'] {
    return this.names.outcome;
  }
  get stream(): boolean {
    return this.names.stream;
  }
  get timed(): boolean | null {
    return this.names.timed;
  }
  get retry(): boolean {
    return this.#has(RETRY);
  }
  get stalls(): RowNames['stalls'] {
    return this.names.stalls;
  }
  get newConnection(): boolean {
    return this.#has(NEW_CONNECTION);
  }
  get estimated(): boolean {
    return this.#has(ESTIMATED);
  }
  /** It came after a pause in which a cache may have expired. */
  get resumed(): boolean {
    return this.#has(RESUMED);
  }
  get cacheResult(): CacheResult {
    return (['hit', 'miss', 'unused'] as const).find((result) => this.#has(CACHE_FLAGS[result])) ?? 'unknown';
  }
  get id(): number | null {
    return this.#cell(1);
  }
  get task(): number | null {
    return this.#cell(2);
  }
  get totalMs(): number | null {
    return this.#cell(3);
  }
  get queueMs(): number | null {
    return this.#cell(4);
  }
  get firstTokenMs(): number | null {
    return this.#cell(5);
  }
  get firstContentMs(): number | null {
    return this.#cell(6);
  }
  get lastTokenMs(): number | null {
    return this.#cell(7);
  }
  get flushMs(): number | null {
    return this.#cell(8);
  }
  get maxGapMs(): number | null {
    return this.#cell(9);
  }
  get inFlight(): number | null {
    return this.#cell(10);
  }
  get inputTokens(): number | null {
    return this.#cell(11);
  }
  get outputTokens(): number | null {
    return this.#cell(12);
  }
  get cachedTokens(): number | null {
    return this.#cell(13);
  }
  get tokensPerSecond(): number | null {
    return this.#cell(14);
  }
  get committedMs(): number | null {
    return this.#cell(15);
  }
  get loopLagMs(): number | null {
    return this.#cell(16);
  }
  get reasoningTokens(): number | null {
    return this.#cell(17);
  }
  /** What took most of a long wait at the server. */
  get serverPart(): ServerWait['part'] {
    if (this.#has(SERVER_QUEUE)) return 'queue';
    return this.#has(PREFILL) ? 'prefill' : null;
  }
  get serverPartIsInferred(): boolean {
    return this.#has(SERVER_PART_INFERRED);
  }
  get serverWaiting(): number | null {
    return this.#cell(20);
  }
  get hedge(): HedgeResult | null {
    const loserInputTokens = this.#cell(18);
    if (loserInputTokens === null) return null;
    return { secondWon: this.#has(SECOND_WON), loserInputTokens, loserOutputTokens: this.#cell(19) ?? 0 };
  }

  #has(flag: number): boolean {
    return ((this.#page[this.#start] ?? 0) & flag) > 0;
  }

  #cell(offset: number): number | null {
    const value = this.#page[this.#start + offset] ?? Number.NaN;
    return Number.isNaN(value) ? null : value;
  }
}

/** 53 bits stand for an id. Among a million ids, two collide in about one log of 18,000. */
export function hashOf(id: string): number {
  let high = 0x811c9dc5;
  let low = id.length;
  for (let index = 0; index < id.length; index++) {
    const code = id.charCodeAt(index);
    high = Math.imul(high ^ code ^ (high >>> 15), 0x21f0aaad);
    low = Math.imul(low ^ code ^ (low >>> 13), 0x735a2d97);
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}
