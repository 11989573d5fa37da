import type { TimeRange } from '../log/filter.ts';
import { brokenCaches } from './broken-caches.ts';
import { concentrations } from './concentrations.ts';
import { proxyPauses, retries, tellIncident } from './event-findings.ts';
import { factorsOf } from './factors.ts';
import { ALPHA, FINDING_KINDS, type Finding } from './finding.ts';
import type { GroupSamples } from './groups.ts';
import { healthOf, isJudged } from './health.ts';
import { findIncidents, isInside } from './incidents.ts';
import { inversions } from './inversion.ts';
import type { Ledger } from './ledger.ts';
import type { LedgerRow } from './row.ts';
import { serverWaits } from './server-findings.ts';
import { slowTools } from './slow-tools.ts';
import type { PercentileMethod } from './statistics.ts';

const MAX_OF_A_KIND = 5;

/** Findings come by kind, and within a kind with the most requests first. */
export function findingsOf(
  ledger: Ledger,
  models: readonly GroupSamples[],
  { method, taskIdleMs, earlier }: { method: PercentileMethod; taskIdleMs?: number; earlier?: TimeRange },
): Finding[] {
  const health = healthOf(ledger, earlier);
  const factors = factorsOf(ledger);
  const incidents = findIncidents(health, factors);
  const caches = brokenCaches(ledger, ALPHA);
  const missed = new Set(caches.flatMap(({ calls }) => calls.map(({ index }) => index)));
  // An incident that a broken cache explains is told as that alone.
  const stories = incidents
    .map((incident) => tellIncident(ledger, health, incident))
    .filter(({ troubled }) => troubled.filter(({ index }) => missed.has(index)).length < troubled.length / 2);
  const isTold = ({ index }: LedgerRow, place: number): boolean =>
    !isJudged(health.states[place]) || missed.has(index) || incidents.some((one) => isInside(one, place));
  const all = [
    ...[...stories, ...caches].map(({ finding }) => finding),
    ...proxyPauses(ledger, health),
    ...serverWaits(ledger),
    ...slowTools(ledger, taskIdleMs),
    ...concentrations(ledger, factors, isTold),
    ...inversions(models, method),
    ...retries(ledger),
  ].sort((a, b) => (b.requests ?? 0) - (a.requests ?? 0));
  return FINDING_KINDS.flatMap((kind) => all.filter((one) => one.kind === kind).slice(0, MAX_OF_A_KIND));
}
