// Finds spells in which far more requests went badly than usual, everywhere or in one place.
import type { Factor } from './factors.ts';
import { ALPHA } from './finding.ts';
import { type Health, isJudged, TROUBLED, TroubleCount, UNJUDGED, WELL } from './health.ts';
import { fisherTail } from './significance.ts';

const MAX_INCIDENTS = 5;
/** An incident is looked for as a spell in which the odds of trouble are this many times the usual. */
const ODDS_RATIOS = [5, 25];
/** A smaller difference in log-likelihood is no reason to prefer one spell to another. */
const BETTER_BY = 3;
const MIN_TROUBLED = 5;

export interface Incident {
  /** Where it was; null for all traffic. */
  scope: { factor: Factor; level: number } | null;
  /** The places of its first and last troubled request, in the ledger's order. */
  first: number;
  last: number;
  score: number;
  /** The states among which it stood out: all trouble, or only stalls and failures. */
  states: Uint8Array;
}

export function isInside({ scope, first, last }: Incident, place: number): boolean {
  return place >= first && place <= last && (scope === null || scope.factor.levels[place] === scope.level);
}

/**
 * The strongest first. This is Page's CUSUM test: in random trouble, the best run's log-likelihood ratio passes
 * `h` with a chance of at most `n·e^-h`.
 */
export function findIncidents(health: Health, factors: readonly Factor[]): Incident[] {
  // A row without a time is in no spell.
  const states = health.states.map((state, place) =>
    Number.isFinite(health.times[place]) ? state : UNJUDGED,
  );
  const places = factors.filter(({ noun }) => noun);
  const bar = Math.log((2 * states.length * (places.length + 1) * ODDS_RATIOS.length) / ALPHA);
  const incidents: Incident[] = [];
  while (incidents.length < MAX_INCIDENTS) {
    // Where slow requests are common, they would drown a rise in stalls and failures.
    const brokenOnly = states.map((state, place) =>
      state === TROUBLED && !health.broken[place] ? WELL : state,
    );
    const views = [states.slice(), brokenOnly].map((view) => ({
      view: { ...health, states: view },
      routeRates: troubleRates(view, health.routes, health.routeCount),
    }));
    let best: Incident | null = null;
    for (const factor of [null, ...places]) {
      const found = views
        .map(({ view, routeRates }) => strongestSpell(view, routeRates, factor))
        .reduce((a, b) => (b.score > a.score ? b : a));
      if (found.score > bar && (best === null || fitsBetter(found, best, states))) best = found;
    }
    if (best === null) break;
    let troubled = 0;
    for (let place = best.first; place <= best.last; place++) {
      if (!isInside(best, place)) continue;
      if (best.states[place] === TROUBLED) troubled++;
      // The next search then has the usual rates without this incident.
      states[place] = UNJUDGED;
    }
    if (troubled < MIN_TROUBLED) break;
    incidents.push(best);
  }
  return incidents;
}

/** A narrower place that fits about as well is better if the rest of the wider one was clearly spared. */
function fitsBetter(found: Incident, wider: Incident, states: Uint8Array): boolean {
  if (Math.abs(found.score - wider.score) > BETTER_BY) return found.score > wider.score;
  const [inside, rest] = [new TroubleCount(), new TroubleCount()];
  for (let place = wider.first; place <= wider.last; place++) {
    if (isInside(wider, place)) (isInside(found, place) ? inside : rest).add(states[place]);
  }
  return fisherTail(inside.troubled, inside.requests, rest.troubled, rest.requests) < ALPHA;
}

/** Each request is expected to fare as its route or its place usually does, so what is always bad is no incident. */
function strongestSpell(
  { states, routes }: Health,
  routeRates: Float64Array,
  factor: Factor | null,
): Incident {
  const levels = factor?.levels ?? new Uint16Array(states.length);
  const levelRates = factor ? troubleRates(states, levels, factor.values.length) : new Float64Array(1);
  let best: Incident = { scope: null, first: 0, last: 0, score: 0, states };
  for (const odds of ODDS_RATIOS) {
    const costOf = (rate: number): number => Math.log1p((odds - 1) * rate);
    const [routeCosts, levelCosts, gain] = [routeRates.map(costOf), levelRates.map(costOf), Math.log(odds)];
    const scores = new Float64Array(levelRates.length);
    const starts = new Uint32Array(levelRates.length);
    for (let place = 0; place < states.length; place++) {
      const state = states[place];
      const level = levels[place] ?? 0;
      if (!isJudged(state) || (factor && level === 0)) continue;
      if (scores[level] === 0) starts[level] = place;
      const cost = Math.max(routeCosts[routes[place] ?? 0] ?? 0, levelCosts[level] ?? 0);
      const score = Math.max(0, (scores[level] ?? 0) + (state === TROUBLED ? gain : 0) - cost);
      scores[level] = score;
      if (score > best.score)
        best = { scope: factor && { factor, level }, first: starts[level] ?? 0, last: place, score, states };
    }
  }
  return best;
}

function troubleRates(
  states: Uint8Array,
  groups: Uint16Array | Uint32Array,
  groupCount: number,
): Float64Array {
  // Half a troubled request to begin with, so that no rate is 0.
  const troubled = new Float64Array(groupCount).fill(0.5);
  const judged = new Float64Array(groupCount).fill(1);
  for (let place = 0; place < states.length; place++) {
    const group = groups[place] ?? 0;
    const state = states[place];
    if (state === TROUBLED) troubled[group] = (troubled[group] ?? 0) + 1;
    if (isJudged(state)) judged[group] = (judged[group] ?? 0) + 1;
  }
  return troubled.map((count, group) => count / (judged[group] ?? 1));
}
