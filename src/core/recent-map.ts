/** Keeps at least the `size` entries that were last set, and at most twice as many. It forgets in bulk, with no scan. */
export class RecentMap<Key, Value> {
  readonly #size: number;
  #recent = new Map<Key, Value>();
  #older = new Map<Key, Value>();

  constructor(size: number) {
    this.#size = size;
  }

  get(key: Key): Value | undefined {
    return this.#recent.get(key) ?? this.#older.get(key);
  }

  set(key: Key, value: Value): void {
    if (this.#recent.set(key, value).size >= this.#size) this.age();
  }

  /** Forgets what has not been set since the last time. */
  age(): void {
    this.#older = this.#recent;
    this.#recent = new Map();
  }
}
