/** The largest request body that we keep. A larger one is passed on as it comes. */
export const MAX_KEPT_BODY_BYTES = 16 * 1024 * 1024;

/** Memory that all open requests share, for the bytes that they buffer. */
export class ByteAllowance {
  #free: number;

  constructor(bytes: number) {
    this.#free = bytes;
  }

  /** False if that much is not left. */
  take(bytes: number): boolean {
    if (bytes > this.#free) return false;
    this.#free -= bytes;
    return true;
  }

  giveBack(bytes: number): void {
    this.#free += bytes;
  }
}

/** What one borrower has taken from an allowance, up to a limit of its own. */
export class Loan {
  readonly #allowance: ByteAllowance;
  readonly #maxBytes: number;
  #bytes = 0;

  constructor(allowance: ByteAllowance, maxBytes: number) {
    this.#allowance = allowance;
    this.#maxBytes = maxBytes;
  }

  /** False past either limit. */
  take(bytes: number): boolean {
    if (this.#bytes + bytes > this.#maxBytes || !this.#allowance.take(bytes)) return false;
    this.#bytes += bytes;
    return true;
  }

  repay(): void {
    this.#allowance.giveBack(this.#bytes);
    this.#bytes = 0;
  }
}
