import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';

/** Why a text with a NUL in it is refused. */
export const NOT_TEXT = 'holds a NUL byte, as binary data and UTF-16 without a BOM do; save it as UTF-8';

/** A file that begins with `start` is UTF-8, or the UTF-16 that its BOM names, as PowerShell's `>` writes. */
export function decoderFor(
  start: Uint8Array,
  options?: { fatal: boolean },
): InstanceType<typeof TextDecoder> {
  return new TextDecoder(getBOMEncoding(start) ?? 'utf-8', options);
}
