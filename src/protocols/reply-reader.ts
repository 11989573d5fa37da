import { isTotalOnly } from '../core/apis.ts';
import { NOT_A_REPLY } from '../core/signals.ts';
import type { UnmeasuredReason } from '../core/sink.ts';
import type { ProxyError } from './dialects/dialect.ts';
import type { ReplyTracker } from './dialects/reply-tracker.ts';
import type { Fields } from './dialects/values.ts';
import { Events } from './events.ts';
import {
  BodyOpening,
  type BodyShape,
  type EventFraming,
  type Framing,
  framerFor,
  framingOf,
  isEventFraming,
  isSound,
} from './framing.ts';
import { type Exchange, endEmpty, endRefusal, endStream, endWhole } from './reply-ending.ts';
import { FirstDocument, WholeBody } from './whole-reply.ts';
import { Decompressor } from './wire/decompress.ts';
import type { Framer } from './wire/framer.ts';
import { JsonSequenceFramer } from './wire/json-sequence.ts';

/** An event that is past this size takes time to arrive, and a heartbeat never gets there. */
const LARGE_EVENT_BYTES = 16 * 1024;

/** Reads a copy of a reply's body into its tracker. Never throws. Each answer is as of the bytes so far. */
export class ReplyReader {
  readonly #exchange: Exchange;
  readonly #contentType: string;
  readonly #reply: ReplyTracker;
  readonly #events: Events;
  readonly #decompressor: Decompressor;
  #framing: Framing;
  /** Null once the body has shown its framing. */
  #opening: BodyOpening | null = new BodyOpening();
  #framer: Framer | null = null;
  #first: FirstDocument | null = null;
  #whole: WholeBody | null = null;
  #bytesSinceEvent = 0;
  #failed = false;

  constructor(exchange: Exchange) {
    const { dialect, status, facts, reply, losses } = exchange;
    this.#exchange = exchange;
    this.#contentType = exchange.header('content-type')?.toLowerCase() ?? '';
    this.#reply = reply;
    reply.expectedChoices = facts.choices ?? 1;
    this.#events = new Events(dialect, reply, losses);
    this.#framing = framingOf(dialect, status, this.#contentType, facts.stream === true);
    this.#decompressor = new Decompressor(exchange.header('content-encoding'), {
      data: (chunk) => this.#read(chunk),
      failed: (reason) => this.#fail(reason),
    });
    if (status >= 300) {
      this.#opening = null;
      this.#whole = new WholeBody();
    }
  }

  /** True while the reply is a stream of events that we can read, so that we would see a token if it came. */
  get timed(): boolean {
    return this.#streaming && !this.unreadable && !isTotalOnly(this.#exchange.dialect.api);
  }

  /** It seems to be a stream, though not one that we can time, so only its bytes show that it moves. */
  get opaque(): boolean {
    const { dialect, status, facts } = this.#exchange;
    if (status >= 300 || isTotalOnly(dialect.api) || this.timed) return false;
    const mayBeginStream =
      this.#opening !== null ? !this.#contentType.includes('json') : this.#first?.document;
    return this.#streaming || (facts.stream === true && Boolean(mayBeginStream));
  }

  /** Its encoding or its events are beyond us, so that a first token or a failure would go unseen. */
  get unreadable(): boolean {
    return this.#failed || !this.#events.readable;
  }

  /** Much of one event has come, and its end has not. */
  get inLargeEvent(): boolean {
    return this.#bytesSinceEvent > LARGE_EVENT_BYTES && this.#framer?.midEvent === true;
  }

  /** Sound and events prove a stream. Until then it takes both the request and the reply to promise one. */
  get #streaming(): boolean {
    if (this.#events.recognised || this.#framing === 'audio') return true;
    if (!this.#events.readable && this.#events.count > 0) return true;
    const { stream, unread } = this.#exchange.facts;
    return this.#framing !== 'whole' && !this.#first?.document && (stream === true || unread === true);
  }

  get keptBytes(): number {
    return this.#decompressor.keptBytes + ((this.#framer ?? this.#whole)?.keptBytes ?? 0);
  }

  /** Frees its memory, and leaves the rest of the reply unread. */
  shed(): void {
    if (!this.#failed) this.#fail('overload');
    this.#decompressor.stop();
    this.#framer = this.#whole = this.#first = null;
  }

  push(chunk: Buffer, arrivedAt: number): void {
    this.#events.arrivedAt = arrivedAt;
    this.#decompressor.push(chunk, arrivedAt);
  }

  /** In place of `push`, for a turn of a WebSocket. */
  message(value: Fields, arrivedAt: number): void {
    this.#events.payload({ value, trimmed: false }, '', arrivedAt);
  }

  /** To be called once. */
  end(clean: boolean): void {
    this.#decompressor.stop();
    try {
      if (this.#framing !== 'messages') this.#readEnd(clean && !this.#failed);
    } catch {
      this.#fail('internal');
    }
  }

  /** The bytes that end this stream with an error which its client raises, or null where none can follow. */
  errorEvent(error: ProxyError, path: string, userAgent = ''): Buffer | null {
    const framing = this.#framing;
    if (!isEventFraming(framing) || !this.#streaming || this.unreadable) return null;
    if (this.#reply.ended || this.#decompressor.compressed || this.#opening?.midLine) return null;
    const { dialect } = this.#exchange;
    if (dialect.missesErrorEvents?.({ path, userAgent })) return null;
    const { name, data } = dialect.errorEvent?.(error, this.#events.count) ?? {
      data: dialect.errorBody(error),
    };
    return (this.#framer ?? framerFor(framing, this.#events)).encodeFailure(JSON.stringify(data), name);
  }

  #read(chunk: Buffer): void {
    try {
      if (this.#opening === null) this.#feed(chunk);
      else this.#open(this.#opening, chunk);
    } catch {
      this.#decompressor.stop();
      this.#fail('internal');
    }
  }

  #feed(chunk: Buffer): void {
    if (this.#framer) {
      const before = this.#events.count;
      this.#framer.push(chunk);
      this.#bytesSinceEvent = this.#events.count === before ? this.#bytesSinceEvent + chunk.length : 0;
    } else if (this.#framing === 'audio') {
      this.#reply.event(this.#events.arrivedAt);
      this.#reply.output('audio', 'sound');
    } else {
      this.#whole?.push(chunk);
    }
  }

  #open(opening: BodyOpening, chunk: Buffer): void {
    if (this.#framing === 'audio' && isSound(chunk)) {
      this.#opening = null;
      this.#feed(chunk);
      return;
    }
    if (this.#framing === 'audio') this.#framing = 'whole';
    const shape = opening.push(chunk);
    if (opening.sawComment && this.#framing === 'whole') this.#framing = 'sse';
    if (shape !== null) this.#begin(shape, opening.bytes);
  }

  #begin(shape: BodyShape, bytes: Buffer): void {
    const { dialect, facts } = this.#exchange;
    const guess = this.#framing;
    this.#opening = null;
    const plainText =
      dialect.body === 'text' && !facts.stream && !/json|event-stream/.test(this.#contentType);
    if (plainText && shape !== 'page' && bytes.toString('latin1', 0, 1) !== '{') {
      this.#reply.answer();
    } else if (shape === 'sse' || shape === 'aws') {
      this.#frame(shape);
    } else if (shape === 'json' && facts.stream && (guess === 'ndjson' || dialect.body === 'sequence')) {
      this.#frame(guess === 'ndjson' ? guess : 'sequence');
    } else if (shape === 'json' && dialect.body === 'vectors') {
      this.#framing = 'whole';
      this.#whole = new WholeBody();
    } else if (shape === 'json') {
      this.#framing = guess === 'whole' ? guess : 'sequence';
      this.#first = new FirstDocument(this.#events);
      this.#framer = new JsonSequenceFramer(this.#first);
    } else if (shape === 'page' || this.#contentType.includes('html')) {
      this.#framing = 'whole';
      this.#reply.error(NOT_A_REPLY);
    } else {
      // Events may yet follow what we cannot read.
      this.#frame(isEventFraming(guess) ? guess : 'sse');
      this.#events.junk();
    }
    this.#feed(bytes);
  }

  #frame(framing: EventFraming): void {
    this.#framing = framing;
    this.#framer = framerFor(framing, this.#events);
  }

  #readEnd(clean: boolean): void {
    const { dialect, status, reply } = this.#exchange;
    if (clean && this.#opening?.blank === false) this.#begin('other', this.#opening.bytes);
    if (clean) this.#framer?.end();
    const cutShort = this.#whole?.cutShort ?? this.#framer?.midEvent ?? false;
    const document = this.#whole?.take() ?? this.#first?.document;
    this.#whole = null;
    this.#events.end();
    if (status >= 300) {
      endRefusal(this.#exchange, document?.value);
    } else if (document && (document.value !== undefined || !cutShort)) {
      reply.event(this.#events.arrivedAt);
      endWhole(this.#exchange, document, clean);
    } else if (this.unreadable) {
      // A format that we do not know is no failure, and has been counted.
    } else if (this.#events.recognised || this.#reply.ended || this.#framing === 'audio') {
      if (clean && this.#framing === 'audio') this.#reply.terminal();
      endStream(this.#exchange, clean, this.#events.sawJunk);
    } else if (clean && cutShort) {
      reply.lack = 'unfinished';
    } else if (clean && !this.#reply.answered) {
      // The transcript of silence is an empty text.
      if (dialect.body !== 'text' || /json|html|event-stream/.test(this.#contentType))
        endEmpty(this.#exchange);
    }
  }

  #fail(reason: UnmeasuredReason): void {
    this.#failed = true;
    this.#exchange.losses.unmeasured(reason);
  }
}
