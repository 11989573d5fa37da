import { type FrameListener, Framer } from './framer.ts';

const LF = 0x0a;

/** One JSON document on each line. */
export class NdjsonFramer extends Framer<FrameListener> {
  #endedMidLine = false;

  push(chunk: Buffer): void {
    let at = 0;
    for (let end = chunk.indexOf(LF); end >= 0; end = chunk.indexOf(LF, at)) {
      this.json.push(chunk, at, end);
      if (this.json.text?.trim() === '') this.json.discard();
      else this.listener.payload(this.json.take(), '');
      at = end + 1;
    }
    this.json.push(chunk, at);
  }

  /** The last line needs no newline. Half of one was cut short, which is not the same as malformed. */
  end(): void {
    if (this.json.text?.trim() === '') this.json.discard();
    const unfinished = this.midEvent;
    const document = this.json.take();
    if (document.value !== undefined) this.listener.payload(document, '');
    else this.#endedMidLine = unfinished;
  }

  get midEvent(): boolean {
    return this.#endedMidLine || this.json.text !== '';
  }

  encodeFailure(json: string): Buffer | null {
    return this.midEvent ? null : Buffer.from(`${json}\n`);
  }
}
