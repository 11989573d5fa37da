// Replies that come in one piece.

import type { Events } from './events.ts';
import type { FrameListener } from './wire/framer.ts';
import { type JsonDocument, JsonReader } from './wire/json-reader.ts';
import { REPLY_READING } from './wire/reply-shape.ts';

const CLOSING_BRACKET = /[\]}]$/;
const TAIL_BYTES = 16;

/** Reads a body as one JSON document, without looking for a second. */
export class WholeBody {
  readonly #json = new JsonReader(REPLY_READING);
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

/** Holds a body's first JSON object back: alone it is a whole reply, and with a second it was an event. */
export class FirstDocument implements FrameListener {
  held: JsonDocument | null = null;
  readonly #events: Events;
  #heldAt = 0;
  #released = false;

  constructor(events: Events) {
    this.#events = events;
  }

  get arrivedAt(): number {
    return this.#events.arrivedAt;
  }

  payload(document: JsonDocument, name: string): void {
    const { held } = this;
    if (held === null && !this.#released) {
      this.held = document;
      this.#heldAt = this.arrivedAt;
      return;
    }
    this.held = null;
    this.#released = true;
    if (held !== null) this.#events.payload(held, '', this.#heldAt);
    this.#events.payload(document, name);
  }

  done(): void {
    this.#events.done();
  }

  exception(type: string): void {
    this.#events.exception(type);
  }

  junk(): void {
    this.#events.junk();
  }

  lost(): void {
    this.#events.lost();
  }
}
