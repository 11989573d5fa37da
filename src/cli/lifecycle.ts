// What `serve`, `run` and `demo` share: the start-up text, and how the process ends.

import { setTimeout as sleep } from 'node:timers/promises';
import type { App } from '../app/app.ts';
import { clientSettingOf } from '../core/base-url.ts';
import { databaseName } from '../core/database-url.ts';
import { EXIT } from '../core/errors.ts';
import type { Settings } from '../core/settings.ts';
import { errorCode, printable } from '../core/text.ts';
import { watchTerminal } from '../internals/closed-terminal.ts';

export function printBanner(title: string, app: App, { upstreams, log, database, notify }: Settings): void {
  const rows = upstreams.flatMap((upstream): [string, string][] => {
    const { basePath, hint } = clientSettingOf(upstream);
    const baseUrl = app.proxyUrl + basePath;
    const further = (url: string): string => `${' '.repeat(baseUrl.length)}  →  ${shown(url)}`;
    const shown = (url: string): string =>
      (upstream.dnsUrls.includes(url) ? 'dns+' : '') + withoutSecrets(url);
    const replicas = upstream.furtherUrls.map(further);
    if (upstream.fallback) replicas.push(`${further(upstream.fallback.url)} (fallback)`);
    return [
      ['Base URL', `${baseUrl}  →  ${shown(upstream.url)} (${upstream.name})`],
      ...[...replicas, ...(hint === null ? [] : [hint])].map((text): [string, string] => ['', text]),
    ];
  });
  rows.push(
    ['Live page', `${app.adminUrl}/`],
    ['Metrics', `${app.adminUrl}/metrics${app.metricsTo === null ? '' : `, and pushed to ${app.metricsTo}`}`],
    ['Log', log === null ? 'off' : log.dir],
    [
      'Spans',
      app.spansTo ?? (process.env.OTEL_TRACES_EXPORTER ? 'off' : 'off (set OTEL_EXPORTER_OTLP_ENDPOINT)'),
    ],
  );
  if (database !== null) rows.push(['Database', databaseName(database.url)]);
  // The rest of a webhook's URL is its secret.
  for (const { url, format } of notify) rows.push(['Notify', `${new URL(url).origin} (${format})`]);
  app.notice(
    [title, ...rows.map(([label, text]) => `  ${label.padEnd(10)} ${printable(text)}`), ''].join('\n'),
  );
}

/** A URL's credentials and query can hold a key. */
function withoutSecrets(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname.replace(/\/+$/, '');
}

/** Where /bin/sh is bash, one Ctrl-C under `npx` or `npm run` arrives twice: from the terminal, and passed on by npm. */
const SAME_CTRL_C_MS = 300;

/**
 * Settles at the first SIGINT or SIGTERM, or when the terminal closes. A second signal ends the process at once.
 * Any other SIGHUP goes to `onHangUp`, and without one it stops too.
 */
export function stopSignal(onHangUp?: () => void): Promise<void> {
  const terminalIsGone = watchTerminal();
  let signalledAt: number | null = null;
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM']) {
      process.on(signal, () => {
        if (signalledAt === null) signalledAt = performance.now();
        else if (signal !== 'SIGINT' || performance.now() - signalledAt > SAME_CTRL_C_MS)
          process.exit(EXIT.failure);
        resolve();
      });
    }
    // A closing terminal sends this twice, from the shell and from the kernel, so it never counts as a second signal.
    process.on('SIGHUP', () => (onHangUp === undefined || terminalIsGone() ? resolve() : onHangUp()));
  });
}

/** A terminal or pipe that takes nothing must not keep the process. */
const WRITE_LIMIT_MS = 2000;

/** Writes to stderr just before the process exits, or leaves the terminal to another. */
export async function printLast(text: string): Promise<void> {
  await Promise.race([new Promise((resolve) => process.stderr.write(text, resolve)), sleep(WRITE_LIMIT_MS)]);
}

const FAULT_INTERVAL_MS = 10_000;

/** A bug that one request runs into must not end every other open stream. */
export function surviveFaults(app: App): void {
  let reportedAt = Number.NEGATIVE_INFINITY;
  process.on('uncaughtException', (error: unknown) => {
    if (performance.now() - reportedAt < FAULT_INTERVAL_MS) return;
    reportedAt = performance.now();
    // The frames say where; the message is left out because it can quote traffic.
    const stack = error instanceof Error ? (error.stack ?? '').replace(error.message, '') : '';
    const frames = stack.split('\n').filter((line) => /^\s+at /.test(line));
    app.notice(
      [`internal error (${errorCode(error)}); still serving. Please report it.`, ...frames].join('\n'),
    );
  });
}
