// Clients that know public hosts run in a namespace with nothing but loopback, where a mock answers for those hosts.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { makeCertificate } from './certificate.ts';
import { ROOT } from './needs.ts';
import { atEnd, runProcess, tempDir } from './processes.ts';

const ENTER = 'ip link set lo up && mount --bind "$0" /etc/hosts && exec env -i "$@"';
const RELAY = join(ROOT, 'test/support/offline-relay.mjs');

/**
 * Starts a mock for `hosts`. Its `run(command)` gives the command an empty home and no variable but those
 * in `env`, and returns its output with the `calls` that the mock got meanwhile.
 */
export async function startPublicHosts(hosts, answer) {
  const dir = tempDir();
  const [hostsFile, socketFile] = [join(dir, 'hosts'), join(dir, 'mock.sock')];
  writeFileSync(hostsFile, ['localhost', ...hosts].map((host) => `127.0.0.1 ${host}\n`).join(''));
  const { files, ca, key } = makeCertificate('mock', hosts);
  const calls = [];
  const server = createServer({ cert: ca, key }, async (request, response) => {
    const { method, url, headers } = request;
    const call = { method, url, headers, body: await buffer(request) };
    calls.push(call);
    answer(call, response);
  });
  await once(server.listen(socketFile), 'listening');
  atEnd(() => server.close().closeAllConnections());

  async function run(command, { env = {}, home = tempDir() } = {}) {
    const variables = { PATH: process.env.PATH, HOME: home, NODE_EXTRA_CA_CERTS: files.cert, ...env };
    const inside = [
      ...Object.entries(variables).map(([name, value]) => `${name}=${value}`),
      ...[process.execPath, RELAY, socketFile, ...command],
    ];
    const result = await runProcess('unshare', ['-rnm', 'sh', '-c', ENTER, hostsFile, ...inside], {
      cwd: home,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    return { ...result, home, calls: calls.splice(0) };
  }
  return { run, server, certificateFile: files.cert };
}
