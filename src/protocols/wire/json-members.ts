import { JsonNesting } from './json-nesting.ts';

const OPENERS = Buffer.from('"[{');
const MARKS = Buffer.from('[{:,}');
/** Two for each member. No object that we read whole has more. */
const MAX_MARKS = 10_000;

/** Finds where the members at the top of a JSON object lie, so that one can be changed and every other byte kept. */
export class JsonMembers {
  readonly #nesting = new JsonNesting();
  /** The offsets of the object's own braces, colons and commas. */
  readonly #marks: number[] = [];
  #length = 0;

  push(chunk: Buffer): void {
    for (let at = 0; at >= 0 && at < chunk.length; ) {
      const byte = chunk[at] ?? 0;
      if (this.#nesting.open || (this.#marks.length > 0 && OPENERS.includes(byte))) {
        at = this.#nesting.findEnd(chunk, at, chunk.length);
      } else {
        if (MARKS.includes(byte) && this.#marks.length < MAX_MARKS) this.#marks.push(this.#length + at);
        at++;
      }
    }
    this.#length += chunk.length;
  }

  /** The offset of the closing brace in `body`, which is all that was pushed. Null unless that is a whole object. */
  endIn(body: Buffer): number | null {
    const [start = 0, end = 0] = [this.#marks[0], this.#marks.at(-1)];
    return String.fromCharCode(body[start] ?? 0, body[end] ?? 0) === '{}' ? end : null;
  }

  /** The text and offset of each value that has this name. Servers differ in which of several they take. */
  *valuesIn(body: Buffer, name: string): Generator<{ text: string; start: number }> {
    for (let index = 0; index + 2 < this.#marks.length; index += 2) {
      const [before = 0, colon = 0, after] = this.#marks.slice(index, index + 3);
      if (body.toString('latin1', before + 1, colon).trim() !== `"${name}"`) continue;
      const padded = body.toString('latin1', colon + 1, after);
      yield { text: padded.trim(), start: colon + 1 + padded.length - padded.trimStart().length };
    }
  }
}
