import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { HTTPException } from 'hono/http-exception';
import type { LogLine } from '../core/record.ts';
import { errorCode } from '../core/text.ts';
import type { AdminDeps } from './deps.ts';
import { inBatches } from './pieces.ts';
import type { WorkerAnswer, WorkerInput, WorkerQuestion } from './worker.ts';

const WORKER_FILE = new URL('../../dist/live/worker.js', import.meta.url);
/** A thread that needs more is ended, and the proxy goes on. */
const HEAP = { maxOldGenerationSizeMb: 384, maxYoungGenerationSizeMb: 8 };
const MAX_WAITING = 32;
/** An answer from the log is reused for this many times as long as it took, so an open page keeps no core busy. */
const REUSE_FACTOR = 20;
/** The thread of the live figures stays for this long. The others end at once, which gives their memory back. */
const LIVE_IDLE_MS = 60_000;

/** A lane works on one question at a time. There are several, so that a link never waits for a week to be read. */
const QUESTIONS = {
  report: { lane: 'live', leastReuseMs: 0 },
  liveTails: { lane: 'live', leastReuseMs: 1500 },
  tails: { lane: 'ranges', leastReuseMs: 10_000 },
  list: { lane: 'lists', leastReuseMs: 1000 },
  troubled: { lane: 'lists', leastReuseMs: 0 },
  latest: { lane: 'links', leastReuseMs: 0 },
  request: { lane: 'links', leastReuseMs: 0 },
  unusual: { lane: 'lists', leastReuseMs: 0 },
  task: { lane: 'links', leastReuseMs: 0 },
} as const;

interface SharedAnswer {
  text: Promise<string>;
  /** Infinite until it is done. */
  goodUntil: number;
  askers: number;
  stop: AbortController;
}

/** Asks worker threads about the log and for the live figures, which take too long to run between two tokens. */
export class Workers {
  readonly #deps: Pick<AdminDeps, 'clock' | 'settings'>;
  readonly #liveLines: () => LogLine[];
  readonly #lanes = new Map<string, Promise<unknown>>();
  readonly #answers = new Map<string, SharedAnswer>();
  readonly #unfinished = new Set<AbortController>();
  #idle: { worker: Worker; cancelEnd(): void } | null = null;
  #isClosed = false;

  constructor(deps: Pick<AdminDeps, 'clock' | 'settings'>, liveLines: () => LogLine[]) {
    this.#deps = deps;
    this.#liveLines = liveLines;
  }

  /** Those who ask the same share one answer. The work on it stops if they have all `left`. */
  async ask(question: WorkerQuestion, left?: AbortSignal): Promise<string> {
    for (const [key, { goodUntil, stop }] of this.#answers) {
      if (stop.signal.aborted || goodUntil <= this.#deps.clock.now()) this.#answers.delete(key);
    }
    const key = JSON.stringify(question);
    const answer = this.#answers.get(key) ?? this.#queue(question);
    this.#answers.set(key, answer);
    answer.askers++;
    left?.addEventListener('abort', () => {
      if (--answer.askers === 0 && answer.goodUntil === Infinity) answer.stop.abort();
    });
    return answer.text;
  }

  /** Whoever asks next gets a new answer. */
  forget(about: WorkerQuestion['about']): void {
    for (const key of this.#answers.keys()) if (JSON.parse(key).about === about) this.#answers.delete(key);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const stop of this.#unfinished) stop.abort();
    await Promise.all(this.#lanes.values());
    await this.#takeIdle()?.terminate();
  }

  #queue(question: WorkerQuestion): SharedAnswer {
    if (this.#isClosed) throw unavailable('the proxy is stopping');
    const { lane, leastReuseMs } = QUESTIONS[question.about];
    const isLive = lane === 'live';
    // There are only a few live questions, and each is shared.
    if (!isLive && this.#unfinished.size >= MAX_WAITING)
      throw unavailable('too many readings of the log are waiting');
    const { clock } = this.#deps;
    const stop = new AbortController();
    this.#unfinished.add(stop);
    const text = (this.#lanes.get(lane) ?? Promise.resolve()).then(async () => {
      const startedAt = clock.now();
      const result = await this.#work(question, isLive, stop.signal).catch((error) => ({
        error: stop.signal.aborted
          ? 'the reading of the log was stopped'
          : `cannot ${isLive ? 'work out the figures' : 'read the log'}: ${errorCode(error)}`,
      }));
      this.#unfinished.delete(stop);
      const earnedMs = isLive || 'error' in result ? 0 : REUSE_FACTOR * (clock.now() - startedAt);
      answer.goodUntil = clock.now() + Math.max(leastReuseMs, earnedMs);
      if ('error' in result) throw unavailable(result.error);
      return result.text;
    });
    // A failure goes to those who asked.
    this.#lanes.set(
      lane,
      Promise.allSettled([text]).then(() => {}),
    );
    const answer: SharedAnswer = { text, goodUntil: Infinity, askers: 0, stop };
    return answer;
  }

  async #work(question: WorkerQuestion, isLive: boolean, signal: AbortSignal): Promise<WorkerAnswer> {
    signal.throwIfAborted();
    const { clock, settings } = this.#deps;
    const worker =
      (isLive && this.#takeIdle()) || new Worker(WORKER_FILE, { execArgv: [], resourceLimits: HEAP });
    const send = (input: WorkerInput): void => worker.postMessage(input);
    const sendAll = async (): Promise<void> => {
      if (isLive) for await (const lines of inBatches(this.#liveLines())) send({ lines });
      const { budgets, tasks, log, database } = settings();
      send({
        question,
        dir: log?.dir,
        database,
        nowEpochMs: clock.epochMs(),
        budgets,
        taskIdleMs: tasks.idleMs,
      });
    };
    try {
      const [[answer]] = await Promise.all([once(worker, 'message', { signal }), sendAll()]);
      if (!isLive) return answer;
      worker.unref();
      this.#idle = { worker, cancelEnd: clock.after(LIVE_IDLE_MS, () => void this.#takeIdle()?.terminate()) };
      return answer;
    } finally {
      if (this.#idle?.worker !== worker) await worker.terminate();
    }
  }

  #takeIdle(): Worker | undefined {
    const idle = this.#idle;
    this.#idle = null;
    idle?.cancelEnd();
    return idle?.worker;
  }
}

function unavailable(message: string): HTTPException {
  return new HTTPException(503, { message });
}
