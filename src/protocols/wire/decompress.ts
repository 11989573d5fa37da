// Node's own decoders answer later, from another thread. minizlib drives the same ones in step with each read.
import zlib from 'node:zlib';
import { BrotliDecompress, Gunzip, Inflate, InflateRaw, ZstdDecompress } from 'minizlib';
import type { UnmeasuredReason } from '../../core/sink.ts';
import { errorCode } from '../../core/text.ts';

/**
 * Decoding takes the event loop's time, so no more than this may come at once. The allowance grows back with each
 * byte and each millisecond, faster than real traffic spends it. What outruns it is taken for a bomb.
 */
const MAX_BURST_BYTES = 8 * 1024 * 1024;
const MAX_RATIO = 100;
const BYTES_PER_MS = 1024;
/** A decoder's tables and buffers. */
const DECODER_BYTES = 32 * 1024;

/** Each with the most of its output that a decoder remembers. Node has zstd from 22.15. */
const ENCODINGS = new Map([
  ['gzip', { Decoder: Gunzip, windowBytes: 2 ** 15 }],
  ['x-gzip', { Decoder: Gunzip, windowBytes: 2 ** 15 }],
  ['deflate', { Decoder: Inflate, windowBytes: 2 ** 15 }],
  ['permessage-deflate', { Decoder: InflateRaw, windowBytes: 2 ** 15 }],
  ['br', { Decoder: BrotliDecompress, windowBytes: 2 ** 24 }],
  ['zstd', 'ZstdDecompress' in zlib ? { Decoder: ZstdDecompress, windowBytes: 2 ** 27 } : undefined],
]);

export interface DecodedListener {
  data(chunk: Buffer): void;
  /** Called at most once; no data follows. */
  failed(reason: UnmeasuredReason): void;
}

/** Undoes a content encoding on a copy of a body. */
export class Decompressor {
  readonly compressed: boolean;
  readonly #encoding: string;
  readonly #listener: DecodedListener;
  #decoder: Gunzip | BrotliDecompress | ZstdDecompress | null = null;
  #allowedBytes = MAX_BURST_BYTES;
  #pushedAt = 0;
  #outputBytes = 0;
  #stopped = false;

  constructor(header: string | undefined, listener: DecodedListener) {
    this.#encoding = header?.trim().toLowerCase() || 'identity';
    this.#listener = listener;
    this.compressed = this.#encoding !== 'identity';
    if (this.compressed && !ENCODINGS.get(this.#encoding)) this.#fail('encoding');
  }

  get keptBytes(): number {
    if (this.#decoder === null) return 0;
    return DECODER_BYTES + Math.min(this.#outputBytes, ENCODINGS.get(this.#encoding)?.windowBytes ?? 0);
  }

  push(chunk: Buffer, arrivedAt: number): void {
    if (this.#stopped || chunk.length === 0) return;
    if (this.compressed) this.#decode(chunk, arrivedAt);
    else this.#listener.data(chunk);
  }

  /** A WebSocket's message may end with a final block, after which a decoder leaves some of the last chunk unread. */
  restartIfEnded(lastChunk: Buffer): void {
    if ((this.#decoder?.handle?.bytesWritten ?? lastChunk.length) < lastChunk.length) this.#decoder?.reset();
  }

  stop(): void {
    this.#stopped = true;
    this.#decoder?.close();
    this.#decoder = null;
  }

  #decode(chunk: Buffer, arrivedAt: number): void {
    const earnedBytes = chunk.length * MAX_RATIO + (arrivedAt - this.#pushedAt) * BYTES_PER_MS;
    this.#allowedBytes = Math.min(this.#allowedBytes + earnedBytes, MAX_BURST_BYTES);
    this.#pushedAt = arrivedAt;
    if (this.#decoder === null) {
      // Some servers leave out the zlib header, whose low four bits are always 8.
      const isRaw = this.#encoding === 'deflate' && (chunk.readUInt8(0) & 0x0f) !== 8;
      const Decoder = (isRaw ? null : ENCODINGS.get(this.#encoding)?.Decoder) ?? InflateRaw;
      this.#decoder = new Decoder({ maxOutputLength: MAX_BURST_BYTES } as object);
      this.#decoder.on('data', (output) => this.#onOutput(output));
      this.#decoder.on('error', (error) =>
        this.#fail(errorCode(error) === 'ERR_BUFFER_TOO_LARGE' ? 'oversized' : 'encoding'),
      );
    }
    this.#decoder.write(chunk);
  }

  #onOutput(chunk: Buffer): void {
    this.#outputBytes += chunk.length;
    this.#allowedBytes -= chunk.length;
    if (this.#allowedBytes < 0) this.#fail('oversized');
    else if (!this.#stopped) this.#listener.data(chunk);
  }

  #fail(reason: UnmeasuredReason): void {
    if (this.#stopped) return;
    this.stop();
    this.#listener.failed(reason);
  }
}
