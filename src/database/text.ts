// PostgreSQL refuses a NUL in any text, and an unpaired surrogate in JSON. Each becomes U+FFFD.

/** An escaped backslash is matched too, so that the letters after it are not taken for an escape. */
const REFUSED_ESCAPE = /\\\\|\\u(?:0000|d[89a-f]..)/g;

export function sqlJson(value: unknown): string {
  return JSON.stringify(value).replace(REFUSED_ESCAPE, (found) => (found === '\\\\' ? found : '\ufffd'));
}

export function sqlText(text: string): string {
  return text.replace(/[\0\p{Cs}]/gu, '\ufffd');
}
