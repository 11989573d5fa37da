import { randomInt } from 'node:crypto';
import type { EncodedText } from '../../core/encoded-text.ts';

/** Differs in each process, so a hash cannot be checked against a guessed prompt. */
const SEED = randomInt(2 ** 32) | 0;
const LOW_FACTOR = 0x9e3779b1 | 0;
const HIGH_FACTOR = 0x85ebca6b | 0;

/** 52 bits, so that the sum of two is exact. Equal texts in different places have different hashes. */
export function hashText(text: string | EncodedText, place: number): number {
  const bytes = typeof text === 'string' ? Buffer.from(text) : text.bytes.subarray(text.start, text.end);
  const words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let low = Math.imul(SEED ^ place, LOW_FACTOR) ^ text.length;
  let high = SEED;
  let at = 0;
  for (; at + 8 <= bytes.length; at += 8) {
    low = step(low, words.getInt32(at, true), LOW_FACTOR);
    high = step(high, words.getInt32(at + 4, true), HIGH_FACTOR);
  }
  for (; at < bytes.length; at++) low = step(low, words.getUint8(at), LOW_FACTOR);
  const first = step(step(low, 0, HIGH_FACTOR), high, LOW_FACTOR);
  const second = step(step(high, 0, LOW_FACTOR), first, HIGH_FACTOR);
  return (step(second, 0, HIGH_FACTOR) >>> 12) * 2 ** 32 + (step(first, second, LOW_FACTOR) >>> 0);
}

/** One hash from two. Texts can be added in any order, which a digest does not allow. */
export function hashSum(first: number, second: number): number {
  return (first + second) % 2 ** 52;
}

function step(state: number, word: number, factor: number): number {
  const mixed = Math.imul(state ^ word, factor);
  return mixed ^ (mixed >>> 15);
}
