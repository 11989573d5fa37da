// Metrics that are read off the proxy's state at each scrape, so they cannot drift from it.
import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import { METRICS, type MetricDefinition, PROCESS_METRICS } from '../core/metrics.ts';
import { STALL_KINDS } from '../core/record.ts';
import { type Budget, type Objective, QUANTILES, type Settings } from '../core/settings.ts';
import type { Call } from '../core/sink.ts';
import type { Labels } from './exposition.ts';
import type { LossTally } from './loss-tally.ts';

export interface LiveState {
  settings(): Settings;
  openCalls: ReadonlySet<Call>;
  queueDepth(upstream: string): number;
  losses: LossTally;
}

type Sample = [Labels, number];

export function objectiveLabels(budget: Budget, { measure, quantile }: Objective): Labels {
  return { budget: budget.name, measure, percentile: QUANTILES[quantile] };
}

export function registerLiveMetrics(registry: Registry, state: LiveState): void {
  const register = ({ name, help, labels, type }: MetricDefinition, read: () => Sample[]): void => {
    const metric = new (type === 'counter' ? Counter : Gauge)({
      name,
      help,
      labelNames: labels,
      registers: [registry],
      collect: (): void => {
        metric.reset();
        for (const [sampleLabels, value] of read()) metric.inc(sampleLabels, value);
      },
    });
  };
  /** An upstream that a reload removed is listed for as long as it has open calls. */
  const byUpstream = (fold: (value: number, call: Call) => number): Sample[] => {
    const values = new Map(state.settings().upstreams.map(({ name }) => [name, 0]));
    for (const call of state.openCalls) {
      if (call.upstream !== null) values.set(call.upstream, fold(values.get(call.upstream) ?? 0, call));
    }
    return [...values].map(([upstream, value]) => [{ upstream }, value]);
  };

  register(METRICS.stalledStreams, () => {
    const stalled = [...state.openCalls].flatMap((call) => call.stalledNow);
    return STALL_KINDS.map((kind) => [{ kind }, stalled.filter((found) => found === kind).length]);
  });
  register(METRICS.openStreams, () => byUpstream((count) => count + 1));
  register(METRICS.oldestStream, () =>
    byUpstream((oldest, call) => oldest || (call.api === 'other' ? 0 : Math.ceil(call.ageMs()) / 1000)),
  );
  register(METRICS.queueDepth, () =>
    state.settings().upstreams.map(({ name }) => [{ upstream: name }, state.queueDepth(name)]),
  );
  register(METRICS.objective, () =>
    state
      .settings()
      .budgets.flatMap((budget) =>
        budget.objectives.map(
          (objective): Sample => [objectiveLabels(budget, objective), objective.limitMs / 1000],
        ),
      ),
  );
  register(METRICS.dropped, () => [...state.losses.droppedBySink].map(([sink, count]) => [{ sink }, count]));
  register(METRICS.unmeasured, () =>
    [...state.losses.unmeasuredByReason].map(([reason, count]) => [{ reason }, count]),
  );
  for (const name of Object.values(PROCESS_METRICS)) {
    const metric = processMetrics().getSingleMetric(name);
    if (metric !== undefined) registry.registerMetric(metric);
  }
}

let defaults: Registry | null = null;

/** Only a few of these are exposed: some of the rest walk every open socket in one block. */
function processMetrics(): Registry {
  if (defaults === null) {
    defaults = new Registry();
    // Its event-loop monitor would otherwise wake an idle process a hundred times a second.
    collectDefaultMetrics({ register: defaults, eventLoopMonitoringPrecision: 3_600_000 });
  }
  return defaults;
}
