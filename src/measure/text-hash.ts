import { randomInt } from 'node:crypto';
import type { EncodedText } from '../core/encoded-text.ts';

/** Differs in each process, so a hash cannot be checked against a guessed prompt. */
const SEED = randomInt(2 ** 32) | 0;
const LOW_FACTOR = 0x9e3779b1 | 0;
const HIGH_FACTOR = 0x85ebca6b | 0;

/** The sum of the hashes of texts, each with its place. Texts can be added in any order, which a digest does not allow. */
export class HashSum {
  low = 0;
  high = 0;

  /** 53 bits of it, with another sum added. */
  value(low = 0, high = 0): number {
    return ((this.high + high) >>> 11) * 2 ** 32 + ((this.low + low) >>> 0);
  }

  add(text: string | EncodedText, place: number): this {
    const start = Math.imul(SEED ^ place, LOW_FACTOR) ^ text.length;
    if (typeof text === 'string') this.#addCharacters(text, start);
    else this.#addBytes(text, start);
    return this;
  }

  #addCharacters(text: string, start: number): void {
    let low = start;
    let high = ~SEED;
    const last = text.length - 1;
    let at = 0;
    for (; at < last; at += 2) {
      low = step(low, text.charCodeAt(at), LOW_FACTOR);
      high = step(high, text.charCodeAt(at + 1), HIGH_FACTOR);
    }
    this.#finish(at === last ? step(low, text.charCodeAt(at), LOW_FACTOR) : low, high);
  }

  /** Two lanes take words in turn, so that the processor works on both at once. */
  #addBytes({ bytes, start: from, end }: EncodedText, start: number): void {
    const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    let low = start;
    let high = SEED;
    let at = from;
    for (; at + 8 <= end; at += 8) {
      low = step(low, words.getInt32(at, true), LOW_FACTOR);
      high = step(high, words.getInt32(at + 4, true), HIGH_FACTOR);
    }
    for (; at < end; at++) low = step(low, words.getUint8(at), LOW_FACTOR);
    this.#finish(low, high);
  }

  #finish(low: number, high: number): void {
    const first = step(step(low, 0, HIGH_FACTOR), high, LOW_FACTOR);
    const second = step(step(high, 0, LOW_FACTOR), first, HIGH_FACTOR);
    this.low = (this.low + step(first, second, LOW_FACTOR)) | 0;
    this.high = (this.high + step(second, 0, HIGH_FACTOR)) | 0;
  }
}

function step(state: number, word: number, factor: number): number {
  const mixed = Math.imul(state ^ word, factor);
  return mixed ^ (mixed >>> 15);
}
