/** The `count` that come first in an order, of any number that are added. */
export class Foremost<Item> {
  /** The last of a full set, as of some additions ago. */
  #toBeat: Item | undefined;
  readonly #items: Item[] = [];
  readonly #count: number;
  readonly #order: (a: Item, b: Item) => number;

  constructor(count: number, order: (a: Item, b: Item) => number) {
    this.#count = count;
    this.#order = order;
  }

  /** False if it is known to come too late. */
  add(item: Item): boolean {
    if (this.#count === 0 || (this.#toBeat && this.#order(item, this.#toBeat) >= 0)) return false;
    if (this.#items.push(item) >= 2 * this.#count) this.#toBeat = this.sorted().at(-1);
    return true;
  }

  sorted(): Item[] {
    this.#items.sort(this.#order).splice(this.#count);
    return this.#items;
  }
}
