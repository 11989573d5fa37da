import { type FrameListener, Framer } from './framer.ts';
import { JsonNesting } from './json-nesting.ts';

const OPEN_BRACE = 0x7b;

/** A sequence has no end marker or error of its own, and always finds its next object. */
export type SequenceListener = Pick<FrameListener, 'payload' | 'junk'>;

/** JSON objects one after another: the elements of an array that is sent gradually, or with no array round them. */
export class JsonSequenceFramer extends Framer<SequenceListener> {
  readonly #element = new JsonNesting();
  #inArray = false;
  /** The last thing seen between elements, or `}` after one. */
  #last = '';

  push(chunk: Buffer): void {
    let at = 0;
    while (at < chunk.length) {
      if (this.#element.open || chunk[at] === OPEN_BRACE) at = this.#readElement(chunk, at);
      else this.#readSeparator(String.fromCharCode(chunk[at++] as number));
    }
  }

  get midEvent(): boolean {
    return this.#element.open;
  }

  end(): void {}

  encodeFailure(json: string): Buffer | null {
    if (this.#element.open || this.#last === ']') return null;
    if (!this.#inArray) return Buffer.from(`${json}\n`);
    return Buffer.from(`${this.#last === '}' ? ',' : ''}${json}]`);
  }

  #readElement(chunk: Buffer, start: number): number {
    const end = this.#element.findEnd(chunk, start, chunk.length);
    this.json.push(chunk, start, end < 0 ? chunk.length : end);
    if (end < 0) return chunk.length;
    this.#last = '}';
    this.listener.payload(this.json.take(), '');
    return end;
  }

  #readSeparator(character: string): void {
    if (character.trim() === '') return;
    const separator = '[,]'.includes(character);
    if (!separator && this.#last !== 'junk') this.listener.junk();
    this.#inArray ||= character === '[';
    this.#last = separator ? character : 'junk';
  }
}
