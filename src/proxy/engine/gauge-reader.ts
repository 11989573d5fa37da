import type { Clock } from '../../core/clock.ts';
import type { EngineLoad } from '../../core/record.ts';
import { Attempt } from '../upstream/attempt.ts';
import type { ConnectionPool } from '../upstream/connections.ts';
import { parseGauges } from './gauges.ts';

const TIMEOUT_MS = 2000;
const MAX_BYTES = 2_000_000;
const UNMEASURED = { observe(): void {} };

/** `failure` is our own text or an error code, never the server's. */
export type GaugeResult = { load: EngineLoad } | { failure: string };

/** Reads one server's gauges, on a connection that no request uses. It follows no redirect. */
export class GaugeReader {
  readonly #pool: ConnectionPool;
  readonly #clock: Clock;
  readonly #headers: Record<string, string>;
  #cancel: (() => void) | null = null;

  constructor(requestPool: ConnectionPool, clock: Clock, headers: Record<string, string>) {
    this.#pool = requestPool.sibling();
    this.#clock = clock;
    this.#headers = { ...headers, accept: 'text/plain' };
  }

  /** A read is under way, and the next must wait for it. */
  get busy(): boolean {
    return this.#cancel !== null;
  }

  /** Never rejects. */
  read(path: string): Promise<GaugeResult> {
    return new Promise((resolve) => {
      const body: Buffer[] = [];
      let bytes = 0;
      const end = (result: GaugeResult): void => {
        this.#cancel = null;
        stopTimer();
        attempt.cancel();
        resolve(result);
      };
      const stopTimer = this.#clock.after(TIMEOUT_MS, () => end({ failure: 'no answer in time' }));
      this.#cancel = () => end({ failure: 'closed' });
      const attempt = new Attempt(this.#clock, UNMEASURED, {
        onHead({ status }) {
          if (status !== 200) end({ failure: `HTTP ${status}` });
        },
        onData(chunks) {
          body.push(...chunks);
          for (const chunk of chunks) bytes += chunk.length;
          if (bytes > MAX_BYTES) end({ failure: 'too large' });
        },
        onEnd({ failure }) {
          const load = failure === null ? parseGauges(Buffer.concat(body).toString()) : null;
          end(load === null ? { failure: failure ?? 'no known gauges' } : { load });
        },
      });
      attempt.send(this.#pool, { method: 'GET', path, headers: this.#headers });
    });
  }

  close(): void {
    this.#cancel?.();
    this.#pool.close();
  }
}
