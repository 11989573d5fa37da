import type { Losses } from '../core/sink.ts';

/** About a millisecond of decoding. */
const MAX_BYTES = 64 * 1024;

interface Entry {
  reader: { read(chunk: Buffer, arrivedAt: number): void };
  chunk: Buffer;
  arrivedAt: number;
}

/**
 * Chunks that have been forwarded and stamped, and wait to be decoded together. Decoding one between two system
 * calls runs on cold caches and costs three times as much. Whoever needs a call's present state drains this first.
 */
export class Backlog {
  readonly #losses: Losses;
  #entries: Entry[] = [];
  #bytes = 0;

  constructor(losses: Losses) {
    this.#losses = losses;
  }

  add(reader: Entry['reader'], chunk: Buffer, arrivedAt: number): void {
    this.#entries.push({ reader, chunk, arrivedAt });
    this.#bytes += chunk.length;
    if (this.#bytes >= MAX_BYTES) this.drain();
  }

  drain(): void {
    const entries = this.#entries;
    if (entries.length === 0) return;
    this.#entries = [];
    this.#bytes = 0;
    for (const { reader, chunk, arrivedAt } of entries) {
      try {
        reader.read(chunk, arrivedAt);
      } catch {
        this.#losses.unmeasured('internal');
      }
    }
  }
}
