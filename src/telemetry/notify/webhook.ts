// Delivers one message at a time to one URL, by the same way out as upstream calls. The URL is a secret: no cause quotes it.
import type { Clock } from '../../core/clock.ts';
import { isServerTrouble } from '../../core/status.ts';
import { codeOf } from '../../core/text.ts';
import { Attempt, type ReplyHead } from '../../proxy/upstream/attempt.ts';
import { ConnectionPool } from '../../proxy/upstream/connections.ts';
import { basicCredentials, outboundProxyFor } from '../../proxy/upstream/outbound-proxy.ts';

const POST_TIMEOUT_MS = 5000;
const RETRY_DELAYS_MS = [1000, 4000, 15_000];
const MAX_RETRY_AFTER_MS = 60_000;
const UNMEASURED = { observe(): void {} };

interface PostFailure {
  cause: string;
  /** The least wait before another try, or null if that would fail in the same way. */
  retryAfterMs: number | null;
}

export class Webhook {
  readonly #url: URL;
  readonly #clock: Clock;
  readonly #pool: ConnectionPool;
  #hurried = false;
  #endWait: (() => void) | null = null;

  /** `env` is where HTTPS_PROXY and its kin are read from. */
  constructor(url: string, clock: Clock, env: NodeJS.ProcessEnv) {
    this.#url = new URL(url);
    this.#clock = clock;
    const proxy = outboundProxyFor(this.#url, env);
    this.#pool = new ConnectionPool({ url: this.#url, proxy, connectTimeoutMs: POST_TIMEOUT_MS, clock });
  }

  /** Gives null once the receiver has taken the message, or else the cause of its loss. Never rejects. */
  async deliver(body: string): Promise<string | null> {
    let failure = await this.#post(body);
    for (const delayMs of RETRY_DELAYS_MS) {
      if (failure === null || failure.retryAfterMs === null || this.#hurried) break;
      await this.#wait(Math.max(delayMs, failure.retryAfterMs));
      failure = await this.#post(body);
    }
    return failure?.cause ?? null;
  }

  /** For a stop: a message that waits to be tried again has its last try now, and later ones get only one. */
  hurry(): void {
    this.#hurried = true;
    this.#endWait?.();
  }

  #wait(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      this.#endWait = resolve;
      this.#clock.after(delayMs, resolve);
    });
  }

  #post(body: string): Promise<PostFailure | null> {
    const { pathname, search } = this.#url;
    const headers = ['content-type', 'application/json', 'user-agent', 'tailspan'];
    const authorization = basicCredentials(this.#url);
    if (authorization !== null) headers.push('authorization', authorization);
    return new Promise((resolve) => {
      const settle = (failure: PostFailure | null): void => {
        cancelTimer();
        // Posts are far apart, and a connection that was kept could close just as the next one is written.
        attempt.cancel();
        resolve(failure);
      };
      let refusal: PostFailure | null = null;
      const fail = (code: string | null): void =>
        settle(refusal ?? { cause: `the post failed: ${code}`, retryAfterMs: 0 });
      const cancelTimer = this.#clock.after(POST_TIMEOUT_MS, () => fail('no answer'));
      const attempt = new Attempt(this.#clock, UNMEASURED, {
        onHead(head) {
          refusal = failureOf(head);
          // A body that never ends must not make a message that arrived count as lost.
          if (refusal === null) settle(null);
        },
        onData: ([chunk]) => {
          if (refusal && chunk)
            settle({ ...refusal, cause: refusal.cause + reasonIn(`${chunk}`, this.#url) });
        },
        onEnd: ({ failure }) => fail(failure),
      });
      attempt.send(this.#pool, { method: 'POST', path: pathname + search, headers, body });
    });
  }
}

/** Slack answers with a code, and Discord and Teams with one in JSON. Any other text could quote the URL. */
function reasonIn(reply: string, { href }: URL): string {
  const code = codeOf(/"code": *"?([^",}]+)/.exec(reply)?.[1] ?? reply.trim());
  return code === null || href.includes(code) ? '' : `: ${code}`;
}

/** A redirect is a failure too: following it would give the message to a host that nobody named. */
function failureOf({ status, header }: ReplyHead): PostFailure | null {
  if (status < 300) return null;
  const askedMs = Math.min(Number(header('retry-after')) * 1000 || 0, MAX_RETRY_AFTER_MS);
  return { cause: `the receiver answered ${status}`, retryAfterMs: isServerTrouble(status) ? askedMs : null };
}
