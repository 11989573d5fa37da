import type { UnmeasuredReason } from '../../core/sink.ts';
import { REQUEST_PLAN } from '../request-shape.ts';
import { Decompressor } from '../wire/decompress.ts';
import { type JsonDocument, JsonReader } from '../wire/json-reader.ts';
import { REPLY_PLAN } from '../wire/reply-shape.ts';
import { type MessagePiece, withMask } from './frames.ts';

/** A sender leaves this off the end of each compressed message (RFC 7692). */
const DEFLATE_TAIL = Buffer.from([0x00, 0x00, 0xff, 0xff]);

export type SocketSide = 'client' | 'server';

export interface MessageListener {
  /** Its first byte arrived at `beganAt`. */
  message(from: SocketSide, document: JsonDocument, beganAt: number): void;
  failed(reason: UnmeasuredReason): void;
}

/** Turns the pieces that one side sends into JSON messages. */
export class MessageReader {
  readonly #from: SocketSide;
  readonly #listener: MessageListener;
  readonly #json: JsonReader;
  /** One for all messages, since each may refer back to those before it. */
  readonly #inflater: Decompressor;
  #beganAt: number | null = null;

  constructor(from: SocketSide, listener: MessageListener) {
    this.#from = from;
    this.#listener = listener;
    this.#json = new JsonReader(from === 'client' ? REQUEST_PLAN : REPLY_PLAN);
    this.#inflater = new Decompressor('permessage-deflate', {
      data: (bytes) => this.#json.push(bytes),
      failed: (reason) => listener.failed(reason),
    });
  }

  get keptBytes(): number {
    return this.#json.keptBytes + this.#inflater.keptBytes;
  }

  push({ bytes, mask, compressed, last }: MessagePiece, at: number): void {
    const beganAt = this.#beganAt ?? at;
    const plain = withMask(bytes, mask);
    const input = compressed && last ? Buffer.concat([plain, DEFLATE_TAIL]) : plain;
    if (compressed) this.#inflater.push(input, at);
    else this.#json.push(input);
    if (compressed && last) this.#inflater.restartIfEnded(input);
    this.#beganAt = last ? null : beganAt;
    if (last) this.#listener.message(this.#from, this.#json.take(), beganAt);
  }

  stop(): void {
    this.#inflater.stop();
    this.#json.discard();
  }
}
