import type { Turn } from '../../core/conversation.ts';
import { EncodedText } from '../../core/encoded-text.ts';
import { nameOf } from '../../core/text.ts';
import { fields, isFields, list, oneOrMany } from './values.ts';

const ROLES = new Map<unknown, Turn['role']>([
  ['system', 'system'],
  ['developer', 'system'],
  ['SYSTEM', 'system'],
  ['assistant', 'assistant'],
  ['model', 'assistant'],
  ['CHATBOT', 'assistant'],
  ['tool', 'tool'],
  ['function', 'tool'],
  ['TOOL', 'tool'],
]);

/** An answer is only recognised by its start, so later parts are not joined to it. */
export const ANSWER_START_LENGTH = 64;
/** Enough to find that much after blanks, and in escapes. */
const ANSWER_START_BYTES = 1024;
const MAX_DEPTH = 32;

/** Collects a request's messages as turns. A message with nothing to read gives no turn. */
export class TurnCollector {
  readonly turns: Turn[] = [];
  #role: Turn['role'] = 'user';
  #part: Turn['part'];
  #turn: Turn | null = null;

  /** Tool definitions come first, as a system turn. */
  constructor(tools?: unknown) {
    this.begin('system', 'tools');
    for (const tool of list(tools)) this.structure(tool);
  }

  get role(): Turn['role'] {
    return this.#role;
  }

  /** Starts the next message. Takes any API's name for the role. */
  begin(role: unknown, part?: Turn['part']): this {
    this.#part = part;
    this.#role = ROLES.get(role) ?? 'user';
    this.#turn = null;
    return this;
  }

  /** A string, or parts of which those with `text` count. */
  content(content: unknown): this {
    for (const part of oneOrMany(content)) this.#say(isText(part) ? part : fields(part).text);
    return this;
  }

  /** Text that the model reads but that is no answer. */
  context(text: unknown): this {
    if (isText(text) && text !== '') this.#current().texts.push(text);
    return this;
  }

  /** A structure that the model reads, such as a tool's schema or arguments. It counts as its words. */
  structure(value: unknown): this {
    return this.context(isText(value) ? value : this.#addWords('', '', value, 0));
  }

  toolCall(id: unknown, name: unknown, input: unknown): void {
    const reference = nameOf(id instanceof EncodedText ? id.decode() : id);
    if (reference !== null) this.#current().toolCallId ??= reference;
    this.context(name).structure(input);
  }

  /** Makes a user's message a tool turn. The results of tools that the provider ran stay the assistant's. */
  toolResult(content: unknown): void {
    if (this.#role !== 'assistant') this.#current().role = 'tool';
    for (const part of oneOrMany(content)) {
      if (isText(part) || isText(fields(part).text)) this.context(isText(part) ? part : fields(part).text);
      else this.structure(fields(part).json);
    }
  }

  /** Returns `words` with those of `value`. An encoded text ends them, and follows as a text of its own. */
  #addWords(words: string, space: string, value: unknown, depth: number): string {
    if (value instanceof EncodedText) {
      this.context(words).context(value);
      return '';
    }
    if (value === undefined || value === null || depth > MAX_DEPTH) return words;
    if (typeof value !== 'object') return `${words}${space}${value}`;
    let all = words;
    for (const item of list(value)) all = this.#addWords(all, ' ', item, depth + 1);
    if (!isFields(value)) return all;
    for (const name in value) {
      // Clients move their cache markers from one call to the next.
      if (name !== 'cache_control' && name !== 'cachePoint')
        all = this.#addWords(`${all} ${name}`, ' ', value[name], depth + 1);
    }
    return all;
  }

  #say(text: unknown): void {
    this.context(text);
    if (this.#role !== 'assistant' || !isText(text) || text === '') return;
    const turn = this.#current();
    const start = turn.answer ?? '';
    if (start.length < ANSWER_START_LENGTH)
      turn.answer = (start + startOf(text)).trimStart().slice(0, ANSWER_START_LENGTH);
  }

  #current(): Turn {
    if (!this.#turn) {
      this.#turn = { role: this.#role, texts: [] };
      if (this.#part) this.#turn.part = this.#part;
      this.turns.push(this.#turn);
    }
    return this.#turn;
  }
}

function isText(value: unknown): value is string | EncodedText {
  return typeof value === 'string' || value instanceof EncodedText;
}

function startOf(text: string | EncodedText): string {
  return typeof text === 'string' ? text.slice(0, ANSWER_START_BYTES) : text.decode(ANSWER_START_BYTES);
}

/** The words of a structure, roughly as a model reads them. */
export function flatten(value: unknown): string {
  if (typeof value === 'string' || value === undefined) return value ?? '';
  const texts = new TurnCollector().structure(value).turns[0]?.texts ?? [];
  return texts.map((text) => (typeof text === 'string' ? text : ` ${text.decode()}`)).join('');
}

/** The turns of a request that is no conversation: a prompt to complete, or texts to embed. */
export function plainTurns(...contents: unknown[]): Turn[] {
  const prompt = new TurnCollector().begin('user');
  for (const content of contents) prompt.content(content);
  return prompt.turns;
}

/** The model that `pattern` captures in a path. */
export function modelInPath(path: string, pattern: RegExp): string | null {
  const encoded = pattern.exec(path)?.[1] ?? '';
  try {
    return nameOf(decodeURIComponent(encoded));
  } catch {
    return nameOf(encoded);
  }
}
