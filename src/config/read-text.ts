import { readFileSync, statSync } from 'node:fs';
import { decoderFor, NOT_TEXT } from '../core/encoding.ts';
import { explainCode, UserError } from '../core/errors.ts';
import { errorCode, printable } from '../core/text.ts';

/** A reload parses on the event loop, so a log passed by mistake must not get that far. */
const MAX_CONFIG_BYTES = 1_000_000;

/** A config file's text with plain spaces and line ends. */
export function readText(file: string): string {
  const refusal = (cause: string): UserError =>
    new UserError(`cannot read the config ${printable(file)}: ${cause}.`);
  let bytes: Buffer | null;
  try {
    bytes = statSync(file).size > MAX_CONFIG_BYTES ? null : readFileSync(file);
  } catch (error) {
    throw refusal(explainCode(errorCode(error)));
  }
  if (bytes === null) throw refusal(`it is larger than ${MAX_CONFIG_BYTES / 1e6} MB`);
  const text = decoderFor(bytes).decode(bytes);
  if (text.includes('\0')) throw refusal(`it ${NOT_TEXT}`);
  // Text copied from a web page is indented with no-break spaces.
  return text.replace(/\r{0,2}\n|\r/g, '\n').replace(/[\u00a0\u202f]/g, ' ');
}
