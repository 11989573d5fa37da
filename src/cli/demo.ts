import { join } from 'node:path';
import { renderReport } from '../analysis/documents/report-document.ts';
import { buildReport } from '../analysis/report.ts';
import { startApp } from '../app/app.ts';
import { type Flags, loadSettings } from '../config/load.ts';
import { durationFlag } from '../config/units.ts';
import { systemClock } from '../core/clock.ts';
import { EXIT } from '../core/errors.ts';
import type { LogLine } from '../core/record.ts';
import { DEFAULT_LOG, DEFAULT_UPSTREAM, type Settings } from '../core/settings.ts';
import { DEMO_BUDGETS, SLOW_TOOL_MS, startDemoTraffic } from '../demo/demo-traffic.ts';
import { startSimProvider } from '../demo/provider.ts';
import { Ring } from '../live/ring.ts';
import { TRIAL_FOLDERS } from '../log/log-files.ts';
import { printBanner, stopSignal, surviveFaults } from './lifecycle.ts';
import { print } from './output.ts';

/** The closing report covers this many of the latest lines. */
const REPORTED_LINES = 20_000;
/** Short, so that tasks reach the panels while someone is watching, but past the slow tool. */
const TASK_IDLE_MS = SLOW_TOOL_MS + 2000;

export async function demo(
  options: Pick<Flags, 'listen' | 'admin' | 'logDir' | 'notify'> & { for?: string; quiet?: boolean },
): Promise<never> {
  const runMs = options.for === undefined ? null : durationFlag('--for', options.for);
  // The demo has its own upstream, budgets and log, whatever the shell says.
  const base = loadSettings(options, {
    ...process.env,
    TAILSPAN_CONFIG: '',
    TAILSPAN_UPSTREAM: '',
    TAILSPAN_DATABASE: '',
    TAILSPAN_LOG_DIR: join(process.env.TAILSPAN_LOG_DIR || DEFAULT_LOG.dir, TRIAL_FOLDERS.demo),
  });
  const stopped = stopSignal();
  const provider = await startSimProvider();
  const settings: Settings = {
    ...base,
    upstreams: [{ ...DEFAULT_UPSTREAM, name: 'simulated', url: provider.url }],
    budgets: DEMO_BUDGETS,
    tasks: { infer: true, idleMs: TASK_IDLE_MS },
  };
  const lines = new Ring<LogLine>(REPORTED_LINES);
  const keep = (line: LogLine): void => lines.add(line);
  const app = await startApp(settings, {
    terminal: { requests: options.quiet ? null : process.stderr, notices: process.stderr },
    sinks: [{ name: 'report', onRecord: keep, onStage: keep, onClient: keep }],
  }).catch(async (error: unknown) => {
    await provider.close();
    throw error;
  });
  surviveFaults(app);
  printBanner(
    'the demo is running against a simulated provider. Ctrl-C stops it and prints a report.',
    app,
    settings,
  );
  const traffic = startDemoTraffic(app.proxyUrl);

  await new Promise<void>((resolve) => {
    void stopped.then(resolve);
    if (runMs !== null) systemClock.after(runMs, resolve);
  });
  await traffic.stop();
  await app.stop(1000);
  await provider.close();
  const report = buildReport(lines.toArray(), { budgets: DEMO_BUDGETS, taskIdleMs: TASK_IDLE_MS });
  await print(`\n${renderReport(report).trimEnd()}\n`);
  process.exit(EXIT.ok);
}
