// How a reply is cut into events. The headers give a guess, and the body's first bytes decide.
import type { Dialect } from './dialects/dialect.ts';
import { AwsEventStreamFramer } from './wire/aws-event-stream.ts';
import type { FrameListener, Framer } from './wire/framer.ts';
import { JsonSequenceFramer } from './wire/json-sequence.ts';
import { NdjsonFramer } from './wire/ndjson.ts';
import { SseFramer } from './wire/sse.ts';

const FRAMERS = {
  sse: SseFramer,
  ndjson: NdjsonFramer,
  sequence: JsonSequenceFramer,
  aws: AwsEventStreamFramer,
};

export type EventFraming = keyof typeof FRAMERS;
/** A WebSocket has cut its `messages` already. */
export type Framing = EventFraming | 'audio' | 'whole' | 'messages';

/** The status of each turn of a WebSocket. */
export const SWITCHING_PROTOCOLS = 101;

/** The guess. A request for a stream may be refused, or answered in one piece. */
export function framingOf(dialect: Dialect, status: number, contentType: string, stream: boolean): Framing {
  if (status === SWITCHING_PROTOCOLS) return 'messages';
  if (status >= 300 || status === 204) return 'whole';
  if (contentType.includes('text/event-stream')) return 'sse';
  if (contentType.includes('amazon.eventstream')) return 'aws';
  if (/ndjson|jsonl|stream\+json/.test(contentType)) return 'ndjson';
  if (dialect.body === 'audio') return /json|^text\//.test(contentType) ? 'whole' : 'audio';
  return dialect.body === 'sequence' && stream ? 'sequence' : 'whole';
}

export function isEventFraming(framing: Framing): framing is EventFraming {
  return framing in FRAMERS;
}

export function framerFor(framing: EventFraming, listener: FrameListener): Framer {
  return new FRAMERS[framing](listener);
}

/** What a body begins as. A `page` is HTML, and `other` is none of the rest. */
export type BodyShape = 'sse' | 'aws' | 'json' | 'page' | 'other';

const SSE_FIELDS = ['data:', 'event:', 'id:', 'retry:', 'error:'];
const MARKUP =
  /^<(?:!doctype|!--|\?xml|(?:html|head|body|meta|title|script|link|div|center|form|h1|p|a)[\s>])/i;
/** Enough for each of those. */
const TELLING_BYTES = 9;
/** What may come before a body proper: white space, and the three bytes of a byte order mark. */
export const BLANKS = new Set([0x20, 0x09, 0x0a, 0x0d, 0xef, 0xbb, 0xbf]);
/** A handler that returns nothing is answered for by its framework with this. */
const NULL = 'null';
const COLON = 0x3a;
const NOTHING = Buffer.alloc(0);

/** Sound can begin with any byte, so it takes more than one to prove that a body is something else. */
export function isSound(firstChunk: Buffer): boolean {
  return !/^\s*(?:<!doctype|<html|data: ?\{|event: ?\w+\.|\{\s*"\w+")/i.test(
    firstChunk.toString('latin1', 0, 32),
  );
}

/** Finds a body's shape. It steps over blanks and SSE comments, which servers send to keep any reply open. */
export class BodyOpening {
  /** The body so far, from its first byte that says something. */
  bytes: Buffer = NOTHING;
  sawComment = false;
  #inComment = false;

  get midLine(): boolean {
    return this.#inComment || this.bytes.length > 0;
  }

  get blank(): boolean {
    return this.bytes.length === 0 || this.bytes.toString().trimEnd() === NULL;
  }

  /** Null until there is enough to tell. */
  push(chunk: Buffer): BodyShape | null {
    this.bytes = this.bytes.length > 0 ? Buffer.concat([this.bytes, chunk]) : this.#withoutFiller(chunk);
    const start = this.bytes.toString('latin1', 0, TELLING_BYTES);
    if (start === '') return null;
    if (start[0] === '{' || start[0] === '[') return 'json';
    // A frame begins with its length, which is under 16 MiB.
    if (start[0] === '\0') return 'aws';
    if (SSE_FIELDS.some((field) => start.startsWith(field))) return 'sse';
    if (MARKUP.test(start)) return 'page';
    const mayGrowIntoOne =
      start[0] === '<' ||
      NULL.startsWith(start.trimEnd()) ||
      SSE_FIELDS.some((field) => field.startsWith(start));
    return mayGrowIntoOne && start.length < TELLING_BYTES ? null : 'other';
  }

  #withoutFiller(chunk: Buffer): Buffer {
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] ?? 0;
      if (this.#inComment) this.#inComment = byte !== 0x0a && byte !== 0x0d;
      else if (byte === COLON) this.#inComment = this.sawComment = true;
      else if (!BLANKS.has(byte)) return chunk.subarray(at);
    }
    return NOTHING;
  }
}
