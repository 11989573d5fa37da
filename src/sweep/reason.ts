// A provider's own words for a failure, made safe to print.
import { printable } from '../core/text.ts';

const MAX_REASON_LENGTH = 400;
/** A word that shares this many characters in a row with the key is taken for a part of it. */
const KEY_FRAGMENT_LENGTH = 8;
const HIDDEN = '[key]';

/** `body` is an error reply, or the start of a stream that may hold an error event. */
export function reasonOf(body: string, key: string | null): string {
  const events = body.split('\n').flatMap((line) => /^data: ?(.*"error".*)/.exec(line)?.[1] ?? []);
  const message = messageOf(events.at(-1) ?? body);
  // Hidden before it is shortened, or the cut could leave half a key.
  const text = hideKey(message, key).replace(/\s+/g, ' ').trim();
  return printable(text.length > MAX_REASON_LENGTH ? `${text.slice(0, MAX_REASON_LENGTH)}…` : text);
}

/** Providers echo a key whole, shortened, masked (`sk-ab***yz`) or escaped. */
export function hideKey(text: string, key: string | null): string {
  if (key === null) return text;
  const size = Math.min(KEY_FRAGMENT_LENGTH, key.length);
  const fragments = Array.from({ length: key.length - size + 1 }, (_, at) => key.slice(at, at + size));
  const hide = (word: string): string =>
    word.includes('***') || fragments.some((fragment) => word.includes(fragment)) ? HIDDEN : word;
  return text.replaceAll(key, HIDDEN).replace(/[^\s"',:]+/g, hide);
}

function messageOf(text: string): string {
  try {
    const parsed = JSON.parse(text);
    const body = Array.isArray(parsed) ? parsed[0] : parsed;
    const message = body.error?.message ?? body.message ?? body.detail ?? body.error ?? body;
    if (typeof message !== 'string') return JSON.stringify(message);
    return typeof body.error?.code === 'string' ? `${message} (${body.error.code})` : message;
  } catch {
    return text;
  }
}
