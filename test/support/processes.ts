import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from './needs.ts';

export const BIN = join(ROOT, 'dist/cli/main.js');

const cleanups = [];

export async function cleanUp() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

/** Runs `cleanup` when the test file is done, latest first. */
export const atEnd = (cleanup) => void cleanups.push(cleanup);

export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'tailspan-test-'));
  atEnd(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}

/** A loopback port that was free a moment ago, for programs that cannot take port 0. */
export async function freePort() {
  // Below the ports that the kernel hands out, so that no other socket is given it before it is used.
  const port = randomInt(20_000, 32_000);
  const server = createServer().listen(port, '127.0.0.1');
  if (!(await once(server, 'listening').catch(() => false))) return freePort();
  await once(server.close(), 'close');
  return port;
}

/** Settings of the developer's own shell must not steer a test. */
const cleanEnv = () =>
  Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(TAILSPAN_|OTEL_|(https?|no|all)_proxy$)/i.test(name)),
  );

/** Starts a program and collects its output. It is killed, with its children, when the test file is done. */
export function startProcess(program, args, { env = {}, cwd = tempDir(), ...options } = {}) {
  const child = spawn(program, args, { cwd, env: { ...cleanEnv(), ...env }, detached: true, ...options });
  const running = { child, cwd, stdout: '', stderr: '', exited: once(child, 'close').then(([code]) => code) };
  for (const name of ['stdout', 'stderr']) {
    child[name]?.setEncoding('utf8').on('data', (text) => {
      running[name] += text;
    });
  }
  atEnd(async () => {
    if (child.exitCode !== null || child.signalCode !== null) return;
    process.kill(-child.pid, 'SIGKILL');
    await once(child, 'exit');
  });
  return running;
}

/** Runs a program to its end. */
export async function runProcess(program, args, options) {
  const running = startProcess(program, args, options);
  const code = await running.exited;
  return { code, stdout: running.stdout, stderr: running.stderr };
}

/** The built command, running. */
export const startCli = (args, options) => startProcess(process.execPath, [BIN, ...args], options);

/** The built command, run to its end. */
export const runCli = (args, options) => runProcess(process.execPath, [BIN, ...args], options);
