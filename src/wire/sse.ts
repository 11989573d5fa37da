import { StringDecoder } from 'node:string_decoder';
import type { FrameListener, Framer } from './framer.ts';
import { JsonReader, REPLY_BUDGET } from './json-reader.ts';

/** Of a line that is not data, only this much is kept. */
const MAX_FIELD_LENGTH = 128;
const IGNORED_LINE = /^(?::|(?:id|retry|event|data)(?::|$))/;
const DONE = /^\s*\[DONE\]\s*$/;

/** Server-sent events. Data goes to the JSON reader as it arrives, so no event is ever held whole. */
export class SseFramer implements Framer {
  readonly #listener: FrameListener;
  readonly #decoder = new StringDecoder();
  readonly #json = new JsonReader(REPLY_BUDGET);
  /** The start of the current line, until it proves to be data. */
  #field = '';
  #inData = false;
  /** `bare` is JSON without `data:`, which is how Gemini reports an error in mid-stream. */
  #event: 'none' | 'data' | 'bare' = 'none';
  #name = '';
  #usesCrlf = false;
  #endedInCr: 'no' | 'lineEnded' | 'lineHeld' = 'no';

  constructor(listener: FrameListener) {
    this.#listener = listener;
  }

  push(chunk: Buffer): void {
    const text = this.#decoder.write(chunk);
    if (text === '') return;
    let at = this.#endedInCr === 'no' ? 0 : this.#resumeAfterCr(text);
    let lf = text.indexOf('\n', at);
    let cr = text.indexOf('\r', at);
    while (lf >= 0 || cr >= 0) {
      const end = cr < 0 || (lf >= 0 && lf < cr) ? lf : cr;
      if (end > at) this.#extendLine(text.slice(at, end));
      at = end + 1;
      if (end === cr && lf === at) {
        this.#usesCrlf = true;
        at++;
      } else if (end === cr && at === text.length) {
        // Where lines end in CRLF, the event is not whole until the LF is here.
        this.#endedInCr = this.#usesCrlf ? 'lineHeld' : 'lineEnded';
        if (this.#usesCrlf) return;
      }
      this.#endLine();
      if (lf >= 0 && lf < at) lf = text.indexOf('\n', at);
      if (cr >= 0 && cr < at) cr = text.indexOf('\r', at);
    }
    if (at < text.length) this.#extendLine(text.slice(at));
  }

  /** An unfinished event is dropped, as clients drop it. */
  end(): void {
    if (this.#endedInCr === 'lineHeld') this.#endLine();
    if (this.#event === 'bare') this.#dispatch();
  }

  encodeFailure(json: string, name: string | undefined): Buffer | null {
    const midEvent = this.#event !== 'none' || this.#field !== '' || this.#name !== '';
    if (midEvent || this.#endedInCr === 'lineHeld') return null;
    const eol = this.#usesCrlf ? '\r\n' : '\n';
    return Buffer.from(`${name ? `event: ${name}${eol}` : ''}data: ${json}${eol}${eol}`);
  }

  #resumeAfterCr(text: string): number {
    if (this.#endedInCr === 'lineHeld') this.#endLine();
    this.#endedInCr = 'no';
    if (text[0] !== '\n') return 0;
    this.#usesCrlf = true;
    return 1;
  }

  #extendLine(piece: string): void {
    if (this.#inData) {
      this.#json.push(piece);
      return;
    }
    if (this.#field.length >= MAX_FIELD_LENGTH) return;
    let line = this.#field + piece;
    if (line[0] === '\ufeff') line = line.slice(1);
    if (line.startsWith('data:')) this.#startData('data', line.slice(5));
    else if (this.#event === 'bare' || (this.#event === 'none' && line[0] === '{'))
      this.#startData('bare', line);
    else this.#field = line.slice(0, MAX_FIELD_LENGTH);
  }

  #startData(event: 'data' | 'bare', piece: string): void {
    if (this.#event === 'none') this.#event = event;
    else this.#json.push('\n');
    this.#json.push(piece);
    this.#field = '';
    this.#inData = true;
  }

  #endLine(): void {
    const field = this.#field;
    this.#field = '';
    if (this.#inData) this.#inData = false;
    else if (field === '') this.#dispatch();
    else if (field.startsWith('event:')) this.#name = field.slice(6).trim();
    else if (!IGNORED_LINE.test(field)) this.#listener.junk();
  }

  #dispatch(): void {
    const name = this.#name;
    const text = this.#json.text;
    this.#name = '';
    this.#event = 'none';
    const short = text !== null && text.length < 16;
    if (short && DONE.test(text)) {
      this.#json.discard();
      this.#listener.done();
    } else if (short && text.trim() === '') {
      this.#json.discard();
    } else {
      this.#listener.payload(this.#json.take(), name);
    }
  }
}
