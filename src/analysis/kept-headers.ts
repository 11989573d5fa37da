const MAX_HEADERS = 16;
/** A header such as a request id has a new value each time. Further values are counted together. */
const MAX_VALUES = 10_000;

interface HeaderColumn {
  /** For each row, its value's place in `values`. */
  places: Uint16Array;
  values: (string | null)[];
  placeOf: Map<string, number>;
}

/** The reply headers of a ledger's rows, at two bytes for each. */
export class KeptHeaders {
  readonly #columns = new Map<string, HeaderColumn>();

  /** In lower case. */
  namesWithAtMost(values: number): string[] {
    return [...this.#columns].filter(([, { placeOf }]) => placeOf.size <= values).map(([name]) => name);
  }

  add(rowIndex: number, headers: Record<string, string>): void {
    for (const [name, value] of Object.entries(headers)) {
      const column = this.#columnOf(name.toLowerCase());
      if (!column) continue;
      if (!column.placeOf.has(value) && column.placeOf.size < MAX_VALUES) {
        column.placeOf.set(value, column.values.push(value) - 1);
      }
      if (rowIndex >= column.places.length) {
        const grown = new Uint16Array(2 * (rowIndex + 1));
        grown.set(column.places);
        column.places = grown;
      }
      column.places[rowIndex] = column.placeOf.get(value) ?? 1;
    }
  }

  get(name: string, rowIndex: number): string | null {
    const column = this.#columns.get(name);
    return column?.values[column.places[rowIndex] ?? 0] ?? null;
  }

  #columnOf(name: string): HeaderColumn | undefined {
    if (!this.#columns.has(name) && this.#columns.size < MAX_HEADERS) {
      this.#columns.set(name, { places: new Uint16Array(), values: [null, '(other)'], placeOf: new Map() });
    }
    return this.#columns.get(name);
  }
}
