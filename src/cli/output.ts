// Where a command's result goes: stdout, and the page that `--html` names.
import { constants } from 'node:fs';
import { access, mkdir, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { EXIT, UserError } from '../core/errors.ts';
import { errorCode, printable } from '../core/text.ts';
import { LOG_NAME } from '../log/log-files.ts';

/** Resolves once a pipe has taken all of it. A reader that left early, such as `head`, is no failure. */
export function print(text: string): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error) => {
      if (!error || errorCode(error) === 'EPIPE') resolve();
      else reject(new UserError(`cannot write the result: ${errorCode(error)}.`, EXIT.failure));
    });
  });
}

export function printJson(value: unknown): Promise<void> {
  return print(`${safeJson(value, 2)}\n`);
}

export function safeJson(value: unknown, indent?: number): string {
  // JSON leaves these as they are, and a terminal would act on them.
  return JSON.stringify(value, null, indent).replace(/[^ -~\n]/gu, (character) =>
    printable(character) === character
      ? character
      : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function notice(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

/** Makes the page's folder and refuses a bad name, before a long read or a sweep is spent on it. */
export async function preparePage(path: string): Promise<void> {
  const existing = await stat(path).catch(() => null);
  if (path === '' || path.endsWith('/') || LOG_NAME.test(path) || existing?.isDirectory()) {
    throw new UserError(
      '--html takes the name of the page to write, such as page.html, not a log or a folder.',
    );
  }
  if (existing) await access(path, constants.W_OK).catch(cannotWrite(path, EXIT.usage));
  else await prepareFolder(dirname(path), (folder) => mkdir(folder, { recursive: true }));
}

export async function prepareFolder(path: string, make: (path: string) => Promise<unknown>): Promise<void> {
  await make(path)
    .then(() => access(path, constants.W_OK))
    .catch(cannotWrite(path, EXIT.usage));
}

export async function writePage(path: string, html: string): Promise<void> {
  await writeFile(path, html).catch(cannotWrite(path, EXIT.failure));
  notice(`Wrote ${path}`);
}

function cannotWrite(path: string, exitCode: number): (error: unknown) => never {
  return (error) => {
    throw new UserError(`cannot write to ${printable(path)} (${errorCode(error)}).`, exitCode);
  };
}
