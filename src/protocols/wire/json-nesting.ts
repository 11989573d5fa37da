const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
/** The likeliest first, since each narrows the search for the others. */
const MARKS = [CLOSE_BRACKET, OPEN_BRACKET, QUOTE, OPEN_BRACE, CLOSE_BRACE];
/** Each time so many other bytes have passed, the next mark is searched for: stepping through a batch of vectors would block. */
const LONG_RUN_BYTES = 256;
const SEARCHED_BYTES = 32 * 1024;

/** Follows the brackets and strings of JSON without parsing it, in constant memory. */
export class JsonNesting {
  depth = 0;
  inString = false;
  /** The last piece ended in a backslash that escapes the first byte of the next. */
  #escaped = false;

  get open(): boolean {
    return this.depth > 0 || this.inString;
  }

  /** The index just past the string or container that is open, or that opens at `start`; -1 if it goes on after `end`. */
  findEnd(bytes: Buffer, start: number, end: number): number {
    let at = start;
    let run = 0;
    while (at < end) {
      if (this.inString) {
        at = this.#passString(bytes, at, end);
        if (!this.open) return at;
        continue;
      }
      const byte = bytes[at++];
      if (byte === QUOTE) this.inString = true;
      else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) this.depth++;
      else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) this.depth--;
      else if (++run % LONG_RUN_BYTES === 0)
        at += lengthBeforeMark(bytes.subarray(at, Math.min(end, at + SEARCHED_BYTES)));
      if (!this.open) return at;
    }
    return -1;
  }

  #passString(bytes: Buffer, start: number, end: number): number {
    let from = this.#escaped ? start + 1 : start;
    this.#escaped = false;
    for (;;) {
      const found = bytes.indexOf(QUOTE, from);
      const quote = found < 0 ? end : Math.min(found, end);
      let first = quote;
      while (first > from && bytes[first - 1] === BACKSLASH) first--;
      const escaped = (quote - first) % 2 === 1;
      if (quote === end) {
        this.#escaped = escaped;
        return end;
      }
      from = quote + 1;
      if (escaped) continue;
      this.inString = false;
      return from;
    }
  }
}

function lengthBeforeMark(bytes: Buffer): number {
  let plain = bytes;
  for (const mark of MARKS) {
    const found = plain.indexOf(mark);
    if (found >= 0) plain = plain.subarray(0, found);
  }
  return plain.length;
}
