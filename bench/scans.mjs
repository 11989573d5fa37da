// tailspan's two innermost loops, with nothing built or kept. Each function makes the listener for one body's chunks.
import { EncodedText } from '../dist/core/encoded-text.js';
import { HashSum } from '../dist/measure/text-hash.js';
import { JsonNesting } from '../dist/protocols/wire/json-nesting.js';

/** Follows quotes and brackets, without which no member can be found. */
export function nestingScan() {
  const nesting = new JsonNesting();
  return (chunk) => {
    for (let at = 0; at >= 0 && at < chunk.length; ) at = nesting.findEnd(chunk, at, chunk.length);
  };
}

/** Also hashes, as inferring a task takes. */
export function hashingScan() {
  const follow = nestingScan();
  const hash = new HashSum();
  return (chunk) => {
    follow(chunk);
    hash.add(new EncodedText('structure', chunk, 0, chunk.length, chunk.length), 0);
  };
}
