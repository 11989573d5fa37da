// https://smithy.io/2.0/aws/amazon-eventstream.html
import { crc32 } from 'node:zlib';
import { type FrameListener, Framer } from './framer.ts';
import type { JsonDocument } from './json-reader.ts';

const PRELUDE_BYTES = 12;
const CHECKSUM_BYTES = 4;
/** The format's own limit. */
const MAX_HEADER_BYTES = 128 * 1024;
/** Its place among a frame's parts: after the prelude and the headers, and before the checksum. */
const PAYLOAD = 2;
const STRING_TYPE = 7;
/** The size of a header's value by its type; null where two bytes of length come first. */
const VALUE_BYTES = [0, 0, 1, 2, 4, 8, null, null, 8, 16];

/** Bedrock's binary frames. A payload goes to the JSON reader as it arrives. */
export class AwsEventStreamFramer extends Framer<FrameListener> {
  /** How much of the frame has come, and where its parts end: the prelude, and once that is read all the others. */
  #position = 0;
  #ends = [PRELUDE_BYTES];
  /** The prelude and the headers so far, a character for each byte. */
  #head = '';

  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      const part = this.#ends.findIndex((end) => end > this.#position);
      // A prelude that made no sense has no parts after it.
      if (part < 0) return;
      const end = Math.min(at + (this.#ends[part] ?? 0) - this.#position, chunk.length);
      if (part < PAYLOAD) this.#head += chunk.toString('latin1', at, end);
      else if (part === PAYLOAD) this.json.push(chunk, at, end);
      this.#position += end - at;
      at = end;
      if (this.#position === PRELUDE_BYTES) this.#readPrelude(Buffer.from(this.#head, 'latin1'));
      else if (this.#position === this.#ends.at(-1)) this.#dispatch(this.json.take());
    }
  }

  get midEvent(): boolean {
    return this.#position > 0;
  }

  end(): void {}

  encodeFailure(json: string): Buffer | null {
    if (this.midEvent) return null;
    const headers = Buffer.concat([
      encodeHeader(':message-type', 'exception'),
      encodeHeader(':exception-type', 'modelStreamErrorException'),
      encodeHeader(':content-type', 'application/json'),
    ]);
    const payload = Buffer.from(json);
    const total = PRELUDE_BYTES + headers.length + payload.length + CHECKSUM_BYTES;
    const prelude = withChecksum(uint32(total), uint32(headers.length));
    return withChecksum(prelude, headers, payload);
  }

  #readPrelude(prelude: Buffer): void {
    const [frameBytes, headerBytes] = [prelude.readUInt32BE(0), prelude.readUInt32BE(4)];
    const [headersEnd, payloadEnd] = [PRELUDE_BYTES + headerBytes, frameBytes - CHECKSUM_BYTES];
    const intact = crc32(prelude.subarray(0, 8)) === prelude.readUInt32BE(8);
    if (intact && headerBytes <= MAX_HEADER_BYTES && payloadEnd >= headersEnd)
      this.#ends.push(headersEnd, payloadEnd, frameBytes);
    else this.listener.lost();
  }

  #dispatch(document: JsonDocument): void {
    const headers = readHeaders(this.#head.slice(PRELUDE_BYTES));
    this.#position = 0;
    this.#ends = [PRELUDE_BYTES];
    this.#head = '';
    const messageType = headers.get(':message-type');
    const name = headers.get(':event-type') ?? '';
    if (messageType === 'exception' || messageType === 'error') {
      this.listener.exception(headers.get(':exception-type') ?? headers.get(':error-code') ?? messageType);
    } else {
      this.listener.payload(name === 'chunk' ? this.#unwrap(document) : document, name);
    }
  }

  /** A `chunk` holds the model's own JSON in base64. */
  #unwrap({ value, trimmed }: JsonDocument): JsonDocument {
    const bytes = typeof value === 'object' && value !== null && 'bytes' in value ? value.bytes : null;
    if (trimmed || typeof bytes !== 'string') return { value: undefined, trimmed };
    this.json.push(Buffer.from(bytes, 'base64'));
    return this.json.take();
  }
}

/** The string headers. Others are stepped over. */
function readHeaders(bytes: string): Map<string, string> {
  const headers = new Map<string, string>();
  let at = 0;
  while (at < bytes.length) {
    const typeAt = at + 1 + bytes.charCodeAt(at);
    const type = bytes.charCodeAt(typeAt);
    const fixed = VALUE_BYTES[type];
    if (fixed === undefined) break;
    const end = typeAt + 1 + (fixed ?? 2 + bytes.charCodeAt(typeAt + 1) * 256 + bytes.charCodeAt(typeAt + 2));
    if (type === STRING_TYPE) headers.set(bytes.slice(at + 1, typeAt), bytes.slice(typeAt + 3, end));
    at = end;
  }
  return headers;
}

/** For names and values under 256 bytes. */
function encodeHeader(name: string, value: string): Buffer {
  const code = String.fromCharCode;
  return Buffer.from(code(name.length) + name + code(STRING_TYPE, 0, value.length) + value, 'latin1');
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function withChecksum(...parts: Buffer[]): Buffer {
  const bytes = Buffer.concat(parts);
  return Buffer.concat([bytes, uint32(crc32(bytes))]);
}
