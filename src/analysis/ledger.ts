// Exact percentiles need every sample. The ledger keeps them, packed, and hands them out in order of time.
import { DEFAULT_BUDGET, matchBudget } from '../core/budget.ts';
import type { ClientRecord, StageRecord } from '../core/record.ts';
import { isTimed } from '../core/samples.ts';
import type { Budget } from '../core/settings.ts';
import { inRange, type NameFilter, passesFilter, type TimeRange } from '../log/filter.ts';
import type { LoggedLine, LoggedRequest } from '../log/logged-line.ts';
import { KeptHeaders } from './kept-headers.ts';
import {
  hashOf,
  LedgerRow,
  NAME_FIELDS,
  type NameField,
  pack,
  ROW_WIDTH,
  type RowNames,
  type RowSource,
} from './row.ts';

const ROWS_PER_PAGE = 1024;
const SLOWEST_KEPT = 20;

export interface LedgerOptions extends TimeRange {
  /** With these, even none, every record is matched afresh. Without, it keeps its stored budget's name. */
  budgets?: readonly Budget[];
  filter?: NameFilter;
}

/** A request's latest `stall` line, with the time at which the request began. */
export interface FlaggedRequest {
  at: number | null;
  line: Extract<LoggedLine, { type: 'stall' }>;
}

export class Ledger {
  /** What end users' clients saw, by the hash of the request's id. */
  readonly clients = new Map<number, Pick<ClientRecord, 'firstTokenMs' | 'totalMs'>>();
  readonly headers = new KeptHeaders();
  /** The longest of the selected requests, longest first. */
  readonly slowest: LoggedRequest[] = [];
  readonly #options: LedgerOptions;
  readonly #pages: Float64Array[] = [];
  readonly #times: (number | null)[] = [];
  readonly #names: RowNames[] = [];
  readonly #namesByKey = new Map<string, RowNames>();
  readonly #flagged = new Map<number | null, FlaggedRequest>();
  #order: number[] = [];

  constructor(options: LedgerOptions) {
    this.#options = options;
  }

  add(line: LoggedLine): void {
    const parsed = Date.parse(line.at);
    const at = Number.isNaN(parsed) ? null : parsed;
    if (line.type === 'request') this.#addRequest(line, at);
    else if (line.type === 'stage') this.#addRow(stageAsRequest(line), line.stage, at);
    else if (line.type === 'stall') this.#addStall({ at: at === null ? null : at - (line.atMs ?? 0), line });
    else this.clients.set(hashOf(line.id), { firstTokenMs: line.firstTokenMs, totalMs: line.totalMs });
  }

  /** Requests and stages, selected or not. */
  get size(): number {
    return this.#times.length;
  }

  get range(): TimeRange {
    return this.#options;
  }

  /** Requests that were flagged and have no record: still open, or lost with their process. */
  unfinishedStalls(): FlaggedRequest[] {
    if (this.#flagged.size > 0) this.forEachKept(({ id }) => void this.#flagged.delete(id));
    return [...this.#flagged.values()];
  }

  /** The rows that pass the name filters and began in range, each with its place among them. */
  forEach(visit: (row: LedgerRow, place: number) => void, range: TimeRange = this.#options): void {
    let place = 0;
    this.forEachKept((row) => {
      if (row.names.selected && inRange(range, row.at)) visit(row, place++);
    });
  }

  /** Every row, oldest first, whatever order the lines came in. */
  forEachKept(visit: (row: LedgerRow) => void): void {
    const times = this.#times;
    if (this.#order.length !== times.length) {
      const timeOf = (index: number): number => times[index] ?? Number.NEGATIVE_INFINITY;
      this.#order = times.map((_, index) => index).sort((a, b) => timeOf(a) - timeOf(b) || a - b);
    }
    for (const index of this.#order) {
      const page = this.#pages[Math.floor(index / ROWS_PER_PAGE)];
      const names = this.#names[index];
      if (!page || !names) continue;
      visit(new LedgerRow(names, times[index] ?? null, index, page, (index % ROWS_PER_PAGE) * ROW_WIDTH));
    }
  }

  #addStall(flagged: FlaggedRequest): void {
    const { filter = {} } = this.#options;
    if (!inRange(this.#options, flagged.at) || !passesFilter(filter, flagged.line)) return;
    this.#flagged.set(hashOf(flagged.line.id), flagged);
  }

  #addRequest(record: LoggedRequest, at: number | null): void {
    if (record.headers) this.headers.add(this.size, record.headers);
    if (record.stalls.length > 0) this.#flagged.delete(hashOf(record.id));
    const { selected } = this.#addRow(record, null, at);
    const toBeat = this.slowest[SLOWEST_KEPT - 1]?.totalMs ?? -1;
    if ((record.totalMs ?? -1) > toBeat && selected && isTimed(record) && inRange(this.#options, at)) {
      this.slowest.push(record);
      this.slowest.sort((a, b) => (b.totalMs ?? 0) - (a.totalMs ?? 0)).splice(SLOWEST_KEPT);
    }
  }

  #addRow(record: RowSource, stage: string | null, at: number | null): RowNames {
    const place = (this.#times.push(at) - 1) % ROWS_PER_PAGE;
    if (place === 0) this.#pages.push(new Float64Array(ROWS_PER_PAGE * ROW_WIDTH));
    const page = this.#pages.at(-1);
    if (page) pack(record, page, place * ROW_WIDTH);
    const stalls = record.stalls.map(({ kind, cause }) => ({ kind, cause }));
    const key = JSON.stringify([stage, record.budget, stalls, NAME_FIELDS.map((field) => record[field])]);
    const names = this.#namesByKey.get(key) ?? { ...this.#namesOf(record, stage), stalls };
    this.#namesByKey.set(key, names);
    this.#names.push(names);
    return names;
  }

  #namesOf(record: RowSource, stage: string | null): Omit<RowNames, 'stalls'> {
    const { budgets, filter = {} } = this.#options;
    const fields = Object.fromEntries(NAME_FIELDS.map((field) => [field, record[field]]));
    const names = { ...(fields as Pick<RowNames, NameField>), replica: record.replica ?? null, stage };
    return {
      ...names,
      budget: budgets ? matchBudget(budgets, names) : { ...DEFAULT_BUDGET, name: record.budget },
      selected: passesFilter(filter, names),
    };
  }
}

function stageAsRequest({ app, task, budget, totalMs }: StageRecord): RowSource {
  const unnamed = { model: null, responseModel: null, upstream: null, replica: null, api: null };
  const unknown = { taskSource: null, status: null, finishReason: null, timed: null, transport: null };
  return { ...unnamed, ...unknown, outcome: 'ok', stream: false, stalls: [], app, task, budget, totalMs };
}
