import type { Transform } from 'node:stream';
import zlib from 'node:zlib';
import type { UnmeasuredReason } from '../../core/sink.ts';

/** Compressed bytes that may wait for the decoder. The relay is never slowed down for it. */
const MAX_BACKLOG_BYTES = 32 * 1024 * 1024;
/** Separate arrivals that may wait. */
const MAX_BACKLOG_BATCHES = 16_384;
/** Chunks that arrived together are decoded together, up to this many bytes. */
const BATCH_BYTES = 16 * 1024;
/** A body may grow to this size plus `MAX_RATIO` times its own; past that it is taken for a bomb. */
const FREE_OUTPUT_BYTES = 64 * 1024 * 1024;
const MAX_RATIO = 100;

/** With these, a stream that was cut short gives what it has and no error. */
const ZLIB_OPTIONS = { finishFlush: zlib.constants.Z_SYNC_FLUSH };
const BROTLI_OPTIONS = { finishFlush: zlib.constants.BROTLI_OPERATION_FLUSH };

interface Encoding {
  create(firstByte: number): Transform;
  /** The most of its output that a decoder remembers. */
  windowBytes: number;
}

/** Node has zstd from 22.15. */
const { createZstdDecompress } = zlib as { createZstdDecompress?: () => Transform };

/** Some servers leave out the zlib header, whose low four bits are always 8. */
function createInflater(firstByte: number): Transform {
  return (firstByte & 0x0f) === 8 ? zlib.createInflate(ZLIB_OPTIONS) : zlib.createInflateRaw(ZLIB_OPTIONS);
}

const GZIP: Encoding = { create: () => zlib.createGunzip(ZLIB_OPTIONS), windowBytes: 2 ** 15 };

const ENCODINGS = new Map<string, Encoding | undefined>([
  ['gzip', GZIP],
  ['x-gzip', GZIP],
  ['deflate', { create: createInflater, windowBytes: 2 ** 15 }],
  ['br', { create: () => zlib.createBrotliDecompress(BROTLI_OPTIONS), windowBytes: 2 ** 24 }],
  ['zstd', createZstdDecompress && { create: () => createZstdDecompress(), windowBytes: 2 ** 27 }],
]);

export interface DecodedListener {
  /** `arrivedAt` is that of the compressed chunk which these bytes came from. */
  data(chunk: Buffer, arrivedAt: number): void;
  /** Called at most once; no data follows. */
  failed(reason: UnmeasuredReason): void;
  /** Follows whatever a compressed body gives some time after its `push`: data, a failure or its end. */
  decoded?(): void;
}

/** Undoes a content encoding on a copy of a body. */
export interface Decompressor {
  readonly compressed: boolean;
  readonly keptBytes: number;
  /** When the oldest bytes that are still to be decoded arrived. */
  readonly unreadSince: number | null;
  push(chunk: Buffer, arrivedAt: number): void;
  /** Calls `done` once everything has been delivered, or never will be. */
  end(done: () => void): void;
  destroy(): void;
}

/** Null for an encoding that this Node cannot read. */
export function decompressorFor(header: string | undefined, listener: DecodedListener): Decompressor | null {
  const encoding = header?.trim().toLowerCase() || 'identity';
  if (encoding === 'identity') {
    return {
      compressed: false,
      keptBytes: 0,
      unreadSince: null,
      push: listener.data,
      end: (done) => done(),
      destroy: () => {},
    };
  }
  const known = ENCODINGS.get(encoding);
  return known ? new ZlibDecompressor(known, listener) : null;
}

class ZlibDecompressor implements Decompressor {
  readonly compressed = true;
  readonly #encoding: Encoding;
  readonly #listener: DecodedListener;
  #decoder: Transform | null = null;
  /** One batch is decoded at a time, so that its output gets its arrival time. */
  readonly #waiting: { chunk: Buffer; arrivedAt: number }[] = [];
  #backlogBytes = 0;
  #allowedBytes = FREE_OUTPUT_BYTES;
  #outputBytes = 0;
  #stopped = false;
  #done: (() => void) | null = null;

  constructor(encoding: Encoding, listener: DecodedListener) {
    this.#encoding = encoding;
    this.#listener = listener;
  }

  get keptBytes(): number {
    if (this.#stopped) return 0;
    const windowBytes = Math.min(this.#outputBytes, this.#encoding.windowBytes);
    return this.#backlogBytes + windowBytes + (this.#decoder ? zlib.constants.Z_DEFAULT_CHUNK : 0);
  }

  get unreadSince(): number | null {
    return this.#waiting[0]?.arrivedAt ?? null;
  }

  push(chunk: Buffer, arrivedAt: number): void {
    if (this.#stopped || chunk.length === 0) return;
    this.#backlogBytes += chunk.length;
    this.#allowedBytes += chunk.length * MAX_RATIO;
    const last = this.#waiting.length > 1 ? this.#waiting.at(-1) : undefined;
    if (this.#backlogBytes > MAX_BACKLOG_BYTES || this.#waiting.length >= MAX_BACKLOG_BATCHES) {
      this.#fail('oversized');
    } else if (last?.arrivedAt === arrivedAt && last.chunk.length + chunk.length <= BATCH_BYTES) {
      last.chunk = Buffer.concat([last.chunk, chunk]);
    } else if (this.#waiting.push({ chunk, arrivedAt }) === 1) {
      this.#decodeNext();
    }
  }

  end(done: () => void): void {
    this.#done = done;
    if (this.#waiting.length === 0) this.destroy();
  }

  destroy(): void {
    this.#stopped = true;
    this.#waiting.length = 0;
    this.#decoder?.destroy();
    const done = this.#done;
    this.#done = null;
    done?.();
  }

  #decodeNext(): void {
    const next = this.#waiting[0];
    if (!next) {
      if (this.#done) this.destroy();
      return;
    }
    this.#decoder ??= this.#createDecoder(next.chunk);
    this.#decoder.write(next.chunk, (error) => {
      if (error) return this.#fail('encoding');
      this.#backlogBytes -= this.#waiting.shift()?.chunk.length ?? 0;
      this.#decodeNext();
      if (this.#stopped) this.#listener.decoded?.();
    });
  }

  #createDecoder(first: Buffer): Transform {
    return this.#encoding
      .create(first.readUInt8(0))
      .on('data', (chunk: Buffer) => this.#onOutput(chunk))
      .on('error', () => this.#fail('encoding'));
  }

  #onOutput(chunk: Buffer): void {
    const source = this.#waiting[0];
    this.#outputBytes += chunk.length;
    if (this.#outputBytes > this.#allowedBytes) {
      this.#fail('oversized');
    } else if (source) {
      this.#listener.data(chunk, source.arrivedAt);
      this.#listener.decoded?.();
    }
  }

  #fail(reason: UnmeasuredReason): void {
    if (this.#stopped) return;
    this.#listener.failed(reason);
    this.destroy();
    this.#listener.decoded?.();
  }
}
