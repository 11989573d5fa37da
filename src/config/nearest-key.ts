/** The known key that takes the fewest edits to reach, and whether it is close enough to be a slip. */
export function nearestKey(key: string, known: readonly string[]): { key: string; close: boolean } {
  const typed = simplify(key.slice(0, 64));
  const [best = { key: '', edits: Number.POSITIVE_INFINITY }] = known
    .map((candidate) => ({ key: candidate, edits: editsBetween(typed, simplify(candidate)) }))
    .sort((a, b) => a.edits - b.edits);
  return { key: best.key, close: best.edits <= Math.max(2, typed.length / 3) };
}

/** `first_token` and `First-Token` are `firstToken` in another style. */
function simplify(key: string): string {
  return key.toLowerCase().replace(/[\s_-]/g, '');
}

/** Levenshtein distance, except that one word inside the other (`baseUrl`, `url`) counts as two edits at most. */
function editsBetween(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const replace = (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1);
      next.push(Math.min(replace, (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1));
    }
    row = next;
  }
  const edits = row[b.length] ?? 0;
  return a.length > 2 && (a.includes(b) || b.includes(a)) ? Math.min(edits, 2) : edits;
}
