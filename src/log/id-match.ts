// From what someone pasted to the lines that it means.

export interface SoughtId {
  /** In lower case. Any one will do. */
  spellings: readonly string[];
  /** The start of an id is enough. */
  isPrefix?: boolean;
  /** Only the ids of one request count, and not those of its trace or task. */
  ownOnly?: boolean;
}

type IdField = 'id' | 'providerRequestId' | 'responseId' | 'traceId' | 'task';

export interface Identified extends Partial<Record<IdField, string | null>> {
  attempts?: readonly { providerRequestId: string | null }[];
}

/** Where an id can stand in a longer text, the surest first. */
const PLACES = [
  // A link to the page.
  /[#&]id=([^&\s]+)/,
  // Our own id, as in a whole ticket or a line of the terminal or the log.
  /(?:^|[\s"'=:])([0-7][\dA-HJKMNP-TV-Z]{25})(?:$|[\s"',])/i,
  // A traceparent.
  /\b[\da-f]{2}-([\da-f]{32})-[\da-f]{16}-/i,
  // A header as curl prints it, a field of JSON, or a line of a ticket.
  /(?:id|-task)["']?\s*[:=]\s*["']?([^"',\r\n]+)/i,
  /request id (\S+)/i,
];

export function bareId(pasted: string): string {
  const text = pasted.trim();
  const inner = PLACES.map((place) => place.exec(text)?.[1]).find(Boolean) ?? text;
  return inner.replace(/^[\s"'`“‘<([]+|[\s"'`”’>)\],.;]+$/g, '') || text;
}

/** The text as it came is among them, since a task's name can hold anything. */
export function spellingsOf(pasted: string): string[] {
  return [...new Set([pasted.toLowerCase(), bareId(pasted).toLowerCase()])].filter(Boolean);
}

export function idTest({ spellings, isPrefix, ownOnly }: SoughtId): (line: Identified) => boolean {
  const isSought = (id: string): boolean =>
    spellings.some((text) => (isPrefix ? id.slice(0, text.length) : id).toLowerCase() === text);
  return (line) => idsOf(line, ownOnly).some(isSought);
}

/** What a line can be found by. */
export function idsOf(line: Identified, ownOnly = false): string[] {
  const { id, providerRequestId, responseId, traceId, task, attempts = [] } = line;
  const ofAttempts = attempts.map((attempt) => attempt.providerRequestId);
  const ids = [id, providerRequestId, responseId, ...ofAttempts, ...(ownOnly ? [] : [traceId, task])];
  return ids.filter((one): one is string => !!one);
}
