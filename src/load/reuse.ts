import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection } from '../upstream/connections.ts';

/** Long enough for a close that follows a reply to have arrived. */
const REST_MS = 250;

/**
 * llama.cpp promises keep-alive and then closes the connection after each stream, so a request sent on it at once
 * is reset, and would count against the server. The first connection therefore rests before it is used again,
 * and whether it survives decides for all the others.
 */
export class ReusePolicy {
  #state: 'unknown' | 'rested' | 'reuse' | 'close' = 'unknown';

  /** A request is about to be written. */
  sending(onNewConnection: boolean): void {
    if (this.#state === 'rested') this.#state = onNewConnection ? 'close' : 'reuse';
  }

  /** Keeps or closes a connection whose reply is complete. An error reply says nothing about streams. */
  async done(connection: Pick<Connection, 'release' | 'destroy'>, succeeded: boolean): Promise<void> {
    if (this.#state === 'unknown' && succeeded) {
      await sleep(REST_MS);
      if (this.#state === 'unknown') this.#state = 'rested';
      connection.release();
    } else if (this.#state === 'reuse') {
      connection.release();
    } else {
      connection.destroy();
    }
  }
}
