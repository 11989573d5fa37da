import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { startApp } from '../app/app.ts';
import { type Flags, loadSettings } from '../config/load.ts';
import type { Settings } from '../core/settings.ts';
import { errorCode, printable } from '../core/text.ts';
import { watchTerminal } from '../internals/closed-terminal.ts';
import { createAuthority } from '../run/authority.ts';
import { runChild } from '../run/child.ts';
import { commandEnv, outerProxyEnv } from '../run/environment.ts';
import { ForwardProxy } from '../run/forward-proxy.ts';
import { addressOf, checkHostGlobs, hostPattern } from '../run/hosts.ts';
import type { ReaderOptions } from '../run/reader.ts';
import { readTrust, writeBundles, writeWgetrc } from '../run/trust.ts';
import { planUpstreams, routeTo, urlsOf } from '../run/upstreams.ts';
import { WayOut } from '../run/way-out.ts';
import { SummarySink } from './closing-summary.ts';
import { printLast, surviveFaults } from './lifecycle.ts';

const FREE_PORT = '127.0.0.1:0';
/** For the requests of processes that the command left behind. Its own ended with it. */
const DRAIN_MS = 2000;
const MAX_WARNINGS = 20;

export async function run(
  words: string[],
  { host: globs = [], ...flags }: Pick<Flags, 'config' | 'logDir' | 'database'> & { host?: string[] },
): Promise<never> {
  watchTerminal();
  checkHostGlobs(globs);
  const loaded = loadSettings({ ...flags, listen: FREE_PORT, admin: FREE_PORT });
  const plan = planUpstreams(loaded.upstreams, process.env);
  // A config's certificate and public address are those of `serve`.
  const settings: Settings = { ...loaded, upstreams: plan.upstreams, tls: null, publicUrl: null };
  const hosts = hostPattern([...plan.upstreams.flatMap(urlsOf).map(addressOf), ...globs]);
  const ported = plan.baseUrls.filter(({ key, url }) => !process.env[key] || hosts.test(addressOf(url)));
  const proxyEnv = outerProxyEnv(process.env);
  if (proxyEnv === null)
    return runUnmeasured(
      words,
      'HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http or https URL. Name an HTTP proxy there',
    );

  const trust = readTrust(process.env);
  const authority = await createAuthority();
  let bundles: Record<string, string>;
  try {
    const dir = folderForThisRun();
    bundles = writeBundles(trust, authority.pem, dir);
    bundles.WGETRC = writeWgetrc(process.env, bundles.SSL_CERT_FILE ?? '', dir);
  } catch (error) {
    return runUnmeasured(
      words,
      `no file can be written in ${printable(tmpdir())} (${errorCode(error)}). Set TMPDIR`,
    );
  }
  const roots = createSecureContext({ ca: trust.all });

  const summary = new SummarySink();
  // The terminal is the command's, so warnings wait for its end.
  const warnings = new Set<string>();
  const notice = (message: string): void => void (warnings.size < MAX_WARNINGS && warnings.add(message));
  const destinations: ReaderOptions['destinations'] = new WeakMap();
  const app = await startApp(settings, {
    sinks: [summary],
    proxyEnv,
    roots,
    exportsAreOptional: true,
    isPassing: true,
    onNotice: notice,
    routeFor(incoming, path, routes) {
      const destination = destinations.get(incoming) ?? destinations.get(incoming.socket);
      return destination && routeTo(destination, incoming, path, routes);
    },
  });
  const wayOut = new WayOut(proxyEnv, roots);
  const forward = new ForwardProxy(hosts, {
    server: app.proxyServer,
    authority,
    wayOut,
    destinations,
    notice,
  });
  const baseUrls: Record<string, string> = {};
  for (const baseUrl of ported) baseUrls[baseUrl.key] = await forward.openPortFor(baseUrl);
  const readsPlainHttp =
    globs.some((glob) => !glob.startsWith('!')) ||
    loaded.upstreams.flatMap(urlsOf).some(({ protocol }) => protocol === 'http:');
  const env = commandEnv(process.env, {
    proxy: await forward.open(),
    hosts,
    readsPlainHttp,
    bundles,
    baseUrls,
  });

  await printLast(`tailspan: the live page is at ${app.adminUrl}/\n`);
  const ended = runChild(words, env);
  surviveFaults(app);
  const { exitCode, failure } = await ended;
  await app.stop(Math.min(DRAIN_MS, settings.drainMs));
  forward.noteSilentHosts();
  const notices = [...warnings].map((message) => `tailspan: ${message}\n`).join('');
  const closing = summary.text(settings) ?? forward.whyNothingCame();
  await printLast(failure === null ? notices + closing : `tailspan: ${failure}\n`);
  process.exit(exitCode);
}

/** What keeps us from measuring must not keep the command from running. */
async function runUnmeasured(words: string[], reason: string): Promise<never> {
  const { exitCode, failure } = await runChild(words, process.env);
  await printLast(`tailspan: ${failure ?? `nothing was measured, because ${reason}.`}\n`);
  process.exit(exitCode);
}

function folderForThisRun(): string {
  const dir = mkdtempSync(join(tmpdir(), 'tailspan-run-'));
  process.on('exit', () => rmSync(dir, { recursive: true, force: true }));
  return dir;
}
