// `requestUsage`: the one place where the proxy changes a request and its reply.
import type { Dialect } from './dialects/dialect.ts';
import { fields, isFields, list } from './dialects/values.ts';
import { JsonNesting } from './wire/json-nesting.ts';
import { JsonReader } from './wire/json-reader.ts';
import { BUILT, HOLLOW, type JsonPlan, JsonShape } from './wire/json-shape.ts';

const OPTION = '"include_usage":true';
const QUOTE = 0x22;
const COLON = 0x3a;
const OPEN_BRACKET = 0x5b;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
/** Members at the top of a body that we look among. */
const MAX_MEMBERS = 64;
/** Bytes searched on either side of a member's colon, for its name and the start of its value. */
const AROUND_COLON = 256;
/** Only `stream` and `stream_options` matter here. */
const PLAN: JsonPlan = {
  shape: new JsonShape('built', { stream_options: BUILT }, HOLLOW),
  values: 1000,
  bytes: 64 * 1024,
  parseAtOnceBytes: 64 * 1024,
};

export function mayAskForUsage(dialect: Dialect | null): boolean {
  return dialect?.api === 'openai.chat' || dialect?.api === 'openai.completions';
}

/** Collects a request body and, if it is for a stream and says nothing of usage, asks for it. */
export class UsageRequest {
  readonly #chunks: Buffer[] = [];
  readonly #json = new JsonReader(PLAN);
  /** Follows the names and values of the top-level members. */
  readonly #member = new JsonNesting();
  #opened = false;
  /** The offset of each top-level member's colon. */
  readonly #colons: number[] = [];
  #closingBrace = 0;
  #length = 0;

  push(chunk: Buffer): void {
    for (let at = 0; at >= 0 && at < chunk.length; ) {
      const byte = chunk[at];
      const opens = byte === QUOTE || byte === OPEN_BRACKET || byte === OPEN_BRACE;
      if (this.#member.open || (opens && this.#opened)) {
        at = this.#member.findEnd(chunk, at, chunk.length);
        continue;
      }
      this.#opened ||= opens;
      if (byte === CLOSE_BRACE) this.#closingBrace = this.#length + at;
      else if (byte === COLON && this.#colons.length <= MAX_MEMBERS) this.#colons.push(this.#length + at);
      at++;
    }
    this.#chunks.push(chunk);
    this.#length += chunk.length;
    this.#json.push(chunk);
  }

  end(): { body: Buffer[]; asked: boolean } {
    const edit = this.#findEdit();
    if (!edit) return { body: this.#chunks, asked: false };
    const after = this.#range(edit.at + edit.replaces, this.#length);
    return { body: [...this.#range(0, edit.at), Buffer.from(edit.text), ...after], asked: true };
  }

  #findEdit(): { at: number; replaces: number; text: string } | null {
    const { stream, stream_options: options } = fields(this.#json.take().value);
    if (stream !== true || this.#colons.length > MAX_MEMBERS || 'include_usage' in fields(options))
      return null;
    if (options === undefined)
      return { at: this.#closingBrace, replaces: 0, text: `,"stream_options":{${OPTION}}` };

    const colon = this.#colons.findLast((at) =>
      /"stream_options"\s*$/.test(this.#text(at - AROUND_COLON, at)),
    );
    const opening =
      colon === undefined ? null : /^(:\s*)(null|\{)/.exec(this.#text(colon, colon + AROUND_COLON));
    if (colon === undefined || !opening) return null;
    const at = colon + (opening[1] ?? '').length;
    if (options === null) return { at, replaces: 'null'.length, text: `{${OPTION}}` };
    return { at: at + 1, replaces: 0, text: Object.keys(fields(options)).length > 0 ? `${OPTION},` : OPTION };
  }

  #text(start: number, end: number): string {
    return Buffer.concat(this.#range(start, end)).toString('latin1');
  }

  #range(start: number, end: number): Buffer[] {
    const pieces: Buffer[] = [];
    let offset = 0;
    for (const chunk of this.#chunks) {
      if (offset < end && offset + chunk.length > start) {
        pieces.push(chunk.subarray(Math.max(start - offset, 0), end - offset));
      }
      offset += chunk.length;
    }
    return pieces;
  }
}

/** A usage chunk is a few hundred bytes. An unfinished event longer than this is passed on as it comes. */
const MAX_PENDING_BYTES = 8 * 1024;
const EVENT_END = /\n\r?\n|\r\r/g;
const HAS_USAGE = /"usage"\s*:\s*\{/;

/** Takes the usage-only chunk out of an SSE stream and passes every other byte. */
export class UsageChunkFilter {
  /** The unfinished event, a character for each byte. */
  #pending = '';
  /** The last bytes of an event too long to keep, which were passed on but may begin its blank line. */
  #passed = '';

  push(chunk: Buffer): Buffer {
    const text = this.#passed + this.#pending + chunk.toString('latin1');
    let passing = this.#passed !== '';
    let start = this.#passed.length;
    let kept = '';
    for (const match of text.matchAll(EVENT_END)) {
      const event = text.slice(start, match.index + match[0].length);
      if (passing || !isUsageOnly(event)) kept += event;
      start += event.length;
      passing = false;
    }
    const rest = text.slice(start);
    passing ||= rest.length > MAX_PENDING_BYTES;
    this.#passed = passing ? text.slice(-2) : '';
    this.#pending = passing ? '' : rest;
    return Buffer.from(passing ? kept + rest : kept, 'latin1');
  }

  end(): Buffer {
    const rest = Buffer.from(this.#pending, 'latin1');
    this.#pending = '';
    return rest;
  }
}

function isUsageOnly(event: string): boolean {
  if (event.length > MAX_PENDING_BYTES || !HAS_USAGE.test(event)) return false;
  const data = event.split(/[\r\n]+/).filter((line) => line.startsWith('data:'));
  try {
    const { usage, choices, error } = fields(JSON.parse(data.map((line) => line.slice(5)).join('\n')));
    return isFields(usage) && list(choices).length === 0 && !error;
  } catch {
    return false;
  }
}
