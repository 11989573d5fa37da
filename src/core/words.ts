let viewed: Buffer | null = null;
let view: DataView = new DataView(new ArrayBuffer(0));

/** A view for reading four bytes at a time. The latest is kept: making one costs more than reading a text of a prompt. */
export function wordsOf(bytes: Buffer): DataView {
  if (bytes !== viewed) {
    viewed = bytes;
    view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }
  return view;
}
