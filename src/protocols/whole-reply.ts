// Replies that come in one piece.

import type { Events } from './events.ts';
import { type JsonDocument, JsonReader } from './wire/json-reader.ts';
import type { SequenceListener } from './wire/json-sequence.ts';
import { REPLY_PLAN } from './wire/reply-shape.ts';

const CLOSING_BRACKET = /[\]}]$/;
const TAIL_BYTES = 16;

/** Reads a body as one JSON document, without looking for a second. */
export class WholeBody {
  readonly #json = new JsonReader(REPLY_PLAN);
  /** Its last character, blanks aside, could not end a document. */
  cutShort = false;

  get keptBytes(): number {
    return this.#json.keptBytes;
  }

  push(chunk: Buffer): void {
    this.#json.push(chunk);
    const tail = chunk.toString('latin1', Math.max(0, chunk.length - TAIL_BYTES)).trimEnd();
    if (tail !== '') this.cutShort = !CLOSING_BRACKET.test(tail);
  }

  take(): JsonDocument {
    return this.#json.take();
  }
}

/** Keeps a body's first JSON object back: alone it is a whole reply, and with a second it was an event. */
export class FirstDocument implements SequenceListener {
  /** Null before the first, and from the second on. */
  document: JsonDocument | null = null;
  readonly #events: Events;
  #arrivedAt: number | null = null;

  constructor(events: Events) {
    this.#events = events;
  }

  payload(document: JsonDocument, name: string): void {
    if (this.#arrivedAt === null) {
      this.document = document;
      this.#arrivedAt = this.#events.arrivedAt;
      return;
    }
    const first = this.document;
    this.document = null;
    if (first !== null) this.#events.payload(first, '', this.#arrivedAt);
    this.#events.payload(document, name);
  }

  junk(): void {
    this.#events.junk();
  }
}
