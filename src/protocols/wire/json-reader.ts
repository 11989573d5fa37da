import { EncodedText } from '../../core/encoded-text.ts';
import { JsonBuilder } from './json-builder.ts';
import { JsonScanner } from './json-scanner.ts';
import type { JsonPlan } from './json-shape.ts';

const CONTAINER_START = /^\s*[[{]/;
const NO_BYTES: Buffer = Buffer.alloc(0);

export interface JsonDocument {
  /** Undefined when the text was not a JSON object or list. */
  value: unknown;
  /** Some of it was over the budget and is missing from `value`. */
  trimmed: boolean;
}

/** Reads JSON documents of any size from their bytes, one after another. Never throws. */
export class JsonReader {
  readonly #plan: JsonPlan;
  /** The document while it is small. */
  #small = NO_BYTES;
  #text: string | null = null;
  /** The scanner is null once the document has proved malformed. */
  #large: { builder: JsonBuilder; scanner: JsonScanner | null } | null = null;

  constructor(plan: JsonPlan) {
    this.#plan = plan;
  }

  /** The document so far while it is small, else null. */
  get text(): string | null {
    if (this.#large) return null;
    this.#text ??= this.#small.toString();
    return this.#text;
  }

  /** Whether the bytes so far are a whole document. A small one is parsed to find out. */
  get complete(): boolean {
    const { text } = this;
    return text === null ? this.#large?.scanner?.complete === true : parsed(text) !== undefined;
  }

  /** Roughly the memory that the unfinished document takes. */
  get keptBytes(): number {
    return this.#large?.scanner?.keptBytes ?? 0;
  }

  push(bytes: Buffer, start = 0, end = bytes.length): void {
    if (start >= end) return;
    this.#text = null;
    if (this.#large || this.#small.length + end - start > this.#plan.parseAtOnceBytes)
      this.#scan(bytes, start, end);
    else if (this.#small.length === 0) this.#small = bytes.subarray(start, end);
    else this.#small = Buffer.concat([this.#small, bytes.subarray(start, end)]);
  }

  /** Ends the document, and is then ready for the next. */
  take(): JsonDocument {
    const { text } = this;
    if (text === null) return this.#takeScanned(true);
    this.discard();
    return { value: parsed(text), trimmed: false };
  }

  /** Like `take`, for a document that was cut short: the members that came whole. */
  takePartial(): JsonDocument {
    this.#scan(NO_BYTES, 0, 0);
    return this.#takeScanned(false);
  }

  /** The whole items of a batched list that have come since the last call. They are then gone from the document. */
  takeBatch(): Record<string, unknown> | null {
    return this.#large?.builder.takeBatch() ?? null;
  }

  /** Lets go of all but the root's own short values, and reads only those in the rest of this document. */
  skim(): void {
    this.#scan(NO_BYTES, 0, 0);
    this.#large?.scanner?.skim();
  }

  discard(): void {
    this.#small = NO_BYTES;
    this.#text = this.#large = null;
  }

  #takeScanned(whole: boolean): JsonDocument {
    const large = this.#large;
    this.discard();
    try {
      if (whole) large?.scanner?.end();
    } catch {
      return { value: undefined, trimmed: false };
    }
    if (!large?.scanner) return { value: undefined, trimmed: false };
    const { root, trimmed } = large.builder;
    const isContainer = typeof root === 'object' && root !== null && !(root instanceof EncodedText);
    return { value: isContainer ? root : undefined, trimmed };
  }

  #scan(bytes: Buffer, start: number, end: number): void {
    if (!this.#large) {
      const builder = new JsonBuilder(this.#plan);
      this.#large = { builder, scanner: new JsonScanner(builder) };
      this.#scan(this.#small, 0, this.#small.length);
      this.#small = NO_BYTES;
    }
    try {
      if (start < end) this.#large.scanner?.push(bytes, start, end);
    } catch {
      this.#large = { builder: new JsonBuilder(this.#plan), scanner: null };
    }
  }
}

/** Undefined unless it is a JSON object or list. */
export function parsed(text: string): unknown {
  try {
    return CONTAINER_START.test(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}
