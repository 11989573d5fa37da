import { EncodedText, withoutCutEnd } from '../../core/encoded-text.ts';
import { ByteCollector } from './byte-collector.ts';
import type { JsonBuilder } from './json-builder.ts';
import { JsonNesting } from './json-nesting.ts';
import { HOLLOW_LENGTH, type Treatment } from './json-shape.ts';

type Expected = 'value' | 'valueOrClose' | 'name' | 'nameOrClose' | 'colon' | 'commaOrClose' | 'nothing';

/** What becomes of a string or container whose end is being looked for. Inside those that are not built, nothing is checked. */
type Passage = 'name' | 'string' | 'stringStart' | 'lazyString' | 'structure' | 'dropped';

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
const STRING_PASSAGES: Partial<Record<Treatment, Passage>> = { built: 'string', hollow: 'stringStart' };

const MAX_LITERAL_BYTES = 1024;
const MAX_SHORT_BYTES = 16;
const MAX_NAME_BYTES = 1024;
/** Enough for a hollow string's quote and characters, though each be written as an escape. */
const STRING_START_BYTES = 6 * (HOLLOW_LENGTH + 1);
/** A lazy string up to this size is decoded all the same, so that ids and names are plain strings. */
const MAX_EAGER_BYTES = 128;
/** Of a longer `EncodedText`, only evenly spaced blocks are kept. */
const MAX_ENCODED_BYTES = 512 * 1024;
const RECENT_STRINGS = 1024;

/** Short strings by their hash. Names such as `role` come again and again, and V8 is slow to use a new string as a key. */
const recentStrings = new Array<string>(RECENT_STRINGS).fill('');

/** Parses one JSON document from its bytes, piece by piece, in time linear in each piece. Throws a SyntaxError. */
export class JsonScanner {
  readonly #builder: JsonBuilder;
  readonly #nesting = new JsonNesting();
  #expected: Expected = 'value';
  /** The start of a number or keyword that the last piece ended in. */
  #literal = '';
  #passage: Passage | null = null;
  /** What earlier pieces held of the passage. */
  #collected: ByteCollector | null = null;

  constructor(builder: JsonBuilder) {
    this.#builder = builder;
  }

  get keptBytes(): number {
    return this.#builder.keptBytes + (this.#collected?.bytes.length ?? 0);
  }

  push(bytes: Buffer, start: number, end: number): void {
    let at = start;
    if (this.#passage !== null) at = this.#pass(this.#passage, bytes, at, end);
    else if (this.#literal !== '') at = this.#readLiteral(bytes, at, end);
    while (at < end) {
      const byte = bytes[at] as number;
      const expected = this.#expected;
      if (isSpace(byte)) {
        at++;
      } else if (byte === COLON && expected === 'colon') {
        this.#expected = 'value';
        at++;
      } else if (byte === COMMA && expected === 'commaOrClose') {
        this.#expected = this.#builder.inList ? 'value' : 'name';
        at++;
      } else if (byte === QUOTE && (expected === 'name' || expected === 'nameOrClose')) {
        at = this.#readString('name', bytes, at, end);
      } else if (byte === (this.#builder.inList ? CLOSE_BRACKET : CLOSE_BRACE) && mayClose(expected)) {
        this.#builder.close();
        this.#valueEnded();
        at++;
      } else if (expected === 'value' || expected === 'valueOrClose') {
        at = this.#readValue(byte, bytes, at, end);
      } else {
        throw new SyntaxError('unexpected character in JSON');
      }
    }
  }

  end(): void {
    if (this.#literal !== '') this.push(Buffer.from(' '), 0, 1);
    if (this.#expected !== 'nothing') throw new SyntaxError('unfinished JSON');
  }

  get complete(): boolean {
    return this.#expected === 'nothing';
  }

  /** From here on only the root's own members are read, and containers among them are hollow. */
  skim(): void {
    const inner = this.#builder.depth - 1;
    this.#builder.skim();
    if (inner > 0) {
      this.#nesting.depth += inner;
      this.#literal = '';
    }
    if (inner > 0 || (this.#collected?.length ?? 0) > MAX_NAME_BYTES) {
      // What is left of a name or a string at the root must still be followed by its colon or comma.
      if (inner <= 0 && this.#passage === 'name') return;
      this.#passage = 'dropped';
      this.#collected = null;
    }
  }

  #readValue(byte: number, bytes: Buffer, at: number, end: number): number {
    const builder = this.#builder;
    if (!builder.admit()) {
      // A container that refuses one member would refuse the rest.
      builder.close();
      this.#nesting.depth = 1;
      return this.#pass('dropped', bytes, at, end);
    }
    const { treatment } = builder.shape;
    if (byte === QUOTE && treatment === 'encoded') return this.#pass('lazyString', bytes, at, end);
    if (byte === QUOTE) return this.#readString(STRING_PASSAGES[treatment] ?? 'lazyString', bytes, at, end);
    if (byte !== OPEN_BRACE && byte !== OPEN_BRACKET) return this.#readLiteral(bytes, at, end);
    if (treatment === 'encoded') return this.#pass('structure', bytes, at, end);
    if (treatment === 'hollow' && byte === OPEN_BRACE) {
      builder.add({});
      return this.#pass('dropped', bytes, at, end);
    }
    builder.open(byte === OPEN_BRACKET);
    this.#expected = byte === OPEN_BRACE ? 'nameOrClose' : 'valueOrClose';
    return at + 1;
  }

  #readString(passage: Passage, bytes: Buffer, at: number, end: number): number {
    const text = shortStringAt(bytes, at + 1, end);
    if (text === null) return this.#pass(passage, bytes, at, end);
    if (passage === 'name') this.#builder.name(text);
    else this.#builder.addString(text);
    this.#ended(passage);
    return at + text.length + 2;
  }

  #readLiteral(bytes: Buffer, start: number, end: number): number {
    let at = start;
    while (at < end && isInLiteral(bytes[at] as number)) at++;
    if (this.#literal.length + at - start > MAX_LITERAL_BYTES)
      throw new SyntaxError('overlong literal in JSON');
    const literal = this.#literal + bytes.toString('latin1', start, at);
    this.#literal = at === end ? literal : '';
    if (at === end) return end;
    this.#builder.add(JSON.parse(literal));
    this.#valueEnded();
    return at;
  }

  /** Looks for the end of the passage, which began at `start` or in an earlier piece. */
  #pass(passage: Passage, bytes: Buffer, start: number, end: number): number {
    const found = this.#nesting.findEnd(bytes, start, end);
    const stop = found < 0 ? end : found;
    const lazy = passage === 'lazyString' || passage === 'structure';
    if (
      passage !== 'dropped' &&
      (found < 0 || this.#collected !== null || stop - start > MAX_ENCODED_BYTES)
    ) {
      this.#collected ??= new ByteCollector(lazy ? MAX_ENCODED_BYTES : this.#roomFor(passage), lazy);
      this.#collected.add(bytes, start, stop);
    }
    this.#passage = found < 0 ? passage : null;
    if (found < 0) return end;
    const collected = this.#collected;
    this.#collected = null;
    if (collected === null) this.#passed(passage, bytes, start, found, found - start);
    else this.#passed(passage, collected.take(), 0, collected.kept, collected.length);
    return found;
  }

  #roomFor(passage: Passage): number {
    if (passage === 'name') return MAX_NAME_BYTES;
    return passage === 'stringStart' ? STRING_START_BYTES : this.#builder.room;
  }

  /** `bytes` hold what was kept of the passage, and `length` is its whole size. */
  #passed(passage: Passage, bytes: Buffer, start: number, end: number, length: number): void {
    const builder = this.#builder;
    if (passage === 'structure') {
      builder.addEncoded(new EncodedText('structure', bytes, start, end, length));
    } else if (
      passage === 'lazyString' &&
      length - 2 > (builder.shape.treatment === 'encoded' ? 0 : MAX_EAGER_BYTES)
    ) {
      builder.addEncoded(new EncodedText('string', bytes, start + 1, end - 1, length - 2));
    } else if (passage !== 'dropped') {
      const kept = Math.min(end - start, this.#roomFor(passage));
      const text = parseString(bytes, start, start + kept, kept === length);
      if (kept < length && passage !== 'stringStart') builder.trimmed = true;
      if (passage === 'name') builder.name(text);
      else builder.addString(passage === 'stringStart' ? text.slice(0, HOLLOW_LENGTH) : text);
    }
    this.#ended(passage);
  }

  #ended(passage: Passage): void {
    if (passage === 'name') this.#expected = 'colon';
    else this.#valueEnded();
  }

  #valueEnded(): void {
    this.#expected = this.#builder.depth > 0 ? 'commaOrClose' : 'nothing';
  }
}

/** The string from `start` to its quote, if it is short and plain ASCII. Most are, and this halves the scan of a prompt. */
function shortStringAt(bytes: Buffer, start: number, end: number): string | null {
  const stop = Math.min(end, start + MAX_SHORT_BYTES);
  let hash = 0;
  for (let at = start; at < stop; at++) {
    const byte = bytes[at] as number;
    if (byte === QUOTE) return recalled(hash & (RECENT_STRINGS - 1), bytes, start, at);
    if (byte < 0x20 || byte > 0x7e || byte === BACKSLASH) break;
    hash = (Math.imul(hash, 31) + byte) | 0;
  }
  return null;
}

function recalled(slot: number, bytes: Buffer, start: number, end: number): string {
  const recent = recentStrings[slot] as string;
  let same = recent.length === end - start;
  for (let at = start; same && at < end; at++) same = recent.charCodeAt(at - start) === bytes[at];
  if (!same) recentStrings[slot] = bytes.toString('latin1', start, end);
  return recentStrings[slot] as string;
}

/** Decodes a string, given with its opening quote. It has its closing one unless it was cut short. */
function parseString(bytes: Buffer, start: number, end: number, isWhole: boolean): string {
  if (isWhole) return JSON.parse(bytes.toString('utf8', start, end));
  const intact = withoutCutEnd(bytes.toString('latin1', start, end));
  return JSON.parse(`${bytes.toString('utf8', start, start + intact.length)}"`);
}

function mayClose(expected: Expected): boolean {
  return expected === 'commaOrClose' || expected === 'nameOrClose' || expected === 'valueOrClose';
}

function isSpace(byte: number): boolean {
  return byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09;
}

/** A digit, a letter, a point or a sign. */
function isInLiteral(byte: number): boolean {
  const letter = byte | 0x20;
  return (byte >= 0x2b && byte <= 0x39 && byte !== COMMA) || (letter >= 0x61 && letter <= 0x7a);
}
