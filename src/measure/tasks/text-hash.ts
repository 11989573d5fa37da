import type { EncodedText } from '../../core/encoded-text.ts';
import { wordsOf } from '../../core/words.ts';

/** The same in every process, since instances compare their hashes. */
const SEED = 0x2545f491;
const LOW_FACTOR = 0x9e3779b1 | 0;
const HIGH_FACTOR = 0x85ebca6b | 0;

/** 52 bits, so that the sum of two is exact. Equal texts in different places have different hashes. */
export function hashText(text: string | EncodedText, place: number): number {
  let low = Math.imul(SEED ^ place, LOW_FACTOR) ^ text.length;
  let high = SEED;
  if (typeof text === 'string') {
    for (let at = 0; at < text.length; at++) {
      if (at % 2 === 0) low = step(low, text.charCodeAt(at), LOW_FACTOR);
      else high = step(high, text.charCodeAt(at), HIGH_FACTOR);
    }
  } else {
    const words = wordsOf(text.bytes);
    let at = text.start;
    for (; at + 8 <= text.end; at += 8) {
      low = step(low, words.getInt32(at, true), LOW_FACTOR);
      high = step(high, words.getInt32(at + 4, true), HIGH_FACTOR);
    }
    for (; at < text.end; at++) low = step(low, words.getUint8(at), LOW_FACTOR);
  }
  const first = step(step(low, 0, HIGH_FACTOR), high, LOW_FACTOR);
  const second = step(step(high, 0, LOW_FACTOR), first, HIGH_FACTOR);
  return (step(second, 0, HIGH_FACTOR) >>> 12) * 2 ** 32 + (step(first, second, LOW_FACTOR) >>> 0);
}

/** One hash from two. Texts can be added in any order, which a digest does not allow. */
export function hashSum(first: number, second: number): number {
  const sum = first + second;
  return sum < 2 ** 52 ? sum : sum - 2 ** 52;
}

function step(state: number, word: number, factor: number): number {
  const mixed = Math.imul(state ^ word, factor);
  return mixed ^ (mixed >>> 15);
}
