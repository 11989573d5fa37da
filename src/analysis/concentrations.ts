// Findings about what the slow requests have in common.
import { formatDuration } from '../core/format.ts';
import { type Concentration, FAST, findCauses, SLOW } from './causes.ts';
import type { IncidentStory } from './event-findings.ts';
import { type Factor, isServerFactor } from './factors.ts';
import type { Finding } from './finding.ts';
import { figureSample } from './groups.ts';
import { type Health, PAUSED, UNJUDGED } from './health.ts';
import type { Incident } from './incidents.ts';
import type { Ledger } from './ledger.ts';
import { sortedSample } from './statistics.ts';

export interface SlowSplit {
  /** Names the slow requests in a sentence. */
  label: string;
  /** FAST, SLOW or 0 for each row, in the ledger's order. */
  speeds: Uint8Array;
}

/** The slowest 5%, leaving out what the proxy's own pauses delayed. */
export function slowestOf(ledger: Ledger, { states }: Health, measure: 'total' | 'firstToken'): SlowSplit {
  const samples = new Float64Array(states.length);
  ledger.forEach((row, place) => {
    const counts = row.names.stage === null && states[place] !== PAUSED;
    samples[place] = (counts ? figureSample(row, measure) : null) ?? Number.NaN;
  });
  const sorted = sortedSample(samples);
  // Equal values stay together: all slow if they reach the maximum, as at a timeout, and otherwise all fast.
  let last = Math.ceil(sorted.length * 0.95) - 1;
  while (last > sorted.length / 2 && sorted[last] === sorted.at(-1)) last--;
  const aboveMs = sorted[last] ?? 0;
  const speeds = new Uint8Array(samples.length);
  samples.forEach((ms, place) => {
    if (!Number.isNaN(ms)) speeds[place] = ms > aboveMs ? SLOW : FAST;
  });
  const what = measure === 'total' ? 'requests' : 'first tokens';
  return { label: `the slowest 5% of ${what} (over ${formatDuration(aboveMs)})`, speeds };
}

/**
 * An incident breaks connections, provokes retries and piles requests up, so these are judged only outside
 * incidents. Concurrency may still be the cause of one that began with a surge.
 */
export function withoutEffects(factors: readonly Factor[], stories: readonly IncidentStory[]): Factor[] {
  return factors.map((factor) => {
    if (!['newConnection', 'retry', 'concurrency'].includes(factor.name)) return factor;
    const levels = factor.levels.slice();
    for (const { incident, surged } of stories) {
      if (factor.name !== 'concurrency' || !surged) levels.fill(0, incident.first, incident.last + 1);
    }
    return { ...factor, levels };
  });
}

/** `ofServers` name a replica or a kept header. Neither that nor its hour is named if an incident has done so already. */
export function concentrations(
  factors: readonly Factor[],
  { total, firstToken, health }: { total: SlowSplit; firstToken: SlowSplit; health: Health },
  incidents: readonly Incident[],
  alpha: number,
): { ofServers: Finding[]; others: Finding[] } {
  const said: { cause: Concentration; label: string }[] = [];
  const look = (
    { label, speeds }: SlowSplit,
    among: readonly Factor[],
    tells = (_: Factor) => true,
  ): void => {
    const fresh = findCauses(among, speeds, alpha / 3).filter(
      ({ factor, level }) =>
        tells(factor) &&
        !said.some(({ cause }) => cause.factor === factor && (factor.ordered || cause.level === level)),
    );
    const slow = speeds.filter((speed) => speed === SLOW).length;
    const labelOf = (cause: Concentration): string =>
      cause.slow < 0.9 * slow ? `${label}, where that can be judged` : label;
    said.push(...fresh.map((cause) => ({ cause, label: labelOf(cause) })));
  };
  look(total, factors);
  // A first token comes before the output, whose size therefore cannot delay it.
  look(
    firstToken,
    factors.filter(({ name }) => name !== 'outputSize'),
  );
  // Where a slow model fills the slowest 5%, a fast model's sick replica shows only against its own kind.
  if (factors.some((factor) => isServerFactor(factor) && factor.values.length > 1)) {
    const speeds = health.states.map((state) => (state === PAUSED ? UNJUDGED : state));
    look(
      { label: 'the requests that stalled, failed or were unusually slow', speeds },
      factors,
      isServerFactor,
    );
  }
  const hadIncident = ({ factor, level }: Concentration): boolean =>
    incidents.some(({ scope, first, last }) =>
      factor.name === 'hour'
        ? scope !== null && factor.levels.subarray(first, last + 1).includes(level)
        : isServerFactor(factor) && scope?.factor.name === factor.name && scope.level === level,
    );
  const news = said.filter(({ cause }) => !hadIncident(cause));
  return {
    ofServers: news.filter(({ cause }) => isServerFactor(cause.factor)).map(describe),
    others: news.filter(({ cause }) => !isServerFactor(cause.factor)).map(describe),
  };
}

function describe({ cause, label }: { cause: Concentration; label: string }): Finding {
  const { factor, level, inside, slowInside, all, slow } = cause;
  const text =
    `Of ${label}, ${percent(slowInside / slow)} ${factor.phrases[level]} (${slowInside} of ${slow}), ` +
    `against ${percent((inside - slowInside) / (all - slow))} of the rest.`;
  return { kind: 'concentration', factor: factor.name, text };
}

function percent(share: number): string {
  return share > 0 && share < 0.005 ? 'under 1%' : `${Math.round(share * 100)}%`;
}
