// What a request takes for granted that its provider has kept, and that another provider would not know.
import type { StoredState } from '../core/conversation.ts';
import { type Fields, fields, oneOrMany, text } from './dialects/values.ts';

const STORED_MEMBERS = ['conversation', 'conversation_id', 'container', 'cachedContent', 'cached_content'];
/** Items that only the provider which wrote them can look up or decrypt. */
const REPLY_ITEMS = new Set<unknown>(['item_reference', 'reasoning', 'compaction']);
/** A tool's result in a message is the deepest place for a file. */
const MAX_DEPTH = 2;

/** The messages of a body, each followed by the blocks in it. */
export function partsOf(body: Fields): Fields[] {
  const parts: Fields[] = [];
  const collect = (items: unknown, depth: number): void => {
    for (const item of oneOrMany(items)) {
      const part = fields(item);
      parts.push(part);
      const inner = part.content ?? part.parts ?? part.output;
      if (Array.isArray(inner) && depth < MAX_DEPTH) collect(inner, depth + 1);
    }
  };
  collect(body.input ?? body.messages ?? body.contents, 0);
  return parts;
}

/** `parts` are those of `body`. */
export function storedStateOf(body: Fields, parts: readonly Fields[]): StoredState {
  const uploaded =
    STORED_MEMBERS.some((name) => body[name]) ||
    fields(body.prompt).id ||
    oneOrMany(body.tools).some((tool) => fields(tool).vector_store_ids || text(fields(tool).container)) ||
    parts.some(namesFile);
  if (uploaded) return 'uploads';
  return parts.some(({ type }) => REPLY_ITEMS.has(type)) ? 'replies' : 'none';
}

function namesFile(part: Fields): boolean {
  const { fileUri, file_uri: uri = fileUri } = fields(part.fileData ?? part.file_data);
  return Boolean(part.file_id ?? fields(part.file ?? part.source).file_id) || text(uri).includes('/files/');
}
