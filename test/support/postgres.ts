// A private PostgreSQL on loopback. Suites that use it say `describeWith(NEEDS_POSTGRES, …)`.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { which } from './needs.ts';
import { atEnd, freePort, tempDir } from './processes.ts';
import { until } from './proxy.ts';

export const NEEDS_POSTGRES = { programs: ['postgres'] };
export const PASSWORD = 'hunter2-s3cret';

/** It refuses to run as root. */
function owner() {
  if (process.getuid() !== 0) return {};
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'postgres'])));
  return { uid, gid };
}

/** Runs one statement on a connection of its own, and gives its rows. */
export async function sql(url, text, values) {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/**
 * Takes a second or two, so start one for a file and give each test a `newDatabase()`, which is a URL.
 * `kill()` is a crash, after which `start()` brings the data back. `freeze()` and `thaw()` stop and go on.
 */
export async function startPostgres() {
  const bin = dirname(realpathSync(which('postgres')));
  const dir = tempDir();
  const as = { ...owner(), cwd: dir };
  if (as.uid) chownSync(dir, as.uid, as.gid);
  writeFileSync(join(dir, 'password'), PASSWORD);
  const init = '-D data -U tailspan -A password --pwfile password -E UTF8 --no-locale --no-sync';
  execFileSync(join(bin, 'initdb'), init.split(' '), as);
  const port = await freePort();
  const urlOf = (name) => `postgres://tailspan:${PASSWORD}@127.0.0.1:${port}/${name}`;
  let server = null;
  let databases = 0;

  // Each of its children leads a process group of its own.
  const signalAll = (signal) => {
    process.kill(server.pid, 'SIGSTOP');
    const children = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' })
      .split('\n')
      .map((row) => row.trim().split(/\s+/).map(Number))
      .filter(([, parent]) => parent === server.pid);
    for (const [pid] of [...children, [server.pid]]) process.kill(pid, signal);
  };
  const postgres = {
    port,
    urlOf,
    async start() {
      const args = ['-D', 'data', '-h', '127.0.0.1', '-p', String(port), '-k', '', '-F'];
      server = spawn(join(bin, 'postgres'), args, { ...as, stdio: 'ignore' });
      await until(() =>
        sql(urlOf('postgres'), 'select').catch(() => new Promise((go) => setTimeout(go, 50))),
      );
    },
    async kill() {
      if (server === null) return;
      // An immediate shutdown writes nothing, like a crash, but it frees the shared memory.
      signalAll('SIGCONT');
      server.kill('SIGQUIT');
      await once(server, 'exit');
      server = null;
    },
    freeze: () => signalAll('SIGSTOP'),
    thaw: () => signalAll('SIGCONT'),
    async newDatabase(options = '') {
      const name = `test${++databases}`;
      await sql(urlOf('postgres'), `create database ${name} ${options}`);
      return urlOf(name);
    },
  };
  atEnd(postgres.kill);
  await postgres.start();
  return postgres;
}
