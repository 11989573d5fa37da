// Exact percentiles need every sample. The ledger keeps a log as packed numbers, a third of its size as objects.
import { matchBudget } from '../core/budget.ts';
import type { ClientRecord, LogLine, RequestRecord, StageRecord, Stall } from '../core/record.ts';
import type { Budget } from '../core/settings.ts';

/** The names that many entries share. */
export interface Names extends Pick<RequestRecord, NameField> {
  stage: string | null;
  /** The budget matched afresh, or one without objectives under the stored name. */
  budget: Budget;
}
type NameField = 'model' | 'responseModel' | 'app' | 'upstream' | 'api' | 'outcome' | 'stream' | 'taskSource';

/** A request, or a stage (see `names.stage`). It fits what core/samples.ts and core/task.ts ask of a record. */
export type Entry = ReturnType<typeof unpack>;

const WIDTH = 16;
const ROWS_PER_PAGE = 1024;
const SLOWEST_KEPT = 20;

/** Only whether a request stalled is kept, not how. */
const STALLED: Stall[] = [{ kind: 'total', atMs: 0 }];
const NOT_STALLED: Stall[] = [];

export interface TimeRange {
  sinceEpochMs?: number;
  untilEpochMs?: number;
}

export class Ledger {
  /** What end users' clients saw, by the hash of the request's id. */
  readonly clients = new Map<number, Pick<ClientRecord, 'firstTokenMs' | 'totalMs'>>();
  /** The longest requests in range, longest first. */
  readonly slowest: RequestRecord[] = [];
  readonly #budgets: readonly Budget[] | undefined;
  readonly #range: TimeRange;
  readonly #pages: Float64Array[] = [];
  readonly #times: number[] = [];
  readonly #names: Names[] = [];
  readonly #nameIndex = new Map<string, number>();
  readonly #flagged = new Set<number>();
  readonly #flaggedAndEnded = new Set<number>();
  #order: number[] = [];

  constructor(budgets: readonly Budget[] | undefined, range: TimeRange) {
    this.#budgets = budgets;
    this.#range = range;
  }

  add(line: LogLine): void {
    const parsed = Date.parse(line.at);
    const at = Number.isNaN(parsed) ? Number.NEGATIVE_INFINITY : parsed;
    if (line.type === 'request') this.#addRequest(line, at);
    else if (line.type === 'stage') this.#addRow(stageAsRequest(line), line.stage, at);
    else if (line.type === 'stall' && this.inRange(at)) this.#flagged.add(hashOf(line.id));
    else if (line.type === 'client') {
      this.clients.set(hashOf(line.id), { firstTokenMs: line.firstTokenMs, totalMs: line.totalMs });
    }
  }

  /** Requests and stages, in range or not. */
  get size(): number {
    return this.#times.length;
  }

  /** An entry without a time is in no range but the whole log. */
  inRange(at: number): boolean {
    const { sinceEpochMs, untilEpochMs } = this.#range;
    if (sinceEpochMs === undefined && untilEpochMs === undefined) return true;
    return Number.isFinite(at) && at >= (sinceEpochMs ?? at) && at < (untilEpochMs ?? at + 1);
  }

  /** Requests that were flagged and have no record: still open, or lost with their process. */
  get unfinishedStalls(): number {
    return [...this.#flagged].filter((id) => !this.#flaggedAndEnded.has(id)).length;
  }

  /** Oldest first, whatever order the lines came in. */
  forEach(visit: (entry: Entry) => void, { outOfRange = false } = {}): void {
    const times = this.#times;
    if (this.#order.length !== times.length) {
      this.#order = times.map((_, row) => row).sort((a, b) => (times[a] ?? 0) - (times[b] ?? 0) || a - b);
    }
    for (const row of this.#order) {
      const at = times[row] ?? 0;
      const page = this.#pages[Math.floor(row / ROWS_PER_PAGE)];
      const start = (row % ROWS_PER_PAGE) * WIDTH;
      const names = this.#names[page?.[start] ?? -1];
      if (page && names && (outOfRange || this.inRange(at))) visit(unpack(page, start, names, at));
    }
  }

  #addRequest(record: RequestRecord, at: number): void {
    this.#addRow(record, null, at);
    if (record.stalls.length > 0) this.#flaggedAndEnded.add(hashOf(record.id));
    const toBeat = this.slowest[SLOWEST_KEPT - 1]?.totalMs ?? -1;
    if (record.totalMs > toBeat && record.api !== 'other' && this.inRange(at)) {
      this.slowest.push(record);
      this.slowest.sort((a, b) => b.totalMs - a.totalMs).splice(SLOWEST_KEPT);
    }
  }

  #addRow(record: Packable, stage: string | null, at: number): void {
    const row = (this.#times.push(at) - 1) % ROWS_PER_PAGE;
    if (row === 0) this.#pages.push(new Float64Array(ROWS_PER_PAGE * WIDTH));
    this.#pages.at(-1)?.set(pack(record, this.#namesOf(record, stage)), row * WIDTH);
  }

  #namesOf(record: Packable, stage: string | null): number {
    const { model, responseModel, app, upstream, api, outcome, stream, taskSource } = record;
    const key = [model, responseModel, app, upstream, api, outcome, stream, taskSource, stage, record.budget];
    const text = key.join('\0');
    const known = this.#nameIndex.get(text);
    if (known !== undefined) return known;
    const budget = this.#budgets
      ? matchBudget(this.#budgets, { model, app, upstream, api, stage })
      : { name: record.budget, match: {}, stall: {}, objectives: [] };
    this.#nameIndex.set(text, this.#names.length);
    this.#names.push({
      model,
      responseModel,
      app,
      upstream,
      api,
      outcome,
      stream,
      taskSource,
      stage,
      budget,
    });
    return this.#names.length - 1;
  }
}

type Packable = Pick<RequestRecord, NameField | 'budget' | 'task' | 'totalMs' | 'stalls'> &
  Partial<RequestRecord>;

function stageAsRequest({ app, task, budget, totalMs }: StageRecord): Packable {
  const unnamed = { model: null, responseModel: null, upstream: null, taskSource: null };
  // A stage has no API, and `other` would keep it out of the figures.
  return {
    ...unnamed,
    api: null as never,
    outcome: 'ok',
    stream: false,
    stalls: [],
    app,
    task,
    budget,
    totalMs,
  };
}

function pack(record: Packable, names: number): number[] {
  const none = Number.NaN;
  const flags =
    Number(record.stalls.length > 0) +
    Number(typeof record.connectMs === 'number') * 2 +
    Number(record.tokenSource === 'estimated') * 4;
  return [
    names,
    flags,
    record.id ? hashOf(record.id) : none,
    record.task ? hashOf(record.task) : none,
    record.totalMs,
    record.queueMs ?? none,
    record.firstTokenMs ?? none,
    record.firstContentMs ?? none,
    record.lastTokenMs ?? none,
    record.flushMs ?? none,
    record.maxGapMs ?? none,
    record.inFlight ?? none,
    record.inputTokens ?? none,
    record.outputTokens ?? none,
    record.cachedTokens ?? none,
    record.tokensPerSecond ?? none,
  ];
}

// The return type is inferred so that the fields are listed here and in `pack` only.
function unpack(page: Float64Array, start: number, names: Names, at: number) {
  const flags = page[start + 1] ?? 0;
  return {
    names,
    /** Epoch milliseconds; minus infinity when the line had no time. */
    at,
    api: names.api,
    outcome: names.outcome,
    stream: names.stream,
    stalls: flags & 1 ? STALLED : NOT_STALLED,
    newConnection: (flags & 2) > 0,
    estimated: (flags & 4) > 0,
    id: known(page[start + 2]),
    task: known(page[start + 3]),
    /** NaN when the line had none. */
    totalMs: page[start + 4] ?? Number.NaN,
    queueMs: known(page[start + 5]),
    firstTokenMs: known(page[start + 6]),
    firstContentMs: known(page[start + 7]),
    lastTokenMs: known(page[start + 8]),
    flushMs: known(page[start + 9]),
    maxGapMs: known(page[start + 10]),
    inFlight: known(page[start + 11]),
    inputTokens: known(page[start + 12]),
    outputTokens: known(page[start + 13]),
    cachedTokens: known(page[start + 14]),
    tokensPerSecond: known(page[start + 15]),
  };
}

function known(value: number | undefined): number | null {
  return value === undefined || Number.isNaN(value) ? null : value;
}

/** 53 bits stand for an id. Among a million ids, two collide in about one log of 18,000. */
function hashOf(id: string): number {
  let high = 0x811c9dc5;
  let low = id.length;
  for (let index = 0; index < id.length; index++) {
    const code = id.charCodeAt(index);
    high = Math.imul(high ^ code ^ (high >>> 15), 0x21f0aaad);
    low = Math.imul(low ^ code ^ (low >>> 13), 0x735a2d97);
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}
