// Builds the running proxy from its settings. Every part meets the others here and nowhere else.

import { createServer, type Server } from 'node:http';
import type { SecureContext } from 'node:tls';
import { getRequestListener } from '@hono/node-server';
import { type Clock, systemClock } from '../core/clock.ts';
import { INSTANCE_ID } from '../core/instance.ts';
import type { Settings } from '../core/settings.ts';
import type { Sink } from '../core/sink.ts';
import { errorCode } from '../core/text.ts';
import { TransientSet } from '../core/transient-set.ts';
import { readBeforeTimingOut } from '../internals/client-deadlines.ts';
import { createAdmin } from '../live/admin.ts';
import { stampingSink } from '../log/stamp.ts';
import { LogWriter } from '../log/writer.ts';
import { Meter } from '../measure/meter.ts';
import type { RequestMeter } from '../measure/request-meter.ts';
import { Estimator } from '../measure/tokens/estimator.ts';
import { type Certificate, readCertificate, validityWarning } from '../proxy/certificate.ts';
import { EngineWatch } from '../proxy/engine/engine-watch.ts';
import { Hedging } from '../proxy/hedge/hedging.ts';
import { createIngestApp } from '../proxy/ingest.ts';
import { hintAtWrongProtocols, replaceCertificate } from '../proxy/port.ts';
import { Routes, type RoutesOptions } from '../proxy/routes.ts';
import { type ProxyOptions, ProxyServer } from '../proxy/server.ts';
import { fanOut } from '../telemetry/fan-out.ts';
import { LossTally } from '../telemetry/loss-tally.ts';
import { NotifySink } from '../telemetry/notify/notify-sink.ts';
import { Webhook } from '../telemetry/notify/webhook.ts';
import { TerminalSink, type TerminalStreams } from '../telemetry/terminal.ts';
import { openAdminPort, openProxyPort } from './listen.ts';
import { startDatabase } from './start-database.ts';
import { startExports } from './start-exports.ts';

/** How long a stop waits for a sink that does not answer. Leaves time to exit within ten seconds. */
const FLUSH_LIMIT_MS = 9500;

interface AppOptions {
  clock?: Clock;
  /** Its name in records, for a process that runs several apps. */
  instance?: string;
  /** It lasts for one command, so it leaves the database's old records, its tasks and its notifications to others. */
  isPassing?: boolean;
  /** Without it the app prints nothing. */
  terminal?: TerminalStreams;
  /** Gets the warnings, in place of the terminal. */
  onNotice?(message: string): void;
  /** Waits for a proxy port that is taken. */
  standby?: boolean;
  sinks?: Sink[];
  /** Where HTTPS_PROXY and its kin are read from. */
  proxyEnv?: NodeJS.ProcessEnv;
  /** What upstreams' certificates are checked against, in place of Node's roots. */
  roots?: SecureContext;
  lookUp?: RoutesOptions['lookUp'];
  /** With this, requests are handed to `proxyServer`, and no app is told to use its port. */
  routeFor?: ProxyOptions['routeFor'];
  /** A bad OTel setting is then a warning, and not an error. */
  exportsAreOptional?: boolean;
  maxOpenRequests?: number;
  estimateDeadlineMs?: number;
}

export interface App {
  proxyServer: Server;
  proxyUrl: string;
  adminUrl: string;
  /** The collector's origin, or null when no spans are exported. */
  spansTo: string | null;
  /** Likewise for metrics that are pushed. */
  metricsTo: string | null;
  countOpenRequests(): number;
  /** Prints a line without ever blocking a stream. */
  notice(message: string): void;
  /** Applies new upstreams and budgets. Open requests finish under the old ones. */
  reload(next: Pick<Settings, 'upstreams' | 'budgets'>): void;
  /** Serves new connections with `certificate`. A port that was started without one stays plain. */
  useCertificate(certificate: Certificate): void;
  /** Fails readiness, lets open requests finish for at most `drainMs`, and flushes every sink. */
  stop(drainMs?: number): Promise<void>;
}

export async function startApp(initial: Settings, options: AppOptions = {}): Promise<App> {
  const { clock = systemClock, proxyEnv = process.env, maxOpenRequests, instance = INSTANCE_ID } = options;
  const certificate = initial.tls && readCertificate(initial.tls);
  let current = initial;
  let ready = false;
  let proxyUrl = '';
  let adminUrl = '';
  const stopping = new AbortController();
  const settings = (): Settings => current;
  const notice = options.onNotice ?? ((message: string): void => terminal?.notice(message));

  const openRequests = new TransientSet<RequestMeter>();
  const losses = new LossTally(clock, notice);
  const terminal: TerminalSink | undefined =
    options.terminal && new TerminalSink(options.terminal, clock, losses);
  const routes = new Routes(clock, proxyEnv, { roots: options.roots, lookUp: options.lookUp, notice });
  const log = initial.log && new LogWriter({ ...initial.log, clock, losses });
  const isPassing = options.isPassing ?? false;
  const sharing =
    initial.database &&
    (await startDatabase(initial.database, {
      instance,
      log,
      clock,
      losses,
      notice,
      openRequests,
      routes,
      isPassing,
    }));
  routes.set(initial.upstreams);
  const { metrics, pushers, spansTo, metricsTo } = await startExports(
    {
      clock,
      replicas: () => routes.replicaStatuses(),
      settings,
      losses,
      openRequests,
      queueDepth: (name) => routes.all.find(({ upstream }) => upstream.name === name)?.load.slots.depth ?? 0,
    },
    notice,
    options.exportsAreOptional,
  );
  routes.onReplicasChanged = () => metrics.declareSeries();
  const admin = createAdmin({
    clock,
    settings,
    token: initial.adminToken,
    isReady: () => ready,
    proxyUrl: () => (options.routeFor ? '' : proxyUrl),
    openRequests,
    others: sharing?.others,
    scrape: (wishes) => metrics.scrape(wishes),
  });
  const pageUrl = (): string => initial.publicUrl ?? adminUrl;
  const moved = (): string[] =>
    routes.all.filter(({ load }) => load.replicas.allRest).map(({ upstream }) => upstream.name);
  const hasMoved = (name: string): boolean => moved().includes(name) || !!notices?.hasMovedElsewhere(name);
  const notifiers = initial.notify.map((target) => {
    const webhook = new Webhook(target.url, clock, proxyEnv);
    return new NotifySink({ target, webhook, clock, losses, pageUrl, hasMoved });
  });
  const notices = sharing?.notices({ targets: initial.notify, notifiers, moved });
  const sinks = [
    stampingSink(instance, sharing !== null),
    log,
    ...(sharing?.sinks ?? []),
    metrics,
    ...pushers,
    ...(notices ? [notices] : notifiers),
    admin.sink,
    terminal,
    ...(options.sinks ?? []),
  ].filter((sink) => !!sink);
  const telemetry = fanOut(sinks, losses);
  const estimator = new Estimator(losses, options.estimateDeadlineMs);
  const meter = new Meter({
    openRequests,
    clock,
    settings,
    telemetry,
    losses,
    estimator,
    onLag: (ms) => metrics.onLag(ms),
    ...sharing?.forMeter,
  });

  const engines = new EngineWatch(routes, clock, {
    onReading: (reading) => meter.noteEngine(reading),
    notice,
  });

  const ingest = createIngestApp({ clock, telemetry, budgets: () => current.budgets });
  const ownRoutes = getRequestListener(ingest.fetch);
  const hedging = new Hedging(() => current.budgets);
  const proxy = new ProxyServer({
    clock,
    hedging,
    meter,
    losses,
    routes,
    routeFor: options.routeFor,
    ownRoutes,
    site: initial,
    maxOpenRequests,
    certificate,
  });
  hintAtWrongProtocols(proxy.server, notice);
  const checkValidity = (served: Certificate | null): void => {
    const warning = served && validityWarning(served, clock.epochMs());
    if (warning !== null) notice(warning);
  };
  checkValidity(certificate);
  const adminServer = readBeforeTimingOut(createServer(getRequestListener(admin.app.fetch)));

  const stop = async (drainMs = current.drainMs): Promise<void> => {
    ready = false;
    stopping.abort();
    await proxy.drain(drainMs);
    routes.set([]);
    engines.poll();
    await new Promise<void>((resolve) => {
      const cancel = clock.after(FLUSH_LIMIT_MS, resolve);
      // The tasks that are still open are counted before the last push.
      void meter
        .idle()
        .then(() => meter.close())
        .then(telemetry.close)
        .then(cancel)
        .then(resolve);
    });
    meter.close();
    sharing?.close();
    await estimator.close();
    adminServer.close().closeAllConnections();
  };

  // Failing to accept one connection, as when file descriptors run out, must not end the rest.
  for (const server of [proxy.server, adminServer]) {
    server.once('listening', () =>
      server.on('error', (error) => losses.dropped('connections', 1, errorCode(error))),
    );
  }
  await sharing?.join();
  proxyUrl = await openProxyPort(proxy.server, initial.listen, { standby: options.standby ?? false, notice });
  try {
    adminUrl = await openAdminPort(adminServer, initial.admin, { notice, stopping: stopping.signal });
  } catch (error) {
    // Requests may have come while we asked who holds the port.
    await stop();
    throw error;
  }
  void log?.start();
  sharing?.start();
  engines.poll();
  ready = true;

  return {
    proxyServer: proxy.server,
    proxyUrl,
    adminUrl,
    metricsTo,
    spansTo,
    countOpenRequests: () => openRequests.size,
    notice,
    reload({ upstreams, budgets }) {
      routes.set(upstreams);
      engines.poll();
      current = { ...current, upstreams, budgets };
      metrics.declareSeries();
    },
    useCertificate(next) {
      replaceCertificate(proxy.server, next);
      checkValidity(next);
    },
    stop,
  };
}
