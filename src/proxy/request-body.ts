import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import type { Clock } from '../core/clock.ts';
import type { Observer } from '../measure/observation.ts';
import { UsageRequest } from '../protocols/usage-request.ts';
import { BodyStream } from './body-stream.ts';
import { type ByteAllowance, Loan, MAX_KEPT_BODY_BYTES } from './byte-allowance.ts';
import type { UploadBrake } from './upload-brake.ts';

/** What the bodies of all requests share. */
export interface BodyContext {
  clock: Clock;
  bufferBytes: ByteAllowance;
  uploadBrake: UploadBrake;
}

export interface BodyPlan {
  askForUsage: boolean;
  /** It may have to be sent again. */
  keep: boolean;
  /** Where it goes depends on what it says. */
  waitForWhole: boolean;
  /** Its body names its model and its budget, so it is worth reading ahead. */
  isModelCall: boolean;
}

type BodyState =
  /** Nothing can be sent yet: the first chunk is awaited, or the whole body. */
  | { name: 'collecting'; chunks: Buffer[]; waitForWhole: boolean; usage: UsageRequest | null }
  | { name: 'streaming'; stream: BodyStream }
  | { name: 'whole'; chunks: Buffer[] }
  /** What still comes goes at most to the copy, and is read so that the client gets to read our reply. */
  | { name: 'handedOver' };

/** Reads a request's body for the upstream, and shows each chunk to the meter. */
export class RequestBody {
  /** We added the option that asks for usage. */
  askedForUsage = false;
  complete = false;
  readonly #incoming: IncomingMessage;
  readonly #meter: Observer;
  readonly #shared: BodyContext;
  readonly #onSendable: () => void;
  readonly #loan: Loan;
  readonly #declaredBytes: number | null;
  #state: BodyState = { name: 'handedOver' };
  /** For another attempt. Null where none can follow, or the body has outgrown the bounds. */
  #copy: Buffer[] | null = null;
  #isModelCall = false;
  #receivedBytes = 0;
  #braked = false;

  /** `onSendable` is called once, as soon as there is something to send. */
  constructor(incoming: IncomingMessage, meter: Observer, shared: BodyContext, onSendable: () => void) {
    const { headers } = incoming;
    this.#incoming = incoming;
    this.#meter = meter;
    this.#shared = shared;
    this.#onSendable = onSendable;
    this.#loan = new Loan(shared.bufferBytes, MAX_KEPT_BODY_BYTES);
    this.#declaredBytes =
      headers['transfer-encoding'] === undefined ? Number(headers['content-length'] ?? 0) : null;
  }

  /** All that has come so far is kept. */
  get keeping(): boolean {
    return this.#copy !== null;
  }

  /** It can be sent again. */
  get kept(): boolean {
    return this.complete && this.keeping;
  }

  read({ askForUsage, keep, waitForWhole, isModelCall }: BodyPlan): void {
    this.#isModelCall = isModelCall;
    const fits = (this.#declaredBytes ?? 0) <= MAX_KEPT_BODY_BYTES;
    const usage = fits && askForUsage && this.#declaredBytes !== 0 ? new UsageRequest() : null;
    if (fits && keep) this.#copy = [];
    this.#state = {
      name: 'collecting',
      chunks: [],
      waitForWhole: usage !== null || (fits && waitForWhole),
      usage,
    };
    if (this.#declaredBytes === 0) this.#onEnd();
    else this.#incoming.on('data', this.#onData).on('end', this.#onEnd);
  }

  /** What to send in the next attempt. Unless it is kept, it must not stay in memory while the reply streams. */
  take(): Buffer | Readable | null {
    const state = this.#state;
    if (state.name === 'streaming' && !state.stream.taken) return state.stream.take();
    const chunks = state.name === 'whole' ? state.chunks : (this.#copy ?? []);
    const content = chunks.length > 1 ? Buffer.concat(chunks) : (chunks[0] ?? null);
    if (state.name === 'whole') this.#state = { name: 'handedOver' };
    if (this.#copy !== null) this.#copy = content === null ? [] : [content];
    return content;
  }

  /** No further attempt can follow. A body that was sent whole counts until now, since the upstream may be slow to read it. */
  dropCopy(): void {
    this.#copy = null;
    this.#loan.repay();
  }

  release(): void {
    const state = this.#state;
    this.#state = { name: 'handedOver' };
    this.dropCopy();
    if (state.name === 'streaming') state.stream.destroy();
  }

  readonly #onData = (chunk: Buffer): void => {
    const state = this.#state;
    this.#receivedBytes += chunk.length;
    // A pause after the last chunk would only put off the end.
    if (!this.#shared.uploadBrake.spend(chunk.length) && this.#receivedBytes !== this.#declaredBytes)
      this.#brake();
    if (state.name === 'streaming') state.stream.push(chunk);
    this.#regulate();
    this.#meter.observe({ type: 'bodyData', chunk });

    const waits = state.name === 'collecting' && state.waitForWhole;
    const kept = (waits || this.#copy !== null) && this.#loan.take(chunk.length);
    if (kept) this.#copy?.push(chunk);
    else this.dropCopy();
    if (state.name !== 'collecting') return;
    state.chunks.push(chunk);
    state.usage?.push(chunk);
    if (this.#receivedBytes === this.#declaredBytes) this.#onEnd();
    else if (!waits || !kept) this.#startStreaming(state.chunks);
  };

  readonly #onEnd = (): void => {
    const state = this.#state;
    this.complete = true;
    this.#incoming.off('data', this.#onData).off('end', this.#onEnd);
    if (state.name === 'streaming') state.stream.end();
    this.#meter.observe({ type: 'bodyEnd' });
    if (state.name !== 'collecting') return;
    const { body, asked } = state.usage?.end() ?? { body: state.chunks, asked: false };
    this.askedForUsage = asked;
    this.#state = { name: 'whole', chunks: body };
    this.#onSendable();
  };

  #startStreaming(chunks: readonly Buffer[]): void {
    const { clock, bufferBytes } = this.#shared;
    const loan = new Loan(bufferBytes, MAX_KEPT_BODY_BYTES);
    const stream = new BodyStream(this.#meter, this.#isModelCall, clock, loan, () => this.#regulate());
    this.#state = { name: 'streaming', stream };
    for (const chunk of chunks) stream.push(chunk);
    this.#regulate();
    this.#onSendable();
  }

  #brake(): void {
    if (this.#braked) return;
    this.#braked = true;
    this.#meter.observe({ type: 'uploadBraked', waiting: true });
    this.#shared.uploadBrake.wait(() => {
      this.#braked = false;
      this.#meter.observe({ type: 'uploadBraked', waiting: false });
      this.#regulate();
    });
  }

  #regulate(): void {
    const upstreamFull = this.#state.name === 'streaming' && this.#state.stream.full;
    if (upstreamFull || this.#braked) this.#incoming.pause();
    else this.#incoming.resume();
  }
}
