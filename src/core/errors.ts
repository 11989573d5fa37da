import { printable } from './text.ts';

export const EXIT = { ok: 0, failure: 1, usage: 2, thin: 3 } as const;

/** A failure that the user can fix. The command prints its message, with no stack trace, and exits. */
export class UserError extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode: number = EXIT.usage) {
    super(message);
    this.exitCode = exitCode;
  }
}

export function badFlag(flag: string, expected: string, given: string): UserError {
  return new UserError(`${flag}: expected ${expected}, but got "${printable(given)}".`);
}

const SYSTEM_FAULTS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission was denied',
  EADDRINUSE: 'the port is already in use',
  EADDRNOTAVAIL: 'this machine has no such address',
  ENOTFOUND: 'the host name is unknown',
};

/** Why the system refused a file or a port, as a clause. A rarer code stays as it is. */
export function explainCode(code: string): string {
  return SYSTEM_FAULTS[code] ?? code;
}
