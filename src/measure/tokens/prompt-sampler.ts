import type { Turn } from '../../core/conversation.ts';
import { decodeExcerpt, type EncodedText, withoutCutEnd, withoutCutStart } from '../../core/encoded-text.ts';
import { copyOf, type TextSample } from './sample.ts';

/** A prompt up to this long is kept whole. Of a longer one, between half of this and all of it is. */
const MAX_SAMPLE_LENGTH = 32 * 1024;
const BLOCK_LENGTH = 512;
const SHRUNK_BYTES = 4096;
/** OpenAI's chat format: the markers and role of each message, and the opening of the reply. */
const TOKENS_PER_ROUND = 4;
const TOKENS_PER_CHAT = 3;
/** Roughly what an excerpt takes on the heap besides its text. */
const EXCERPT_BYTES = 96;
/** A prompt of very short texts is thinned sooner. */
const MAX_EXCERPTS = 2048;

interface Excerpt {
  /** Its place in the whole prompt. */
  at: number;
  text: string;
  /** Null for text that needs no decoding. */
  form: EncodedText['form'] | null;
}

/**
 * Samples a prompt of unknown length as it comes: all of it at first, then every second block, every fourth and so on.
 * Nothing is decoded until the sample is asked for, and most providers give a count, so it seldom is.
 */
export class PromptSampler {
  /** False for a prompt that the model gets as it is, with no markers. */
  chat = true;
  /** It was cut down for lack of memory. */
  shrunk = false;
  #excerpts: Excerpt[] = [];
  #kept = 0;
  #length = 0;
  #turns = 0;
  #period = BLOCK_LENGTH;

  get keptBytes(): number {
    return this.#kept + this.#excerpts.length * EXCERPT_BYTES;
  }

  add(turns: readonly Turn[]): void {
    let length = this.#length;
    for (const turn of turns) for (const text of turn.texts) length += text.length;
    while ((length * BLOCK_LENGTH) / this.#period > MAX_SAMPLE_LENGTH) this.#thin();
    for (const turn of turns) {
      for (const text of turn.texts) {
        this.#cut(text, typeof text === 'string' ? null : text.form, this.#length);
        this.#length += text.length;
        while (this.#excerpts.length > MAX_EXCERPTS) this.#thin();
      }
    }
    this.#turns += turns.length;
  }

  shrink(): void {
    for (; this.keptBytes > SHRUNK_BYTES && this.#period < this.#length; this.shrunk = true) this.#thin();
  }

  sample(): TextSample {
    const whole = this.#period === BLOCK_LENGTH;
    let encodedLength = 0;
    let decodedLength = 0;
    const pieces = this.#excerpts.map(({ at, text, form }) => {
      const start = form === null || whole || at % BLOCK_LENGTH > 0 ? text : withoutCutStart(text);
      const intact = form === null || whole ? start : withoutCutEnd(start);
      const piece = form === null ? intact : decodeExcerpt(intact, form);
      encodedLength += intact.length;
      decodedLength += piece.length;
      return piece;
    });
    return {
      pieces,
      length: encodedLength === 0 ? 0 : Math.round((this.#length * decodedLength) / encodedLength),
      overheadTokens: this.chat ? this.#turns * TOKENS_PER_ROUND + TOKENS_PER_CHAT : 0,
    };
  }

  /** Keeps the parts of a text that lie in the first block of a period. */
  #cut(text: string | EncodedText, form: Excerpt['form'], textAt: number): void {
    const period = this.#period;
    const textEnd = textAt + text.length;
    if (period === BLOCK_LENGTH) {
      this.#keep(text, form, textAt, 0, text.length);
      return;
    }
    for (let blockAt = textAt - (textAt % period); blockAt < textEnd; blockAt += period) {
      const at = Math.max(blockAt, textAt);
      const size = Math.min(blockAt + BLOCK_LENGTH, textEnd) - at;
      if (size > 0) this.#keep(text, form, at, at - textAt, size);
    }
  }

  #keep(text: string | EncodedText, form: Excerpt['form'], at: number, offset: number, size: number): void {
    this.#excerpts.push({ at, text: excerptOf(text, form, offset, size), form });
    this.#kept += size;
  }

  #thin(): void {
    const excerpts = this.#excerpts;
    this.#excerpts = [];
    this.#kept = 0;
    this.#period *= 2;
    for (const { at, text, form } of excerpts) this.#cut(text, form, at);
  }
}

function excerptOf(text: string | EncodedText, form: Excerpt['form'], offset: number, size: number): string {
  if (typeof text !== 'string') return text.excerpt(offset, size);
  if (size === text.length) return text;
  const slice = text.slice(offset, offset + size);
  // What was cut from an earlier excerpt keeps only that alive.
  return form === null && text.length > BLOCK_LENGTH ? copyOf(slice) : slice;
}
