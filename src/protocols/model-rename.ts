// A fallback may know a model by another name. Every other byte of the request stays as it is.
import { JsonNesting } from './wire/json-nesting.ts';
import { boundaryOf } from './wire/multipart.ts';

/** Gemini's and Vertex's, Azure's, and Bedrock's. */
const MODEL_IN_PATH =
  /(?<=\/models\/)[^/]+(?=(?::|%3A)\w+\/?$)|(?<=\/deployments\/)[^/]+|(?<=\/model\/).+(?=\/(?:converse|invoke)[\w-]*\/?$)/i;
const MODEL_KEY = Buffer.from('"model"');
const OPENERS = Buffer.from('"[{');
const COMMA = 0x2c;

export function renameInPath(path: string, name: string): string {
  return path.replace(MODEL_IN_PATH, () => encodeURIComponent(name).replaceAll('%40', '@'));
}

export function renameInBody(body: Buffer, contentType: string | undefined, name: string): Buffer {
  const isForm = boundaryOf(contentType) !== null;
  const replacement = Buffer.from(isForm ? name : JSON.stringify(name));
  const pieces: Buffer[] = [];
  let copied = 0;
  for (const [start, end] of isForm ? modelInForm(body) : modelsInJson(body)) {
    pieces.push(body.subarray(copied, start), replacement);
    copied = end;
  }
  return Buffer.concat([...pieces, body.subarray(copied)]);
}

/** The value of each top-level `model`. Servers differ in which of several they take. */
function* modelsInJson(body: Buffer): Generator<[start: number, end: number]> {
  const nesting = new JsonNesting();
  let key: Buffer | null = null;
  for (let at = body.indexOf('{') + 1; at > 0 && at < body.length; ) {
    const byte = body[at] ?? 0;
    const end = OPENERS.includes(byte) ? nesting.findEnd(body, at, body.length) : at + 1;
    if (byte === COMMA) key = null;
    else if (end > at + 1 && key?.equals(MODEL_KEY)) yield [at, end];
    else if (end > at + 1) key ??= body.subarray(at, end);
    at = end;
  }
}

function* modelInForm(body: Buffer): Generator<[start: number, end: number]> {
  const field = body.indexOf('; name="model"\r\n');
  const start = body.indexOf('\r\n\r\n', field) + 4;
  const end = body.indexOf('\r\n', start);
  if (field >= 0 && start > field && end >= 0) yield [start, end];
}
