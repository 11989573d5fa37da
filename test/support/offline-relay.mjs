// Runs a command, and meanwhile leads port 443 to a socket file, which alone reaches out of a network namespace.
import { spawn } from 'node:child_process';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';

const [socketFile, program, ...args] = process.argv.slice(2);

createServer((client) => pipeline(client, connect(socketFile), client, () => {})).listen(
  443,
  '127.0.0.1',
  () => spawn(program, args, { stdio: 'inherit' }).on('exit', (code) => process.exit(code ?? 1)),
);
