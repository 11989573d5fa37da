const MAX_HEADER_LENGTH = 8 * 1024;
const MAX_VALUE_LENGTH = 1024;
const BOUNDARY = /^\s*multipart\/.*?;\s*boundary=(?:"([^"]{1,200})"|([^\s;"]{1,200}))/i;
const FIELD_NAME = /;\s*name="?([\w-]+)/i;

/** Null unless the content type is multipart. */
export function boundaryOf(contentType: string | undefined): string | null {
  const match = BOUNDARY.exec(contentType ?? '');
  return match?.[1] ?? match?.[2] ?? null;
}

/** Picks short text fields out of a form upload. The other parts only pass by. */
export class MultipartReader {
  readonly fields: Record<string, string> = {};
  readonly #delimiter: string;
  readonly #wanted: readonly string[];
  /** Bytes not yet dealt with, a character for each. The first delimiter has no line break before it. */
  #rest = '\r\n';
  #inHeaders = false;
  #field: string | null = null;

  constructor(boundary: string, wanted: readonly string[]) {
    this.#delimiter = `\r\n--${boundary}`;
    this.#wanted = wanted;
  }

  push(chunk: Buffer): void {
    this.#rest += chunk.toString('latin1');
    while (this.#inHeaders ? this.#readHeaders() : this.#readValue()) this.#inHeaders = !this.#inHeaders;
  }

  #readHeaders(): boolean {
    const end = this.#rest.indexOf('\r\n\r\n');
    if (end < 0) return this.#rest.length > MAX_HEADER_LENGTH;
    const name = FIELD_NAME.exec(this.#rest.slice(0, Math.min(end, MAX_HEADER_LENGTH)))?.[1];
    this.#field = this.#wanted.find((wanted) => wanted === name) ?? null;
    this.#rest = this.#rest.slice(end + 4);
    return true;
  }

  #readValue(): boolean {
    const end = this.#rest.indexOf(this.#delimiter);
    if (end < 0) {
      if (this.#rest.length > MAX_VALUE_LENGTH + this.#delimiter.length) this.#field = null;
      if (this.#field === null) this.#rest = this.#rest.slice(-this.#delimiter.length);
      return false;
    }
    if (this.#field !== null && end <= MAX_VALUE_LENGTH) {
      this.fields[this.#field] = Buffer.from(this.#rest.slice(0, end), 'latin1').toString();
    }
    this.#field = null;
    this.#rest = this.#rest.slice(end + this.#delimiter.length);
    return true;
  }
}
