import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { decoderFor } from '../core/encoding.ts';

const CHUNK_BYTES = 64 * 1024;

/**
 * A file's text in pieces. Gzip is told by the first bytes and not by the name.
 * The file is read once from its start, so it may be a pipe.
 */
export async function* textOf(path: string, onBytes?: (soFar: number) => void): AsyncGenerator<string> {
  const file = createReadStream(path, { highWaterMark: CHUNK_BYTES });
  await once(file, 'readable');
  const start: Buffer | null = file.read();
  if (start === null) return;
  file.unshift(start);
  const isGzip = start[0] === 0x1f && start[1] === 0x8b;
  // A file that was cut short still gives all that it holds, and a fault reaches the loop that reads it.
  const unpacked = isGzip ? pipeline(file, createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) : file;
  let decoder: ReturnType<typeof decoderFor> | undefined;
  for await (const bytes of unpacked) {
    onBytes?.(file.bytesRead);
    decoder ??= decoderFor(bytes);
    yield decoder.decode(bytes, { stream: true });
  }
}
