const BLOCK_BYTES = 4096;

/** Gathers a value that came in several chunks. What it keeps does not depend on where they were cut. */
export class ByteCollector {
  bytes = Buffer.allocUnsafe(256);
  /** How much of `bytes` is filled. */
  kept = 0;
  /** How much was added. */
  length = 0;
  readonly #limit: number;
  readonly #spread: boolean;
  #stride = 1;

  /** Past `limit` it keeps the start, or with `spread` every second block, then every fourth, and so on. */
  constructor(limit: number, spread: boolean) {
    this.#limit = limit;
    this.#spread = spread;
  }

  add(chunk: Buffer, start: number, end: number): void {
    if (!this.#spread || this.length + end - start <= this.#limit) {
      this.#keep(chunk, start, Math.min(end, start + this.#limit - this.kept));
      this.length += end - start;
      return;
    }
    for (let at = start; at < end; ) {
      if (this.kept >= this.#limit && this.length % (this.#stride * BLOCK_BYTES) === 0) this.#thin();
      const period = this.#stride * BLOCK_BYTES;
      const offset = this.length % period;
      const taken = Math.min(end - at, (offset < BLOCK_BYTES ? BLOCK_BYTES : period) - offset);
      if (offset < BLOCK_BYTES) this.#keep(chunk, at, at + taken);
      at += taken;
      this.length += taken;
    }
  }

  /** What was kept, without much room to spare, since it may be kept for a while. */
  take(): Buffer {
    const kept = this.bytes.subarray(0, this.kept);
    return this.bytes.length - this.kept > 4 * BLOCK_BYTES ? Buffer.from(kept) : kept;
  }

  #keep(chunk: Buffer, start: number, end: number): void {
    const needed = this.kept + end - start;
    if (needed > this.bytes.length) {
      const grown = Buffer.allocUnsafe(Math.min(this.#limit, 2 * needed));
      this.bytes.copy(grown, 0, 0, this.kept);
      this.bytes = grown;
    }
    if (end > start) this.kept += chunk.copy(this.bytes, this.kept, start, end);
  }

  /** The limit is an even number of blocks, so the next block is one to keep under the new stride too. */
  #thin(): void {
    this.kept /= 2;
    for (let at = BLOCK_BYTES; at < this.kept; at += BLOCK_BYTES)
      this.bytes.copyWithin(at, 2 * at, 2 * at + BLOCK_BYTES);
    this.#stride *= 2;
  }
}
