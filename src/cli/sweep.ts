import { join } from 'node:path';
import { startProgress } from '../analysis/documents/progress.ts';
import { renderText } from '../analysis/documents/text.ts';
import { systemClock as clock } from '../core/clock.ts';
import { EXIT } from '../core/errors.ts';
import { FORMAT_VERSION } from '../core/record.ts';
import { DEFAULT_LOG } from '../core/settings.ts';
import type { Losses } from '../core/sink.ts';
import { makeLogFolder } from '../log/folder.ts';
import { TRIAL_FOLDERS } from '../log/log-files.ts';
import { LogWriter } from '../log/writer.ts';
import { Estimator } from '../measure/tokens/estimator.ts';
import { outboundProxyFor } from '../proxy/upstream/outbound-proxy.ts';
import { Caller } from '../sweep/caller.ts';
import { soleModel } from '../sweep/models.ts';
import { resultPage } from '../sweep/page.ts';
import { costOf, type Plan } from '../sweep/plan.ts';
import { planText } from '../sweep/plan-text.ts';
import { deploymentOf, type Endpoint } from '../sweep/requests.ts';
import { detailSections, recommendationSection } from '../sweep/sections.ts';
import { Sweeper, type SweepResult } from '../sweep/sweeper.ts';
import { notice, prepareFolder, preparePage, print, printJson, writePage } from './output.ts';
import { endpointOf, planOf, type SweepOptions } from './sweep-options.ts';

const STOP_SIGNALS = ['SIGINT', 'SIGTERM'] as const;

export async function sweep(options: SweepOptions): Promise<number> {
  const endpoint = endpointOf(options, process.env);
  const plan = await planOf(options);
  if (plan.models.length === 0) plan.models = [await unnamedModel(endpoint, options.dryRun === true)];
  const estimate = costOf(plan);
  const jsonOf = (result: Partial<SweepResult>): object => ({
    v: FORMAT_VERSION,
    cells: [],
    playbook: [],
    ...result,
    estimate,
  });
  const announcement = planText(plan, estimate, endpoint);
  // The plan is a dry run's result, and otherwise only a notice.
  if (options.json || !options.dryRun) process.stderr.write(announcement);
  if (options.dryRun) {
    await (options.json ? printJson(jsonOf({})) : print(announcement));
    return EXIT.ok;
  }

  // Before any money is spent.
  const { html } = options;
  const logDir = options.logDir || process.env.TAILSPAN_LOG_DIR || join(DEFAULT_LOG.dir, TRIAL_FOLDERS.sweep);
  await prepareFolder(logDir, makeLogFolder);
  if (html !== undefined) await preparePage(html);

  const result = await measure(plan, endpoint, logDir);
  const parts = [...result.cells, ...result.chains];
  const keys = plan.load === 'rate' ? 'model,app' : 'model,app,inFlight';
  if (parts.length > 0) notice(`To read the records: tailspan report ${logDir} --by ${keys}`);
  const sections = [...detailSections(result), recommendationSection(result.recommendation)];
  await (options.json ? printJson(jsonOf(result)) : print(`\n${renderText(sections)}`));
  if (html !== undefined) await writePage(html, resultPage(result, plan, endpoint));
  if (parts.some(({ outcomes }) => outcomes.ok)) return EXIT.ok;
  notice('tailspan: no measured request succeeded.');
  return EXIT.failure;
}

/** A dry run sends nothing, so it does not ask for the list of models either. */
async function unnamedModel(endpoint: Endpoint, dryRun: boolean): Promise<string> {
  const deployment = deploymentOf(endpoint);
  if (deployment !== null) return deployment;
  if (dryRun) return "(the server's only model)";
  return soleModel(endpoint);
}

async function measure(plan: Plan, endpoint: Endpoint, logDir: string): Promise<SweepResult> {
  const parts = plan.models.length * (1 + plan.shapes.length * plan.levels.length + Math.sign(plan.chains));
  let part = { number: 0, label: '', bar: startProgress('', 1) };
  const say = (text: string): void => {
    part.bar.finish();
    notice(text);
  };
  let logFailed = false;
  const losses: Losses = {
    dropped(sink, _count, cause) {
      if (sink !== 'log' || logFailed) return;
      logFailed = true;
      say(`The log is losing records (${cause}). The sweep's own figures are not affected.`);
    },
    unmeasured() {},
  };
  const proxy = outboundProxyFor(endpoint.url, process.env);
  // The folder may be a proxy's, and a sweep deletes nothing.
  const log = new LogWriter({ dir: logDir, maxBytes: Number.POSITIVE_INFINITY, clock, losses });
  const estimator = new Estimator(losses);
  const caller = new Caller({ endpoint, proxy, timeoutMs: plan.timeoutMs, clock, estimator, losses });
  const stopping = new AbortController();
  const stop = (): void => {
    stopping.abort();
    caller.close();
  };
  // These stay to the end: under npm, one Ctrl-C arrives twice.
  for (const signal of STOP_SIGNALS) process.on(signal, stop);

  const sweeper = new Sweeper({
    plan,
    caller,
    clock,
    signal: stopping.signal,
    onPart(label) {
      say(`${part.number + 1}/${parts} ${label}`);
      part = { number: part.number + 1, label, bar: startProgress('', 1) };
    },
    onProgress: (share) => part.bar.update(share),
    onRecord: log.write,
    onFailure: (reason) => say(`${part.label}: ${reason}`),
  });
  // The clock's timers keep no process alive, and between two arrivals nothing else may be open.
  const keepAlive = setInterval(() => {}, 60_000);
  try {
    return await sweeper.run({ limitField: 'max_tokens', includeUsage: endpoint.api === 'openai' });
  } finally {
    clearInterval(keepAlive);
    part.bar.finish();
    caller.close();
    await Promise.all([log.close(), estimator.close()]);
  }
}
