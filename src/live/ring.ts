/** The latest `capacity` items. */
export class Ring<Item> {
  readonly #capacity: number;
  readonly #items: Item[] = [];
  #added = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** How many were ever added. */
  get added(): number {
    return this.#added;
  }

  add(item: Item): void {
    this.#items[this.#added++ % this.#capacity] = item;
  }

  clear(): void {
    this.#items.length = 0;
    this.#added = 0;
  }

  /** A copy, oldest first. */
  toArray(): Item[] {
    const oldest = this.#added % this.#capacity;
    return this.#items.slice(oldest).concat(this.#items.slice(0, oldest));
  }
}
