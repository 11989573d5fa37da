// The command that `run` starts. It shares our terminal and process group, and gets each signal once.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { errorCode, printable } from '../core/text.ts';

const PASSED_ON: readonly NodeJS.Signals[] =
  process.platform === 'win32'
    ? ['SIGINT', 'SIGTERM']
    : ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'];
/** Those of a shell. */
const EXIT_CANNOT_RUN = 126;
const EXIT_NOT_FOUND = 127;
const EXIT_SIGNAL_BASE = 128;
/** A Ctrl-C this soon after the command's end was meant for it, and must not cost the log's last lines. */
const LATE_SIGNAL_MS = 1000;

interface ChildEnding {
  exitCode: number;
  /** Why it never started. */
  failure: string | null;
}

export async function runChild(
  [program = '', ...args]: string[],
  env: NodeJS.ProcessEnv,
): Promise<ChildEnding> {
  let witness = startWitness();
  let onSignal = (_signal: NodeJS.Signals): void => {};
  for (const signal of PASSED_ON) process.on(signal, () => onSignal(signal));
  try {
    const child = spawn(program, args, { env, stdio: 'inherit' });
    onSignal = (signal) => {
      const asked = witness();
      witness = startWitness();
      // With no shell to ask, SIGINT is taken for a Ctrl-C.
      void asked.then((reachedGroup) => (reachedGroup ?? signal === 'SIGINT') || child.kill(signal));
    };
    await once(child, 'spawn');
    // A command that has become another user cannot be signalled, and is still waited for.
    child.on('error', () => {});
    const exitCode = await new Promise<number>((resolve) => {
      child.on('exit', (code, signal) =>
        resolve(code ?? EXIT_SIGNAL_BASE + (signal ? constants.signals[signal] : 0)),
      );
    });
    const endedAt = performance.now();
    onSignal = () => performance.now() - endedAt > LATE_SIGNAL_MS && process.exit(exitCode);
    return { exitCode, failure: null };
  } catch (error) {
    const code = errorCode(error);
    const missing = code === 'ENOENT' || program === '';
    const reason = missing ? 'there is no such command' : code === 'EACCES' ? 'it is not executable' : code;
    return {
      exitCode: missing ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN,
      failure: `cannot run "${printable(program)}": ${reason}.`,
    };
  } finally {
    void witness();
  }
}

/**
 * A signal to the whole process group, such as Ctrl-C, has reached the command already, while one to us alone has to be
 * passed on. Node does not say which it was, so an idle shell waits in the group. The function that is returned
 * dismisses it, and tells whether a signal had ended it first; null means that there is no shell.
 */
function startWitness(): () => Promise<boolean | null> {
  // Without the trap, SIGQUIT would leave a core file.
  const shell = spawn('/bin/sh', ['-c', 'trap "exit 1" QUIT; read line; exit 0'], {
    env: {},
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const signalled = once(shell, 'exit').then(
    ([code]) => code !== 0,
    () => null,
  );
  return () => {
    shell.stdin?.destroy();
    return signalled;
  };
}
