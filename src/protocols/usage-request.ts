// `requestUsage`: the one place where the proxy changes a request and its reply.
import type { Dialect } from './dialects/dialect.ts';
import { fields, isFields, list } from './dialects/values.ts';
import { JsonMembers } from './wire/json-members.ts';
import { parsed } from './wire/json-reader.ts';

const OPTION = '"include_usage":true';
/** Parsing a larger body, only to see that it is sound, would pause the event loop. */
const MAX_CHECKED_BYTES = 64 * 1024;

export function mayAskForUsage(dialect: Dialect | null): boolean {
  return dialect?.api === 'openai.chat' || dialect?.api === 'openai.completions';
}

/** Collects a request body and, if it is for a stream and says nothing of usage, asks for it. */
export class UsageRequest {
  readonly #chunks: Buffer[] = [];
  readonly #members = new JsonMembers();

  push(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#members.push(chunk);
  }

  end(): { body: Buffer[]; asked: boolean } {
    const body = Buffer.concat(this.#chunks);
    const edit = this.#findEdit(body);
    if (!edit) return { body: [body], asked: false };
    const { at, replaces = 0, text } = edit;
    return { body: [body.subarray(0, at), Buffer.from(text), body.subarray(at + replaces)], asked: true };
  }

  #findEdit(body: Buffer): { at: number; replaces?: number; text: string } | null {
    const end = this.#members.endIn(body);
    const [stream, options] = ['stream', 'stream_options'].map((name) =>
      [...this.#members.valuesIn(body, name)].at(-1),
    );
    if (end === null || stream?.text !== 'true') return null;
    if (body.length <= MAX_CHECKED_BYTES && parsed(body.toString()) === undefined) return null;
    if (options === undefined) return { at: end, text: `,"stream_options":{${OPTION}}` };
    const { text, start } = options;
    if (text === 'null') return { at: start, replaces: text.length, text: `{${OPTION}}` };
    if (!text.startsWith('{') || text.includes('"include_usage"')) return null;
    return { at: start + 1, text: text.includes(':') ? `${OPTION},` : OPTION };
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
  const { usage, choices, error } = fields(parsed(data.map((line) => line.slice(5)).join('\n')));
  return isFields(usage) && list(choices).length === 0 && !error;
}
