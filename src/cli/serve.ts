import { type App, startApp } from '../app/app.ts';
import { type Flags, loadSettings } from '../config/load.ts';
import { EXIT, UserError } from '../core/errors.ts';
import { counted, formatDuration } from '../core/format.ts';
import type { Settings } from '../core/settings.ts';
import { readCertificate } from '../proxy/certificate.ts';
import { printBanner, printLast, stopSignal, surviveFaults } from './lifecycle.ts';
import { checkUpstreamUrls } from './upstream-urls.ts';

export async function serve(options: Flags & { quiet?: boolean; standby?: boolean }): Promise<never> {
  const settings = servableSettings(options);
  const warnings = checkUpstreamUrls(settings, process.env);
  let onHangUp = (): void => {};
  const stopped = stopSignal(() => onHangUp());
  const terminal = { requests: options.quiet ? null : process.stdout, notices: process.stderr };
  const summary = process.stderr.isTTY ? new (await import('./closing-summary.ts')).SummarySink() : null;
  const starting = startApp(settings, {
    terminal,
    sinks: summary ? [summary] : [],
    standby: options.standby,
  });
  const app = await Promise.race([starting, stopped]);
  // It was stopped while it waited for a port, so there is nothing to finish.
  if (!app) process.exit(EXIT.ok);
  surviveFaults(app);
  onHangUp = () => reload(app, options, settings);
  printBanner('the proxy is running.', app, settings);
  for (const warning of warnings) app.notice(warning);

  await stopped;
  const open = app.countOpenRequests();
  if (open > 0) {
    app.notice(
      `stopping; waiting up to ${formatDuration(settings.drainMs)} for ${counted(open, 'open request')}. Signal again to stop at once.`,
    );
  }
  await app.stop();
  const text = summary?.text(settings);
  if (text) await printLast(text);
  // A sink that never answered still holds its socket or pipe.
  process.exit(EXIT.ok);
}

function servableSettings(flags: Flags): Settings {
  const settings = loadSettings(flags);
  if (settings.upstreams.length > 0) return settings;
  throw new UserError(
    'no upstream is set: pass --upstream URL (such as https://api.openai.com/v1), or list upstreams in a --config file.',
  );
}

function reload(app: App, flags: Flags, running: Settings): void {
  let files = running.tls;
  orKeepOld(app, 'config', () => {
    const next = servableSettings(flags);
    for (const warning of checkUpstreamUrls({ ...running, upstreams: next.upstreams }, process.env))
      app.notice(warning);
    app.reload(next);
    running.budgets = next.budgets;
    files &&= next.tls ?? files;
    const fixed = ({ upstreams: _upstreams, budgets: _budgets, tls, ...rest }: Settings): string =>
      JSON.stringify([rest, tls === null]);
    const note = fixed(next) === fixed(running) ? '' : ' The other changes need a restart.';
    app.notice(`reloaded upstreams and budgets.${note}`);
  });
  // A renewal must not wait for someone to mend the rest of the file.
  orKeepOld(app, 'certificate', () => {
    if (files === null) return;
    const certificate = readCertificate(files);
    app.useCertificate(certificate);
    running.tls = files;
    app.notice(
      `reloaded the certificate, valid until ${new Date(certificate.validToEpochMs).toISOString()}.`,
    );
  });
}

function orKeepOld(app: App, what: string, load: () => void): void {
  try {
    load();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    app.notice(`not reloaded; the old ${what} stays in force.\n${error.message}`);
  }
}
