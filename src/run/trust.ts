// The roots that the command trusts: those it had, and the run's authority.
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { variable } from '../config/variables.ts';

/** Debian and Alpine, Red Hat, SUSE, and macOS. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
/** These would override a client's own config, and most fall back on SSL_CERT_FILE or REQUESTS_CA_BUNDLE. So they are changed only where they are set. */
const OVERRIDING_VARIABLES = [
  'CURL_CA_BUNDLE',
  'AWS_CA_BUNDLE',
  'GIT_SSL_CAINFO',
  'NIX_SSL_CERT_FILE',
  'CODEX_CA_CERTIFICATE',
];
const PEM_CERTIFICATE = /-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]+-----END [A-Z ]+-----/g;

interface Trust {
  /** For each variable that names a bundle, the roots that its clients trust without us. */
  byVariable: Map<string, string[]>;
  /** We check a provider's certificate in the command's place, so we accept any of these. */
  all: string[];
}

export function readTrust(env: NodeJS.ProcessEnv): Trust {
  const named = (name: string): string[] | undefined => {
    const roots = variable(env, name)?.split(delimiter).flatMap(rootsAt);
    return roots?.length ? roots : undefined;
  };
  // Node's list is Mozilla's, as is the one that Python's clients bring along.
  const usual = [...SYSTEM_BUNDLES.filter(existsSync).slice(0, 1).flatMap(rootsAt), ...rootCertificates];
  const inFolder = named('SSL_CERT_DIR') ?? [];
  const byVariable = new Map([
    ['NODE_EXTRA_CA_CERTS', named('NODE_EXTRA_CA_CERTS') ?? []],
    ['DENO_CERT', named('DENO_CERT') ?? []],
    // httpx stops reading the folder once it is given a file.
    ['SSL_CERT_FILE', named('SSL_CERT_FILE') ?? [...usual, ...inFolder]],
    ['REQUESTS_CA_BUNDLE', named('REQUESTS_CA_BUNDLE') ?? named('CURL_CA_BUNDLE') ?? usual],
  ]);
  // Older versions of curl pass over SSL_CERT_FILE when the folder is named.
  if (variable(env, 'SSL_CERT_DIR'))
    byVariable.set('CURL_CA_BUNDLE', [...usual, ...inFolder, ...(named('SSL_CERT_FILE') ?? [])]);
  for (const name of OVERRIDING_VARIABLES) {
    const roots = named(name);
    if (roots !== undefined) byVariable.set(name, roots);
  }
  return { byVariable, all: [...new Set([usual, ...byVariable.values()].flat())] };
}

/** Writes a bundle for each variable into `dir`, and returns the variables' new values. */
export function writeBundles({ byVariable }: Trust, authority: string, dir: string): Record<string, string> {
  return Object.fromEntries(
    [...byVariable].map(([name, roots]) => {
      const path = join(dir, `${name.toLowerCase()}.pem`);
      writeFileSync(path, `${[authority, ...new Set(roots)].join('\n')}\n`);
      return [name, path];
    }),
  );
}

/** Debian's wget takes roots from no variable, so it gets a copy of its settings with one more. Returns the copy's path. */
export function writeWgetrc(env: NodeJS.ProcessEnv, bundle: string, dir: string): string {
  const own = variable(env, 'WGETRC') ?? join(homedir(), '.wgetrc');
  const path = join(dir, 'wgetrc');
  writeFileSync(path, `ca_certificate = ${bundle}\n${existsSync(own) ? readFileSync(own, 'utf8') : ''}`);
  return path;
}

/** The certificates in a file, or in a folder's files. What we cannot read, the command could not either. */
function rootsAt(path: string): string[] {
  try {
    if (!statSync(path).isDirectory()) return readFileSync(path, 'latin1').match(PEM_CERTIFICATE) ?? [];
    // OpenSSL reads only the files that are named by a hash.
    return readdirSync(path).flatMap((name) =>
      /^[\da-f]{8}\.\d+$/.test(name) ? rootsAt(join(path, name)) : [],
    );
  } catch {
    return [];
  }
}
