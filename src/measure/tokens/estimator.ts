import { Worker } from 'node:worker_threads';
import type { Losses } from '../../core/sink.ts';
import { errorCode } from '../../core/text.ts';
import { extrapolate, type TextSample } from './sample.ts';

/** Always the compiled file, from src/ and dist/ alike: Node 20 cannot run TypeScript. */
const WORKER_URL = new URL('../../../dist/measure/tokens/worker.js', import.meta.url);
/** Samples that the worker has yet to answer, late ones included. */
const MAX_QUEUED = 1024;
/** A worker that died is not started again sooner, so that one which cannot load costs little. */
const RESTART_AFTER_MS = 1000;
const BYTES_PER_TOKEN = 4;

/** A count, or why there is none. */
type Answer = number | string;

/** Counts tokens off the event loop. The tokenizer is loaded when first needed. */
export class Estimator {
  readonly #losses: Losses;
  readonly #deadlineMs: number;
  readonly #workerUrl: URL;
  #worker: Worker | null = null;
  readonly #jobs: ((answer: Answer) => void)[] = [];
  #mayStartAt = 0;

  constructor(losses: Losses, deadlineMs = 700, workerUrl = WORKER_URL) {
    this.#losses = losses;
    this.#deadlineMs = deadlineMs;
    this.#workerUrl = workerUrl;
  }

  /** Never rejects. If the tokenizer has not answered by the deadline, the count is judged from the length. */
  async count(sample: TextSample): Promise<number | null> {
    const answer = sample.length === 0 ? sample.overheadTokens : await this.#ask(sample);
    if (typeof answer === 'number') return answer;
    this.#losses.dropped('estimator', 1, answer);
    return extrapolate(sample, (piece) => Buffer.byteLength(piece) / BYTES_PER_TOKEN);
  }

  async close(): Promise<void> {
    this.#mayStartAt = Number.POSITIVE_INFINITY;
    await this.#worker?.terminate();
  }

  async #ask(sample: TextSample): Promise<Answer> {
    if (this.#jobs.length >= MAX_QUEUED) return "the tokenizer's queue is full";
    this.#worker ??= this.#start();
    if (!this.#worker) return 'the tokenizer is not running';
    this.#worker.postMessage(sample);
    let deadline: NodeJS.Timeout | undefined;
    return new Promise<Answer>((settle) => {
      this.#jobs.push(settle);
      deadline = setTimeout(settle, this.#deadlineMs, 'the tokenizer was late');
    }).finally(() => clearTimeout(deadline));
  }

  #start(): Worker | null {
    if (performance.now() < this.#mayStartAt) return null;
    let cause = 'exit';
    try {
      // Flags such as --input-type or a preloaded module are meant for the main thread only.
      const worker = new Worker(this.#workerUrl, { execArgv: [] });
      worker.on('message', (tokens: number) => this.#jobs.shift()?.(tokens));
      worker.on('error', (error) => {
        cause = errorCode(error);
      });
      worker.on('exit', () => this.#stopped(cause));
      // While a count is due, its deadline keeps the process alive.
      worker.unref();
      return worker;
    } catch (error) {
      this.#stopped(errorCode(error));
      return null;
    }
  }

  #stopped(cause: string): void {
    this.#worker = null;
    this.#mayStartAt = Math.max(this.#mayStartAt, performance.now() + RESTART_AFTER_MS);
    for (const settle of this.#jobs.splice(0)) settle(`the tokenizer stopped (${cause})`);
  }
}
