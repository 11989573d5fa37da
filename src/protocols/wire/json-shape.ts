/**
 * What becomes of a value:
 * - `built`: it is as `JSON.parse` gives it.
 * - `lazy`: likewise, but a long string stays an `EncodedText`.
 * - `batched`: a lazy list, whose finished items can be taken out while the rest is still to come.
 * - `encoded`: an object, a list or a string of any length stays an `EncodedText`.
 * - `hollow`: an object is empty, a list has one null for all its items, and a string has only its start.
 */
export type Treatment = 'built' | 'lazy' | 'batched' | 'encoded' | 'hollow';

/** Says which parts of a document are worth building. The items of a list have the shape of the list. */
export class JsonShape {
  readonly treatment: Treatment;
  readonly #members: ReadonlyMap<string, JsonShape> | null;
  readonly #others: JsonShape;

  /** `others` is the shape of the members that are not named. By default it is this one. */
  constructor(treatment: Treatment, members?: Record<string, JsonShape>, others?: JsonShape) {
    this.treatment = treatment;
    this.#members = members ? new Map(Object.entries(members)) : null;
    this.#others = others ?? this;
  }

  member(name: string): JsonShape {
    return this.#members?.get(name) ?? this.#others;
  }
}

export const BUILT = new JsonShape('built');
export const LAZY = new JsonShape('lazy');
export const ENCODED = new JsonShape('encoded');
export const HOLLOW = new JsonShape('hollow');

/** The characters that a hollow string keeps: enough for any name. */
export const HOLLOW_LENGTH = 256;

/** How one kind of document is read. What passes a budget is still scanned, so later members are found. */
export interface JsonPlan {
  shape: JsonShape;
  /** Values that may be kept at once. */
  values: number;
  /** Bytes of text that may be kept at once. */
  bytes: number;
  /** Up to this size a document goes to `JSON.parse`, which leaves nothing hollow. 0 where texts stay encoded. */
  parseAtOnceBytes: number;
}
