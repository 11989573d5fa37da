/** The largest request body that we hold. A larger one is passed on as it comes. */
export const MAX_KEPT_BODY_BYTES = 16 * 1024 * 1024;

/** Memory that all open requests share, for the bytes that they hold. */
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
