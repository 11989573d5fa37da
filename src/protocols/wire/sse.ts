import { type FrameListener, Framer } from './framer.ts';
import { JsonNesting } from './json-nesting.ts';

/** Of a line that is not data, only this much is kept. */
const MAX_FIELD_LENGTH = 128;
const IGNORED_LINE = /^(?::|(?:id|retry|event|data)(?::|$))/;
/** Older llama.cpp sends a failure in a field of this name, in place of `data:`. */
const ERROR_FIELD = 'error:';
const DATA_FIELD = Buffer.from('data:');
const LF = 0x0a;
const CR = 0x0d;
const DONE = /^\s*\[DONE\]\s*$/;

/** Server-sent events. Data goes to the JSON reader as it arrives, so no event is ever kept whole. */
export class SseFramer extends Framer<FrameListener> {
  /** The start of the current line, a character for each byte, until it proves to be data. */
  #field = '';
  #inData = false;
  #dataLines = 0;
  /** When the latest line of data had arrived. */
  #lineAt = 0;
  /** The server puts no blank line between events, so each line of data is one. */
  #eventPerLine = false;
  /** Follows JSON that has no `data:` before it, which is how Gemini reports an error in mid-stream. */
  #bare: JsonNesting | null = null;
  #name = '';
  #usesCrlf = false;
  #endedInCr: 'no' | 'lineEnded' | 'awaitsLf' = 'no';

  get midEvent(): boolean {
    return this.#dataLines > 0 || this.#field !== '' || this.#name !== '' || this.#endedInCr === 'awaitsLf';
  }

  push(chunk: Buffer): void {
    if (chunk.length === 0) return;
    let at = this.#endedInCr === 'no' ? 0 : this.#resumeAfterCr(chunk);
    let lf = chunk.indexOf(LF, at);
    let cr = chunk.indexOf(CR, at);
    while (lf >= 0 || cr >= 0) {
      const end = cr < 0 || (lf >= 0 && lf < cr) ? lf : cr;
      if (end > at) this.#extendLine(chunk, at, end);
      at = end + 1;
      if (end === cr && lf === at) {
        this.#usesCrlf = true;
        at++;
      } else if (end === cr && at === chunk.length) {
        // Where lines end in CRLF, the event is not whole until the LF is here.
        this.#endedInCr = this.#usesCrlf ? 'awaitsLf' : 'lineEnded';
        if (this.#usesCrlf) return;
      }
      this.#endLine();
      if (lf >= 0 && lf < at) lf = chunk.indexOf(LF, at);
      if (cr >= 0 && cr < at) cr = chunk.indexOf(CR, at);
    }
    if (at < chunk.length) this.#extendLine(chunk, at, chunk.length);
  }

  /** An unfinished event is dropped, as clients drop it. */
  end(): void {
    if (this.#endedInCr === 'awaitsLf') this.#endLine();
    const lacksOnlyLineEnd =
      this.#inData && (this.#eventPerLine || this.#name === 'error') && this.#holdsEvent();
    if (lacksOnlyLineEnd || this.#bare?.open === false) this.#dispatch();
    else if (this.#field.length > 'retry'.length) this.#endLine();
  }

  encodeFailure(json: string, name: string | undefined): Buffer | null {
    if (this.midEvent) return null;
    const eol = this.#usesCrlf ? '\r\n' : '\n';
    return Buffer.from(`${name ? `event: ${name}${eol}` : ''}data: ${json}${eol}${eol}`);
  }

  #resumeAfterCr(chunk: Buffer): number {
    if (this.#endedInCr === 'awaitsLf') this.#endLine();
    this.#endedInCr = 'no';
    if (chunk[0] !== LF) return 0;
    this.#usesCrlf = true;
    return 1;
  }

  #extendLine(chunk: Buffer, start: number, end: number): void {
    if (this.#inData) this.#addData(chunk, start, end);
    // Nearly every line, and it needs no decoding.
    else if (this.#field === '' && DATA_FIELD.every((byte, index) => chunk[start + index] === byte))
      this.#startData(chunk, start + DATA_FIELD.length, end);
    else if (this.#field.length < MAX_FIELD_LENGTH) this.#extendField(chunk, start, end);
  }

  #extendField(chunk: Buffer, start: number, end: number): void {
    const seen = Math.min(end, start + MAX_FIELD_LENGTH);
    const line = this.#field + chunk.toString('latin1', start, seen);
    if (this.#dataLines === 0 && line[0] === '{') this.#bare = new JsonNesting();
    // Spaces that were sent to keep the connection open run into the next line.
    const indent = line.search(/[^ ]/);
    const field = ['data:', ERROR_FIELD].find((name) => line.startsWith(name, indent));
    if (field === ERROR_FIELD) {
      this.#dispatchUnseparated();
      this.#name = 'error';
      this.#eventPerLine = true;
    }
    if (field !== undefined || this.#bare) {
      this.#startData(Buffer.from(line, 'latin1'), field ? indent + field.length : 0, line.length);
      this.#addData(chunk, seen, end);
    } else {
      this.#field = line.slice(0, MAX_FIELD_LENGTH);
    }
  }

  #startData(chunk: Buffer, start: number, end: number): void {
    this.#dispatchUnseparated();
    if (this.#dataLines > 0) this.json.push(Buffer.of(LF));
    this.#addData(chunk, start, end);
    this.#field = '';
    this.#inData = true;
    this.#dataLines++;
  }

  /** The next event begins, though no blank line has ended a whole one. Only a first line is tried, to stay linear. */
  #dispatchUnseparated(): void {
    if (this.#dataLines !== 1 || this.#bare || !this.#holdsEvent()) return;
    this.#eventPerLine = true;
    this.#dispatch(this.#lineAt);
  }

  #holdsEvent(): boolean {
    return this.json.complete || DONE.test(this.json.text ?? '');
  }

  #addData(chunk: Buffer, start: number, end: number): void {
    this.json.push(chunk, start, end);
    for (let at = start; this.#bare && at >= 0 && at < end; ) at = this.#bare.findEnd(chunk, at, end);
  }

  #endLine(): void {
    const field = this.#field;
    const wasData = this.#inData;
    this.#field = '';
    this.#inData = false;
    if (wasData) {
      this.#lineAt = this.listener.arrivedAt;
      if (this.#bare ? !this.#bare.open : this.#eventPerLine) this.#dispatch();
    } else if (field === '') this.#dispatch();
    else if (field.startsWith('event:')) {
      const name = field.slice(6).trim();
      // A name may follow its own data, but a second name belongs to the next event.
      if (this.#name !== '') this.#dispatchUnseparated();
      this.#name = name;
    } else if (!IGNORED_LINE.test(field)) this.listener.junk();
  }

  #dispatch(arrivedAt?: number): void {
    const name = this.#name;
    const text = this.json.text;
    this.#name = '';
    this.#dataLines = 0;
    this.#bare = null;
    if (DONE.test(text ?? '')) {
      this.json.discard();
      this.listener.done();
    } else if (text?.trim() === '') {
      this.json.discard();
    } else {
      this.listener.payload(this.json.take(), name, arrivedAt);
    }
  }
}
