const MAX_HEADERS = 16;
/** A header such as a request id has a new value each time. Further values are counted together. */
const MAX_VALUES = 10_000;

interface HeaderColumn {
  /** By the row's index. */
  values: string[];
  /** Each distinct value is kept once. */
  distinct: Map<string, string>;
}

/** The headers of a ledger's rows. */
export class KeptHeaders {
  readonly #columns = new Map<string, HeaderColumn>();

  /** In lower case. */
  namesWithAtMost(values: number): string[] {
    return [...this.#columns].filter(([, { distinct }]) => distinct.size <= values).map(([name]) => name);
  }

  add(rowIndex: number, headers: Record<string, string>): void {
    for (const [name, value] of Object.entries(headers)) {
      const column = this.#columnOf(name.toLowerCase());
      if (!column) continue;
      const { values, distinct } = column;
      if (!distinct.has(value) && distinct.size < MAX_VALUES) distinct.set(value, value);
      values[rowIndex] = distinct.get(value) ?? '(other)';
    }
  }

  get(name: string, rowIndex: number): string | null {
    return this.#columns.get(name)?.values[rowIndex] ?? null;
  }

  #columnOf(name: string): HeaderColumn | undefined {
    if (!this.#columns.has(name) && this.#columns.size < MAX_HEADERS) {
      this.#columns.set(name, { values: [], distinct: new Map() });
    }
    return this.#columns.get(name);
  }
}
