import { formatDuration } from '../core/format.ts';
import { brokenCaches } from './broken-caches.ts';
import { SLOW } from './causes.ts';
import { concentrations, type SlowSplit, slowestOf, withoutEffects } from './concentrations.ts';
import { type IncidentStory, proxyPauses, retries, tellIncident } from './event-findings.ts';
import { factorsOf } from './factors.ts';
import type { Finding } from './finding.ts';
import { keyName } from './group-keys.ts';
import { figureSample, type GroupSamples } from './groups.ts';
import { type Health, healthOf, PAUSED } from './health.ts';
import { findIncidents } from './incidents.ts';
import { inversions } from './inversion.ts';
import type { Ledger } from './ledger.ts';
import { projectChains } from './projection.ts';
import { serverWaits } from './server-findings.ts';
import { binomialTail } from './significance.ts';
import { slowTools } from './slow-tools.ts';
import { countUpTo, ENOUGH_SAMPLES, type PercentileMethod, percentile } from './statistics.ts';
import { PHASE_NAMES, PHASES, phasesOf, type WaitPhase, WaitSum } from './wait.ts';

/** For each kind of finding, the most that noise may produce it, all of its comparisons together. */
const ALPHA = 0.002;
const MAX_MODELS = 20;
const MAX_OF_A_KIND = 3;
const HEAVY_TIMES_MEDIAN = 5;
const PROJECTED_CALLS = 10;

/** `models` are the ledger's requests and tasks grouped by model. What most calls for action comes first. */
export function findingsOf(
  ledger: Ledger,
  models: readonly GroupSamples[],
  method: PercentileMethod,
  taskIdleMs: number | undefined,
): Finding[] {
  const busiest = models
    .filter((model) => model.sorted('total').length >= ENOUGH_SAMPLES.p95)
    .sort((a, b) => b.requests - a.requests)
    .slice(0, MAX_MODELS);
  const health = healthOf(ledger);
  const factors = factorsOf(ledger);
  const incidents = findIncidents(health, factors);
  const stories = incidents.map((incident) => tellIncident(ledger, health, incident));
  const total = slowestOf(ledger, health, 'total');
  const firstToken = slowestOf(ledger, health, 'firstToken');
  const { ofServers, others } = concentrations(
    withoutEffects(factors, stories),
    { total, firstToken, health },
    incidents,
    ALPHA,
  );
  const caches = brokenCaches(ledger, ALPHA);
  // A broken cache comes before an incident that it explains, and after any other.
  const missed = new Set(caches.flatMap(({ calls }) => calls.map(({ index }) => index)));
  const isExplained = ({ troubled }: IncidentStory): boolean =>
    troubled.filter(({ index }) => missed.has(index)).length >= troubled.length / 3;
  const told = [
    ...stories.filter((story) => !isExplained(story)),
    ...caches.slice(0, MAX_OF_A_KIND),
    ...stories.filter(isExplained),
  ];
  const pausedMs = pausedTotals(ledger, health);
  const heavy = (model: GroupSamples): Finding[] =>
    heavyTail(model, pausedMs.get(model.key.model) ?? [], ALPHA / busiest.length, method);
  return [
    ...told.map(({ finding }) => finding),
    ...proxyPauses(ledger, health),
    ...serverWaits(ledger),
    ...ofServers,
    ...slowTools(ledger, taskIdleMs),
    ...inversions(busiest, method)
      .slice(0, MAX_OF_A_KIND)
      .map((text): Finding => ({ kind: 'inversion', text })),
    ...others,
    ...retries(ledger),
    ...tailPhase(ledger, total),
    ...busiest.flatMap(heavy).slice(0, MAX_OF_A_KIND),
    ...busiest.slice(0, 1).map(projection),
  ];
}

/** The phase in which most slow requests lose most of their extra time, if they take twice as long as the rest. */
function tailPhase(ledger: Ledger, { speeds }: SlowSplit): Finding[] {
  const fastSum = new WaitSum();
  const slowSum = new WaitSum();
  const slowPhases: Record<WaitPhase, number>[] = [];
  ledger.forEach((row, place) => {
    const speed = speeds[place];
    const phases = speed ? phasesOf(row) : null;
    if (phases) (speed === SLOW ? slowSum : fastSum).add(phases, null);
    if (phases && speed === SLOW) slowPhases.push(phases);
  });
  const fast = fastSum.average();
  const slow = slowSum.average();
  if (!fast || !slow) return [];
  const whole = (wait: Record<WaitPhase, number>): number =>
    PHASES.reduce((sum, phase) => sum + wait[phase], 0);
  if (whole(slow) < 2 * whole(fast)) return [];
  return PHASES.flatMap((phase): Finding[] => {
    const worst = slowPhases.filter(
      (one) => one[phase] - fast[phase] > (whole(one) - whole(fast)) / 2,
    ).length;
    if (binomialTail(worst, slow.n, 0.5) >= ALPHA / PHASES.length) return [];
    const text =
      `The tail is in the ${PHASE_NAMES[phase]} phase, which holds most of the extra time in ${worst} of the ` +
      `${slow.n} slowest streams. It averages ${formatDuration(slow[phase])} there and ` +
      `${formatDuration(fast[phase])} in the rest.`;
    return [{ kind: 'phase', text }];
  });
}

/** For each model, the totals that the proxy's own pauses lengthened. */
function pausedTotals(ledger: Ledger, { states }: Health): Map<unknown, number[]> {
  const totals = new Map<unknown, number[]>();
  ledger.forEach((row, place) => {
    if (states[place] !== PAUSED) return;
    if (!totals.has(row.names.model)) totals.set(row.names.model, []);
    totals.get(row.names.model)?.push(figureSample(row, 'total') ?? 0);
  });
  return totals;
}

/** At least 1% of the requests take five times the median, and significantly more than 0.25%. */
function heavyTail(
  model: GroupSamples,
  pausedMs: readonly number[],
  alpha: number,
  method: PercentileMethod,
): Finding[] {
  const sorted = model.sorted('total');
  const n = sorted.length;
  const median = percentile(sorted, 0.5, method) ?? 0;
  const farMs = HEAVY_TIMES_MEDIAN * median;
  const far = n - countUpTo(sorted, farMs) - pausedMs.filter((ms) => ms > farMs).length;
  if (median === 0 || far < n / 100 || binomialTail(far, n, 0.0025) >= alpha) return [];
  const text =
    `${keyName(model.key)} has a heavy tail behind a median of ${formatDuration(median)}: ${far} of ${n} ` +
    `requests took over ${HEAVY_TIMES_MEDIAN} times as long, and the p99 is ` +
    `${formatDuration(percentile(sorted, 0.99, method))}.`;
  return [{ kind: 'heavyTail', text }];
}

function projection(model: GroupSamples): Finding {
  const sorted = model.sorted('total');
  const chain = projectChains(sorted)[PROJECTED_CALLS - 1];
  const text =
    `Projection, not a measurement: a chain of ${PROJECTED_CALLS} calls to ${keyName(model.key)} would take ` +
    `${formatDuration(chain?.p50 ?? null)} at p50 and ${formatDuration(chain?.p95 ?? null)} at p95, ` +
    `resampled from ${sorted.length} calls as if they were independent.`;
  return { kind: 'projection', text };
}
