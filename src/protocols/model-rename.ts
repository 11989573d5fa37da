// A fallback may know a model by another name. Every other byte of the request stays as it is.
import { JsonMembers } from './wire/json-members.ts';
import { boundaryOf } from './wire/multipart.ts';

/** Gemini's and Vertex's, Azure's, and Bedrock's. */
const MODEL_IN_PATH =
  /(?<=\/models\/)[^/]+(?=(?::|%3A)\w+\/?$)|(?<=\/deployments\/)[^/]+|(?<=\/model\/).+(?=\/(?:converse|invoke)[\w-]*\/?$)/i;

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

function* modelsInJson(body: Buffer): Generator<[start: number, end: number]> {
  const members = new JsonMembers();
  members.push(body);
  for (const { text, start } of members.valuesIn(body, 'model')) yield [start, start + text.length];
}

function* modelInForm(body: Buffer): Generator<[start: number, end: number]> {
  const field = body.indexOf('; name="model"\r\n');
  const start = body.indexOf('\r\n\r\n', field) + 4;
  const end = body.indexOf('\r\n', start);
  if (field >= 0 && start > field && end >= 0) yield [start, end];
}
