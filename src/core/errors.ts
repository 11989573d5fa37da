export const EXIT = { ok: 0, failure: 1, usage: 2, thin: 3 } as const;

/** A failure that the user can fix. The command prints its message, with no stack trace, and exits. */
export class UserError extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode: number = EXIT.usage) {
    super(message);
    this.exitCode = exitCode;
  }
}
