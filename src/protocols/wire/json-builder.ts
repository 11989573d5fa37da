import type { EncodedText } from '../../core/encoded-text.ts';
import { BUILT, HOLLOW, type JsonPlan, JsonShape } from './json-shape.ts';

const MAX_DEPTH = 64;
/** Listing the members of a larger object would pause the event loop. */
const MAX_OBJECT_MEMBERS = 4096;
/** Past the budget, a container still takes this many members and a string this many bytes. */
const FEW_MEMBERS = 64;
const FEW_BYTES = 1024;
/** Values that those few members may add in all. The root's own always fit. */
const RESERVE_VALUES = 8192;
/** Roughly what a value takes on the heap. */
const VALUE_BYTES = 80;
const SKIMMED = new JsonShape('built', undefined, HOLLOW);

type Members = Record<string, unknown>;

interface OpenContainer {
  list: unknown[] | null;
  members: Members | null;
  shape: JsonShape;
  size: number;
  /** Its name in the object that holds it. */
  name: string;
  parent: OpenContainer | null;
}

/**
 * Builds a value within a budget. It drops the tails of long lists and strings first, since what we look for
 * (`model`, `usage`) is small and often comes after something huge.
 */
export class JsonBuilder {
  root: unknown;
  trimmed = false;
  depth = 0;
  inList = false;
  /** The shape of the value that comes next. */
  shape: JsonShape;
  readonly #plan: JsonPlan;
  #open: OpenContainer | null = null;
  #name = '';
  #values = 0;
  #bytes = 0;
  /** The last chunk that an `EncodedText` points into, and so keeps alive. */
  #pinned: Buffer | null = null;
  /** The open list whose items can be taken, and what was kept before its first item and after its last whole one. */
  #batched: OpenContainer | null = null;
  readonly #beforeBatch = { values: 0, bytes: 0 };
  readonly #afterBatch = { values: 0, bytes: 0, items: 0 };
  #batchedList: unknown[] | null = null;
  readonly #batchedPath: string[] = [];

  constructor(plan: JsonPlan) {
    this.#plan = plan;
    this.shape = plan.shape;
  }

  get keptBytes(): number {
    return this.#bytes + this.#values * VALUE_BYTES;
  }

  /** How many bytes of the next string may be kept. */
  get room(): number {
    return Math.max(this.#plan.bytes - this.#bytes, FEW_BYTES);
  }

  /** Whether the next value will be kept. If not, its absence is noted. */
  admit(): boolean {
    const parent = this.#open;
    if (parent === null) return true;
    if (parent.shape.treatment === 'hollow') {
      parent.list?.push(null);
      return false;
    }
    const left = this.#plan.values - this.#values;
    const spare = parent.size < FEW_MEMBERS && (this.depth === 1 || left > -RESERVE_VALUES);
    const fits = this.depth <= MAX_DEPTH && (parent.size < MAX_OBJECT_MEMBERS || this.inList);
    if (fits && (left > 0 || spare)) return true;
    this.trimmed = true;
    return false;
  }

  name(name: string): void {
    this.#name = name;
    this.#bytes += name.length;
    this.shape = this.#open?.shape.member(name) ?? BUILT;
  }

  add(value: unknown): void {
    this.#place(value);
    if (this.#open === this.#batched) this.#itemEnded();
  }

  addString(text: string): void {
    this.#bytes += text.length;
    this.add(text);
  }

  addEncoded(text: EncodedText): void {
    if (this.#bytes > this.#plan.bytes) {
      this.trimmed = true;
      this.add('');
      return;
    }
    if (text.bytes !== this.#pinned) this.#bytes += text.bytes.length;
    this.#pinned = text.bytes;
    this.add(text);
  }

  open(isList: boolean): void {
    const list = isList ? [] : null;
    const members = isList ? null : {};
    const { shape } = this;
    this.#place(list ?? members);
    this.#open = { list, members, shape, size: 0, name: this.#name, parent: this.#open };
    this.depth++;
    this.inList = isList;
    if (isList && shape.treatment === 'batched' && this.#batched === null && !this.#open.parent?.list)
      this.#startBatches(this.#open);
  }

  close(): void {
    const parent = this.#open?.parent ?? null;
    this.#open = parent;
    this.depth--;
    this.inList = parent !== null && parent.list !== null;
    if (parent !== null) this.shape = parent.shape;
    if (parent === this.#batched) this.#itemEnded();
  }

  /** Takes the whole items out of the first batched list, as a document that has nothing else. Null if there are none. */
  takeBatch(): Members | null {
    const before = this.#beforeBatch;
    const after = this.#afterBatch;
    if (this.#batchedList === null || after.items === 0) return null;
    const items = this.#batchedList.splice(0, after.items);
    this.#values -= after.values - before.values;
    this.#bytes -= after.bytes - before.bytes;
    after.items = 0;
    return this.#batchedPath.reduceRight<unknown>((inner, name) => ({ [name]: inner }), items) as Members;
  }

  /** Closes all but the root, and from here on keeps only the root's own short strings, numbers and switches. */
  skim(): void {
    while (this.depth > 1) this.close();
    const root = this.#open;
    this.#batchedList = this.#batched = this.#pinned = null;
    this.#values = this.#bytes = 0;
    this.shape = root === null ? SKIMMED : HOLLOW;
    if (root !== null) root.shape = root.list === null ? SKIMMED : HOLLOW;
    if (Array.isArray(this.root)) this.root.length = 0;
    const members = (this.root ?? {}) as Members;
    for (const [name, value] of Object.entries(members)) {
      if (typeof value === 'object' && value !== null) members[name] = {};
      else if (typeof value === 'string' && value.length > FEW_BYTES) members[name] = '';
    }
  }

  #place(value: unknown): void {
    this.#values++;
    const parent = this.#open;
    if (parent === null) {
      this.root = value;
      return;
    }
    parent.size++;
    if (parent.list !== null) parent.list.push(value);
    else if (this.#name !== '__proto__') (parent.members as Members)[this.#name] = value;
  }

  #startBatches(open: OpenContainer): void {
    this.#batched = open;
    this.#batchedList = open.list;
    this.#beforeBatch.values = this.#values;
    this.#beforeBatch.bytes = this.#bytes;
    for (let inner = open; inner.parent !== null; inner = inner.parent) this.#batchedPath.unshift(inner.name);
  }

  #itemEnded(): void {
    const after = this.#afterBatch;
    if (this.#batched === null) return;
    after.items++;
    after.values = this.#values;
    after.bytes = this.#bytes;
  }
}
