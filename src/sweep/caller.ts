// Sends one request and measures it with the proxy's own meter.
import { DEFAULT_BUDGET } from '../core/budget.ts';
import type { RequestRecord } from '../core/record.ts';
import { DEFAULT_UPSTREAM } from '../core/settings.ts';
import type { Losses, WatchedRequest } from '../core/sink.ts';
import { Meter, type MeterOptions } from '../measure/meter.ts';
import type { Ending } from '../measure/observation.ts';
import type { RequestMeter } from '../measure/request-meter.ts';
import { anthropicMessages } from '../protocols/dialects/anthropic.ts';
import { openaiChat } from '../protocols/dialects/openai-chat.ts';
import { GaugeReader } from '../proxy/engine/gauge-reader.ts';
import { Attempt } from '../proxy/upstream/attempt.ts';
import { ConnectionPool } from '../proxy/upstream/connections.ts';
import type { Prompt } from './prompts.ts';
import { answerOf, type Received, type SweepReply, sweepReplyOf } from './reply.ts';
import { type Endpoint, requestBody, requestHeaders, type Target } from './requests.ts';

/** Kept of each reply: enough for a provider's error, or for a chain's answer. */
const MAX_KEPT_BYTES = 128 * 1024;
/** Node's timers can run a little early by the monotonic clock. */
const TIMER_SLACK_MS = 5;
const DIALECTS = { openai: openaiChat, anthropic: anthropicMessages };

export interface SweepRequest {
  target: Target;
  prompt: Prompt;
  maxTokens: number;
  app: string;
  /** Given for a call of a chain, whose answer is then read. */
  task?: string;
  inFlight?: number;
  /** At a rate, its times and its timeout count from here. */
  dueAt?: number;
  /** It waited for the bound on open requests, which its record shows as time in a queue. */
  heldBack?: boolean;
  /** The connection is free. The record may follow later, if tokens have to be counted. */
  onEnded?(): void;
}

interface CallerOptions extends Pick<MeterOptions, 'clock' | 'estimator'> {
  endpoint: Endpoint;
  /** A forward proxy. */
  proxy: URL | null;
  timeoutMs: number;
  losses: Losses;
}

export class Caller {
  readonly gauges: GaugeReader;
  readonly #options: CallerOptions;
  readonly #pool: ConnectionPool;
  readonly #meter: Meter;
  readonly #awaited = new Map<WatchedRequest, (record: RequestRecord) => void>();
  readonly #cancels = new Set<() => void>();
  #closed = false;

  constructor(options: CallerOptions) {
    const { endpoint, proxy, clock, timeoutMs } = options;
    const { connectTimeoutMs } = DEFAULT_UPSTREAM;
    const settings = {
      budgets: [{ ...DEFAULT_BUDGET, stall: { totalMs: timeoutMs } }],
      tasks: { idleMs: 1000, infer: false },
    };
    const ignore = (): void => {};
    const onRecord = (record: RequestRecord, meter: WatchedRequest): void => {
      this.#awaited.get(meter)?.(record);
      this.#awaited.delete(meter);
    };
    this.#options = options;
    this.#pool = new ConnectionPool({ url: endpoint.url, proxy, clock, connectTimeoutMs });
    this.gauges = new GaugeReader(this.#pool, clock, requestHeaders(endpoint));
    this.#meter = new Meter({
      ...options,
      settings: () => settings,
      telemetry: {
        onRecord,
        onOpen: ignore,
        onFirstToken: ignore,
        onGap: ignore,
        onStall: ignore,
        onTask: ignore,
      },
    });
  }

  /** Never rejects: a failure is a record too. Null if `close` came first. */
  async send(request: SweepRequest): Promise<SweepReply | null> {
    if (this.#closed) return null;
    const { endpoint, losses } = this.#options;
    const { api, url } = endpoint;
    const dialect = DIALECTS[api];
    const body = Buffer.from(
      JSON.stringify(requestBody(api, request.target, request.prompt, request.maxTokens)),
    );
    const headers: Record<string, string | undefined> = {
      'content-type': 'application/json',
      'x-tailspan-app': request.app,
      'x-tailspan-task': request.task,
    };
    const meter = this.#meter.open({
      method: 'POST',
      path: url.pathname,
      upstreamPath: url.pathname,
      dialect,
      upstream: url.host,
      origin: url.origin,
      inFlight: request.inFlight ?? null,
      dueAt: request.dueAt,
      header: (name) => headers[name],
    });
    if (request.heldBack) meter.observe({ type: 'queued', waitedMs: meter.ageMs() });
    const recorded = new Promise<RequestRecord>((resolve) => this.#awaited.set(meter, resolve));
    const received = await this.#transfer(meter, body);
    request.onEnded?.();
    const record = await recorded;
    if (record.outcome === 'shutdown') return null;
    const answer = request.task === undefined ? '' : answerOf(received, dialect, losses);
    return { ...sweepReplyOf(record, meter.attempt.reply.sawText, received, endpoint), answer };
  }

  /** Hangs up on every open request. */
  close(): void {
    this.#closed = true;
    for (const cancel of this.#cancels) cancel();
    this.gauges.close();
    this.#pool.close();
    this.#meter.close();
  }

  #transfer(meter: RequestMeter, body: Buffer): Promise<Received> {
    const { endpoint, clock, timeoutMs } = this.#options;
    const received: Received = { status: null, contentType: '', head: [] };
    let keptBytes = 0;
    return new Promise((resolve) => {
      const end = (ending: Ending, error: string | null = null): void => {
        if (!this.#cancels.delete(cancel)) return;
        stopTimer();
        attempt.cancel();
        meter.observe({ type: 'finished', ending, error });
        resolve(received);
      };
      const cancel = (): void => end('shutdown');
      this.#cancels.add(cancel);
      const stopTimer = clock.after(Math.max(0, timeoutMs - meter.ageMs()) + TIMER_SLACK_MS, () => {
        // Flagged as a `total` stall, a timeout counts in the latency figures of `report` too.
        // The meter's own ceiling would not do: it excuses our pauses, and so may not have passed yet.
        meter.flag(meter.attempt, { kind: 'total', limitMs: timeoutMs, mayAbort: true });
        end('aborted', 'timeout');
      });
      const attempt = new Attempt(clock, meter, {
        onHead({ status, header }) {
          received.status = status;
          received.contentType = header('content-type') ?? '';
        },
        onData(chunks) {
          for (const chunk of chunks) {
            if (keptBytes < MAX_KEPT_BYTES) received.head.push(Buffer.from(chunk));
            keptBytes += chunk.length;
          }
        },
        onEnd({ failure }) {
          if (failure === null) end('delivered');
          else end(received.status === null ? 'unreachable' : 'broken', failure);
        },
      });
      const path = endpoint.url.pathname + endpoint.url.search;
      attempt.send(this.#pool, { method: 'POST', path, headers: requestHeaders(endpoint), body });
      // The body was whole from the start, so a late request is not taken for a slow upload.
      meter.observe({ type: 'bodyData', chunk: body }, meter.receivedAt);
      meter.observe({ type: 'bodyEnd' }, meter.receivedAt);
    });
  }
}
