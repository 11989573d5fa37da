// WebSocket frames (RFC 6455). The parser in `ws` unmasks in place, holds whole messages and does not say where a
// frame ends, so it cannot read bytes that are also being forwarded.
import { randomBytes } from 'node:crypto';

const FINAL = 0x80;
const COMPRESSED = 0x40;
const UNKNOWN_EXTENSIONS = 0x30;
const MASKED = 0x80;
const OPCODE = { continuation: 0, text: 1, binary: 2, close: 8, pong: 10 } as const;
const MASK_BYTES = 4;
const MAX_HEADER_BYTES = 14;
const MAX_CONTROL_BYTES = 125;

export const CLOSE_CODE = { normal: 1000, goingAway: 1001, none: 1005, internalError: 1011 } as const;

/** A part of a text or binary message, as it lies in the chunk that was forwarded. */
export interface MessagePiece {
  bytes: Buffer;
  /** Turned so that its first byte goes with the first of `bytes`. */
  mask: Buffer | null;
  compressed: boolean;
  last: boolean;
}

export interface FrameReaderListener {
  piece(piece: MessagePiece): void;
  closeFrame(code: number): void;
  /** The bytes are not frames that we know. Nothing follows. */
  lost(): void;
}

/** Follows one direction of a socket, with the same result wherever its chunks were cut. It never changes a chunk. */
export class FrameReader {
  readonly #listener: FrameReaderListener;
  readonly #header = Buffer.alloc(MAX_HEADER_BYTES);
  #headerBytes = 0;
  /** Null until the frame's header is whole. */
  #payloadBytes: number | null = null;
  #payloadRead = 0;
  #message: 'none' | 'plain' | 'compressed' = 'none';
  #closeCode = 0;
  #state: 'open' | 'closed' | 'lost' = 'open';

  constructor(listener: FrameReaderListener) {
    this.#listener = listener;
  }

  /** A frame of ours could follow what has been read, without landing inside another frame or message. */
  get betweenMessages(): boolean {
    return this.#state === 'open' && this.#headerBytes === 0 && this.#message === 'none';
  }

  push(chunk: Buffer): void {
    let offset = 0;
    while (offset < chunk.length && this.#state === 'open') {
      if (this.#payloadBytes === null) {
        this.#header[this.#headerBytes++] = chunk.readUInt8(offset++);
        if (this.#headerBytes === headerLength(this.#header)) this.#beginFrame();
      } else {
        const part = chunk.subarray(offset, offset + this.#payloadBytes - this.#payloadRead);
        offset += part.length;
        this.#readPayload(part);
      }
    }
  }

  /** From here on nothing is read, and no place is known to be between messages. */
  giveUp(): void {
    this.#state = 'lost';
  }

  #beginFrame(): void {
    const first = this.#header.readUInt8(0);
    const opcode = first & 0x0f;
    const length = payloadLength(this.#header);
    const valid =
      opcode >= OPCODE.close
        ? opcode <= OPCODE.pong && length <= MAX_CONTROL_BYTES
        : opcode <= OPCODE.binary && (opcode === OPCODE.continuation) === (this.#message !== 'none');
    if (!valid || first & UNKNOWN_EXTENSIONS || !Number.isSafeInteger(length)) {
      this.giveUp();
      this.#listener.lost();
      return;
    }
    if (opcode === OPCODE.text || opcode === OPCODE.binary)
      this.#message = first & COMPRESSED ? 'compressed' : 'plain';
    this.#payloadBytes = length;
    this.#payloadRead = 0;
    if (length === 0) this.#readPayload(Buffer.alloc(0));
  }

  #readPayload(part: Buffer): void {
    const first = this.#header.readUInt8(0);
    const opcode = first & 0x0f;
    const position = this.#payloadRead;
    const mask = this.#header.readUInt8(1) & MASKED ? this.#maskAt(position) : null;
    this.#payloadRead += part.length;
    const frameEnds = this.#payloadRead === this.#payloadBytes;
    if (frameEnds) {
      this.#payloadBytes = null;
      this.#headerBytes = 0;
    }
    if (opcode === OPCODE.close) {
      const codeBytes = withMask(part.subarray(0, Math.max(0, 2 - position)), mask);
      for (const byte of codeBytes) this.#closeCode = (this.#closeCode << 8) | byte;
      if (!frameEnds) return;
      this.#state = 'closed';
      this.#listener.closeFrame(this.#payloadRead < 2 ? CLOSE_CODE.none : this.#closeCode);
    } else if (opcode < OPCODE.close) {
      const compressed = this.#message === 'compressed';
      const last = frameEnds && (first & FINAL) !== 0;
      if (last) this.#message = 'none';
      this.#listener.piece({ bytes: part, mask, compressed, last });
    }
  }

  #maskAt(position: number): Buffer {
    const start = this.#headerBytes - MASK_BYTES;
    return Buffer.from(
      [0, 1, 2, 3].map((index) => this.#header.readUInt8(start + ((position + index) % MASK_BYTES))),
    );
  }
}

/** Its second byte tells a header's length. No header is shorter than that, so a stale one does no harm. */
function headerLength(header: Buffer): number {
  const second = header.readUInt8(1);
  const length = second & 0x7f;
  return 2 + (length === 127 ? 8 : length === 126 ? 2 : 0) + (second & MASKED ? MASK_BYTES : 0);
}

function payloadLength(header: Buffer): number {
  const length = header.readUInt8(1) & 0x7f;
  if (length === 127) return Number(header.readBigUInt64BE(2));
  return length === 126 ? header.readUInt16BE(2) : length;
}

/** Masking and unmasking are the same step. It works on a copy. */
export function withMask(bytes: Buffer, mask: Buffer | null): Buffer {
  if (mask === null) return bytes;
  const copy = Buffer.from(bytes);
  for (let at = 0; at < copy.length; at++) copy[at] = (copy[at] ?? 0) ^ (mask[at % MASK_BYTES] ?? 0);
  return copy;
}

/** A server's message of under 64 KB. It is not compressed, which is allowed on a socket where others are. */
export function textFrame(text: string): Buffer {
  const payload = Buffer.from(text);
  const { length } = payload;
  const lengthBytes = length < 126 ? [length] : [126, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([FINAL | OPCODE.text, ...lengthBytes]), payload]);
}

/** `reason` is ASCII, and is cut to fit. Only a client masks its frames. */
export function closeFrame(code: number, reason: string, sender: 'client' | 'server'): Buffer {
  const whole = Buffer.concat([Buffer.from([code >> 8, code & 0xff]), Buffer.from(reason)]);
  const payload = whole.subarray(0, MAX_CONTROL_BYTES);
  const mask = sender === 'client' ? randomBytes(MASK_BYTES) : null;
  const header = [FINAL | OPCODE.close, payload.length | (mask ? MASKED : 0), ...(mask ?? [])];
  return Buffer.concat([Buffer.from(header), withMask(payload, mask)]);
}
