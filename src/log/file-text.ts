import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { decoderFor } from '../core/encoding.ts';

const CHUNK_BYTES = 64 * 1024;

/**
 * A file's text in pieces. Gzip is told by the first bytes and not by the name.
 * The file is read once from its start, so it may be a pipe.
 */
export async function* textOf(path: string, onBytes?: (count: number) => void): AsyncGenerator<string> {
  let decoder: ReturnType<typeof decoderFor> | undefined;
  for await (const bytes of unpacked(createReadStream(path, { highWaterMark: CHUNK_BYTES }), onBytes)) {
    decoder ??= decoderFor(bytes);
    yield decoder.decode(bytes, { stream: true });
  }
}

async function* unpacked(
  file: AsyncIterable<Buffer>,
  onBytes?: (count: number) => void,
): AsyncGenerator<Buffer> {
  const chunks = file[Symbol.asyncIterator]();
  const first = await chunks.next();
  if (first.done) return;
  async function* whole(): AsyncGenerator<Buffer> {
    try {
      for (let next = first; !next.done; next = await chunks.next()) {
        onBytes?.(next.value.length);
        yield next.value;
      }
    } finally {
      await chunks.return?.();
    }
  }
  const isGzip = first.value[0] === 0x1f && first.value[1] === 0x8b;
  // A file that was cut short still gives all that it holds, and a fault reaches the loop that reads it.
  yield* isGzip ? pipeline(whole(), createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) : whole();
}
