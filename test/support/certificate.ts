import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from './processes.ts';

/** A self-signed certificate for loopback and `hosts`, made by `openssl`: its `files`, its `key`, and its PEM as `ca`. */
export function makeCertificate(name = 'localhost', hosts = []) {
  const dir = tempDir();
  const files = { cert: join(dir, 'cert.pem'), key: join(dir, 'key.pem') };
  const names = ['IP:127.0.0.1', ...hosts.map((host) => `DNS:${host}`)];
  // Not an authority's, which some clients refuse as a server's own.
  const flags = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=${name} -addext subjectAltName=${names} -addext basicConstraints=CA:FALSE`;
  execFileSync('openssl', [...flags.split(' '), '-keyout', files.key, '-out', files.cert], {
    stdio: 'ignore',
  });
  return { files, key: readFileSync(files.key), ca: readFileSync(files.cert) };
}
