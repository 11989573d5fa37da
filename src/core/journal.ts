/** What instances tell each other, so that a call can continue one that another instance carried. */
export interface Journal {
  /**
   * Returns the function that writes an entry, which must be plain data. `onEntry` hears those of the other instances.
   * `at` is an instant on the clock of the instance that is handed it.
   */
  channel<Entry>(
    name: string,
    onEntry: (entry: Entry, at: number) => void,
  ): (entry: Entry, at: number) => void;
  /** Reads until `isKnown`, at least once and for at most `limitMs`, and then calls `done`. */
  catchUp(isKnown: () => boolean, limitMs: number, done: () => void): void;
}

/** The longest that a request waits for the database. With a late timer, that stays under the 100 ms that we promise. */
export const MAX_DATABASE_WAIT_MS = 80;
