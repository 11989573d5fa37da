import type { Losses } from '../core/sink.ts';
import { type Fields, fields, isFields } from './dialects/values.ts';
import { BLANKS } from './framing.ts';
import { REQUEST_PLAN } from './request-shape.ts';
import { JsonReader } from './wire/json-reader.ts';

/** The messages in this much of a body are handed on together. */
const BATCH_BYTES = 64 * 1024;

/** A request's body as JSON. It is used whatever the content type says, since `curl -d` calls JSON a form. */
export class JsonBody {
  readonly #json = new JsonReader(REQUEST_PLAN);
  readonly #losses: Losses;
  readonly #onBatch: ((batch: Fields) => void) | undefined;
  #length = 0;
  #begun = false;

  constructor(losses: Losses, onBatch?: (batch: Fields) => void) {
    this.#losses = losses;
    this.#onBatch = onBatch;
  }

  get keptBytes(): number {
    return this.#json.keptBytes;
  }

  /** Lets go of the conversation, and reads only the members at the top. */
  skim(): void {
    this.#json.skim();
  }

  push(chunk: Buffer): void {
    let at = 0;
    while (!this.#begun && BLANKS.has(chunk[at] ?? 0)) at++;
    this.#begun ||= at < chunk.length;
    this.#length += chunk.length;
    for (; at < chunk.length; at += BATCH_BYTES) {
      this.#json.push(chunk, at, Math.min(at + BATCH_BYTES, chunk.length));
      if (this.#length >= BATCH_BYTES / 2) this.#passBatch();
    }
  }

  /** `understood` says that no member is missing. */
  take(whole: boolean): { members: Fields; understood: boolean } {
    const { value, trimmed } = whole ? this.#json.take() : this.#json.takePartial();
    if (trimmed) this.#losses.unmeasured('oversized');
    else if (whole && this.#length > 0 && !isFields(value)) this.#losses.unmeasured('malformed');
    return { members: fields(value), understood: !trimmed && isFields(value) };
  }

  #passBatch(): void {
    const batch = this.#onBatch && this.#json.takeBatch();
    if (batch) this.#onBatch?.(batch);
  }
}
