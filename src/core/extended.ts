/**
 * `{ ...base, ...more }`, for the request path. Node 20 gives a copy that then gains a key a new hidden class each time,
 * which is over twenty times slower and slows whatever reads it.
 */
export function extended<Base extends object, More extends object>(base: Base, more: More): Base & More {
  return Object.assign({}, base, more);
}
