import { isTotalOnly } from '../core/apis.ts';
import type { Asked } from '../core/conversation.ts';
import { NOT_A_REPLY, type ReplyListener } from '../core/signals.ts';
import type { Losses, UnmeasuredReason } from '../core/sink.ts';
import type { Dialect, ProxyError } from './dialects/dialect.ts';
import { ReplyTracker } from './dialects/reply-tracker.ts';
import type { Fields } from './dialects/values.ts';
import { Events } from './events.ts';
import {
  BodyOpening,
  type BodyShape,
  type EventFraming,
  type Framing,
  framerFor,
  framingOf,
  isSound,
} from './framing.ts';
import { ReplyEnding } from './reply-ending.ts';
import { FirstDocument, WholeBody } from './whole-reply.ts';
import { type Decompressor, decompressorFor } from './wire/decompress.ts';
import type { Framer } from './wire/framer.ts';
import { JsonSequenceFramer } from './wire/json-sequence.ts';

/** An event that is past this size takes time to arrive, and a heartbeat never gets there. */
const LARGE_EVENT_BYTES = 16 * 1024;

export interface ReplyOptions {
  dialect: Dialect;
  path: string;
  status: number;
  /** Takes a name in lower case. */
  header(name: string): string | undefined;
  /** It may still change, since a compressed request can be decoded after its reply has begun. */
  facts: Readonly<Partial<Asked>>;
  listener: ReplyListener;
  losses: Losses;
  /** More of a compressed body has been read, some time after its `push`. */
  onDecoded?(): void;
}

/** Reads a copy of a reply body and signals what it finds. Never throws. Each answer is as of the bytes so far. */
export interface ReplyReader {
  /** Roughly the memory that it takes. */
  readonly keptBytes?: number;
  /** When the oldest bytes arrived that are still with the decompressor. */
  readonly unreadSince?: number | null;
  /** True while the reply is a stream of events that we can read, so that we would see a token if it came. */
  readonly timed: boolean;
  /** It seems to be a stream, though not one that we can time, so only its bytes show that it moves. */
  readonly opaque: boolean;
  /** Its encoding or its events are beyond us, so that a first token or a failure would go unseen. */
  readonly unreadable: boolean;
  /** Much of one event has come, and its end has not. */
  readonly inLargeEvent: boolean;
  push(chunk: Buffer, arrivedAt: number): void;
  /** In place of `push`, for a turn of a WebSocket. */
  message?(message: Fields, arrivedAt: number): void;
  /** Calls `done` once all that was pushed has been read: at once, unless the body is compressed. */
  end(clean: boolean, done: () => void): void;
  /** Frees its memory, and leaves the rest of the reply unread. */
  shed?(): void;
  destroy(): void;
  /** The bytes that end this stream with an error which its client raises, or null where none can follow. */
  errorEvent(error: ProxyError, userAgent?: string): Buffer | null;
}

export function readReply(options: ReplyOptions): ReplyReader {
  return new BodyReader(options);
}

class BodyReader implements ReplyReader {
  readonly #options: ReplyOptions;
  readonly #contentType: string;
  readonly #reply: ReplyTracker;
  readonly #events: Events;
  readonly #decompressor: Decompressor | null;
  #framing: Framing;
  /** Null once the body has shown its framing. */
  #opening: BodyOpening | null = new BodyOpening();
  #framer: Framer | null = null;
  #first: FirstDocument | null = null;
  #whole: WholeBody | null = null;
  #bytesSinceEvent = 0;
  #failed = false;
  #closed = false;

  constructor(options: ReplyOptions) {
    const { dialect, status, facts, listener, losses } = options;
    this.#options = options;
    this.#contentType = options.header('content-type')?.toLowerCase() ?? '';
    this.#reply = new ReplyTracker(listener, facts.choices);
    this.#events = new Events(dialect, this.#reply, listener, losses);
    this.#framing = framingOf(dialect, status, this.#contentType, facts.stream === true);
    this.#decompressor = decompressorFor(options.header('content-encoding'), {
      data: (chunk, arrivedAt) => this.#read(chunk, arrivedAt),
      failed: (reason) => this.#fail(reason),
      decoded: options.onDecoded,
    });
    if (!this.#decompressor) this.#fail('encoding');
    if (status >= 300) {
      this.#opening = null;
      this.#whole = new WholeBody();
    }
  }

  get timed(): boolean {
    return this.#streaming && !this.unreadable && !isTotalOnly(this.#options.dialect.api);
  }

  get opaque(): boolean {
    const { dialect, status, facts } = this.#options;
    if (status >= 300 || isTotalOnly(dialect.api) || this.timed) return false;
    const mayBeginStream =
      this.#opening !== null ? !this.#contentType.includes('json') : this.#first?.document;
    return this.#streaming || (facts.stream === true && Boolean(mayBeginStream));
  }

  get unreadable(): boolean {
    return this.#failed || !this.#events.readable;
  }

  get inLargeEvent(): boolean {
    return this.#bytesSinceEvent > LARGE_EVENT_BYTES && this.#framer?.midEvent === true;
  }

  /** Sound and events prove a stream. Until then it takes both the request and the reply to promise one. */
  get #streaming(): boolean {
    if (this.#events.recognised || this.#framing === 'audio') return true;
    if (!this.#events.readable && this.#events.count > 0) return true;
    const { stream, unread } = this.#options.facts;
    return this.#framing !== 'whole' && !this.#first?.document && (stream === true || unread === true);
  }

  get keptBytes(): number {
    return (this.#decompressor?.keptBytes ?? 0) + ((this.#framer ?? this.#whole)?.keptBytes ?? 0);
  }

  get unreadSince(): number | null {
    return this.#decompressor?.unreadSince ?? null;
  }

  shed(): void {
    if (this.#closed || this.#failed) return;
    this.#fail('overload');
    this.#framer = this.#whole = this.#first = null;
    this.#decompressor?.destroy();
  }

  push(chunk: Buffer, arrivedAt: number): void {
    this.#decompressor?.push(chunk, arrivedAt);
  }

  end(clean: boolean, done: () => void): void {
    const finish = (): void => {
      try {
        if (!this.#closed) this.#readEnd(clean && !this.#failed);
      } catch {
        this.#fail('internal');
      }
      this.#closed = true;
      done();
    };
    if (this.#decompressor) this.#decompressor.end(finish);
    else finish();
  }

  destroy(): void {
    this.#closed = true;
    this.#whole = null;
    this.#decompressor?.destroy();
  }

  errorEvent(error: ProxyError, userAgent = ''): Buffer | null {
    const framing = this.#framing;
    if (framing === 'audio' || framing === 'whole' || !this.#streaming || this.unreadable) return null;
    if (this.#reply.ended || this.#decompressor?.compressed || this.#opening?.midLine) return null;
    const { dialect, path } = this.#options;
    if (dialect.missesErrorEvents?.({ path, userAgent })) return null;
    const { name, data } = dialect.errorEvent?.(error, this.#events.count) ?? {
      data: dialect.errorBody(error),
    };
    return (this.#framer ?? framerFor(framing, this.#events)).encodeFailure(JSON.stringify(data), name);
  }

  #read(chunk: Buffer, arrivedAt: number): void {
    if (this.#closed || this.#failed || chunk.length === 0) return;
    this.#events.arrivedAt = arrivedAt;
    try {
      if (this.#opening === null) this.#feed(chunk);
      else this.#open(this.#opening, chunk);
    } catch {
      this.#fail('internal');
    }
  }

  #feed(chunk: Buffer): void {
    if (this.#framer) {
      const before = this.#events.count;
      this.#framer.push(chunk);
      this.#bytesSinceEvent = this.#events.count === before ? this.#bytesSinceEvent + chunk.length : 0;
    } else if (this.#framing === 'audio') {
      this.#options.listener.event(this.#events.arrivedAt);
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
    const { dialect, facts } = this.#options;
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
      this.#frame(guess === 'audio' || guess === 'whole' ? 'sse' : guess);
      this.#events.junk();
    }
    this.#feed(bytes);
  }

  #frame(framing: EventFraming): void {
    this.#framing = framing;
    this.#framer = framerFor(framing, this.#events);
  }

  #readEnd(clean: boolean): void {
    const { dialect, status, listener } = this.#options;
    if (clean && this.#opening?.blank === false) this.#begin('other', this.#opening.bytes);
    if (clean) this.#framer?.end();
    const cutShort = this.#whole?.cutShort ?? this.#framer?.midEvent ?? false;
    const document = this.#whole?.take() ?? this.#first?.document;
    const ending = new ReplyEnding(this.#options, this.#reply);
    this.#whole = null;
    this.#events.end();
    if (status >= 300) {
      ending.refusal(document?.value);
    } else if (document && (document.value !== undefined || !cutShort)) {
      listener.event(this.#events.arrivedAt);
      ending.whole(document, clean);
    } else if (this.unreadable) {
      // A format that we do not know is no failure, and has been counted.
    } else if (this.#events.recognised || this.#reply.ended || this.#framing === 'audio') {
      if (clean && this.#framing === 'audio') this.#reply.terminal();
      ending.stream(clean, this.#events.sawJunk);
    } else if (clean && cutShort) {
      listener.unanswered('unfinished');
    } else if (clean && !this.#reply.answered) {
      // The transcript of silence is an empty text.
      if (dialect.body !== 'text' || /json|html|event-stream/.test(this.#contentType)) ending.empty();
    }
  }

  #fail(reason: UnmeasuredReason): void {
    this.#failed = true;
    this.#options.losses.unmeasured(reason);
  }
}
