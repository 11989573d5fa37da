// Reads `--prompts`: a prompt a line, a table, JSON Lines, or one JSON array.

import { readFile, stat } from 'node:fs/promises';
import { z } from 'zod';
import { decoderFor, NOT_TEXT } from '../core/encoding.ts';
import { UserError } from '../core/errors.ts';
import { errorCode, printable } from '../core/text.ts';
import { namedColumn, onlyColumn, type PromptColumn } from './prompt-table.ts';
import type { Prompt } from './prompts.ts';

const MAX_FILE_BYTES = 64_000_000;
const NAMED_JSON = /\.(jsonl?|ndjson)$/i;
const STARTS_AS_JSON = /^\s*(\{\s*"|\[\s*[{"])/;
/** A first line of short names, one of which is `prompt`. */
const STARTS_AS_TABLE = /^\s*([^\r\n]{0,200}[\t;,])?"?prompt"?([\t;,](?! )[^\r\n]{0,200})?[\r\n]/i;

const messages = z.array(z.looseObject({ role: z.string(), content: z.unknown().optional() })).min(1);
const text = z.string().regex(/\S/);
const asPrompt = (content: string): Prompt => [{ role: 'user', content }];
const entrySchema = z.union([
  text.transform(asPrompt),
  z.object({ messages }).transform((entry) => entry.messages),
  z.object({ prompt: text }).transform((entry) => asPrompt(entry.prompt)),
  messages,
]);

export interface PromptFile {
  prompts: Prompt[];
  /** The header of the column that they were taken from. */
  column: string | null;
}

export async function readPromptFile(path: string): Promise<PromptFile> {
  try {
    if (/\.(xls[xmb]?|ods|numbers)$/i.test(path)) {
      throw new UserError('a workbook is not read; save its sheet as CSV UTF-8');
    }
    if ((await stat(path)).size > MAX_FILE_BYTES)
      throw new UserError(`it is over ${MAX_FILE_BYTES / 1e6} MB`);
    const source = withoutFence(decode(await readFile(path)));
    if (source.includes('\0')) throw new UserError(`it ${NOT_TEXT}`);
    const column = columnOf(source, path);
    const prompts = column?.texts.map(asPrompt) ?? parsePrompts(source, NAMED_JSON.test(path));
    if (prompts.length === 0) throw new UserError('it holds no prompts');
    return { prompts, column: column?.name ?? null };
  } catch (error) {
    const cause = error instanceof UserError ? error.message : `it cannot be read (${errorCode(error)})`;
    throw new UserError(`--prompts ${printable(path)}: ${cause}.`);
  }
}

/** A spreadsheet also saves a table as `.txt`, which only its header tells from lines of text. */
function columnOf(source: string, path: string): PromptColumn | null {
  if (/\.(csv|tsv|tab)$/i.test(path)) return namedColumn(source) ?? onlyColumn(source);
  const json = NAMED_JSON.test(path) || STARTS_AS_JSON.test(source);
  return !json && STARTS_AS_TABLE.test(source) ? namedColumn(source) : null;
}

/** Text that was copied from a chat or a Markdown page may still have its code fence around it. */
function withoutFence(source: string): string {
  const [first = '', last = ''] = [/^\s*```\w*(?=[\r\n])/.exec(source)?.[0], source.trimEnd().slice(-4)];
  return first !== '' && /^[\r\n]```$/.test(last) ? source.trimEnd().slice(first.length, -4) : source;
}

function decode(bytes: Buffer): string {
  try {
    return decoderFor(bytes, { fatal: true }).decode(bytes);
  } catch {
    // Guessing at a legacy encoding could send other words than the user wrote.
    throw new UserError('it is not UTF-8 text; save it as UTF-8, which a spreadsheet calls "CSV UTF-8"');
  }
}

function parsePrompts(source: string, namedJson: boolean): Prompt[] {
  const whole = parseJson(source);
  if (Array.isArray(whole)) {
    const conversation = messages.safeParse(whole);
    if (conversation.success) return [conversation.data];
    return whole.map((entry, index) => toPrompt(entry, `entry ${index + 1}`));
  }
  if (typeof whole === 'object') return [toPrompt(whole, 'its JSON')];

  const lines = source
    .split(/\r\n|\r|\n/)
    .map((line, index) => ({ line: line.trim(), place: `line ${index + 1}` }))
    .filter(({ line }) => line !== '');
  if (/^[[{]$/.test(lines[0]?.line ?? '')) {
    throw new UserError('it is not valid JSON; look for a trailing comma, a comment or a missing bracket');
  }
  const json = namedJson || STARTS_AS_JSON.test(source);
  return lines.map(({ line, place }) => (json ? toPrompt(parseJson(line), place) : asPrompt(line)));
}

function toPrompt(entry: unknown, place: string): Prompt {
  if (entry === undefined)
    throw new UserError(`${place} is not valid JSON; look for a trailing comma or a comment`);
  const parsed = entrySchema.safeParse(entry);
  if (parsed.success) return parsed.data;
  throw new UserError(
    `${place} holds no prompt; give a string, {"prompt": "…"} or {"messages": [{"role": …, "content": …}]}`,
  );
}

function parseJson(source: string): unknown {
  try {
    return JSON.parse(source);
  } catch {
    return undefined;
  }
}
